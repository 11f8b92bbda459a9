"""Libraries that only some tools need."""

from importlib.util import find_spec

from orchestrator.errors import SetupError


def require_extra(module: str, extra: str, user: str) -> None:
    if find_spec(module) is None:
        raise SetupError(f"{user} needs {module}. Install this package again with its extra [{extra}].")
