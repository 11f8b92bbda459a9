"""What nodes and routers return to steer a run, and how a node is retried."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Final, Generic, TypeVar

from orchestrator.errors import GraphError, InvalidUpdate, LimitExceeded

START: Final = "__start__"
END: Final = "__end__"

Targets = TypeVar("Targets")
ErrorFilter = type[BaseException] | Sequence[type[BaseException]] | Callable[[BaseException], bool]


@dataclass(frozen=True, slots=True)
class Send:
    """Runs `node` in the next step with `arg` in place of the state."""

    node: str
    arg: Any


@dataclass(frozen=True, kw_only=True)
class Command(Generic[Targets]):
    """Returned by a node: an update, and nodes to run next besides those that its edges lead to."""

    PARENT: ClassVar[str] = "__parent__"

    update: Any = None
    goto: str | Send | Sequence[str | Send] = ()
    graph: str | None = None
    """`Command.PARENT` ends this subgraph and applies the command to the graph around it."""
    resume: Any = None
    """As the input of a `LocalThread`: the answer to its interrupt, or answers by interrupt id."""


def _may_pass(error: BaseException) -> bool:
    return not isinstance(error, InvalidUpdate | LimitExceeded)


@dataclass(frozen=True, kw_only=True)
class RetryPolicy:
    max_attempts: int = 3
    initial_interval: float = 0.5
    backoff_factor: float = 2.0
    max_interval: float = 128.0
    jitter: bool = True
    """Makes each wait up to a quarter longer, so that tasks that failed together do not return together."""
    retry_on: ErrorFilter = _may_pass
    """Error classes or a predicate. By default everything but an invalid or oversized update."""

    def __post_init__(self) -> None:
        if self.max_attempts < 1 or self.backoff_factor < 1 or min(self.initial_interval, self.max_interval) < 0:
            raise GraphError(
                "A RetryPolicy needs max_attempts and backoff_factor of 1 or more, and no negative interval."
            )

    def delay(self, error: BaseException, failures: int) -> float | None:
        """Seconds until the next attempt after this many failures, or None if there is to be none."""
        if failures >= self.max_attempts or not self.covers(error):
            return None
        seconds = min(self.max_interval, self.initial_interval * self.backoff_factor ** min(failures - 1, 64))
        return seconds * (1 + random.random() / 4) if self.jitter else seconds

    def covers(self, error: BaseException) -> bool:
        if isinstance(self.retry_on, type):
            return isinstance(error, self.retry_on)
        if isinstance(self.retry_on, Sequence):
            return isinstance(error, tuple(self.retry_on))
        return self.retry_on(error)
