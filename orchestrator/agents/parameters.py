"""What a tool's signature and docstring tell the model, and which parameters are ours to fill."""

import inspect
import json
from collections.abc import Callable, Collection
from functools import partial
from typing import Annotated, Any, get_type_hints

import docstring_parser
from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, ValidationError, create_model
from pydantic.json_schema import GenerateJsonSchema

from orchestrator.agents.state import AgentContext
from orchestrator.errors import GraphError
from orchestrator.runtime.context import Context


class _Untitled(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False  # a title only repeats the name, at a price in tokens


class Parameters:
    def __init__(self, function: Callable[..., Any], name: str, secrets: Collection[str]) -> None:
        body = function.func if isinstance(function, partial) else function
        body = body if inspect.isroutine(body) else type(body).__call__
        self.is_async = inspect.iscoroutinefunction(body)
        if inspect.isgeneratorfunction(body) or inspect.isasyncgenfunction(body):
            raise GraphError(f"Tool {name!r} is a generator. Return its result, and stream with ctx.emit().")
        docstring = docstring_parser.parse(inspect.getdoc(body) or "")
        self.description = (docstring.description or "").strip()
        self.supplied: dict[str, str] = {}
        """Parameters that the model never sees, and what each one gets."""
        try:
            self._model = self._declare(function, get_type_hints(body, include_extras=True), name, secrets)
            self.schema = self._model.model_json_schema(schema_generator=_Untitled)
        except (NameError, PydanticUserError) as error:
            reason = str(error).splitlines()[0].split(". ")[0]
            raise GraphError(f"Tool {name!r} has a parameter that JSON cannot describe: {reason}.") from None
        del self.schema["title"]
        for documented in docstring.params:
            if documented.description and documented.arg_name in self.schema["properties"]:
                self.schema["properties"][documented.arg_name].setdefault("description", documented.description)

    def _declare(
        self, function: Callable[..., Any], hints: dict[str, Any], tool: str, secrets: Collection[str]
    ) -> type[BaseModel]:
        fields: dict[str, Any] = {}
        parameters = inspect.signature(function).parameters
        for secret in set(secrets).difference(parameters):
            raise GraphError(f"Tool {tool!r} declares the secret {secret!r}, but has no parameter of that name.")
        for name, parameter in parameters.items():
            hint = hints.get(name, Any)
            if name == "self":
                raise GraphError(f"Tool {tool!r} takes self. Make it from an instance: tool(instance.{tool}).")
            if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
                raise GraphError(f"Tool {tool!r}: a model can fill only named parameters, unlike {parameter}.")
            if name in secrets or (isinstance(function, partial) and name in function.keywords):
                continue
            if hint is AgentContext:
                self.supplied[name] = "agent_context"
            elif hint is Context or name == "ctx":
                self.supplied[name] = "ctx"
            elif name == "idempotency_key":
                self.supplied[name] = name
            else:  # under an alias, since names such as `json` and `schema` are taken on a pydantic model
                default = ... if parameter.default is parameter.empty else parameter.default
                fields[f"field{len(fields)}"] = Annotated[hint, Field(alias=name)], default
        config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)
        return create_model(tool, __config__=config, **fields)

    def read(self, arguments: str) -> dict[str, Any]:
        """Raises a ValueError that the model can act on."""
        try:
            values = self._model.model_validate_json(arguments)
        except ValidationError as error:
            problems = (f"{'.'.join(map(str, item['loc'])) or 'arguments'}: {item['msg']}" for item in error.errors())
            raise ValueError("; ".join(problems)) from None
        return {field.alias or name: getattr(values, name) for name, field in self._model.model_fields.items()}


class SchemaParameters:
    """For a tool that brings its own JSON schema, and checks its own arguments."""

    description = ""

    def __init__(self, function: Callable[..., Any], schema: dict[str, Any]) -> None:
        self.is_async = inspect.iscoroutinefunction(function)
        self.schema = {"type": "object", "properties": {}, **schema}
        self.supplied = {"ctx": "ctx"} if "ctx" in inspect.signature(function).parameters else {}

    def read(self, arguments: str) -> dict[str, Any]:
        return {"arguments": json.loads(arguments)}
