"""Metrics, logs and traces. All three are made from the events that runs log anyway."""
