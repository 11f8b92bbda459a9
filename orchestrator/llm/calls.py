"""The life of one model call: journal, cache, fallbacks, retries, and the paid request itself."""

import asyncio
import hashlib
import json
import random
import time
import uuid
from collections.abc import Awaitable, Callable
from contextlib import nullcontext
from dataclasses import asdict, dataclass, replace
from typing import Any

from orchestrator.errors import InvalidInput
from orchestrator.llm.assembly import Assembly, ChatAssembly
from orchestrator.llm.failures import ContextOverflow, ModelError, ModelUnavailable
from orchestrator.llm.host import Host, JournalEntry
from orchestrator.llm.metering import LONGEST_HINT, Bill, Permit, Pressure, pressure_in
from orchestrator.llm.model import Model
from orchestrator.llm.models import Endpoint, Models
from orchestrator.llm.usage import Usage, cost_usd, estimate_prompt, reported_usage

CHAT, EMBEDDINGS = "chat/completions", "embeddings"
LONGEST_BACKOFF = 30

_pools_warned_of: set[str] = set()


@dataclass(frozen=True)
class Outcome:
    """A reply in the provider's unstreamed form, with what it took to get it."""

    response: dict[str, Any]
    model: str
    usage: Usage
    cost_usd: float | None
    cached: bool
    entry: JournalEntry
    cache_key: str | None


