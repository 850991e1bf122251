"""A turn's client, over ASGI."""

import asyncio
from collections.abc import Callable
from typing import Any

from litestar.types import Receive, Scope, Send
from prometheus_client import Gauge

from gateway.core.errors import GatewayError
from gateway.turn.client import Client

_JSON, _EVENTS = b"application/json", b"text/event-stream; charset=utf-8"
_UNBUFFERED = [(b"cache-control", b"no-cache"), (b"x-accel-buffering", b"no")]


def _never(*_: object) -> bool:
    return False


class HttpClient(Client):
    def __init__(self, scope: Scope, send: Send, open_streams: Gauge) -> None:
        super().__init__()
        self._send = send
        # From connection.py. It spares a plain call the task that ASGI's own way needs.
        self._when_lost: set[Callable[[], None]] = scope["state"].get("when_lost", set())
        self._when_lost.add(self.leave)
        self.send_now = scope["state"].get("write_chunk", _never)  # type: ignore[method-assign]
        self._is_full: Callable[[], bool] = scope["state"].get("is_full", _never)
        self._open_streams = open_streams
        self._is_streaming = False
        self._sends_events = False
        self._watcher: asyncio.Task[None] | None = None

    def watch(self, receive: Receive) -> None:
        """Notice when a stream's client leaves, under any ASGI server."""

        async def until_gone() -> None:
            while (await receive())["type"] != "http.disconnect":
                pass
            self.leave()

        self._watcher = asyncio.create_task(until_gone())

    async def reply(self, headers: dict[str, str], body: bytes) -> None:
        await self._start(_JSON, [(b"content-length", b"%d" % len(body))], headers)
        await self._send({"type": "http.response.body", "body": body, "more_body": False})

    async def start_stream(self, headers: dict[str, str]) -> None:
        self._is_streaming, self._sends_events = True, "content-type" not in headers
        self._open_streams.inc()
        await self._start(_EVENTS, _UNBUFFERED, headers)

    async def send(self, events: bytes, *, last: bool = False) -> None:
        """Waits while the client's socket is full, which in turn holds the provider back."""
        if not self.gone:
            await self._send({"type": "http.response.body", "body": events, "more_body": not last})

    @property
    def is_full(self) -> bool:
        return self._is_full()

    async def fail(self, error: GatewayError) -> None:
        """Audio has no place for an error. Left unended, its connection is dropped instead."""
        if self._sends_events:
            await super().fail(error)

    def leave(self) -> None:
        if not self.gone:
            super().leave()

    def close(self) -> None:
        self._when_lost.discard(self.leave)
        if self._watcher:
            self._watcher.cancel()
            self._watcher = None  # its traceback refers back to this client
        if self._is_streaming:
            self._open_streams.dec()

    async def _start(
        self, usual_type: bytes, fixed: list[tuple[bytes, bytes]], headers: dict[str, str]
    ) -> None:
        self.started = True
        encoded = [(name.encode(), value.encode("latin-1")) for name, value in headers.items()]
        if "content-type" not in headers:
            encoded.append((b"content-type", usual_type))
        start: Any = {"type": "http.response.start", "status": 200, "headers": fixed + encoded}
        await self._send(start)
