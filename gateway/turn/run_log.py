"""Copies a run's events to Redis in batches. Each write renews its lease, and hears of a stop."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress

from gateway.core.errors import GatewayError
from gateway.core.text import event_ids
from gateway.core.text.jsontext import Json
from gateway.store.runs.runs import MOST_BYTES, PIECE_BYTES, Ending
from gateway.turn.following import payload_of
from gateway.turn.run_opening import RunOpening, fitted
from gateway.worker.services import Services

_FOLLOWED_S = 0.05  # between writes, while someone reads from Redis
_UNFOLLOWED_S = 0.4
_OUTAGE_S = 600  # for which a run that has ended goes on trying to say so


class RunLog:
    def __init__(
        self,
        services: Services,
        tenant: str,
        opening: RunOpening,
        stop: Callable[[], None],
        on_tick: Callable[[], None],
    ) -> None:
        self._services, self._store = services, services.store
        self._tenant, self._opening, self._stop = tenant, opening, stop
        self._on_tick = on_tick
        self._id = opening.run.id.encode()
        # Also what Redis has, which a failover may lose.
        self._events = bytearray()
        self._start = 0  # the offset of those
        self._written = 0
        self._is_followed = False
        self._writer: asyncio.Task[None] | None = None
        self._is_refused = False
        self.is_erased = False

    async def open(self) -> None:
        if (crowded := await self._open()) in ("tenant", "user"):
            self._is_refused = True
            most = getattr(self._services.config.server, setting := f"max_runs_per_{crowded}")
            message = (
                f"This {'end user' if crowded == 'user' else crowded} has {most:,} replies running "
                f"that outlive their connection, which is server.{setting}. Wait, or stop one."
            )
            raise GatewayError(429, message, "too_many_runs", headers={"retry-after": "1"})
        self._writer = asyncio.create_task(self._keep_writing())

    def add(self, events: bytes) -> bytes:
        """Returns them with their ids."""
        marked = event_ids.with_ids(events, self._id, self._start + len(self._events))
        self._events += marked
        if (excess := len(self._events) - MOST_BYTES) > 0:
            del self._events[:excess]
            self._start += excess
        return marked

    def last_event(self) -> Json:
        return payload_of(bytes(self._events[self._events.rfind(b"\n\n", 0, -2) + 1 :]))

    async def end(self, ending: Ending, document: bytes) -> None:
        """If Redis is away, this goes on in the background."""
        if self._writer:
            self._writer.cancel()
            self._writer = None  # its traceback refers back to this log
        if self._is_refused:
            return
        if self._store.link.is_up_for(0.1):  # or the first reader would wait out a second timeout
            with suppress(GatewayError):
                await self._write(ending, document)
                return
        self._services.finish_later(self._end_later(ending, document))

    async def _end_later(self, ending: Ending, document: bytes) -> None:
        give_up_at = time.monotonic() + _OUTAGE_S
        while time.monotonic() < give_up_at:
            await asyncio.sleep(_UNFOLLOWED_S)
            with suppress(GatewayError):
                await self._store.pending.catch_up(self._tenant)  # the commit goes first
                await self._write(ending, document)
                return

    async def _open(self) -> str:
        opening, run, question, document = self._opening
        shown = fitted(document) if run.conversation and document else b""
        answer = await self._store.runs.open(self._tenant, opening, run, question, shown)
        self._written = 0
        if answer == "erased":
            self.is_erased = True
            self._stop()
        return answer

    async def _keep_writing(self) -> None:
        unfollowed_s = min(_UNFOLLOWED_S, self._opening.opening.lease_ms / 4000)
        while not self.is_erased:
            # All runs wake together, so that their writes are joined.
            period_s = _FOLLOWED_S if self._is_followed else unfollowed_s
            await asyncio.sleep(period_s - time.monotonic() % period_s)
            self._on_tick()
            with suppress(GatewayError):
                if not await self._write():
                    await self._open()  # unless it was erased, Redis has lost it

    async def _write(self, ending: Ending = "", document: bytes = b"") -> bool:
        """All that Redis lacks. False if the run is gone."""
        opening = self._opening.opening
        while True:
            size, start = self._written, max(self._written, self._start)
            at = start - self._start if opening.handle else len(self._events)
            events = bytes(self._events[at : at + PIECE_BYTES])
            is_last = at + PIECE_BYTES >= len(self._events)
            end: tuple[Ending, bytes] = (ending, document) if is_last else ("", b"")
            written = await self._store.runs.write(self._tenant, opening, size, start, events, *end)
            if not written:
                return False
            self._written, self._is_followed = written.size, written.is_followed
            if written.is_stopped and not ending:
                self._stop()
            if is_last and written.is_taken:
                return True
