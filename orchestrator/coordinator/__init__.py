"""The loop around the engine: partitions, batches, timers and recovery."""

from orchestrator.coordinator.service import run_coordinator

__all__ = ["run_coordinator"]
