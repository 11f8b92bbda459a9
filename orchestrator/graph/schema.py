"""A state class (TypedDict, pydantic model, dataclass or `dict`) as fields, and stored values as instances of it."""

import dataclasses
import inspect
from collections.abc import Callable, Iterator, Mapping
from functools import cache, partial
from typing import Annotated, Any, NotRequired, Required, get_args, get_origin

from pydantic import BaseModel, PydanticUserError
from typing_extensions import get_type_hints, is_typeddict

from orchestrator.errors import GraphError
from orchestrator.graph.fields import Field, Reducer
from orchestrator.graph.values import Values

_REQUIRED: tuple[Any, ...] = (Required,)


class Schema:
    def __init__(self, kind: Any) -> None:
        self.kind = kind
        self.is_model = inspect.isclass(kind) and issubclass(kind, BaseModel)
        self.is_mapping = not self.is_model and not dataclasses.is_dataclass(kind)
        self.is_open = _is_dict(kind) or (self.is_model and kind.model_config.get("extra") == "allow")
        """Whether it takes keys that it does not declare."""
        decorators = kind.__pydantic_decorators__ if self.is_model else None
        self.has_validators = bool(decorators and (decorators.field_validators or decorators.model_validators))
        try:
            self.fields = {} if _is_dict(kind) else {field.name: field for field in self._declared_fields()}
        except NameError as error:
            raise GraphError(f"State class {kind.__name__}: {error}. Define that type at module level.") from None

    def select(self, values: Values) -> Values:
        return values if self.is_open else {name: values[name] for name in self.fields if name in values}

    def instance(self, decoded: dict[str, Any], *, partial: bool = False) -> Any:
        if self.is_mapping:
            return decoded
        if self.has_validators and not partial:
            return self.kind.model_validate(decoded, by_name=True)
        if self.is_model:
            return self.kind.model_construct(**decoded)
        state = object.__new__(self.kind)
        defaults = {name: field.default() for name, field in self.fields.items() if field.default}
        for name, value in (defaults | decoded).items():
            object.__setattr__(state, name, value)
        return state

    def _declared_fields(self) -> Iterator[Field]:
        if self.is_model:
            for name, info in self.kind.model_fields.items():
                hint = Annotated[(info.annotation, *info.metadata)] if info.metadata else info.annotation
                default = partial(info.get_default, call_default_factory=True, validated_data={})
                optional = not info.is_required()
                takes_none = optional and info.default is None
                yield self._field(name, hint, default if optional else None, not optional, takes_none=takes_none)
            return
        hints = get_type_hints(self.kind, include_extras=True)
        if self.is_mapping:
            for name, hint in hints.items():
                yield self._field(name, hint, None, get_origin(hint) in _REQUIRED)
            return
        for item in dataclasses.fields(self.kind):
            make_default = _dataclass_default(item)
            yield self._field(item.name, hints[item.name], make_default, make_default is None and item.init)

    def _field(
        self, name: str, hint: Any, default: Callable[[], Any] | None, required: bool, takes_none: bool = True
    ) -> Field:
        annotation, reducer = _split_reducer(hint)
        try:
            return Field(name, annotation, reducer, default, required=required, takes_none=takes_none)
        except PydanticUserError:
            raise GraphError(
                f"Field {name!r} of {self.kind.__name__} has the type {annotation!r}, which cannot be stored as JSON. "
                "Keep clients and connections in the app's lifespan."
            ) from None


@cache
def schema_of(kind: Any) -> Schema:
    if not is_state_class(kind):
        raise GraphError(f"A state is a TypedDict, a pydantic model, a dataclass or `dict`, not {kind!r}.")
    return Schema(kind)


def is_state_class(kind: Any) -> bool:
    if _is_dict(kind) or is_typeddict(kind):
        return True
    return inspect.isclass(kind) and (issubclass(kind, BaseModel) or dataclasses.is_dataclass(kind))


def contents(state: Any, *, only_set: bool = False) -> Mapping[str, Any] | None:
    """The fields of a dict, model or dataclass; None for anything else."""
    if isinstance(state, dict):
        return state
    if isinstance(state, BaseModel):
        names = state.model_fields_set if only_set else type(state).model_fields
        return {name: value for name, value in vars(state).items() if name in names} | (state.model_extra or {})
    if dataclasses.is_dataclass(state) and not isinstance(state, type):
        added = {
            name: value for name, value in getattr(state, "__dict__", {}).items() if not hasattr(type(state), name)
        }
        return added | {f.name: getattr(state, f.name) for f in dataclasses.fields(state) if hasattr(state, f.name)}
    return None


def _is_dict(kind: Any) -> bool:
    return (get_origin(kind) or kind) is dict


def _dataclass_default(item: "dataclasses.Field[Any]") -> Callable[[], Any] | None:
    if item.default_factory is not dataclasses.MISSING:
        return item.default_factory
    return None if item.default is dataclasses.MISSING else lambda: item.default


def _split_reducer(hint: Any) -> tuple[Any, Reducer | None]:
    if get_origin(hint) in (Required, NotRequired):
        return _split_reducer(get_args(hint)[0])
    if get_origin(hint) is not Annotated:
        return hint, None
    inner, *notes = get_args(hint)
    annotation, _ = _split_reducer(inner)
    reducers = [note for note in notes if callable(note) and not inspect.isclass(note)]
    constraints = [note for note in notes if note not in reducers and not isinstance(note, str)]
    return Annotated[(annotation, *constraints)] if constraints else annotation, (reducers or [None])[-1]
