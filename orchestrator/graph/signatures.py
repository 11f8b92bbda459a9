"""What the signature of a node or router says about it."""

import inspect
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any, Literal, get_args, get_origin, get_type_hints

from pydantic import PydanticUserError

from orchestrator.errors import GraphError
from orchestrator.graph.annotations import is_plain_json
from orchestrator.graph.codec import UNTYPED, Codec, codec_for
from orchestrator.graph.control import Command
from orchestrator.graph.schema import Schema, is_state_class, schema_of


class Signature:
    def __init__(self, function: Callable[..., Any], what: str, *, may_take_context: bool) -> None:
        if not callable(function):
            raise GraphError(f"{what} must be a function, not {type(function).__name__}.")
        body = function.func if isinstance(function, partial) else function
        body = body if inspect.isroutine(body) else type(body).__call__
        self.is_async = inspect.iscoroutinefunction(body)
        if inspect.isgeneratorfunction(body) or inspect.isasyncgenfunction(body):
            raise GraphError(f"{what} is a generator. Return its result, and stream with ctx.emit().")
        self._globals = getattr(inspect.unwrap(body), "__globals__", {})
        signature = inspect.signature(function)
        first, others = next(iter(signature.parameters.values()), None), list(signature.parameters.values())[1:]
        named = [other for other in others if other.kind not in (other.VAR_POSITIONAL, other.VAR_KEYWORD)]
        context = next((other for other in named if _is_context(other)), None) if may_take_context else None
        extra = [other.name for other in named if other is not context and other.default is other.empty]
        if first is None or extra:
            allowed = "(state) or (state, ctx)" if may_take_context else "(state)"
            raise GraphError(f"{what} must take {allowed}, not ({', '.join(signature.parameters)}).")
        self.context_parameter = context.name if context else None
        state_class = self._resolve(first.annotation)
        # `state: dict` says nothing about which fields a function reads
        declared = is_state_class(state_class) and (get_origin(state_class) or state_class) is not dict
        self.schema: Schema | None = schema_of(state_class) if declared else None
        self._returns = self._resolve(signature.return_annotation)

    def command_targets(self) -> tuple[str, ...] | None:
        """The names in a return type such as `Command[Literal["a", "b"]]`."""
        for option in (self._returns, *get_args(self._returns)):
            if get_origin(option) is Command:
                return _literals(get_args(option)[0]) or None
        return None

    def _resolve(self, annotation: Any) -> Any:
        """Each annotation alone, so that one that names a local type does not hide the others."""
        if not isinstance(annotation, str):
            return annotation
        try:
            return eval(annotation, self._globals)
        except NameError:
            return None


def _is_context(parameter: inspect.Parameter) -> bool:
    annotation = getattr(parameter.annotation, "__name__", parameter.annotation)
    return parameter.name in ("ctx", "context", "_ctx") or annotation == "Context"


def _literals(annotation: Any) -> tuple[str, ...]:
    return get_args(annotation) if get_origin(annotation) is Literal else ()


def parameter_names(function: Callable[..., Any]) -> list[str]:
    try:
        return list(inspect.signature(function).parameters)
    except ValueError:  # many built-in functions have no signature
        return []


def result_codec(function: Callable[..., Any]) -> Codec:
    """From its return annotation, if that names more than JSON."""
    try:
        annotation: Any = function if inspect.isclass(function) else get_type_hints(function).get("return", Any)
        return _cached_codec(annotation)
    except (NameError, TypeError, PydanticUserError):
        return UNTYPED


@lru_cache(maxsize=1024)
def _cached_codec(annotation: Any) -> Codec:
    return UNTYPED if is_plain_json(annotation) else codec_for(annotation)
