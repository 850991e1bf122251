"""Writes stored records as the messages of one upstream call.

The same records always give the same bytes, which is what a provider's prefix cache needs.
Tool calls pair with results by position, since real transcripts reuse ids. A call that was never
answered gets a placeholder result, and a result without a call is left out.
"""

from gateway.core.jsontext import Json, as_object, objects_in
from gateway.core.messages import Api, Record, text_of
from gateway.formats.openai.translate import to_chat
from gateway.formats.responses.prompt import NO_RESULT, replayed_items

_PORTABLE = ("role", "content", "name", "refusal", "tool_calls", "function_call")
_PORTABLE_IN_CALL = ("id", "type", "function", "custom")


def render(records: list[Record], api: Api, upstream: str) -> list[Json]:
    if api == "responses":
        return replayed_items(records, upstream)
    return _pair_messages(_chat_messages([r for r in records if not r.silent], upstream))


def ends_in_stray_result(records: list[Record], api: Api) -> bool:
    """Whether the newest message answers a call that is not there, and so would go unsent."""
    if not records or records[-1].role != "tool" or records[-1].silent:
        return False
    newest = records[-1].message
    return all(message is not newest for message in render(records, api, ""))


def with_text_before(message: Json, text: str, api: Api) -> Json:
    content = message.get("content")
    if isinstance(content, list):
        part = {"type": "text" if api == "chat" else "input_text", "text": text}
        return message | {"content": [part, *content]}
    return message | {"content": text + (content or "")}


def _chat_messages(records: list[Record], upstream: str) -> list[Json]:
    messages: list[Json] = []
    for record in records:
        if record.api == "chat":
            message = record.message
            messages.append(
                _replayed(message, record.origin == upstream) if record.origin else message
            )
        elif converted := to_chat(record.message):
            last = messages[-1] if messages else {}
            if converted["role"] == last.get("role") == "assistant" and (
                "tool_calls" in converted or last.get("tool_calls")
            ):
                calls = [*(last.get("tool_calls") or ()), *converted.get("tool_calls", ())]
                text = "\n".join(filter(None, (text_of(last), text_of(converted))))
                messages[-1] = last | {"content": text or None, "tool_calls": calls}
            else:
                messages.append(converted)
    return messages


def _replayed(reply: Json, to_its_maker: bool) -> Json:
    """Reasoning and signatures go back to the upstream that made them; others refuse them."""
    if len(reply) == 2 and reply.get("content"):
        return reply
    message = {
        name: value
        for name, value in reply.items()
        if value not in (None, [])
        and (name in _PORTABLE or (to_its_maker and name not in ("annotations", "audio")))
    }
    if not message.get("content"):
        # A refusal or a transcript stands in: an audio id expires, and content is required.
        message["content"] = text_of(reply) or reply.get("content")
        message.pop("refusal", None)
    if calls := objects_in(message.get("tool_calls")):
        message["tool_calls"] = [
            {
                k: v
                for k, v in call.items()
                if k in _PORTABLE_IN_CALL or (to_its_maker and k != "index")
            }
            for call in calls
        ]
    return message


def _pair_messages(messages: list[Json]) -> list[Json]:
    paired: list[Json] = []
    waiting: list[object] = []
    for message in [*messages, {}]:
        if message.get("role") == "tool":
            if message.get("tool_call_id") in waiting:
                waiting.remove(message.get("tool_call_id"))
                paired.append(message)
            continue
        if waiting:
            paired += [{"role": "tool", "tool_call_id": i, "content": NO_RESULT} for i in waiting]
            waiting = []
        if calls := message.get("tool_calls"):
            waiting = [as_object(call).get("id") for call in calls]
        paired.append(message)
    return paired[:-1]
