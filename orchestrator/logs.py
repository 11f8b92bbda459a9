"""Logging: readable on a terminal, JSON elsewhere. Lines from inside a node name its run, node and attempt."""

import logging
import sys
from collections.abc import MutableMapping
from contextvars import ContextVar
from typing import Any

TASK_FIELDS: ContextVar[tuple[str, str, int] | None] = ContextVar("task_fields", default=None)


def configure_logging(level: str, role: str) -> None:
    """For this package's own processes. It also formats what libraries and nodes log through `logging`."""
    import structlog

    def add_origin(_logger: Any, _method: str, line: MutableMapping[str, Any]) -> MutableMapping[str, Any]:
        if fields := TASK_FIELDS.get():
            line = dict(zip(("run", "node", "attempt"), fields, strict=True)) | dict(line)
        line["role"] = role
        return line

    common: list[Any] = [structlog.processors.add_log_level, structlog.processors.TimeStamper("iso"), add_origin]
    # Plain tracebacks: the decorated ones print local variables, which may hold keys.
    renderers: list[Any] = [structlog.dev.ConsoleRenderer(exception_formatter=structlog.dev.plain_traceback)]
    if not sys.stderr.isatty():
        renderers = [structlog.processors.format_exc_info, structlog.processors.JSONRenderer()]
    structlog.configure(
        processors=[structlog.contextvars.merge_contextvars, *common, *renderers],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=structlog.WriteLoggerFactory(sys.stderr),
        cache_logger_on_first_use=True,
    )
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            foreign_pre_chain=common,
            processors=[structlog.stdlib.ProcessorFormatter.remove_processors_meta, *renderers],
        )
    )
    logging.basicConfig(handlers=[handler], level=level.upper(), force=True)
    for chatty in ("celery", "kombu", "httpx", "httpx2", "httpcore", "httpcore2", "openai", "tornado.access"):
        logging.getLogger(chatty).setLevel(max(logging.WARNING, logging.getLogger().level))
