"""Records as the items of OpenAI's Conversations API. One message can be several items."""

import re
from typing import NamedTuple

from gateway.core.jsontext import Json
from gateway.core.messages import Record
from gateway.formats.by_name import converted
from gateway.formats.openai.meaning import CALL_ITEMS, RESULT_ITEMS, is_message
from gateway.formats.responses.neutral import item_parts

PINNED = 0xFFFFFFFF  # the position in the id of a pinned message
_PREFIXES = {
    "message": "msg",
    "function_call": "fc",
    "function_call_output": "fco",
    "reasoning": "rs",
}
_PLACED_ID = re.compile("[a-z]+_tk([0-9a-f]{12})([0-9a-f]{8})([0-9a-f]{4})")


class ItemPlace(NamedTuple):
    position: int
    part: int = 0
    digest: str = ""


def items_of(
    record: Record, position: int, keep_id: bool = True, first_part: int = 0
) -> list[Json]:
    """An item that came without an id gets one that says where it is."""
    if not record.message:
        return []
    empty: Json = {"role": "user" if record.role == "tool" else record.role, "content": []}
    raw = converted(record.message, record.api, "responses") or [empty]
    items = []
    for part, item in enumerate(raw, first_part):
        shaped = dict(item)
        # Clients send listed items back, and a provider refuses a status on other kinds.
        if is_message(item) or item.get("type") in CALL_ITEMS + RESULT_ITEMS:
            shaped["status"] = item.get("status") or (
                "incomplete" if record.incomplete else "completed"
            )
        if is_message(item):
            shaped |= {"type": "message", "content": item_parts(item.get("content"), record.role)}
        if not (keep_id and item.get("id")):
            prefix = _PREFIXES.get(str(shaped.get("type")), "item")
            shaped["id"] = f"{prefix}_tk{record.digest[:12]}{position:08x}{part:04x}"
        items.append(shaped)
    return items


def place_in(item_id: str) -> ItemPlace | None:
    match = _PLACED_ID.fullmatch(item_id)
    return ItemPlace(int(match[2], 16), int(match[3], 16), match[1]) if match else None
