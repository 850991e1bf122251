"""`echo`: a built-in stand-in for a model. It works offline and describes the prompt it got."""

import asyncio
import ssl
from collections import Counter

from gateway.core.money.amounts import Usage
from gateway.core.request import ModelRequest
from gateway.core.settings import Upstream
from gateway.core.text.counting import CountText, clip
from gateway.core.text.jsontext import Json, decode, encode
from gateway.formats.base import ConversationFormat
from gateway.formats.neutral import Text
from gateway.formats.stops import checked_stops
from gateway.formats.table import CONVERSATION_FORMATS
from gateway.formats.translation import Translation
from gateway.upstream.connections import Body
from gateway.upstream.failures import ProviderError
from gateway.upstream.provider import Answer, Provider

ECHO = "echo"
_ANY_NUMBER = 10**9


class Echo(Provider):
    def __init__(self, count: CountText, tls: ssl.SSLContext) -> None:
        apis = [wire.name for wire in CONVERSATION_FORMATS.values()]
        super().__init__(ECHO, Upstream(base_url="http://echo/v1", apis=apis), None, tls)
        self._count = count

    async def send(
        self, path: str, body: Body, headers: dict[str, str], method: str = ""
    ) -> Answer:
        if body is None:
            return Answer(encode({"data": [{"id": ECHO}]}), is_json=True)
        for wire in CONVERSATION_FORMATS.values():
            if wire.path == path and isinstance(body, bytes):
                return await asyncio.to_thread(_answer, wire, decode(body), self._count)
        raise ProviderError(400, f"echo makes no {path}.")


def _answer(wire: ConversationFormat, body: Json, count: CountText) -> Answer:
    request = ModelRequest(wire.name, "", ECHO, body)
    wire.read(request, {}, _ANY_NUMBER)
    counted = [wire.countable_fields(body), *map(wire.countable, request.messages)]
    read = sum(fixed + sum(map(count, texts)) for fixed, texts in counted)
    whole = _describe(wire, request.messages, read)
    text = clip(whole, request.max_output or 1000, count)
    reply = wire.reply(request, lambda *_: None, False)
    stops = checked_stops(body.get("stop") or body.get("stop_sequences") or [], "stop")
    translation = Translation(reply, stops)
    translation.add([Text(text)] if text else [], ECHO)
    translation.end("end" if text == whole else "length")
    reply.assemble()
    if request.choices > 1:
        first = reply.document["choices"][0]
        reply.document["choices"] = [first | {"index": i} for i in range(request.choices)]
    reply.seal(Usage(read, count(text) * request.choices), None)
    is_json = not body.get("stream")
    return Answer(reply.body() if is_json else b"".join(reply.as_stream()), is_json=is_json)


def _describe(wire: ConversationFormat, messages: list[Json], tokens: int) -> str:
    roles = ", ".join(f"{n} {role}" for role, n in Counter(map(wire.role, messages)).items())
    asked = [" ".join(wire.text(m).split()) for m in messages if wire.role(m) == "user"]
    lines = [f"[echo, a stand-in model] My prompt has {tokens} tokens in these messages: {roles}."]
    if len(asked) > 1:
        lines.append(f'The oldest user message is "{asked[0][:80]}".')
    if asked:
        lines.append(f'The newest is "{asked[-1][-80:]}".')
    return " ".join(lines)
