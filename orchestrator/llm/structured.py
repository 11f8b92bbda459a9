"""Asking for a reply of a given type, and reading it."""

import json
import re
from functools import lru_cache
from typing import Any

from pydantic import PydanticUserError, TypeAdapter, ValidationError, create_model

from orchestrator.errors import InvalidInput
from orchestrator.llm.model import Model

FENCE = "```"


class Output:
    def __init__(self, kind: Any) -> None:
        self._adapter: TypeAdapter[Any] = TypeAdapter(kind)
        schema = self._adapter.json_schema()
        if reference := schema.pop("$ref", None):  # A recursive type.
            schema |= schema["$defs"][reference.rpartition("/")[2]]
        # Providers take only an object at the top.
        self._wrapped = schema.get("type") != "object"
        if self._wrapped:
            self._adapter = TypeAdapter(create_model("Output", value=(kind, ...)))
            schema = self._adapter.json_schema()
        self._schema = schema
        self.name = re.sub(r"[^A-Za-z0-9_-]", "_", schema.get("title", "Output"))[:64]

    def ask(self, model: Model, body: dict[str, Any]) -> dict[str, Any]:
        if model.structured_output == "json_schema":
            # Not strict mode, which would make fields with defaults required and refuses many schemas.
            described = {"name": self.name, "schema": self._schema}
            return {"response_format": {"type": "json_schema", "json_schema": described}, **body}
        rule = f"Reply with only a JSON object that fits this schema: {json.dumps(self._schema, ensure_ascii=False)}"
        first, *rest = body["messages"]
        # Many chat templates allow one system message only.
        if first["role"] == "system" and isinstance(first.get("content"), str):
            messages = [{**first, "content": f"{first['content']}\n\n{rule}"}, *rest]
        else:
            messages = [{"role": "system", "content": rule}, first, *rest]
        mode = {"response_format": {"type": "json_object"}} if model.structured_output == "json_object" else {}
        return {**mode, **body, "messages": messages}

    def parse(self, text: str) -> Any:
        """Raises ValueError with a line that the model can act on."""
        text = text.strip()
        if text.startswith(FENCE):
            text = text.removeprefix(FENCE).removeprefix("json").removesuffix(FENCE)
        try:
            value = self._adapter.validate_json(text)
        except ValidationError as error:
            problems = (f"{'.'.join(map(str, e['loc'])) or 'the reply'}: {e['msg']}" for e in error.errors()[:10])
            raise ValueError("; ".join(problems)) from None
        return value.value if self._wrapped else value


@lru_cache(maxsize=256)
def _cached(kind: Any) -> Output:
    return Output(kind)


def output_for(kind: Any) -> Output:
    try:
        return _cached(kind)
    except (PydanticUserError, TypeError):
        raise InvalidInput(f"output= takes a type that pydantic can describe as JSON, not {kind!r}.") from None
