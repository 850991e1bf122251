"""Carries text, images, files and function calls between chat messages and Responses items."""

from typing import Any

from gateway.core.jsontext import Json, as_object, objects_in
from gateway.core.messages import (
    CALL_ITEMS,
    RESULT_ITEMS,
    TEXT_PARTS,
    is_message,
    part_text,
    role_of,
    text_of,
)

_FILE_FIELDS = ("file_id", "file_data", "filename")


def to_chat(item: Json) -> Json | None:
    """None for what chat cannot say, such as reasoning or a built-in tool's call."""
    kind = item.get("type")
    if kind in CALL_ITEMS:
        tool, field = ("function", "arguments") if kind == "function_call" else ("custom", "input")
        details = {"name": item.get("name"), field: item.get(field)}
        call = {"id": item.get("call_id"), "type": tool, tool: details}
        return {"role": "assistant", "content": None, "tool_calls": [call]}
    if kind in RESULT_ITEMS:
        return {"role": "tool", "tool_call_id": item.get("call_id"), "content": text_of(item)}
    if not is_message(item):
        return None
    parts = objects_in(item.get("content"))
    if all(part_text(part) is not None for part in parts):
        return {"role": item["role"], "content": text_of(item)}
    return {"role": item["role"], "content": list(filter(None, map(_chat_part, parts))) or ""}


def to_items(message: Json) -> list[Json]:
    if message.get("role") == "tool":
        call_id = message.get("tool_call_id")
        return [{"type": "function_call_output", "call_id": call_id, "output": text_of(message)}]
    items: list[Json] = []
    role = "user" if message.get("role") == "function" else message.get("role")
    parts = item_parts(message.get("content") or text_of(message), role_of(message))
    if parts or not message.get("tool_calls"):
        items.append({"type": "message", "role": role, "content": parts})
    for call in objects_in(message.get("tool_calls")):
        kind = "custom_tool_call" if "custom" in call else "function_call"
        details = as_object(call.get("function") or call.get("custom"))
        known: Json = {
            name: details[name] for name in ("name", "arguments", "input") if name in details
        }
        items.append({"type": kind, "call_id": call.get("id"), **known})
    return items


def item_parts(content: Any, role: str) -> list[Json]:
    if isinstance(content, str):
        content = [{"type": "text", "text": content}] if content else []
    return [_item_part(part, role) for part in objects_in(content)]


def _item_part(part: Json, role: str) -> Json:
    if role == "assistant" and part.get("type") in TEXT_PARTS:
        own = part if part["type"] == "output_text" else {"text": part.get("text")}
        return own | {"type": "output_text", "annotations": own.get("annotations") or []}
    if part.get("type") == "text":
        return {"type": "input_text", "text": part.get("text")}
    if part.get("type") == "input_image":
        return part | {"detail": part.get("detail") or "auto"}
    if part.get("type") == "image_url":
        image = as_object(part.get("image_url")) or {"url": part.get("image_url")}
        detail = image.get("detail") or "auto"
        return {"type": "input_image", "image_url": image.get("url"), "detail": detail}
    if part.get("type") == "file":
        return {**as_object(part.get("file")), "type": "input_file"}
    return part


def _chat_part(part: Json) -> Json | None:
    if (text := part_text(part)) is not None:
        return {"type": "text", "text": text}
    if part.get("type") == "input_image" and part.get("image_url"):
        image = {"url": part["image_url"], "detail": part.get("detail") or "auto"}
        return {"type": "image_url", "image_url": image}
    if part.get("type") == "input_file" and not part.get("file_url"):
        return {"type": "file", "file": {k: part[k] for k in _FILE_FIELDS if part.get(k)}}
    return part if part.get("type") == "input_audio" else None
