"""The step logic: given a run and what happened, what changes. No I/O; `invoke()` and the coordinator both drive it."""
