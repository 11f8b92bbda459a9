"""Orchestration overhead, side by side with other runtimes. See `python -m benchmarks --help`."""
