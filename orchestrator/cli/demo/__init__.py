"""`orchestrator demo`: agent jobs on a private cluster."""
