"""One upstream, over HTTP.

Model calls use aiohttp itself: httpx's own pool collapses under concurrency, and httpx on top of
aiohttp took over twice the CPU time of aiohttp alone.
"""

import asyncio
import ssl
from contextlib import suppress
from functools import cached_property
from typing import Any

import aiohttp
from yarl import URL

from gateway.core.settings import Upstream
from gateway.upstream.failures import ProviderError, from_payload, from_response, unreachable
from gateway.upstream.proxies import proxy_for

MAX_REPLY_BYTES = 128 * 2**20

_PATHS = {
    "chat": "chat/completions",
    "responses": "responses",
    "embeddings": "embeddings",
    "models": "models",
}
_REPLY_HEADERS = {
    "x-request-id": "x-upstream-request-id",
    "openai-processing-ms": "openai-processing-ms",
}
_ERROR_HEADERS = ("retry-after", "retry-after-ms", "x-should-retry")
_NETWORK_ERRORS = (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError)


class Answer:
    """A successful answer whose body is at hand."""

    def __init__(self, body: bytes, *, is_json: bool) -> None:
        self._body = body
        self.is_json = is_json
        self.headers: dict[str, str] = {}

    async def next_chunk(self, within_s: float | None = None) -> bytes:
        """Empty at the end."""
        chunk, self._body = self._body, b""
        return chunk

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
        self._tls = tls
        base = URL(settings.base_url)
        query = {**base.query, **settings.query}
        self._urls = {name: (base / path).with_query(query) for name, path in _PATHS.items()}
        self._proxy = proxy_for(settings.base_url)  # aiohttp would look it up on every call
        self._headers = {"content-type": "application/json", "user-agent": "turnkeep"}
        if settings.api_key:
            header = settings.auth_header.lower()
            self._headers[header] = "Bearer " * (header == "authorization") + settings.api_key
        self._headers |= {header.lower(): value for header, value in settings.headers.items()}
        self._secrets = [v for v in (*settings.headers.values(), *query.values()) if len(v) >= 12]
        if settings.api_key and len(settings.api_key) >= 4:
            self._secrets.append(settings.api_key)

    @cached_property
    def _session(self) -> aiohttp.ClientSession:
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=30, ssl=self._tls),
            cookie_jar=aiohttp.DummyCookieJar(),  # tenants share this session
            timeout=aiohttp.ClientTimeout(total=None, connect=self.settings.timeouts.connect_s),
        )

    async def send(self, endpoint: str, body: bytes | None) -> Answer:
        """Returns once a successful answer's headers are in. Raises ProviderError otherwise."""
        deadline = asyncio.get_running_loop().time() + self.settings.timeouts.first_byte_s
        method, url = "POST" if body else "GET", self._urls[endpoint]
        try:
            async with asyncio.timeout_at(deadline):
                response = await self._session.request(
                    method,
                    url,
                    data=body,
                    headers=self._headers,  # a session's own would go to the proxy on CONNECT
                    allow_redirects=False,
                    proxy=self._proxy,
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
        headers = {name: value for name in _ERROR_HEADERS if (value := response.headers.get(name))}
        raise from_response(self.name, response.status, raw, headers, self._secrets)

    def error_in_reply(self, payload: Any) -> ProviderError:
        return from_payload(self.name, 502, payload, self._secrets)

    async def close(self) -> None:
        await self._session.close()


class _HttpAnswer(Answer):
    def __init__(
        self, provider: Provider, response: aiohttp.ClientResponse, deadline: float
    ) -> None:
        super().__init__(b"", is_json="json" in response.headers.get("content-type", ""))
        self._provider = provider
        self._response = response
        self._first_byte_by = deadline
        self._size = 0
        for name, passed_as in _REPLY_HEADERS.items():
            if (value := response.headers.get(name)) and value.isascii():
                self.headers[passed_as] = value

    async def next_chunk(self, within_s: float | None = None) -> bytes:
        name, content = self._provider.name, self._response.content
        try:
            chunk = content.read_nowait()
            if not chunk and not content.at_eof():
                async with asyncio.timeout_at(self._deadline(within_s)):
                    chunk = await content.readany()
        except TimeoutError:
            raise unreachable(name, "stalled", 504) from None
        except _NETWORK_ERRORS:
            raise unreachable(name, "broke off its reply") from None
        self._size += len(chunk)
        if self._size > MAX_REPLY_BYTES:
            raise unreachable(name, f"sent over {MAX_REPLY_BYTES // 2**20} MB")
        return chunk

    def _deadline(self, within_s: float | None) -> float:
        if not self._size:
            return self._first_byte_by
        stall_s = self._provider.settings.timeouts.stall_s
        return asyncio.get_running_loop().time() + min(stall_s, within_s or stall_s)

    def close(self) -> None:
        self._response.close()  # a connection whose reply has ended is back in the pool already
