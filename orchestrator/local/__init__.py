"""A whole cluster on this machine: a private Redis and the processes around it."""

from orchestrator.local.cluster import LocalCluster
from orchestrator.local.process import Process
from orchestrator.local.redis_server import RedisServer

__all__ = ["LocalCluster", "Process", "RedisServer"]
