"""A stored message, and what makes two messages the same.

A message is either a Chat Completions message or a Responses item, kept as it was received.
Its digest covers its meaning only, so a reply that an SDK dumps and resends still matches.
Digests and the chain over them are part of the stored format.
"""

from collections.abc import Iterable
from hashlib import blake2b, sha1
from typing import Any, Literal

import msgspec

from gateway.core.jsontext import Json, as_object, objects_in

Api = Literal["chat", "responses"]
Role = Literal["system", "user", "assistant", "tool"]
Path = tuple[str | int, ...]
Reference = tuple[Path, tuple[str, ...]]  # a value's place, and the stored pieces of its JSON

TEXT_PARTS = ("text", "input_text", "output_text")
CALL_ITEMS = ("function_call", "custom_tool_call")
RESULT_ITEMS = ("function_call_output", "custom_tool_call_output")
_ROLES: dict[str, Role] = {
    "system": "system", "developer": "system", "user": "user",
    "assistant": "assistant", "tool": "tool", "function": "tool",
}  # fmt: skip


class Record(msgspec.Struct, array_like=True, gc=False):
    """Lua reads `digest` and `origin` by their offsets, so those two stay first."""

    digest: str
    origin: str  # the upstream that wrote it; empty when the caller did
    role: Role
    api: Api
    message: Json  # empty once deleted
    tokens: int = 0
    at_ms: int = 0
    cost_nano_usd: int = 0
    request_id: str = ""
    model: str = ""
    incomplete: bool = False
    media: tuple[Reference, ...] = ()  # where `message` is abridged, for as long as it is
    earlier: tuple[int, ...] = ()  # the copies that it revised, by position among the replaced

    @property
    def silent(self) -> bool:
        """Deleted, or a reply that says nothing: it keeps its place but enters no prompt."""
        message = self.message
        if message.get("content") or self.role != "assistant" or not message:
            return not message
        return is_message(message) and not any(
            message.get(name) for name in ("tool_calls", "function_call", "refusal", "audio")
        )


def record_of(message: Json, api: Api, at_ms: int = 0) -> Record:
    content, said_by = message.get("content"), message.get("role")
    if len(message) == 2 and type(content) is str and said_by in ("user", "assistant"):
        role, digest = said_by, _digest(said_by, content, b"")  # most messages, in one step
    else:
        digest = _digest_of(message, role := role_of(message))
    return Record(digest, "", role, api, message, 0, at_ms)


def is_message(message: Json) -> bool:
    return "role" in message and message.get("type", "message") in ("message", None)


def role_of(message: Json) -> Role:
    if "role" in message:
        return _ROLES.get(str(message["role"]), "user")
    return "tool" if str(message.get("type")).endswith(("_output", "_response")) else "assistant"


def content_of(message: Json) -> Any:
    return message.get("output") if message.get("type") in RESULT_ITEMS else message.get("content")


def text_of(message: Json) -> str:
    content = content_of(message)
    if isinstance(content, str):
        return content
    if not content:
        return str(
            message.get("refusal") or as_object(message.get("audio")).get("transcript") or ""
        )
    return "\n".join(text for part in objects_in(content) if (text := part_text(part)) is not None)


def part_text(part: Json) -> str | None:
    kind = part.get("type")
    text = part.get("text" if kind in TEXT_PARTS else "refusal" if kind == "refusal" else "")
    return text if isinstance(text, str) else None


def calls_of(message: Json) -> list[tuple[str, str, str]]:
    """Each tool call as its id, name and arguments."""
    if message.get("type") in CALL_ITEMS:
        found = [(message.get("call_id"), message)]
    else:
        found = [
            (call.get("id"), as_object(call.get("function") or call.get("custom")))
            for call in objects_in(message.get("tool_calls"))
        ]
        if legacy := as_object(message.get("function_call")):
            found.append((None, legacy))
    return [
        (str(id_ or ""), str(call.get("name")), str(call.get("arguments", call.get("input")) or ""))
        for id_, call in found
    ]


def spoken(message: Json) -> str:
    """The text and tool calls of a message, as recall and summaries read them."""
    calls = [f"{name}({arguments})" for _, name, arguments in calls_of(message)]
    return "\n".join(filter(None, [text_of(message), *calls]))


def _digest_of(message: Json, role: Role) -> str:
    if is_message(message) or message.get("type") in CALL_ITEMS + RESULT_ITEMS:
        text, rest = text_of(message), _besides_text(message, role)
    else:
        known_by = message.get("id") or {k: v for k, v in message.items() if v is not None}
        text, rest = "", [message.get("type"), known_by]
    return _digest(role, text, msgspec.json.encode(rest, order="sorted") if rest else b"")


def _digest(role: str, text: str, rest: bytes) -> str:
    if role == "assistant":
        text = text.strip()  # front ends trim what they show, and resend that
    return blake2b(f"{role} {len(text)} {text}".encode() + rest, digest_size=16).hexdigest()


def _besides_text(message: Json, role: Role) -> list[Any]:
    rest: list[Any] = [
        {name: value for name, value in part.items() if value and name != "cache_control"}
        for part in objects_in(content_of(message))
        if part_text(part) is None
    ]
    rest += [[id_, name, _parsed(arguments)] for id_, name, arguments in calls_of(message)]
    if role == "tool":
        rest.append(message.get("tool_call_id") or message.get("call_id"))
    elif role == "user" and message.get("name"):
        rest.append(message["name"])
    return rest


def _parsed(arguments: str) -> Any:
    """Frameworks parse a call's arguments and write them again with other spacing."""
    if arguments.count("[") + arguments.count("{") > 200:
        return "".join(arguments.split())
    try:
        return msgspec.json.decode(arguments or "{}")
    except msgspec.DecodeError:
        return arguments


def chain(records: Iterable[Record], head: str = "") -> str:
    """One hash for a whole transcript. SHA-1, because the commit extends it in Lua."""
    for record in records:
        head = sha1((head + record.digest).encode(), usedforsecurity=False).hexdigest()
    return head


def split_pinned(records: list[Record]) -> tuple[list[Record], list[Record]]:
    count = next((i for i, record in enumerate(records) if record.role != "system"), len(records))
    return records[:count], records[count:]


def title_of(records: Iterable[Record]) -> str:
    texts = (text_of(record.message).strip() for record in records if record.role == "user")
    return next(filter(None, texts), "")[:50]
