"""Conversations, records and ledger entries as rows."""

from datetime import UTC, date, datetime, timedelta
from typing import Any

from gateway.archive.schema import CALL_NUMBERS, CALL_TEXTS
from gateway.core.conversation import Conversation
from gateway.core.messages import Record
from gateway.core.money import to_usd
from gateway.formats.records import calls_in, text_in

Row = dict[str, Any]

MOST_TEXT = 500_000  # characters in a readable column; the record beside it is whole

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def conversation_row(known: Conversation) -> Row:
    return {
        "user_id": _text(known.user) or None,
        "title": _text(known.title) or None,
        "summary": _text(known.summary.text) or None,
        "system_prompt": _text("\n\n".join(map(text_in, known.pinned))) or None,
        "total_tokens": known.total_tokens,
        "cost_usd": to_usd(known.cost_nano_usd),
        "cost_nano_usd": known.cost_nano_usd,
        "charge_nano_usd": known.cost_nano_usd,
        "status": known.status,
        "kind": known.kind,
        "metadata": _json(known.metadata),
        "updated_at": _time(known.updated_us),
        "created_us": known.created_us,
        "updated_us": known.updated_us,
    }


def new_conversation_row(tenant: str, known: Conversation) -> Row:
    return {
        "tenant_id": tenant,
        "external_id": _text(known.id),
        "created_at": _time(known.created_us),
    }


def message_row(record: Record) -> Row:
    calls = [
        {"name": _text(name), "arguments": _text(given)} for _, name, given in calls_in(record)
    ]
    return {
        "role": record.role,
        "content": _text(text_in(record)),
        "token_count": record.tokens,
        "tool_name": calls[0]["name"] if calls else None,
        "tool_args": calls[0]["arguments"] if calls else None,
        "tool_calls": calls
        if calls and sum(len(c["arguments"]) for c in calls) < MOST_TEXT
        else None,
        "cost_usd": to_usd(record.cost_nano_usd),
        "cost_nano_usd": record.cost_nano_usd,
        "charge_nano_usd": record.cost_nano_usd,
        "model": _text(record.model) or None,
        "request_id": _text(record.request_id) or None,
        "deleted": not record.message,
        "created_at": _time(record.at_ms * 1000),
    }


def call_row(tenant: str, entry_id: str, entry: dict[str, str]) -> Row:
    """Takes from `entry` the fields that have a column. The others go in `extra`."""
    created_at, day = _time(int(entry_id.partition("-")[0]) * 1000), entry.pop("day", None)
    row: Row = {name: _text(entry.pop(name, "")) or None for name in CALL_TEXTS}
    entry.setdefault("charge_nano_usd", entry.get("cost_nano_usd", "0"))
    for name in CALL_NUMBERS:
        row[name] = int(entry.pop(name, 0))
    return row | {
        "tenant_id": tenant,
        "entry_id": entry_id,
        "created_at": created_at,
        "day": date.fromisoformat(day) if day else created_at.date(),
        "user_id": row["user"],
        "cost_usd": to_usd(row["cost_nano_usd"]),
        "extra": _json(entry) or None,
    }


def _time(microseconds: int) -> datetime:
    return _EPOCH + timedelta(0, 0, microseconds)


def _text(text: str) -> str:
    return text[:MOST_TEXT].replace("\0", "\ufffd")  # PostgreSQL's text cannot hold a NUL


def _json(value: Any, depth: int = 0) -> Any:
    if isinstance(value, dict | list) and depth > 20:  # MariaDB refuses deeper JSON
        return None
    if isinstance(value, dict):
        return {_text(name): _json(inner, depth + 1) for name, inner in value.items()}
    if isinstance(value, list):
        return [_json(inner, depth + 1) for inner in value]
    return _text(value) if isinstance(value, str) else value
