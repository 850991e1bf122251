"""Sends a call upstream and reads its reply, passing a stream's chunks on as they arrive."""

import asyncio
import time
from contextlib import suppress
from urllib.parse import quote

from gateway.core.errors import GatewayError
from gateway.core.jsontext import decode
from gateway.core.replies.base import BrokenReply
from gateway.core.sse import EventReader
from gateway.turn.call import Call
from gateway.turn.client import Client
from gateway.upstream.bodies import body_for
from gateway.upstream.failures import ProviderError, unreachable
from gateway.upstream.provider import Answer

_USAGE_WAIT_S = 5  # after the last choice has finished


async def forward(call: Call, client: Client, *, can_fall_back: bool) -> None:
    """Sets the call's outcome, and its error if it has one."""
    call.headers["x-gateway-history-tokens"] = str(call.prompt.history_tokens)
    call.headers["x-gateway-dropped-messages"] = str(call.prompt.dropped_messages)
    if call.memory.conversation_id:
        call.headers["x-conversation-id"] = quote(call.memory.conversation_id, safe="")
    began = time.perf_counter()
    try:
        if call.ask.stream:
            await _until_client_leaves(call, client, can_fall_back)
        else:
            await _read_whole(call, await _send(call))
    except BrokenReply as broken:
        call.error = call.route.provider.error_in_reply(broken.payload)
    except ProviderError as error:
        call.error = error
    finally:
        call.upstream_s = time.perf_counter() - began
    if call.error:
        # A reply that began has cost the provider work, even if it reported none.
        call.outcome = (
            "broken" if call.streamed or call.broke_off or call.reply.usage() else "failed"
        )
    elif call.reply.finished:
        call.outcome = "ok"


async def _send(call: Call) -> Answer:
    body = body_for(call.ask, call.route, call.prompt.messages, call.allowance)
    answer = await call.route.provider.send(call.ask.endpoint, body)
    call.headers |= answer.headers
    return answer


async def _read_whole(call: Call, answer: Answer) -> None:
    try:
        document = decode(await answer.read())
    except (ValueError, RecursionError):
        raise BrokenReply("a body that is not JSON") from None
    except ProviderError:
        call.broke_off = True
        raise
    call.reply.take_whole(document)


async def _until_client_leaves(call: Call, client: Client, can_fall_back: bool) -> None:
    def stop() -> None:
        if not call.reply.finished and not scope.expired():  # else the usage is about to arrive
            scope.reschedule(0)

    with suppress(TimeoutError):
        async with asyncio.timeout(None) as scope:
            client.on_leaving = stop
            try:
                answer = await _send(call)
                if answer.is_json:  # the provider ignored `stream`
                    await _read_whole(call, answer)
                else:
                    await _relay(call, answer, client, can_fall_back)
            finally:
                client.on_leaving = None


async def _relay(call: Call, answer: Answer, client: Client, can_fall_back: bool) -> None:
    reply, reader, is_first = call.reply, EventReader(), True
    try:
        if not can_fall_back:
            await client.start_stream(call.headers)
        while not reply.closed:
            is_all_said = reply.finished and not reply.lacks_choices
            try:
                chunk = await answer.next_chunk(_USAGE_WAIT_S if is_all_said else None)
            except GatewayError:
                if is_all_said:
                    return
                raise
            call.streamed |= bool(chunk)
            ready = []
            try:
                for event in reader.feed(chunk) if chunk else reader.close():
                    ready.append(reply.take_event(event))
            finally:  # what came before an error still goes out before it
                if events := b"".join(ready):
                    if not client.started:
                        await client.start_stream(call.headers)
                    await client.send(events)
            if is_first and reply.document:
                is_first = False
                call.services.metrics.note_first_token(
                    call.route.name, time.perf_counter() - call.memory.began
                )
            if not chunk:
                break
        if not reply.finished:
            raise unreachable(
                call.route.provider.name, "ended its stream before the reply was complete"
            )
        await answer.drain()
    finally:
        answer.close()
