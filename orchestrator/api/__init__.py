"""The HTTP API. It converts at the boundary and calls the client, and keeps nothing of its own."""
