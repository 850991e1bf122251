"""One upstream: its addresses, its keys, and what its answers and refusals mean."""

import asyncio
import re
import ssl
from contextlib import suppress
from functools import lru_cache
from typing import Any
from urllib.parse import parse_qsl

import aiohttp
from yarl import URL

from gateway.core.settings import Upstream
from gateway.formats.table import CONVERSATION_FORMATS, FORMATS
from gateway.upstream.arrivals import Take, listen
from gateway.upstream.connections import Address, Body, Connections, Response
from gateway.upstream.failures import (
    ProviderError,
    from_payload,
    from_response,
    no_such_route,
    unreachable,
)
from gateway.upstream.proxies import proxy_for

MAX_REPLY_BYTES = 128 * 2**20
UPSTREAM_ID = "x-upstream-request-id"

_REPLY_HEADERS = {
    "x-request-id": UPSTREAM_ID,
    "request-id": UPSTREAM_ID,
    "openai-processing-ms": "openai-processing-ms",
}
_ERROR_HEADERS = ("retry-after", "retry-after-ms", "x-should-retry")
_NETWORK_ERRORS = (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError)
# Hosts of Messages differ in the header that they read a key from, so it goes in both. These read
# the format's own, and may refuse the other.
_TAKE_ONE_KEY = ("anthropic", "aws", "azure")
_BOTH_KEYS = re.compile(rb"(?i)not include both.{0,40}x-api-key")
_RARE_PATHS = (FORMATS["rerank"].path, FORMATS["compact"].path)
_REMEMBERED_OPENINGS = 10_000


class Answer:
    """A successful answer whose body is at hand."""

    most_bytes: float = MAX_REPLY_BYTES

    def __init__(self, body: bytes, *, is_json: bool) -> None:
        self._body = body
        self.content_type = "application/json" if is_json else "text/event-stream"
        self.headers: dict[str, str] = {}

    async def next_chunk(self, within_s: float | None = None) -> bytes:
        """Empty at the end."""
        chunk, self._body = self._body, b""
        return chunk

    async def pass_to(self, take: Take, within_s: float | None = None) -> None:
        """Gives `take` chunks as they arrive, at most until it returns False. The last is empty."""
        take(await self.next_chunk(within_s))

    async def read(self) -> bytes:
        chunks = []
        try:
            while chunk := await self.next_chunk():
                chunks.append(chunk)
        finally:
            self.close()
        return b"".join(chunks)

    async def drain(self) -> None:
        """Read the end of a finished stream, so that its connection can serve another call."""
        with suppress(ProviderError):
            await self.next_chunk(within_s=0.02)

    def close(self) -> None:
        """Before the end, this drops the connection, which is what stops the provider."""


