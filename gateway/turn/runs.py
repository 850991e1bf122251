"""A turn that outlives its connection: for `X-On-Disconnect: continue` and background responses.

It runs in its request's task, as any turn does, so it keeps its slot and its time at a shutdown.
Only its client differs. That passes events straight to the first reader, copies them to Redis for
the others, and leaves when someone stops the turn. So Redis may fail without harm to the turn.
"""

import asyncio
from typing import get_args

from gateway.billing.call import Call
from gateway.core.errors import GatewayError, failure_of
from gateway.core.request import ModelRequest
from gateway.core.tenants import Caller
from gateway.core.text import event_ids
from gateway.core.text.jsontext import Json, encode
from gateway.formats.reply import Reply
from gateway.formats.table import CONVERSATION_FORMATS, ITEMS
from gateway.history.source import PromptSource
from gateway.store.commit.changes import Refusal
from gateway.store.runs.runs import PIECE_BYTES, Ending
from gateway.turn.client import Client
from gateway.turn.following import Follower, document_of_run, events_gone, headers_of
from gateway.turn.pipeline import run_turn
from gateway.turn.run_log import RunLog
from gateway.turn.run_opening import abridged, opening_of
from gateway.upstream.failures import ProviderError
from gateway.upstream.result import Result
from gateway.worker.services import Services

_STOPPED = GatewayError(409, "The reply was stopped before it began.", "stopped")


async def run_to_end(
    services: Services, caller: Caller, request: ModelRequest, first: Client
) -> list[Result]:
    """As `run_turn`, but `first` may leave."""
    client = _RunClient(services, caller, request, first)
    try:
        results = await run_turn(services, caller, request, client)
    except (Exception, asyncio.CancelledError) as exception:
        error = failure_of(exception)
        if request.is_tokens and isinstance(error, ProviderError):
            error = error.without_words()
        await client.end(error)
        raise
    finally:
        first.replay_of = client.replay_of
    await client.end(None)
    return results


class _RunClient(Client):
    def __init__(
        self, services: Services, caller: Caller, request: ModelRequest, first: Client
    ) -> None:
        super().__init__()
        self._services, self._caller, self._request, self._first = services, caller, request, first
        self._wire = CONVERSATION_FORMATS[request.endpoint]
        self._log: RunLog | None = None
        self._headers: dict[str, str] = {}
        self._document: Json = {}  # of a response, as it was announced
        self._reply: Reply | None = None  # unless its provider failed
        self._text = "none"  # what became of the turn's messages
        self._error: GatewayError | None = None
        self._last = b""  # these events wait until Redis knows that the run has ended
        self._unsent = bytearray()

    async def join(self, request_id: str) -> bool:
        store, tenant, first = self._services.store, self._caller.tenant, self._first
        found = await store.runs.find(tenant, request_id)
        if not found or found.state != "running" or not found.run.conversation:
            return first.gone
        self.replay_of = request_id
        if self._request.is_polled:
            headers = headers_of(found.run, self._caller)
            await first.reply(headers, encode(document_of_run(found)))
        else:
            with self._services.readers.place(tenant, found.run.user or request_id):
                has_ids = not self._request.background
                await Follower(store, self._caller, found, has_ids=has_ids).feed(first)
        return True

    async def admitted(self, source: PromptSource, call: Call) -> None:
        if self._log:
            return  # a fallback
        opening = opening_of(self._services, source, call)
        self._headers, self._document = source.headers, opening.document
        self._log = RunLog(self._services, self._caller.tenant, opening, self.leave, self._pass_on)
        await self._log.open()
        if self._request.is_polled:
            await self._first.reply(self._headers, encode(self._document | {"status": "queued"}))
            self._first.gone = True

    def forwarded(self, result: Result) -> None:
        reply = result.reply
        self._reply = None if result.error else reply
        if result.outcome == "cancelled" and self._document:
            error = failure_of(result.interruption) if result.interruption else None
            reply.document = ITEMS.ended_early(self._document | reply.document, error)

    def committed(self, text: str) -> None:
        self._text = text

    async def reply(self, headers: dict[str, str], body: bytes) -> None:
        await self._first.reply(headers, body)

    async def start_stream(self, headers: dict[str, str]) -> None:
        self.started = True
        if not self._first.started:
            await self._first.start_stream(headers)

    def send_now(self, events: bytes) -> bool:
        if not self._log:
            return False
        self._unsent += self._logged(self._log, events)
        self._pass_on()
        return True

    async def send(self, events: bytes, *, last: bool = False) -> None:
        if not self._log:  # an earlier reply, given again
            await self._first.send(events, last=last)
        elif last:
            self._last = events
        else:
            self.send_now(events)

    async def fail(self, error: GatewayError) -> None:
        self._error = error

    async def end(self, raised: GatewayError | None) -> None:
        """An error that was raised before the first reader had an answer is left to the caller."""
        log, self._log = self._log, None  # it refers back to this client
        if not log:
            return
        first, error = self._first, events_gone() if log.is_erased else raised or self._error
        events = self._logged(log, self._last_events(log, error))
        is_kept = self._text in ("stored", "pending", "repeated")
        ending: Ending = "kept" if is_kept else "dropped"
        await log.end(ending, self._unstored_document(error))
        if not (first.started or raised):
            await first.start_stream(self._headers)
        if first.started and not first.gone:
            await first.send(bytes(self._unsent + events), last=True)
            first.gone = True

    def _pass_on(self) -> None:
        """It never waits, so a first reader that is slow holds back no other."""
        first = self._first
        if first.gone or (
            self._unsent and not first.is_full and first.send_now(bytes(self._unsent))
        ):
            self._unsent.clear()

    def _logged(self, log: RunLog, events: bytes) -> bytes:
        """Returns them as the first reader gets them. OpenAI's background streams have no ids."""
        marked = log.add(events)
        return events if self._request.background else marked or event_ids.KEEP_ALIVE

    def _last_events(self, log: RunLog, error: GatewayError | None) -> bytes:
        if self._last and not error:
            return self._last
        last = log.last_event()
        if self._reply and not error:
            return self._wire.stopped(self._reply, last)
        return self._wire.broken_off(error or _STOPPED, last, abridged(self._document))

    def _unstored_document(self, error: GatewayError | None) -> bytes:
        """What a background response is, if its conversation does not have it, or not yet."""
        if not self._request.background or self._text == "stored":
            return b""
        if self._text in get_args(Refusal) and not error:
            error = GatewayError(500, f"The response was not stored: {self._text}.")
        if self._reply and self._text == "pending" and not error:
            whole = encode(self._reply.document)
            return whole if len(whole) <= PIECE_BYTES else encode(abridged(self._document))
        # A failure may cost nothing, so it must not store much.
        return encode(ITEMS.ended_early(abridged(self._document), error))
