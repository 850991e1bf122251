"""Checks the fields of a request that the gateway reads. The rest is the provider's to judge."""

from typing import Any, TypeVar

from gateway.core.errors import invalid
from gateway.core.jsontext import Json
from gateway.core.messages import CALL_ITEMS, RESULT_ITEMS, TEXT_PARTS

T = TypeVar("T")

_ITEM_ROLES = ("user", "assistant", "system", "developer")
_CHAT_ROLES = (*_ITEM_ROLES, "tool", "function")
_TYPE_NAMES = {bool: "true or false", dict: "an object", list: "a list", str: "text"}


def optional(fields: Json, name: str, kind: type[T], prefix: str = "") -> T | None:
    value = fields.get(name)
    if value is not None and not isinstance(value, kind):
        raise invalid(prefix + name, f"must be {_TYPE_NAMES[kind]}", "invalid_type")
    return value


def positive(fields: Json, name: str, most: int = 10**9) -> int | None:
    value = fields.get(name)
    if value is not None and (type(value) is not int or not 1 <= value <= most):
        raise invalid(name, f"must be a whole number from 1 to {most:,}")
    return value


def check_messages(value: Any, name: str, most: int, first_index: int = 0) -> list[Json]:
    messages = _objects(value, name, most)
    for index, message in enumerate(messages, first_index):
        role = message.get("role")
        if len(message) == 2 and role in _ITEM_ROLES and type(message.get("content")) is str:
            continue
        path = f"{name}[{index}]."
        _check_message(message, _CHAT_ROLES, path)
        if role == "tool":
            _required_text(message, "tool_call_id", path)
        for number, call in enumerate(optional(message, "tool_calls", list, path) or ()):
            if not isinstance(call, dict):
                raise invalid(f"{path}tool_calls[{number}]", "must be an object", "invalid_type")
            _required_text(call, "id", f"{path}tool_calls[{number}].")
    return messages


def check_items(value: Any, name: str, most: int, first_index: int = 0) -> list[Json]:
    items = _objects(value, name, most)
    for index, item in enumerate(items, first_index):
        path = f"{name}[{index}]."
        kind = optional(item, "type", str, path)
        optional(item, "id", str, path)
        if kind == "item_reference" or (kind is None and "id" in item and "role" not in item):
            _required_text(item, "id", path)
            item["type"] = "item_reference"
        elif kind in (None, "message"):
            _check_message(item, _ITEM_ROLES, path)
        elif kind in CALL_ITEMS + RESULT_ITEMS:
            _required_text(item, "call_id", path)
    return items


def _objects(value: Any, name: str, most: int) -> list[Json]:
    if not isinstance(value, list) or not value:
        raise invalid(name, "is required, as a list with at least one entry")
    if len(value) > most:
        raise invalid(
            name, f"has {len(value):,} entries; the limit is {most:,}", "too_many_messages"
        )
    for index, entry in enumerate(value):
        if not isinstance(entry, dict):
            raise invalid(f"{name}[{index}]", "must be an object", "invalid_type")
    return value


def _check_message(message: Json, roles: tuple[str, ...], path: str) -> None:
    if message.get("role") not in roles:
        raise invalid(f"{path}role", f"must be one of {', '.join(roles)}")
    content = message.get("content")
    if isinstance(content, list):
        for index, part in enumerate(content):
            if not isinstance(part, dict):
                raise invalid(f"{path}content[{index}]", "must be an object", "invalid_type")
            if part.get("type") in TEXT_PARTS:
                _required_text(part, "text", f"{path}content[{index}].")
    elif not isinstance(content, str) and (
        content is not None or message["role"] not in ("assistant", "function")
    ):
        raise invalid(f"{path}content", "must be text or a list of parts", "invalid_type")


def _required_text(fields: Json, name: str, path: str) -> None:
    if not isinstance(fields.get(name), str):
        raise invalid(path + name, "is required, as text", "invalid_type")
