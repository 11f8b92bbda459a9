"""The rest of the client, under /v1 and in its own terms."""
