"""The use cases, grouped by feature. They know nothing of HTTP."""
