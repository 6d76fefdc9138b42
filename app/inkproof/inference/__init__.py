"""The engine: from a file to a decision, with no HTTP and no SQL."""
