"""`orchestrator dev`: a whole cluster for one folder, which follows changes to its app."""
