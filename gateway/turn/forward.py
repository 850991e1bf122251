"""Sends a call upstream and reads its reply, passing a stream's chunks on as they arrive."""

import asyncio
import time
from contextlib import suppress

from gateway.billing.admission import Hold
from gateway.billing.call import Call
from gateway.billing.cost import cost_of
from gateway.core.errors import GatewayError
from gateway.core.money.amounts import Usage, to_usd
from gateway.core.text.jsontext import Json, encode
from gateway.core.uploads import Form
from gateway.formats.relay import Relay
from gateway.formats.reply import BrokenReply
from gateway.formats.table import FORMATS
from gateway.formats.target import Outgoing
from gateway.store.conversations.responses import new_response_id
from gateway.turn.client import Client
from gateway.upstream.failures import ProviderError, unreachable
from gateway.upstream.provider import Answer
from gateway.upstream.result import Outcome, Result
from gateway.worker.encoding import LONG_BYTES, checksum_of, encode_cooperatively
from gateway.worker.metrics import Metrics

_USAGE_WAIT_S = 5  # after the last choice has finished
# A refusal inside a 200 comes at once. Until the client has been sent a byte, the turn can go on.
_OPENING_WAIT_S = 1
_FEW_TOKENS = 1000  # too few to hold much media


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
    began, error, interruption = time.perf_counter(), None, None
    headers = headers | hold.headers
    headers["x-gateway-history-tokens"] = str(call.prompt.history_tokens)
    headers["x-gateway-dropped-messages"] = str(call.prompt.dropped_messages)
    exchange = _Exchange(call, headers, client, metrics, can_fall_back)
    relay, sent = exchange.relay, Outgoing({})
    # It is given the reply: one that referred to itself would keep its prompt until a collection.
    relay.source.cost_of = lambda reply, usage: (
        cost_of(call, reply, usage, is_limited=hold.is_limited).nano
    )
    client.failure = relay.reply.failure
    try:
        sent = call.outgoing(hold.allowance)
        if FORMATS[call.turn.request.endpoint].keeps_replies:
            relay.reply.identity = identity_of(call) | sent.echoes
        await exchange.run(sent)
    except BrokenReply as broken:
        error = call.route.provider.error_in_reply(broken.payload)
    except ProviderError as failure:
        error = failure
    except (Exception, asyncio.CancelledError) as other:
        interruption = other
    if error:
        error.drop_frames()
    seconds, source = time.perf_counter() - began, relay.source
    relay.assemble(streamed=exchange.streamed)
    # Until the provider is heard from, it may be at work on the prompt.
    outcome: Outcome = "ok" if source.finished and not interruption else "cancelled"
    if interruption and not sent.body:
        outcome = "failed"
    elif error:
        # A reply that began has cost the provider work, even if it reported none.
        has_begun = (exchange.streamed or exchange.broke_off) and (
            error.is_outage or source.has_output
        )
        outcome = "broken" if has_begun or source.usage() else "failed"
    status = 200 if exchange.was_answered else error.upstream_status if error else None
    return Result(
        outcome,
        relay.reply,
        source,
        sent,
        error,
        headers,
        seconds,
        status,
        exchange.streamed,
        interruption,
        exchange.checksum,
    )


