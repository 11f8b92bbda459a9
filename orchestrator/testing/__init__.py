"""Tools for users' own tests: a real cluster, and a scripted model in `orchestrator.testing.model_server`."""

from orchestrator.testing.cluster import Cluster

__all__ = ["Cluster"]