class Provider:
    def __init__(
        self, name: str, settings: Upstream, catalogue_id: str | None, tls: ssl.SSLContext
    ) -> None:
        self.name = name
        self.settings = settings
        self.catalogue_id = catalogue_id
        self.tls = tls
        self.connections = Connections(tls, settings.timeouts.connect_s)
        self.kept_open: object = None  # of a copy that no route refers to: see routes.py
        base = URL(settings.base_url)
        query = {**base.query, **settings.query}
        self._base, self._query = base, query
        self._address = lru_cache(64)(self._address_of)
        self._proxy = proxy_for(settings.base_url)
        self._headers = lru_cache(64)(self._headers_for)
        self._takes_one_key = catalogue_id in _TAKE_ONE_KEY
        self._secrets = [v for v in (*settings.headers.values(), *query.values()) if len(v) >= 12]
        if settings.api_key and len(settings.api_key) >= 4:
            self._secrets.append(settings.api_key)
        self._openings: set[str] = set()
        self.apis: list[str] = list(settings.apis or ("chat", "responses"))

    def has_seen(self, opening: str) -> bool:
        """Whether this worker has lately sent a prompt that opens alike. It has from now on."""
        if opening in self._openings:
            return True
        if len(self._openings) >= _REMEMBERED_OPENINGS:
            self._openings.clear()
        self._openings.add(opening)
        return False

    async def send(
        self, path: str, body: Body, headers: dict[str, str], method: str = ""
    ) -> Answer:
        """Returns once a successful answer's headers are in. Raises ProviderError otherwise."""
        deadline = asyncio.get_running_loop().time() + self.settings.timeouts.first_byte_s
        sends_both, method = not self._takes_one_key, method or ("POST" if body else "GET")
        try:
            async with asyncio.timeout_at(deadline):
                response = await self.connections.request(
                    method, self._address(path), self._headers(path) | headers, body
                )
        except TimeoutError:
            raise unreachable(self.name, "did not answer in time", 504) from None
        except _NETWORK_ERRORS as error:
            # Only the error's kind: its text can hold the URL, and with it a key.
            raise unreachable(self.name, f"could not be reached ({type(error).__name__})") from None
        answer = _HttpAnswer(self, response, deadline)
        if response.status < 300:
            return answer
        raw = b""
        with suppress(ProviderError):
            raw = await answer.read()
        if sends_both and response.status == 401 and _BOTH_KEYS.search(raw):
            self._takes_one_key = True  # such a host, at an address that did not show it
            self._headers.cache_clear()
            return await self.send(path, body, headers, method)
        is_guess = not self.settings.apis and any(
            w.path == path for w in CONVERSATION_FORMATS.values() if w.keeps_replies
        )
        advice = {name: value for name in _ERROR_HEADERS if (value := response.headers.get(name))}
        failure = from_response(self.name, response.status, raw, advice, self._secrets)
        if (
            (is_guess or path in _RARE_PATHS)
            and response.status in (404, 405, 501)
            and not re.search(rb"(?i)model|item|file_?id|store", raw)
        ):
            failure = no_such_route(self.name, path, can_translate=is_guess)
        failure.upstream_status = response.status
        failure.upstream_request_id = answer.headers.get(UPSTREAM_ID)
        raise failure

    def error_in_reply(self, payload: Any, status: int | None = None) -> ProviderError:
        return from_payload(self.name, status, payload, self._secrets)

    async def close(self) -> None:
        await self.connections.close()

    def _address_of(self, path: str) -> Address:
        path, _, query = path.partition("?")
        url = (self._base / path).with_query(self._query | dict(parse_qsl(query)))
        return Address(url, self._proxy)

    def _headers_for(self, path: str) -> dict[str, str]:
        """A path of no format, such as the model list, counts as the first of `apis`."""
        key, header = self.settings.api_key, self.settings.auth_header.lower()
        wire = next((w for w in FORMATS.values() if path.startswith(w.path)), FORMATS[self.apis[0]])
        headers = {
            "content-type": "application/json",
            "user-agent": "turnkeep",
            **wire.required_headers,
        }
        if key and wire.key_header and header == "authorization":
            headers[wire.key_header] = key
        if key and not (wire.key_header in headers and self._takes_one_key):
            headers[header] = "Bearer " * (header == "authorization") + key
        return headers | {name.lower(): value for name, value in self.settings.headers.items()}


class _HttpAnswer(Answer):
    def __init__(self, provider: Provider, response: Response, deadline: float) -> None:
        super().__init__(b"", is_json=False)
        kind = response.headers.get("content-type", "")
        self.content_type = kind if kind.isascii() else ""
        self._provider = provider
        self._response = response
        self._first_byte_by = deadline
        self._size = 0
        for name, passed_as in _REPLY_HEADERS.items():
            if (value := response.headers.get(name)) and value.isascii():
                self.headers[passed_as] = value

    async def next_chunk(self, within_s: float | None = None) -> bytes:
        content = self._response.content
        try:
            chunk = content.read_nowait()
            if not chunk and not content.at_eof():
                async with asyncio.timeout_at(self._deadline(within_s)):
                    chunk = await content.readany()
        except _NETWORK_ERRORS as error:
            raise self._failure(error) from None
        self._count(len(chunk))
        return chunk

    async def pass_to(self, take: Take, within_s: float | None = None) -> None:
        content = self._response.content
        try:
            while chunk := content.read_nowait():  # what came while nobody listened
                self._count(len(chunk))
                if not take(chunk):
                    return
            if self._size and not content.is_eof():
                stall_s, room = self._stall_s(within_s), self.most_bytes - self._size
                self._count(await listen(self._response, take, stall_s, room))
                return
        except _NETWORK_ERRORS as error:
            raise self._failure(error) from None
        take(await self.next_chunk(within_s))  # the first has a deadline of its own

    def _failure(self, error: Exception) -> ProviderError:
        if isinstance(error, TimeoutError):
            return unreachable(self._provider.name, "stalled", 504)
        return unreachable(self._provider.name, "broke off its reply")

    def _count(self, size: int) -> None:
        self._size += size
        if self._size > self.most_bytes:
            raise unreachable(self._provider.name, f"sent over {MAX_REPLY_BYTES // 2**20} MB")

    def _deadline(self, within_s: float | None) -> float:
        if not self._size:
            return self._first_byte_by
        return asyncio.get_running_loop().time() + self._stall_s(within_s)

    def _stall_s(self, within_s: float | None) -> float:
        stall_s = self._provider.settings.timeouts.stall_s
        return min(stall_s, within_s or stall_s)

    def close(self) -> None:
        self._response.close()
