"""Every error that this package raises on purpose."""

from collections.abc import Iterable
from difflib import get_close_matches


class OrchestratorError(Exception):
    """The root class. Its message names the cause and, where there is one, the remedy."""


class GraphError(OrchestratorError, ValueError):
    """A graph or an app is declared wrongly."""


class InvalidInput(OrchestratorError, ValueError):
    """An input, option or answer was refused, and nothing changed."""


class InvalidUpdate(OrchestratorError, ValueError):
    """A node or router produced something that cannot enter the state."""


class LimitExceeded(OrchestratorError):
    """A loop guard or a size limit was passed."""


class NodeTimeout(OrchestratorError, TimeoutError):
    """An attempt ran for longer than its node's `timeout`."""


class InterruptExpired(OrchestratorError):
    """Nobody answered an interrupt in time, and it has no default."""


class NotFound(OrchestratorError, LookupError):
    """No such graph, run, thread or checkpoint."""


class Conflict(OrchestratorError):
    """The request contradicts what has already happened."""


class SetupError(OrchestratorError):
    """The settings, the app or the Redis server cannot be used as they are."""


class Unavailable(OrchestratorError, ConnectionError):
    """Redis or a coordinator did not answer, or Redis has no room."""


class WaitTimeout(OrchestratorError, TimeoutError):
    """A run did not stop within the time that the caller allowed. It goes on."""


class NoResult(OrchestratorError):
    """A run stopped without a final state: it failed, was cancelled, or waits for a person."""


class RunFailed(NoResult):
    """A run ended with an error. The attributes say where."""

    def __init__(
        self, message: str, *, kind: str = "", node: str | None = None, step: int = 0, traceback: str = ""
    ) -> None:
        super().__init__(message)
        self.kind, self.node, self.step, self.traceback = kind, node, step, traceback


def suggest(name: object, known: Iterable[str]) -> str:
    """A sentence to append to a message about an unknown name."""
    names = sorted(known)
    if near := get_close_matches(str(name), names, n=1):
        return f" Did you mean {near[0]!r}?"
    return f" Known: {', '.join(names[:20])}." if names else ""
