"""A client's socket, with the limits that uvicorn lacks. They hold before any key is checked.

ASGI shows an application neither unfinished headers nor the socket, so this extends uvicorn's
own protocol class. pyproject.toml bounds its version, and tests/api/test_connections.py covers it.
"""

import asyncio
import socket
import struct
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus
from typing import Any

from msgspec import Struct
from uvicorn.protocols.http.flow_control import FlowControl
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from gateway.core.errors import GatewayError
from gateway.core.text.jsontext import encode
from gateway.worker.services import new_request_id

MAX_HEAD_BYTES = 64 * 2**10
MAX_HEADERS = 200

_MAX_PIPELINED = 32
_BODY_BYTES_PER_DEADLINE = 2**20
_CHECKS_PER_DEADLINE = 4
_LINGER_S = 1
_TOO_LARGE = (
    f"A request may have {MAX_HEADERS} headers, of {MAX_HEAD_BYTES // 2**10} KB with its URL."
)


class ClientConnection(HttpToolsProtocol):
    """One slow timer watches both directions, so that a request itself sets none."""

    def __init__(self, slow_client_s: float, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._when_lost: set[Callable[[], None]] = set()
        self.app_state = self.app_state | {
            "when_lost": self._when_lost,
            "drain": self._drain,
            "drop": self._drop,
            "is_full": lambda: self.flow.write_paused,
        }
        self._slow_client_s = slow_client_s
        self._check_s = min(slow_client_s, self.timeout_keep_alive) / _CHECKS_PER_DEADLINE
        self._room = MAX_HEAD_BYTES  # for bytes that are no body: headers, chunk sizes, trailers
        self._is_receiving = self._is_in_body = self._is_refused = False
        self._body_bytes = self._unsent_bytes = 0
        self._read_at = self._written_at = self.loop.time()  # when the client last did its part

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.app_state["write_chunk"] = _ChunkWriter(transport, self.flow).write
        self._timer = self.loop.call_later(self._check_s, self._check)

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)
        while self._when_lost:
            self._when_lost.pop()()

    def data_received(self, data: bytes) -> None:
        while data and not self._is_refused and not self.transport.is_closing():
            if not self._is_receiving:
                self._is_receiving, self._read_at = True, self.loop.time()
            piece, data = data[: self._room], data[self._room :]
            self._room -= len(piece)
            super().data_received(piece)
            if not self._room:
                self._refuse(GatewayError(431, _TOO_LARGE, "headers_too_large"))

    def on_message_begin(self) -> None:
        self._is_receiving = True
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        if len(self.headers) > MAX_HEADERS or len(self.pipeline) >= _MAX_PIPELINED:
            self._refuse(GatewayError(431, _TOO_LARGE, "headers_too_large"))
        if not self._is_refused:
            super().on_headers_complete()
            self.headers = []  # or trailers would join the request's headers after their check
            self._room, self._is_in_body, self._body_bytes = MAX_HEAD_BYTES, True, 0

    def on_body(self, body: bytes) -> None:
        if not self._is_refused:
            super().on_body(body)
            self._room = MAX_HEAD_BYTES
            self._body_bytes += len(body)
            if self._body_bytes >= _BODY_BYTES_PER_DEADLINE:
                self._body_bytes, self._read_at = 0, self.loop.time()

    def on_message_complete(self) -> None:
        if not self._is_refused:
            super().on_message_complete()
            self._room, self._is_receiving, self._is_in_body = MAX_HEAD_BYTES, False, False

    def on_response_complete(self) -> None:
        self._read_at = self.loop.time()
        super().on_response_complete()

    def resume_writing(self) -> None:
        self._unsent_bytes = 0
        super().resume_writing()

    async def _drain(self) -> None:
        """Waits until the socket has taken what was written, or is gone."""
        await self.flow.drain()

    def _check(self) -> None:
        self._timer = self.loop.call_later(self._check_s, self._check)
        now, unsent = self.loop.time(), self.transport.get_write_buffer_size()
        if not self._unsent_bytes or unsent < self._unsent_bytes:
            self._written_at = now
        self._unsent_bytes = unsent
        if now - self._written_at >= self._slow_client_s:
            self._drop()
        elif self.pipeline or self.flow.read_paused or (self._owes_reply and not self._is_in_body):
            self._read_at = now  # the client is waiting for us
        elif self._is_receiving and now - self._read_at >= self._slow_client_s:
            message = f"The request did not arrive within {self._slow_client_s:g} s."
            self._refuse(GatewayError(408, message, "request_timeout"))
        elif not self._is_receiving and now - self._read_at >= self.timeout_keep_alive:
            self.transport.close()  # uvicorn's own timer runs only straight after a reply

    @property
    def _owes_reply(self) -> bool:
        return self.cycle is not None and not self.cycle.response_complete

    def _refuse(self, error: GatewayError) -> None:
        if self._is_refused or self.transport.is_closing():
            return
        self._is_refused = True
        if self.pipeline or (self.cycle.response_started if self._is_in_body else self._owes_reply):
            self._drop()  # an answer now would be taken for another request's, or be a second one
            return
        if self._is_in_body:  # the handler that waits for the body ends, and writes nothing
            self.cycle.disconnected = True
            self.cycle.message_event.set()
        body = encode(error.body())
        head = (
            f"HTTP/1.1 {error.status} {HTTPStatus(error.status).phrase}\r\nconnection: close\r\n"
            f"content-type: application/json\r\ncontent-length: {len(body)}\r\n"
            f"x-request-id: {new_request_id()}\r\n\r\n"
        )
        self.transport.write(head.encode() + body)
        # Closing with input unread would reset the connection, and the answer could be lost.
        self.transport.write_eof()
        self._timer.cancel()
        self._timer = self.loop.call_later(_LINGER_S, self.transport.abort)

    def _drop(self) -> None:
        """A reset: after a plain close, the kernel would go on offering what is unsent."""
        with suppress(OSError):
            self.transport.get_extra_info("socket").setsockopt(
                socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0)
            )
        self.transport.abort()


class _ChunkWriter(Struct):
    """For a streamed response that has begun. ASGI's `send` would need a task to run in."""

    transport: asyncio.Transport
    flow: FlowControl

    def write(self, body: bytes) -> bool:
        if self.flow.write_paused or self.transport.is_closing():
            return False
        self.transport.write(b"%x\r\n%b\r\n" % (len(body), body))
        return True
