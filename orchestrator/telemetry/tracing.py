"""OpenTelemetry spans. A run's trace and span ids follow from its record, so every process finds them by itself."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.trace.id_generator import RandomIdGenerator
from opentelemetry.sdk.trace.sampling import Decision
from opentelemetry.trace import NonRecordingSpan, SpanContext, SpanKind, StatusCode, TraceFlags
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from orchestrator.engine.ids import digest
from orchestrator.engine.messages import Assignment
from orchestrator.engine.records import RunSpec

Attributes = dict[str, Any]
_RUN_IDS: ContextVar[SpanContext | None] = ContextVar("run_ids", default=None)
_QUEUED_SPANS = 50_000


class _Ids(RandomIdGenerator):
    def generate_span_id(self) -> int:
        return ids.span_id if (ids := _RUN_IDS.get()) else super().generate_span_id()

    def generate_trace_id(self) -> int:
        return ids.trace_id if (ids := _RUN_IDS.get()) else super().generate_trace_id()


class Tracing:
    def __init__(self) -> None:
        resource = Resource.create({"service.name": os.environ.get("OTEL_SERVICE_NAME", "orchestrator")})
        self._provider = TracerProvider(resource=resource, id_generator=_Ids(), shutdown_on_exit=False)
        self._provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(), _QUEUED_SPANS, 1000))
        self._tracer = self._provider.get_tracer("orchestrator")
        if isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):  # so that nodes' own spans join in
            trace.set_tracer_provider(self._provider)

    def flush(self) -> None:
        self._provider.force_flush(2000)

    def run_span(self, run: RunSpec, attributes: Attributes, error: str | None) -> None:
        """Made when the run ends, by whichever coordinator has it then."""
        chosen = _RUN_IDS.set(self._run_context(run))
        try:
            about = {"gen_ai.operation.name": "invoke_workflow", "gen_ai.workflow.name": run.graph} | _about(run)
            span = self._tracer.start_span(f"run {run.graph}", _caller(run), start_time=int(run.created_at * 1e9))
        finally:
            _RUN_IDS.reset(chosen)
        _end(span, about | attributes, error)

    @contextmanager
    def node_span(self, assignment: Assignment) -> Iterator[trace.Span]:
        """It is the current span for the attempt that is started inside, and stays open until `end` is called."""
        run = assignment.run
        parent = trace.set_span_in_context(NonRecordingSpan(self._run_context(run)))
        where = {f"orchestrator.{name}": getattr(assignment, name) for name in ("node", "pool", "step", "attempt")}
        span = self._tracer.start_span(f"node {assignment.node}", parent, SpanKind.CONSUMER, _about(run) | where)
        with trace.use_span(span, end_on_exit=False):
            yield span

    def end(self, span: trace.Span, outcome: str, error: str | None) -> None:
        _end(span, {"orchestrator.outcome": outcome}, error)

    def past_span(self, name: str, began: float, attributes: Attributes, error: str | None, *, remote: bool) -> None:
        """For something inside the current node that has just ended."""
        kind = SpanKind.CLIENT if remote else SpanKind.INTERNAL
        _end(self._tracer.start_span(name, kind=kind, start_time=int(began * 1e9)), attributes, error)

    def _run_context(self, run: RunSpec) -> SpanContext:
        own, caller = digest("trace", run.id), trace.get_current_span(parent := _caller(run)).get_span_context()
        trace_id = caller.trace_id if caller.is_valid else int(own, 16)
        sampled = self._provider.sampler.should_sample(parent, trace_id, "run").decision is Decision.RECORD_AND_SAMPLE
        return SpanContext(trace_id, int(own[:16], 16), is_remote=True, trace_flags=TraceFlags(int(sampled)))


def _caller(run: RunSpec) -> Any:
    return TraceContextTextMapPropagator().extract({"traceparent": run.traceparent} if run.traceparent else {})


def _about(run: RunSpec) -> Attributes:
    return {"orchestrator.run": run.id, "orchestrator.graph": run.graph, "gen_ai.conversation.id": run.thread_id}


def _end(span: trace.Span, attributes: Attributes, error: str | None) -> None:
    span.set_attributes(
        {name: value for name, value in (attributes | {"error.type": error}).items() if value is not None}
    )
    if error:
        span.set_status(StatusCode.ERROR)
    span.end()
