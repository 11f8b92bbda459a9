"""What a plugin is, and what it is given."""

import asyncio
import copy
import inspect
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Self

from orchestrator.engine.events import Event
from orchestrator.engine.records import Failure
from orchestrator.errors import GraphError, OrchestratorError
from orchestrator.runtime.threads import in_thread
from orchestrator.store.plugin_data import PluginStore


class Refused(OrchestratorError):
    """Raised in `before_run`. The run fails with this message, and its thread stays as it was."""


@dataclass(kw_only=True)
class HookContext:
    run_id: str
    graph: str
    thread_id: str
    user_id: str | None
    batch_id: str | None
    tier: str | None
    webhook: str | None
    metadata: dict[str, Any]
    data: dict[str, Any]
    """JSON. What `before_run` puts here reaches later plugins, the other hooks and nodes. It is not state."""
    resources: Any
    store: PluginStore
    input: dict[str, Any] | None = None
    """Only in `before_run`, like `credentials`."""
    credentials: Any = field(default=None, repr=False)


Condition = Callable[[HookContext], Any]


class Plugin:
    """Define any of the three hooks, as plain or async methods. After a crash a hook may be called again."""

    event_types: Collection[str] | None = None
    """The events that `on_event` wants; None for all."""
    timeout: float = 30
    """Seconds for one call of a hook."""
    max_attempts: int = 5
    """For one call of `on_event` or `after_run`. The waits between them double from one second."""
    conditions: tuple[Condition, ...] = ()

    @property
    def name(self) -> str:
        """Unique in an app, since each plugin's place in a run's log is kept under it. Set it to override."""
        return str(vars(self).get("name", type(self).__name__))

    @name.setter
    def name(self, name: str) -> None:
        vars(self)["name"] = name

    def before_run(self, ctx: HookContext) -> Any:
        """Before the input is applied. Any exception refuses the run."""

    def on_event(self, ctx: HookContext, event: Event) -> Any:
        """For each event, in order. The run does not wait for it."""

    def after_run(self, ctx: HookContext, error: Failure | None) -> Any:
        """When the run has ended. A cancel has the kind "Cancelled", and a refusal "Refused"."""

    def when(self, condition: Condition) -> Self:
        """This plugin, for only the runs that meet the condition. It is asked once, when the plugin's turn comes."""
        switched = copy.copy(self)
        switched.conditions = (condition, *self.conditions)
        return switched

    def defines(self, hook: str) -> bool:
        return getattr(type(self), hook) is not getattr(Plugin, hook)

    def members(self) -> Iterator["Plugin"]:
        yield self


class Suite(Plugin):
    """Several plugins as one, in their order."""

    def __init__(self, *plugins: Plugin | Iterable[Plugin]) -> None:
        self._plugins = [one for given in plugins for one in (given if isinstance(given, Iterable) else [given])]
        for plugin in self._plugins:
            if not isinstance(plugin, Plugin):
                raise GraphError(f"{plugin!r} is not an instance of Plugin.")

    def members(self) -> Iterator[Plugin]:
        for member in (member for plugin in self._plugins for member in plugin.members()):
            for condition in reversed(self.conditions):
                member = member.when(condition)
            yield member


async def call(function: Callable[..., Any], *args: Any, timeout: float | None = None) -> Any:
    """A plain function runs on a thread, so that it cannot block the worker."""
    async with asyncio.timeout(timeout):
        result = function(*args) if inspect.iscoroutinefunction(function) else await in_thread(partial(function, *args))
        return await result if inspect.isawaitable(result) else result
