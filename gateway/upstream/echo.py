"""`echo`: a built-in stand-in for a model. It works offline and describes the prompt it got."""

import asyncio
import secrets
import ssl
import time
from collections import Counter

from gateway.core.counting import PER_REPLY, CountText, clip, count_message, definitions
from gateway.core.jsontext import Json, decode, encode
from gateway.core.messages import role_of, text_of
from gateway.core.settings import Upstream
from gateway.formats.chat.reply import as_chunks, wants_usage
from gateway.formats.responses.reply import as_events
from gateway.upstream.failures import ProviderError
from gateway.upstream.provider import Answer, Provider

ECHO = "echo"


class Echo(Provider):
    def __init__(self, count: CountText, tls: ssl.SSLContext) -> None:
        super().__init__(ECHO, Upstream(base_url="http://echo/v1"), None, tls)
        self._count = count

    async def send(self, endpoint: str, body: bytes | None) -> Answer:
        if body is None:
            return Answer(encode({"data": [{"id": ECHO}]}), is_json=True)
        if endpoint == "embeddings":
            raise ProviderError(400, "echo makes no embeddings.")
        return await asyncio.to_thread(_answer, endpoint, decode(body), self._count)


def _answer(endpoint: str, body: Json, count: CountText) -> Answer:
    messages = body.get("messages") or body.get("input") or []
    read = sum(count_message(m, count) for m in messages) + count(definitions(body)) + PER_REPLY
    whole = _describe(messages, read)
    limits = map(body.get, ("max_tokens", "max_completion_tokens", "max_output_tokens"))
    text = clip(whole, next(filter(None, limits), 1000), count)
    if endpoint == "responses":
        reply = _response(body, text, read, count(text), text == whole)
        events = as_events(reply)
    else:
        reply = _completion(body, text, read, count(text), text == whole)
        events = as_chunks(reply, wants_usage(body))
    is_json = not body.get("stream")
    return Answer(encode(reply) if is_json else b"".join(events), is_json=is_json)


def _describe(messages: list[Json], tokens: int) -> str:
    roles = ", ".join(f"{n} {role}" for role, n in Counter(map(role_of, messages)).items())
    said = [" ".join(text_of(m).split()) for m in messages if role_of(m) == "user"]
    lines = [f"[echo, a stand-in model] My prompt has {tokens} tokens in these messages: {roles}."]
    if len(said) > 1:
        lines.append(f'The oldest user message is "{said[0][:80]}".')
    if said:
        lines.append(f'The newest is "{said[-1][-80:]}".')
    return " ".join(lines)


def _completion(body: Json, text: str, read: int, written: int, is_whole: bool) -> Json:
    choices = body.get("n") or 1
    message = {"role": "assistant", "content": text}
    ending = "stop" if is_whole else "length"
    written *= choices
    return {
        "id": f"chatcmpl-{secrets.token_hex(12)}",
        "object": "chat.completion",
        "created": int(time.time()),
        "model": ECHO,
        "choices": [
            {"index": i, "message": message, "finish_reason": ending} for i in range(choices)
        ],
        "usage": {
            "prompt_tokens": read,
            "completion_tokens": written,
            "total_tokens": read + written,
        },
    }


def _response(body: Json, text: str, read: int, written: int, is_whole: bool) -> Json:
    status = "completed" if is_whole else "incomplete"
    item = {"id": f"msg_{secrets.token_hex(12)}", "type": "message", "role": "assistant"}
    part = {"type": "output_text", "text": text, "annotations": []}
    return {
        "object": "response",
        "created_at": int(time.time()),
        "model": ECHO,
        "status": status,
        "output": [item | {"status": status, "content": [part]}],
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": body.get("tools") or [],
        "usage": {
            "input_tokens": read,
            "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
            "output_tokens": written,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": read + written,
        },
    }
