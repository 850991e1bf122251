"""Turns message rows, which have no call ids, into a transcript that a provider accepts."""

from itertools import dropwhile, takewhile

import msgspec

from gateway.core.exported import ExportedMessage
from gateway.core.jsontext import Json

ROLES = {
    "system": "system", "developer": "system", "user": "user", "human": "user",
    "assistant": "assistant", "ai": "assistant", "tool": "tool", "function": "tool",
}  # fmt: skip


class MessageRow(msgspec.Struct, array_like=True):
    id: int
    role: str
    content: str
    tokens: int
    tool_name: str
    tool_args: str
    nano_usd: int
    at_us: int


def transcript_of(
    rows: list[MessageRow], created_us: int
) -> tuple[list[ExportedMessage], list[ExportedMessage]]:
    """The system messages that open it, and the rest."""
    entries: list[ExportedMessage] = []
    unanswered: list[Json] = []
    for row in rows:
        at_ms = (row.at_us or created_us) // 1000
        message: Json = {"role": row.role, "content": row.content}
        if row.role == "tool":
            names = [call["function"]["name"] for call in unanswered]
            if not names or (row.tool_name and row.tool_name not in names):
                # Some applications keep a call and its result in one row.
                caller: Json = {"role": "assistant", "content": None, "tool_calls": [_call(row)]}
                entries.append(ExportedMessage(caller, at_ms=at_ms))
                unanswered, names = [_call(row)], [row.tool_name]
            answered = unanswered.pop(names.index(row.tool_name) if row.tool_name else 0)
            message["tool_call_id"] = answered["id"]
        elif row.role == "assistant" and row.tool_name:
            if entries and "tool_calls" in entries[-1].message:
                _add_parallel_call(entries[-1], row)
                unanswered.append(_call(row))
                continue
            message |= {"content": row.content or None, "tool_calls": [_call(row)]}
            unanswered = [_call(row)]
        else:
            unanswered = []
        entries.append(
            ExportedMessage(
                message, tokens=row.tokens or None, at_ms=at_ms, cost_nano_usd=row.nano_usd
            )
        )
    for entry in dropwhile(lambda entry: entry.message["role"] != "user", entries):
        if entry.message["role"] == "assistant":
            entry.origin = "import"  # a reply, so that a later edit before it is one
    pinned = list(takewhile(lambda entry: entry.message["role"] == "system", entries))
    return pinned, entries[len(pinned) :]


def _call(row: MessageRow) -> Json:
    function = {"name": row.tool_name or "tool", "arguments": row.tool_args or "{}"}
    return {"id": f"call_{row.id}", "type": "function", "function": function}


def _add_parallel_call(entry: ExportedMessage, row: MessageRow) -> None:
    """Providers want each message's calls answered before the next, so these rows are one."""
    message = entry.message
    message["tool_calls"].append(_call(row))
    message["content"] = "\n".join(filter(None, [message["content"], row.content])) or None
    entry.tokens = entry.tokens + row.tokens if entry.tokens and row.tokens else None
    entry.cost_nano_usd += row.nano_usd
