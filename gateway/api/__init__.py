"""HTTP routes, authentication and the error shape."""
