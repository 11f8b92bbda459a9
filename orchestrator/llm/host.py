"""What the model client needs from the attempt that it runs in."""

from collections.abc import Coroutine
from contextlib import AbstractContextManager
from typing import Any, Protocol, TypeVar

from orchestrator.llm.metering import Permit, Plan

T = TypeVar("T")


class JournalEntry(Protocol):
    """The place of one effect in a task's journal. Values are plain JSON."""

    @property
    def idempotency_key(self) -> str:
        """The same on every attempt of the task."""

    async def load(self) -> tuple[bool, Any]:
        """Whether an earlier attempt saved a value, and that value."""

    async def save(self, value: Any) -> None:
        """Returns once the value is durable."""

    async def discard(self) -> None:
        """Makes the next attempt repeat the effect."""


class Cache(Protocol):
    """Shared by the whole cluster. Entries may vanish."""

    async def get(self, key: str) -> Any | None: ...

    async def set(self, key: str, value: Any, seconds: float) -> None: ...


class Host(Protocol):
    @property
    def user_id(self) -> str | None: ...

    @property
    def pool(self) -> str: ...

    @property
    def cache(self) -> Cache: ...

    def journal_entry(self, name: str) -> JournalEntry:
        """The entry for the next occurrence of this name."""

    def publish(self, kind: str, data: Any, message_id: str | None = None) -> None:
        """Adds an event to the run's log without waiting. Safe from any thread.

        Neighbouring `token` events of one message whose data is text are joined while they wait to be sent.
        """

    async def reserve(self, plan: Plan) -> Permit:
        """Waits, untimed, until limits and budgets allow the request."""

    def untimed(self) -> AbstractContextManager[None]:
        """Time spent inside does not count towards the node's timeout."""

    def held_up(self) -> AbstractContextManager[None]:
        """Inside, the attempt waits for a limit and leaves its slot to other work."""

    def run_sync(self, coroutine: Coroutine[Any, Any, T]) -> T:
        """From a plain function's thread: runs the coroutine on the attempt's loop and waits for it."""
