"""Tools for users' own tests: a real cluster, and a scripted model in `orchestrator.testing.model_server`."""

from typing import TYPE_CHECKING, Any

__all__ = ["Cluster"]

if TYPE_CHECKING:
    from orchestrator.testing.cluster import Cluster
else:
    # pytest imports this package for its plugin in every project that has it installed.
    def __getattr__(name: str) -> Any:
        if name != "Cluster":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from orchestrator.testing.cluster import Cluster

        return Cluster
