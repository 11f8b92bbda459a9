"""The reducer for conversations."""

from typing import Annotated, Any, TypedDict
from uuid import uuid4

from orchestrator.errors import InvalidUpdate
from orchestrator.graph.values import is_langchain_message

REMOVE_ALL_MESSAGES = "__remove_all__"
_ROLES = {"human": "user", "ai": "assistant"}


def RemoveMessage(id: str) -> dict[str, str]:  # noqa: N802 - LangChain's name
    """Written to an `add_messages` field, removes the message with this id."""
    return {"type": "remove", "id": id}


def add_messages(left: Any, right: Any) -> list[Any]:
    """Appends messages, replaces those whose id is already there, and obeys `RemoveMessage`."""
    return merge_messages(as_messages(left), as_messages(right))


class MessagesState(TypedDict):
    messages: Annotated[list[Any], add_messages]


def as_messages(given: Any, *, langchain: bool = False) -> list[Any]:
    """A list of messages that each have an id. Text and (role, text) pairs become dicts."""
    messages = [_as_message(item) for item in (given if isinstance(given, list) else [given])]
    if not langchain:
        return messages
    from langchain_core.messages import convert_to_messages

    return [item if _get(item, "type") == "remove" else convert_to_messages([item])[0] for item in messages]


def _as_message(item: Any) -> Any:
    if isinstance(item, str):
        item = ("user", item)
    if isinstance(item, tuple | list) and len(item) == 2 and isinstance(item[0], str):
        item = {"role": _ROLES.get(item[0], item[0]), "content": item[1]}
    if not isinstance(item, dict) and not is_langchain_message(type(item)):
        raise InvalidUpdate(f"a message is a dict, text, a (role, text) pair or a LangChain message, not {item!r:.80}")
    if (known := _get(item, "id")) is not None:
        if not isinstance(known, str):
            raise InvalidUpdate(f"a message's id is text, not {known!r:.80}")
        return item
    new_id = {"id": str(uuid4())}
    return item | new_id if isinstance(item, dict) else item.model_copy(update=new_id)


def merge_messages(current: list[Any], written: list[Any]) -> list[Any]:
    by_id = {_get(message, "id"): message for message in current}
    removed = set()
    for message in written:
        message_id = _get(message, "id")
        if _get(message, "type") != "remove":
            by_id[message_id] = message
            removed.discard(message_id)
        elif message_id == REMOVE_ALL_MESSAGES:
            by_id = {}
        elif message_id in by_id:
            removed.add(message_id)
        else:
            raise InvalidUpdate(f"There is no message with the id {message_id!r} to remove.")
    return [message for message_id, message in by_id.items() if message_id not in removed]


def _get(message: Any, name: str) -> Any:
    return message.get(name) if isinstance(message, dict) else getattr(message, name)
