"""Gives the client the end of its reply, which has waited for the commit."""

from gateway.core.jsontext import Json, decode, encode
from gateway.core.replies.base import without_cost
from gateway.core.replies.chat import as_chunks, wants_usage
from gateway.core.replies.responses import as_events
from gateway.store.turns import EarlierAttempt
from gateway.turn.call import Call
from gateway.turn.client import Client
from gateway.turn.memory import Memory


async def answer(call: Call, client: Client) -> None:
    if call.error and not client.started:
        raise call.error
    if call.error:
        await client.send(call.reply.failure(call.error), last=True)
    elif not call.ask.stream:
        await client.reply(call.headers, call.body)
    elif call.outcome == "ok" and not call.streamed:
        await _stream_whole(call.memory, call.headers, call.reply.document, client)
    elif call.outcome == "ok":
        if not client.started:
            await client.start_stream(call.headers)
        await client.send(call.reply.ending(), last=True)


async def answer_again(memory: Memory, earlier: EarlierAttempt, client: Client) -> None:
    """Answer a retry with the reply of the attempt that it repeats."""
    if not earlier.reply:
        return  # the client left while that attempt was still running
    raw_headers, _, body = earlier.reply.partition(b"\n")
    headers = {
        name: value for name, value in decode(raw_headers).items() if "ratelimit" not in name
    }
    headers["x-gateway-replay-of"] = earlier.request_id
    document = decode(body)
    if not memory.caller.settings.show_cost:
        headers.pop("x-gateway-cost-usd", None)
        document["usage"] = without_cost(document["usage"])
    if memory.ask.stream:
        await _stream_whole(memory, headers, document, client)
    else:
        await client.reply(headers, encode(document))


async def _stream_whole(
    memory: Memory, headers: dict[str, str], document: Json, client: Client
) -> None:
    is_chat = memory.ask.endpoint == "chat"
    events = as_chunks(document, wants_usage(memory.ask.body)) if is_chat else as_events(document)
    await client.start_stream(headers)
    await client.send(b"".join(events), last=True)