class Calls:
    def __init__(self, models: Models, host: Host) -> None:
        self._models, self._host = models, host

    async def make(self, path: str, model: Model, body_for: Callable[[Model], dict[str, Any]]) -> Outcome:
        """`body_for` writes the request for this model or a fallback, which may want other fields."""
        body = body_for(model)
        digest = _digest([path, body])
        entry = self._host.journal_entry(f"llm:{digest}")
        cache_key = None
        if model.cache_seconds:
            cache_key = "llm:" + _digest([self._host.user_id, self._models.base_url(model), digest])
        found, record = await entry.load()
        if not found:
            if cache_key and (hit := await self._host.cache.get(cache_key)):
                record = self._reuse(hit)
                await entry.save(record)
            else:
                self._point_out_pool()
                record, own = await self._first_available(path, model, body, body_for, entry.idempotency_key)
                await entry.save(record)
                if cache_key and own:
                    await self._host.cache.set(cache_key, record, model.cache_seconds)
        usage, cached = Usage(**record["usage"]), record.get("cached", False)
        return Outcome(record["response"], record["model"], usage, record["cost_usd"], cached, entry, cache_key)

    async def reject(self, outcome: Outcome) -> None:
        """For a reply that is of no use: withdraws its text, and keeps the cache from serving it."""
        self._host.publish("retract", outcome.response["id"], outcome.response["id"])
        if outcome.cache_key:
            await self._host.cache.set(outcome.cache_key, None, 1)

    def _reuse(self, record: dict[str, Any]) -> dict[str, Any]:
        # Under its old id the message would replace the first one in a thread that asks twice.
        response = {**record["response"], "id": _new_id("msg")}
        if "choices" in response and (text := response["choices"][0]["message"]["content"]):
            self._host.publish("token", text, response["id"])
        return {**record, "response": response, "cost_usd": 0.0, "cached": True}

    def _point_out_pool(self) -> None:
        if (pool := self._host.pool) != "llm" and pool not in _pools_warned_of:
            import structlog

            _pools_warned_of.add(pool)
            structlog.get_logger().warning(
                "model call outside the llm pool", pool=pool, advice='Add the node with pool="llm".'
            )

    async def _first_available(
        self, path: str, first: Model, body: dict[str, Any], body_for: Callable[[Model], dict[str, Any]], key: str
    ) -> tuple[dict[str, Any], bool]:
        """The record, and whether it came from the model that was asked."""
        # Vectors of two models cannot be compared, so embeddings never fall back.
        chain = self._models.chain(first, "fallback") if path == CHAT else [first]
        failures: list[ModelUnavailable] = []
        for position, model in enumerate(chain):
            endpoint, is_last = self._models.endpoint(model), model is chain[-1]
            try:
                if position == 0:
                    return await self._with_retries(endpoint, path, body, key, is_last), True
                return await self._with_retries(endpoint, path, body_for(model), f"{key}-{position}", is_last), False
            except ModelUnavailable as failure:
                failures.append(failure)
        advice = "Check the provider and the base URL, or give the Model a fallback."
        raise ModelUnavailable(" ".join([*map(str, failures), advice]), status=failures[-1].status)

    async def _with_retries(
        self, endpoint: Endpoint, path: str, body: dict[str, Any], key: str, is_last: bool
    ) -> dict[str, Any]:
        """A rate limit is no failure, so with no fallback left it is outwaited and uses up no try."""
        model, tries, refusals, patient_until = endpoint.model, 0, 0, None
        if model.context_window and (size := estimate_prompt(body)) > model.context_window:
            raise ContextOverflow(
                f"{endpoint} reads {model.context_window:,} tokens, and the prompt has about {size:,}. "
                "Shorten it or use a larger model.",
                code="context_length_exceeded",
            )
        if path == CHAT and model.stream:
            usage = {"stream_options": {"include_usage": True}} if model.stream_usage else {}
            body = {**body, "stream": True, **usage}
        while True:
            try:
                return await self._send(endpoint, path, body, key, is_last)
            except ModelUnavailable as failure:
                hint, outwait = failure.retry_after or 0, failure.status == 429 and is_last
                tries, refusals = tries + (not outwait), refusals + outwait
                if outwait:
                    patient_until = patient_until or time.monotonic() + model.rate_limit_wait
                if hint >= (patient_until - time.monotonic() if outwait and patient_until else LONGEST_HINT):
                    rest = f"It asks for {hint:.0f} s of rest." if hint else f"Tries: {tries + refusals}."
                    raise ModelUnavailable(f"{failure} {rest}", status=failure.status) from None
                if tries > model.max_retries:
                    raise ModelUnavailable(f"{failure} Tries: {tries}.", status=failure.status) from None
            backoff = min(model.retry_delay * 2 ** min(tries + refusals - 1, 30), LONGEST_BACKOFF)
            with self._host.untimed(), self._host.held_up() if outwait else nullcontext():
                await asyncio.sleep(hint + backoff * random.uniform(0 if hint else 0.5, 1))

    async def _send(
        self, endpoint: Endpoint, path: str, body: dict[str, Any], key: str, is_last: bool
    ) -> dict[str, Any]:
        """The one place where a request goes out and its usage comes back, however the request ends."""
        connection = await self._models.connection()
        from orchestrator.llm.connection import NoAnswerInTime

        permit, body = await self._reserve(endpoint, path, body)
        publish, message_id, spoke = self._host.publish, _new_id("msg"), False

        if path == CHAT:
            publish("prompt", {"model": endpoint.model.name, "messages": body["messages"]}, message_id)

        def on_text(text: str) -> None:
            nonlocal spoke
            spoke = True
            publish("token", text, message_id)

        assembly = ChatAssembly(on_text) if path == CHAT else Assembly()
        started = time.monotonic()

        def timing() -> dict[str, Any]:
            return {
                "operation": "chat" if path == CHAT else "embeddings",
                "latency": round(time.monotonic() - started, 4),
            }

        def settle(response: dict[str, Any], error: str | None) -> tuple[dict[str, Any], Awaitable[object]]:
            usage = reported_usage(assembly.fields.get("usage"))
            if usage is None and (assembly.fields or response):
                usage = Usage(estimate_prompt(body), assembly.output_estimate(), estimated=True)
            cost = cost_usd(endpoint, usage) if usage else None
            pressure = pressure_in(assembly.headers, usage.total_tokens if usage else 0)
            settled = permit.settle(Bill(True, usage, cost, pressure))
            bill = {
                "model": endpoint.model.name,
                "usage": asdict(usage) if usage else None,
                "cost_usd": cost,
            }
            choice = response["choices"][0] if path == CHAT and response else {}
            calls = choice.get("message", {}).get("tool_calls", ())
            details = {
                "call_id": permit.call_id,
                **timing(),
                "tool_calls": [call.get(call["type"], {}).get("name") for call in calls],
                "finish_reason": choice.get("finish_reason"),
                "error": error,
            }
            publish("model_reply", bill | details, message_id)
            return bill, settled

        try:
            await connection.exchange(endpoint, path, body, key, assembly)
            response = assembly.result(str(endpoint), body)
        except BaseException as error:
            if spoke:
                publish("retract", message_id, message_id)
            if spoke or assembly.fields or isinstance(error, NoAnswerInTime | asyncio.CancelledError):
                settle({}, str(error) if isinstance(error, ModelError) else type(error).__name__)
            else:
                pressure = _pressure_of(error, endpoint.model, is_last)
                permit.settle(Bill(pressure=pressure))
                problem = str(error) if isinstance(error, ModelError) else type(error).__name__
                about = {"model": endpoint.model.name, "error": problem, "rate_limited": pressure.refused}
                publish("model_error", about | timing(), message_id)
            raise
        bill, settled = settle(response, None)
        await settled
        return {**bill, "response": {**response, "id": message_id}}

    async def _reserve(self, endpoint: Endpoint, path: str, body: dict[str, Any]) -> tuple[Permit, dict[str, Any]]:
        """The permit, and the body with an output cap if a budget needs one."""
        model = endpoint.model
        own_cap = body.get("max_completion_tokens") or body.get("max_tokens")
        cap = int(own_cap or model.budget_max_tokens) * int(body.get("n") or 1) if path == CHAT else 0
        plan = replace(self._models.plan(endpoint), prompt_tokens=estimate_prompt(body), output_cap=cap)
        permit = await self._host.reserve(plan)
        if permit.budgeted and cap and not own_cap:
            body = {**body, self._models.max_tokens_param(model): model.budget_max_tokens}
        return permit, body


def _pressure_of(error: BaseException, model: Model, is_last: bool) -> Pressure:
    if not (isinstance(error, ModelUnavailable) and error.status == 429):
        return Pressure()
    rest = error.retry_after or model.retry_delay
    if rest >= LONGEST_HINT:  # later calls must get past the gate to reach a fallback
        rest = LONGEST_HINT if is_last else 0
    return Pressure(refused=True, rest=rest)


def addressed(body: dict[str, Any], model: Model) -> dict[str, Any]:
    return {**body, "model": model.name}


def _new_id(prefix: str) -> str:
    return f"{prefix}_{uuid.uuid4().hex}"


def _digest(value: Any) -> str:
    try:
        text = json.dumps(value, sort_keys=True, allow_nan=False, ensure_ascii=False).encode()
    except (TypeError, ValueError) as error:
        raise InvalidInput(f"A model request must be plain JSON: {error}.") from None
    return hashlib.sha256(text).hexdigest()[:32]
