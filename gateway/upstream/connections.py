"""Sends requests on the kept-alive connections to one upstream.

aiohttp connects, pools and parses. Its session is left out: redirects, cookies, tracing and a task
for each body are of no use here, and cost a tenth of a plain turn. pyproject.toml bounds its
version, and tests/upstream covers the layer that is used.
"""

import asyncio
import ssl
from collections.abc import AsyncIterator
from functools import cached_property
from weakref import WeakSet

import aiohttp
from aiohttp.client_proto import ResponseHandler
from aiohttp.connector import Connection
from aiohttp.http import StreamWriter
from msgspec import Struct
from multidict import CIMultiDictProxy
from yarl import URL

from gateway.core.uploads import Form

Body = bytes | Form | None

_SLICE_BYTES = 2**20
_SURELY_SENT_BYTES = 2**16
_REPEATABLE = ("GET", "DELETE")
_INTERIM = (100, 102, 103)
_CLOSED = (
    aiohttp.ServerDisconnectedError,
    aiohttp.ClientOSError,
    aiohttp.ClientConnectionResetError,
)


class Address:
    """A URL, with all that its requests have in common worked out once."""

    def __init__(self, url: URL, proxy: str | None) -> None:
        self.request = aiohttp.ClientRequest("GET", url, proxy=URL(proxy) if proxy else None)
        is_relayed = proxy and url.scheme == "http"  # https goes through a tunnel instead
        self.target = str(url.with_user(None)) if is_relayed else url.raw_path_qs


class Response(Struct, frozen=True):
    status: int
    headers: CIMultiDictProxy[str]
    content: aiohttp.StreamReader
    connection: Connection
    upload: asyncio.Task[None] | None  # a provider may answer before it has read a long body

    def close(self) -> None:
        """The connection serves another request only if all of this one has passed."""
        if self.content.at_eof() and (not self.upload or self.upload.done()):
            self.connection.release()
        else:
            _drop(self.connection, self.upload)


class Connections:
    def __init__(self, tls: ssl.SSLContext, connect_s: float) -> None:
        self._tls = tls
        self._timeout = aiohttp.ClientTimeout(connect=connect_s)
        self._used: WeakSet[ResponseHandler | None] = WeakSet()

    async def request(
        self, method: str, address: Address, headers: dict[str, str], body: Body
    ) -> Response:
        """Returns once the response's headers are in."""
        connection, was_kept = await self._take(address)
        try:
            return await _exchange(connection, method, address, headers, body)
        except _CLOSED as error:
            has_answered = not isinstance(getattr(error, "message", ""), str)
            if has_answered or not (was_kept or method in _REPEATABLE):
                raise
        # Most likely the provider had given that connection up, and never saw the call.
        connection = await self._unpooled.connect(address.request, [], self._timeout)
        return await _exchange(connection, method, address, headers, body)

    async def close(self) -> None:
        await self._pooled.close()
        await self._unpooled.close()

    async def _take(self, address: Address) -> tuple[Connection, bool]:
        """With whether it has served before."""
        while True:
            connection = await self._pooled.connect(address.request, [], self._timeout)
            if (protocol := connection.protocol) not in self._used:
                self._used.add(protocol)
                return connection, False
            if protocol is not None and not protocol.should_close:
                return connection, True
            connection.close()  # what came while it was idle would be taken for the next reply

    @cached_property
    def _pooled(self) -> aiohttp.TCPConnector:
        return aiohttp.TCPConnector(limit=0, ssl=self._tls, keepalive_timeout=30)

    @cached_property
    def _unpooled(self) -> aiohttp.TCPConnector:
        return aiohttp.TCPConnector(limit=0, ssl=self._tls, force_close=True)


async def _exchange(
    connection: Connection, method: str, address: Address, headers: dict[str, str], body: Body
) -> Response:
    protocol, loop, upload = connection.protocol, address.request.loop, None
    assert protocol is not None
    fields = address.request.headers.copy()  # connecting has added a proxy's password, if need be
    fields.update(headers)
    if isinstance(body, Form):
        fields.update(body.headers)
    elif body or method != "GET":
        fields["content-length"] = str(len(body or b""))
    try:
        protocol.set_response_params(read_until_eof=True)
        writer = StreamWriter(protocol, loop)
        await writer.write_headers(f"{method} {address.target} HTTP/1.1", fields)
        if isinstance(body, Form) or (body and len(body) > _SLICE_BYTES):
            upload = loop.create_task(_upload(protocol, writer, body))
        else:
            await writer.write(body or b"", drain=False)
        head, content = await protocol.read()
        while head.code in _INTERIM:
            head, content = await protocol.read()
    except BaseException:
        _drop(connection, upload)
        raise
    if head.code >= 300 and int(fields.get("content-length", 0)) > _SURELY_SENT_BYTES:
        protocol.force_close()  # a provider that refuses early may never read the rest
    return Response(head.code, head.headers, content, connection, upload)


async def _upload(protocol: ResponseHandler, writer: StreamWriter, body: bytes | Form) -> None:
    try:
        async for piece in body.chunks() if isinstance(body, Form) else _slices(body):
            await writer.write(piece)
            await asyncio.sleep(0)  # a fast socket never makes it wait
    except ConnectionError:
        pass  # the protocol reports that itself, after any answer that came first
    except (OSError, ValueError) as error:  # the file cannot be read
        protocol.set_exception(aiohttp.ClientConnectionError(), error)


async def _slices(whole: bytes) -> AsyncIterator[bytes]:
    """A transport would copy the bytes in one go, on the event loop."""
    for start in range(0, len(whole), _SLICE_BYTES):
        yield whole[start : start + _SLICE_BYTES]


def _drop(connection: Connection, upload: asyncio.Task[None] | None) -> None:
    if upload:
        upload.cancel()
    connection.close()
