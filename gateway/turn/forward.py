"""Sends a call upstream and reads its reply, passing a stream's chunks on as they arrive."""

import asyncio
import time
from contextlib import suppress

from gateway.billing.admission import Hold
from gateway.billing.call import Call
from gateway.core.errors import GatewayError
from gateway.core.jsontext import Json, decode, encode
from gateway.core.sse import EventReader
from gateway.formats.reply import BrokenReply
from gateway.formats.table import FORMATS
from gateway.store.responses import new_response_id
from gateway.turn.client import Client
from gateway.upstream.failures import ProviderError, unreachable
from gateway.upstream.provider import Answer
from gateway.upstream.result import Outcome, Result
from gateway.worker.metrics import Metrics

_USAGE_WAIT_S = 5  # after the last choice has finished


async def forward(
    call: Call,
    hold: Hold,
    headers: dict[str, str],
    client: Client,
    metrics: Metrics,
    *,
    can_fall_back: bool,
) -> Result:
    """Never raises: whatever happened, the provider may charge for it."""
    exchange = _Exchange(call, hold, headers, client, metrics, can_fall_back)
    reply, began = exchange.reply, time.perf_counter()
    error = interruption = None
    try:
        await exchange.run()
    except BrokenReply as broken:
        error = call.route.provider.error_in_reply(broken.payload)
    except ProviderError as failure:
        error = failure
    except (Exception, asyncio.CancelledError) as other:
        interruption = other
    seconds = time.perf_counter() - began
    if exchange.streamed:
        reply.assemble()
    # Until the provider is heard from, it may be at work on the prompt.
    outcome: Outcome = "ok" if reply.finished and not interruption else "cancelled"
    if error:
        # A reply that began has cost the provider work, even if it reported none.
        outcome = "broken" if exchange.streamed or exchange.broke_off or reply.usage() else "failed"
    return Result(outcome, reply, error, exchange.headers, seconds, exchange.streamed, interruption)


class _Exchange:
    def __init__(
        self,
        call: Call,
        hold: Hold,
        headers: dict[str, str],
        client: Client,
        metrics: Metrics,
        can_fall_back: bool,
    ) -> None:
        request, prompt = call.turn.request, call.prompt
        self._call, self._hold, self._client = call, hold, client
        self._metrics, self._can_fall_back = metrics, can_fall_back
        self._format = FORMATS[request.endpoint]
        self.reply = self._format.reply(
            request, call.route.rates, call.turn.caller.settings.show_cost
        )
        if self._format.keeps_replies:
            self.reply.identity = _identity(call)
        self.headers = headers | hold.headers
        self.headers["x-gateway-history-tokens"] = str(prompt.history_tokens)
        self.headers["x-gateway-dropped-messages"] = str(prompt.dropped_messages)
        self.streamed = False
        self.broke_off = False  # a plain reply that began and did not end

    async def run(self) -> None:
        if not self._call.turn.request.stream:
            await self._read_whole(await self._send())
            return

        def stop() -> None:
            if not self.reply.finished and not scope.expired():  # else the usage is about to arrive
                scope.reschedule(0)

        with suppress(TimeoutError):
            async with asyncio.timeout(None) as scope:
                self._client.on_leaving = stop
                try:
                    answer = await self._send()
                    # A provider may ignore `stream`.
                    await (self._read_whole if answer.is_json else self._relay)(answer)
                finally:
                    self._client.on_leaving = None

    async def _send(self) -> Answer:
        request, route, draft = self._call.turn.request, self._call.route, self._call.prompt.draft
        body = self._format.body(request, draft, route.target, self._hold.allowance)
        answer = await route.provider.send(request.endpoint, encode(body))
        self.headers |= answer.headers
        return answer

    async def _read_whole(self, answer: Answer) -> None:
        try:
            document = decode(await answer.read())
        except (ValueError, RecursionError):
            raise BrokenReply("a body that is not JSON") from None
        except ProviderError:
            self.broke_off = True
            raise
        self.reply.take_whole(document)

    async def _relay(self, answer: Answer) -> None:
        reply, client, reader, is_first = self.reply, self._client, EventReader(), True
        route = self._call.route
        try:
            if not self._can_fall_back:
                await client.start_stream(self.headers)
            while not reply.closed:
                is_all_there = reply.finished and not reply.lacks_choices
                try:
                    chunk = await answer.next_chunk(_USAGE_WAIT_S if is_all_there else None)
                except GatewayError:
                    if is_all_there:
                        return
                    raise
                self.streamed |= bool(chunk)
                ready = []
                try:
                    for event in reader.feed(chunk) if chunk else reader.close():
                        ready.append(reply.take_event(event))
                finally:  # what came before an error still goes out before it
                    if events := b"".join(ready):
                        if not client.started:
                            await client.start_stream(self.headers)
                        await client.send(events)
                if is_first and reply.document:
                    is_first = False
                    self._metrics.note_first_token(
                        route.name, time.perf_counter() - self._call.turn.began
                    )
                if not chunk:
                    break
            if not reply.finished:
                problem = "ended its stream before the reply was complete"
                raise unreachable(route.provider.name, problem)
            await answer.drain()
        finally:
            answer.close()


def _identity(call: Call) -> Json:
    """What a reply that can be fetched later says of the state behind it."""
    request = call.turn.request
    return {
        "id": new_response_id(call.conversation_id or request.request_id),
        "store": request.store and request.mode not in ("off", "read"),
        "previous_response_id": request.previous_response or None,
        "conversation": {"id": request.conversation} if request.conversation else None,
    }
