"""Runs a graph once for each row of a file or a list. A batch lives in Redis, so any client can attach to it."""

from orchestrator.client.batches.blocking import Batch, Batches
from orchestrator.client.batches.collection import AsyncBatches
from orchestrator.client.batches.handle import AsyncBatch
from orchestrator.client.batches.options import FileOptions
from orchestrator.client.batches.views import BatchInfo, BatchStatus, ErrorGroup, Projection

__all__ = [
    "AsyncBatch",
    "AsyncBatches",
    "Batch",
    "BatchInfo",
    "BatchStatus",
    "Batches",
    "ErrorGroup",
    "FileOptions",
    "Projection",
]
