"""Writes stored records as the `input` of a Responses call whose provider has stored nothing.

- Reasoning goes only to the upstream that made it, only if it carries its own content (a bare id
  is looked up, and not found), and only directly before what it led to.
- A reply keeps its id only after its reasoning: OpenAI refuses the one without the other.
- A call and its result are both sent, or neither is.
"""

from itertools import groupby, zip_longest

from gateway.core.jsontext import Json
from gateway.core.messages import CALL_ITEMS, RESULT_ITEMS, Record, is_message, role_of
from gateway.formats.openai.translate import item_parts, to_items

NO_RESULT = "No result was recorded for this call."
_RESULT_OF = {
    kind: f"{kind}_output"
    for kind in (*CALL_ITEMS, "computer_call", "shell_call", "apply_patch_call")
} | {"mcp_approval_request": "mcp_approval_response"}


def replayed_items(records: list[Record], upstream: str) -> list[Json]:
    return _tied_to_reasoning(_paired(_readable(records, upstream)))


def is_bare_reasoning(item: Json) -> bool:
    return _is_reasoning(item) and not (item.get("encrypted_content") or item.get("content"))


def without(item: Json, name: str) -> Json:
    return {key: value for key, value in item.items() if key != name}


def _is_reasoning(item: Json) -> bool:
    return item.get("type") == "reasoning"


def _is_portable(item: Json) -> bool:
    return is_message(item) or item.get("type") in CALL_ITEMS


def _readable(records: list[Record], upstream: str) -> list[Json]:
    items: list[Json] = []
    for record, following in zip_longest(records, records[1:]):
        item = record.message
        if record.silent or (record.origin not in ("", upstream) and not _is_portable(item)):
            continue
        if record.api == "chat":
            items += to_items(item)
        elif _is_reasoning(item):
            if following and not following.silent and not is_bare_reasoning(item):
                # OpenAI requires `summary`, and refuses `status` here although its types have it.
                items.append(without(item, "status") | {"summary": item.get("summary") or []})
        elif is_message(item) and record.role == "assistant":
            # llama.cpp refuses the short form, with no type and text for content.
            parts = item_parts(item.get("content"), "assistant")
            items.append(item | {"type": "message", "content": parts})
        else:
            items.append(item)
    return items


def _paired(items: list[Json]) -> list[Json]:
    paired: list[Json] = []
    waiting: list[int] = []  # indexes into `paired`
    for item in [*items, {"role": "user"}]:
        kind = item.get("type")
        if kind in _RESULT_OF.values():
            at = next((at for at in waiting if _link(paired[at]) == _link(item)), None)
            if at is None:
                continue
            waiting.remove(at)
            # A chat tool message does not say which kind of call it answers.
            if kind != (fitting := _RESULT_OF[paired[at]["type"]]):
                item = item | {"type": fitting}
        elif kind in _RESULT_OF:
            waiting.append(len(paired))
        elif item.get("role") == "user":
            while waiting:
                _close(paired, waiting.pop())
        paired.append(item)
    return paired[:-1]


def _link(item: Json) -> object:
    return item.get("call_id") or item.get("approval_request_id") or item.get("id")


def _close(items: list[Json], at: int) -> None:
    """Answer the call at `at`, or drop it if its result cannot be mere text."""
    call = items[at]
    if call["type"] not in CALL_ITEMS:
        del items[at]
        return
    # Straight after its round: servers that turn items into chat messages need it there.
    while at < len(items) and items[at].get("type") in CALL_ITEMS + RESULT_ITEMS:
        at += 1
    result = {"type": _RESULT_OF[call["type"]], "call_id": call.get("call_id"), "output": NO_RESULT}
    items.insert(at, result)


def _tied_to_reasoning(items: list[Json]) -> list[Json]:
    tied: list[Json] = []
    for is_reply, group in groupby(items, lambda item: role_of(item) == "assistant"):
        run = list(group)
        while run and _is_reasoning(run[-1]):
            run.pop()
        has_reasoned = False
        for item in run:
            has_reasoned |= _is_reasoning(item)
            is_loose = is_reply and not has_reasoned and _is_portable(item)
            tied.append(without(item, "id") if is_loose else item)
    return tied
