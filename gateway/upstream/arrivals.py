"""Hands over a streamed body's chunks in its socket's own callback.

Buffering a chunk and waking a task for it costs more than relaying it does. So while someone
listens, a protocol of ours stands between the socket and aiohttp's.
"""

import asyncio
from collections.abc import Callable

import aiohttp

from gateway.upstream.connections import Response

Take = Callable[[bytes], bool]  # is given a chunk, and says whether it wants the next


class _Listener(asyncio.Protocol):
    __slots__ = ("_aiohttp", "_content", "_heard_at", "_is_between_chunks", "_loop", "_most_bytes",
                 "_stall_s", "_take", "_timer", "_transport", "size", "stopped")  # fmt: skip

    def __init__(self, response: Response, take: Take, stall_s: float, most_bytes: float) -> None:
        connection = response.connection
        if connection.transport is None or connection.protocol is None:
            raise aiohttp.ServerDisconnectedError
        self._transport, self._aiohttp = connection.transport, connection.protocol
        self._content, self._take = response.content, take
        self._stall_s, self._most_bytes = stall_s, most_bytes
        self._loop = asyncio.get_running_loop()
        self._heard_at = self._loop.time()
        self._timer = self._loop.call_later(stall_s, self._check_stall)
        self._is_between_chunks = False
        self.size = 0
        self.stopped: asyncio.Future[None] = self._loop.create_future()
        self._transport.set_protocol(self)

    def data_received(self, data: bytes) -> None:
        """Most reads are one whole HTTP chunk.

        Once aiohttp has read such a one as we do, its parser stands between two chunks, and misses
        nothing if it is spared the next.
        """
        self._heard_at = self._loop.time()
        body = data[data.find(b"\n") + 1 : -2]
        is_one_chunk = data == b"%x\r\n%b\r\n" % (len(body), body)
        try:
            if self._is_between_chunks and is_one_chunk and body:
                self.size += len(body)
                if not self._take(body) or self.size > self._most_bytes:
                    self.stop()
            else:
                self._parse(data, body if is_one_chunk else None)
        except Exception as error:
            self._fail(error)

    def _parse(self, data: bytes, expected: bytes | None) -> None:
        self._aiohttp.data_received(data)
        self._is_between_chunks = False
        while body := self._content.read_nowait():
            self._is_between_chunks = body == expected
            self.size += len(body)
            if not self._take(body) or self.size > self._most_bytes:
                break
        if body or self._content.is_eof():
            self.stop()

    def connection_lost(self, exc: Exception | None) -> None:
        self.stop()
        self._aiohttp.connection_lost(exc)

    def pause_writing(self) -> None:
        self._aiohttp.pause_writing()

    def resume_writing(self) -> None:
        self._aiohttp.resume_writing()

    def stop(self) -> None:
        """What arrives from now on is buffered, and holds the provider back if it is not read."""
        if not self._transport.is_closing() and self._transport.get_protocol() is self:
            self._transport.set_protocol(self._aiohttp)
        self._timer.cancel()
        if not self.stopped.done():
            self.stopped.set_result(None)

    def _fail(self, error: Exception) -> None:
        self._content.set_exception(error)  # every later read raises it
        self.stop()

    def _check_stall(self) -> None:
        """One timer serves the whole stream."""
        if (left_s := self._heard_at + self._stall_s - self._loop.time()) > 0:
            self._timer = self._loop.call_later(left_s, self._check_stall)
        else:
            self._fail(TimeoutError())


async def listen(response: Response, take: Take, stall_s: float, most_bytes: float) -> int:
    """Gives `take` the chunks that arrive from now on. Returns their size.

    It ends with the body, when `take` returns False, or past `most_bytes`. It raises what the body
    or `take` does, or TimeoutError after `stall_s` of silence.
    """
    listener = _Listener(response, take, stall_s, most_bytes)
    try:
        await listener.stopped
    finally:
        listener.stop()
    if error := response.content.exception():
        raise error
    return listener.size
