"""Repairs stored messages into a prompt that Anthropic takes.

- Thinking goes back only to the model that made it.
- No text block is empty, and no two calls share an id.
- The results of a reply's calls, all of them and no others, open the next user message.
- Neither an empty reply nor a prefill leaves two messages of one role side by side.
"""

from collections import Counter

from gateway.core.jsontext import Json
from gateway.core.messages import Record
from gateway.formats.messages.neutral import THINKING, blocks_of, seal_in
from gateway.formats.neutral import NO_RESULT
from gateway.formats.pairing import OpenCalls
from gateway.formats.target import Target


def repaired(records: list[Record], target: Target, ids: dict[str, str]) -> list[Json]:
    messages: list[Json] = []
    merged: Json | None = None  # a copy, which can grow in place
    after_silence = False
    for record in records:
        is_foreign = bool(record.origin) and not target.made(record)
        message = _sendable(record.message, target, is_foreign) if record.message else None
        if message is None:
            after_silence |= bool(record.message)
            continue
        last = messages[-1] if messages else {}
        is_late = message["role"] == "system" and last and last["role"] != "system"
        if is_late and "late_system" in target.refused:
            if not message["content"]:
                continue
            message = {"role": "user", "content": message["content"]}
        is_more = after_silence or record.role == "tool" or record.origin
        if is_more and last.get("role") == message["role"]:
            if last is not merged:
                merged = messages[-1] = last | {"content": blocks_of(last["content"])}
            _extend(messages[-1], blocks_of(message["content"]))
        else:
            messages.append(message)
        after_silence = False
    return _paired(messages, ids)


def as_sent(message: Json, target: Target) -> Json | None:
    if message["role"] != "assistant" or isinstance(message["content"], str):
        return message
    kept = [block for block in message["content"] if _is_readable(block, target)]
    if len(kept) == len(message["content"]):
        return message
    return message | {"content": kept} if kept else None


def _is_readable(block: Json, target: Target) -> bool:
    return block.get("type") not in THINKING or not (
        seal_in(block) or "reasoning" in target.refused
    )


def _is_directive(message: Json) -> bool:
    """A system message that changes a setting from there on, with or without text."""
    return message["role"] == "system" and bool(message.get("output_config"))


def _sendable(message: Json, target: Target, is_foreign: bool) -> Json | None:
    content = message.get("content")
    if not content and _is_directive(message):
        return message
    if isinstance(content, str):
        return message if content.strip() else None
    kept = [
        block
        for block in blocks_of(content)
        if (block.get("type") != "text" or str(block.get("text") or "").strip())
        and _is_readable(block, target)
        and not (is_foreign and block.get("type") in THINKING)
    ]
    while kept and kept[-1].get("type") in THINKING:  # the token limit came before the answer
        kept.pop()
    return message | {"content": kept} if kept else None


def _extend(message: Json, rest: list[Json]) -> None:
    blocks = message["content"]
    if message["role"] == "assistant" and blocks[-1].keys() == rest[0].keys() == {"type", "text"}:
        rest[0] = rest[0] | {"text": blocks.pop()["text"] + rest[0]["text"]}
    blocks += rest


def _paired(messages: list[Json], ids: dict[str, str]) -> list[Json]:
    paired: list[Json] = []
    uses: Counter[str] = Counter()
    waiting = OpenCalls[str]()  # each call's id as sent, by its id as stored
    for message in [*messages, {"role": "assistant", "content": ""}]:
        content = message["content"]
        if message["role"] != "user" and (owed := _results([], waiting)):
            paired.append({"role": "user", "content": owed})
        if message["role"] == "assistant" and not isinstance(content, str):
            content = []
            for block in message["content"]:
                if block.get("type") == "tool_use":
                    stored = str(block.get("id"))
                    id_ = ids.get(stored, stored)
                    uses[id_] += 1
                    block = block | {"id": id_ if uses[id_] == 1 else f"{id_}_{uses[id_]}"}
                    waiting.add(stored, block["id"])
                content.append(block)
        elif not isinstance(content, str):
            others = [block for block in content if block.get("type") != "tool_result"]
            content = _results(content, waiting) + others
        elif owed := _results([], waiting):
            content = owed + blocks_of(content)
        if content or _is_directive(message):
            paired.append(
                message if content == message["content"] else message | {"content": content}
            )
    return paired


def _results(blocks: list[Json], waiting: OpenCalls[str]) -> list[Json]:
    """One for each open call: from `blocks`, or a placeholder."""
    results = []
    for block in blocks:
        if block.get("type") != "tool_result":
            continue
        if (id_ := waiting.answer(block.get("tool_use_id"))) is not None:
            results.append(block | {"tool_use_id": id_})
    for id_ in waiting.give_up():
        results.append({"type": "tool_result", "tool_use_id": id_, "content": NO_RESULT})
    return results