class _Exchange:
    __slots__ = ("_call", "_can_fall_back", "_client", "_has_ended", "_headers", "_metrics",
                 "_opening_until", "_send_now", "_unsent", "broke_off", "checksum", "relay",
                 "streamed", "was_answered")  # fmt: skip

    def __init__(
        self,
        call: Call,
        headers: dict[str, str],
        client: Client,
        metrics: Metrics,
        can_fall_back: bool,
    ) -> None:
        self._call, self._headers, self._client, self._metrics = call, headers, client, metrics
        self._can_fall_back, self._send_now = can_fall_back, client.send_now
        self._opening_until = 0.0
        self._has_ended = False
        self._unsent: list[bytes] = []
        request, show_cost = call.turn.request, call.turn.caller.settings.show_cost
        self.relay = Relay(
            request, call.translated, call.target, call.rates, show_cost, call.charge_of
        )
        self.checksum = ""
        self.was_answered = self.streamed = False
        self.broke_off = False  # a plain reply that began and did not end

    async def run(self, sent: Outgoing) -> None:
        if not self._call.turn.request.stream:
            await self._read_whole(await self._send(sent))
            return

        def stop() -> None:
            # After the last choice, the usage is about to arrive.
            if not self.relay.source.finished and not scope.expired():
                scope.reschedule(0)

        with suppress(TimeoutError):
            async with asyncio.timeout(None) as scope:
                self._client.on_leaving = stop
                try:
                    answer = await self._send(sent)
                    match self.relay.source.framing(answer.content_type):
                        case "events":
                            await self._read_stream(answer)
                        case "whole":
                            await self._read_whole(answer)
                        case "bytes":
                            await self._pass_bytes(answer)
                finally:
                    self._client.on_leaving = None

    async def _send(self, sent: Outgoing) -> Answer:
        path, uploads = FORMATS[self._call.target.api].path, self._call.turn.request.uploads
        body: Form | bytes
        if uploads:
            body = Form(sent.body, uploads)
        elif _is_short(self._call):
            body = encode(sent.body)
        else:
            body = await encode_cooperatively(sent.body)
        if self._call.prompt.positions is not None and isinstance(body, bytes):
            self.checksum = await checksum_of(body)
        answer = await self._call.route.provider.send(path, body, sent.headers)
        self._headers.update(answer.headers)
        self.was_answered = True
        return answer

    async def _read_whole(self, answer: Answer) -> None:
        try:
            raw = await answer.read()
        except ProviderError:
            self.broke_off = True
            raise
        source = self.relay.source
        self.relay.take_whole(source.parsed(raw, answer.content_type))
        if source.content_type:
            self._headers["content-type"] = source.content_type

    async def _pass_bytes(self, answer: Answer) -> None:
        """Such a reply has no place for its charge, so a header has it where it is known ahead."""
        source, call = self.relay.source, self._call
        self._headers["content-type"] = source.content_type
        usage, rates = source.measured(Usage(estimated=True)), source.rates_for(0)
        if rates and not usage.estimated and call.turn.caller.settings.show_cost:
            self._headers["x-gateway-cost-usd"] = to_usd(call.charge_of(rates.cost(usage)))
        try:
            while chunk := await answer.next_chunk():
                self.streamed = source.has_output = True
                self._unsent.append(chunk)
                await self._flush()
        finally:
            answer.close()
        if not self.streamed:
            raise BrokenReply("an empty body")
        source.finished = source.closed = True

    async def _read_stream(self, answer: Answer) -> None:
        """This wakes only for what `_take` cannot do: to begin, to wait for the client, to end."""
        source, route = self.relay.source, self._call.route
        try:
            while not (source.closed or self._has_ended):
                is_all_there = source.finished and not source.lacks_choices
                had_output = source.has_output
                try:
                    await self._read_on(answer, _USAGE_WAIT_S if is_all_there else None)
                except GatewayError:
                    if not is_all_there:
                        raise
                    self._take(b"")
                finally:  # what came before an error still goes out before it
                    if source.has_output or self._client.started:
                        await self._flush()
                if source.has_output and not had_output:
                    self._metrics.note_first_token(
                        route.name, time.perf_counter() - self._call.turn.began
                    )
            if not source.finished:
                problem = "ended its stream before the reply was complete"
                raise unreachable(route.provider.name, problem)
            self._unsent.append(self.relay.end())
            await self._flush()
            await answer.drain()
        finally:
            answer.close()

    async def _read_on(self, answer: Answer, within_s: float | None) -> None:
        """A stream that has opened but written nothing is shown to the client after a while."""
        if self._client.started or (self._can_fall_back and not self.streamed):
            await answer.pass_to(self._take, within_s)
            return
        now = asyncio.get_running_loop().time()
        self._opening_until = self._opening_until or now + _OPENING_WAIT_S
        with suppress(TimeoutError):
            async with asyncio.timeout_at(self._opening_until):
                await answer.pass_to(self._take, within_s)
                return
        await self._flush()

    def _take(self, chunk: bytes) -> bool:
        """Relays a chunk, which is empty at the end. Returns whether there is no more to do."""
        streak = self.relay.open_streak
        if not (streak and (events := streak.take(chunk))):
            source, was_under_way = self.relay.source, self.relay.source.has_output
            self.streamed, self._has_ended = self.streamed or bool(chunk), not chunk
            self.relay.take(chunk, self._unsent)
            if not was_under_way or self._has_ended or source.finished or source.closed:
                return False
            events, self._unsent[:] = b"".join(self._unsent), []
        if not events or self._send_now(events):
            return True
        self._unsent.append(events)
        return False

    async def _flush(self) -> None:
        events, self._unsent[:] = b"".join(self._unsent), []
        if not self._client.started:
            await self._client.start_stream(self._headers)
        if events:
            await self._client.send(events)


def _is_short(call: Call) -> bool:
    """Whether its body is sure to be encoded in a moment."""
    stored, request = call.prompt.stored_bytes, call.turn.request
    if stored is None or FORMATS[request.endpoint].keeps_replies:  # it may refer to stored media
        return call.prompt.tokens < _FEW_TOKENS
    return stored + request.size < LONG_BYTES


def identity_of(call: Call) -> Json:
    """What a reply that can be fetched later says of the state behind it."""
    request = call.turn.request
    named = call.turn.caller.shown_id(request.conversation)
    run_id = request.request_id if request.background else ""
    in_background = {"background": True, "created_at": call.turn.at_ms // 1000} if run_id else {}
    return in_background | {
        "id": new_response_id(call.conversation_id or request.request_id, run_id),
        "store": request.store and request.mode not in ("off", "read"),
        "previous_response_id": request.previous_response or None,
        "conversation": {"id": named} if named else None,
    }
