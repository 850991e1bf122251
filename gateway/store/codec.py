"""Conversations and records as Redis holds them."""

from typing import Any

import msgspec

from gateway.core.conversation import Conversation, handle_of
from gateway.core.messages import Record
from gateway.store.link import as_mapping

_JSON_FIELDS = ("metadata", "pinned", "cut", "side_cut", "summary", "summary_order")
_records = msgspec.json.Decoder(list[Record])

encode_record = msgspec.json.Encoder().encode


def decode_records(blobs: list[bytes]) -> list[Record]:
    return _records.decode(b"[" + b",".join(blobs) + b"]")


def decode_conversation(flat: list[bytes]) -> Conversation | None:
    fields: dict[str, Any] = as_mapping(flat)
    if not fields:
        return None
    for name in _JSON_FIELDS:
        if name in fields:
            fields[name] = msgspec.json.decode(fields[name])
    return msgspec.convert(fields, Conversation, strict=False)


def encode_fields(**fields: Any) -> list[str]:
    """Fields of a conversation, as alternating names and values."""
    if "user" in fields:
        fields["user_handle"] = user_handle(fields["user"])
    flat = []
    for name, value in fields.items():
        flat += [name, msgspec.json.encode(value).decode() if name in _JSON_FIELDS else str(value)]
    return flat


def user_handle(user: str) -> str:
    return handle_of(user) if user else ""
