"""Questions about type annotations."""

import collections.abc
import operator
import types
import typing
from functools import cache, reduce
from typing import Annotated, Any, Literal, get_args, get_origin

import typing_extensions
from typing_extensions import get_type_hints, is_typeddict

from orchestrator.graph.values import is_langchain_message

_JSON_TYPES = (Any, object, None, type(None), str, int, float, bool, list, dict)
_UNIONS = (typing.Union, types.UnionType)
_LISTS = (list, collections.abc.Sequence, collections.abc.MutableSequence)
_DICTS = (dict, collections.abc.Mapping, collections.abc.MutableMapping)


def is_plain_json(annotation: Any, inside: tuple[Any, ...] = ()) -> bool:
    """Whether values of this type are already JSON, and so need no conversion."""
    if annotation in _JSON_TYPES or annotation in inside:
        return True
    if is_typeddict(annotation):
        return all(is_plain_json(hint, (*inside, annotation)) for hint in get_type_hints(annotation).values())
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Literal:
        return all(type(choice) in _JSON_TYPES for choice in arguments)
    if origin in _DICTS and arguments and arguments[0] not in (str, Any):
        return False
    return origin in (*_UNIONS, *_LISTS, *_DICTS) and all(is_plain_json(item, inside) for item in arguments)


def mentions_langchain(annotation: Any) -> bool:
    return is_langchain_message(annotation) or any(map(mentions_langchain, get_args(annotation)))


def item_type(annotation: Any) -> Any | None:
    """The T of list[T], or None if this is not simply a list."""
    if (get_origin(annotation) or annotation) in _LISTS:
        return (*get_args(annotation), Any)[0]
    return None


def empty_value(annotation: Any) -> Any | None:
    """What a reducer starts from: [] for a list, 0 for an int, or None where there is no such value."""
    kind = get_origin(annotation) or annotation
    if kind is Annotated:
        return empty_value(get_args(annotation)[0])
    if kind in _LISTS:
        return []
    if kind in _DICTS:
        return {}
    return kind() if kind in (str, int, float, bool, set, frozenset, tuple) else None


def for_pydantic(annotation: Any, inside: tuple[Any, ...] = ()) -> Any:
    """The same type with each `typing.TypedDict` replaced, since pydantic refuses those before Python 3.12."""
    if typing.is_typeddict(annotation):
        return dict[str, Any] if annotation in inside else _extensions_typeddict(annotation, inside)
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return Annotated[(for_pydantic(arguments[0], inside), *arguments[1:])]
    converted = tuple(for_pydantic(argument, inside) for argument in arguments)
    if converted == arguments:
        return annotation
    return reduce(operator.or_, converted) if origin in _UNIONS else origin[converted]


@cache
def _extensions_typeddict(original: Any, inside: tuple[Any, ...]) -> Any:
    fields = {}
    for name, hint in get_type_hints(original).items():
        presence: Any = typing.Required if name in original.__required_keys__ else typing.NotRequired
        fields[name] = presence[for_pydantic(hint, (*inside, original))]
    return typing_extensions.TypedDict(original.__name__, fields)  # type: ignore[operator]
