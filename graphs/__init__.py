"""Ready-to-run graphs. This package is itself an app: `orchestrator dev orchestrator.graphs`."""
