"""The HTTP layer: routes, authentication, uploads and errors."""
