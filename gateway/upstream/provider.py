"""One upstream, over HTTP.

Requests go straight to httpx's transport, which here is aiohttp's: httpx's own pool collapses
under concurrency, and its client adds cookies and redirects, which a shared gateway must not have.
"""

import asyncio
import ssl
import urllib.request
from collections.abc import AsyncGenerator
from contextlib import suppress
from typing import Any

import aiohttp
import httpx
from httpx_aiohttp import AiohttpTransport

from gateway.core.settings import Upstream
from gateway.upstream.failures import ProviderError, from_payload, from_response, unreachable

MAX_REPLY_BYTES = 128 * 2**20

_PATHS = {
    "chat": "chat/completions",
    "responses": "responses",
    "embeddings": "embeddings",
    "models": "models",
}
_REPLY_HEADERS = {
    b"x-request-id": "x-upstream-request-id",
    b"openai-processing-ms": "openai-processing-ms",
}
_ERROR_HEADERS = ("retry-after", "retry-after-ms", "x-should-retry")
_NETWORK_ERRORS = (httpx.HTTPError, aiohttp.ClientError, OSError)


def network_transport(url: str, tls: ssl.SSLContext) -> httpx.AsyncBaseTransport:
    """A transport that obeys HTTP_PROXY, HTTPS_PROXY, ALL_PROXY and NO_PROXY."""
    target, proxies = httpx.URL(url), urllib.request.getproxies()
    proxy = proxies.get(target.scheme) or proxies.get("all")
    if not proxy or urllib.request.proxy_bypass(target.netloc.decode()):
        via = None
    else:
        via = httpx.Proxy(proxy if "://" in proxy else f"http://{proxy}")
    limits = httpx.Limits(max_connections=None, keepalive_expiry=30)
    return AiohttpTransport(verify=tls, proxy=via, limits=limits)


class Provider:
    def __init__(
        self,
        name: str,
        settings: Upstream,
        catalogue_id: str | None,
        transport: httpx.AsyncBaseTransport,
    ) -> None:
        self.name = name
        self.settings = settings
        self.catalogue_id = catalogue_id
        self._transport = transport
        base = httpx.URL(settings.base_url).copy_merge_params(settings.query)
        self._urls = {
            endpoint: base.copy_with(
                path=f"{base.path.rstrip('/')}/{path}", query=base.query or None
            )
            for endpoint, path in _PATHS.items()
        }
        self._headers = httpx.Headers(
            {
                "content-type": "application/json",
                "accept-encoding": "gzip",
                "user-agent": "turnkeep",
            }
        )
        if settings.api_key:
            is_bearer = settings.auth_header.lower() == "authorization"
            self._headers[settings.auth_header] = "Bearer " * is_bearer + settings.api_key
        self._headers.update(settings.headers)
        values = [*settings.headers.values(), *settings.query.values()]
        self._secrets = [value for value in values if len(value) >= 12]
        self._secrets += [settings.api_key] if len(settings.api_key or "") >= 4 else []  # type: ignore[list-item]
        self._extensions = {"timeout": {"connect": settings.timeouts.connect_s}}

    async def send(self, endpoint: str, body: bytes | None) -> "Answer":
        """Returns once a successful answer's headers are in. Raises ProviderError otherwise."""
        request = httpx.Request(
            "POST" if body else "GET",
            self._urls[endpoint],
            headers=self._headers,
            content=body,
            extensions=self._extensions,
        )
        deadline = asyncio.get_running_loop().time() + self.settings.timeouts.first_byte_s
        try:
            async with asyncio.timeout_at(deadline):
                response = await self._transport.handle_async_request(request)
        except (TimeoutError, httpx.TimeoutException):
            raise unreachable(self.name, "did not answer in time", 504) from None
        except _NETWORK_ERRORS as error:
            # Only the error's kind: its text can hold the URL, and with it a key.
            kind = type(error.__cause__ or error).__name__
            raise unreachable(self.name, f"could not be reached ({kind})") from None
        answer = Answer(self, response, deadline)
        if response.is_success:
            return answer
        raw = b""
        with suppress(ProviderError):
            raw = await answer.read()
        headers = {
            name: response.headers[name] for name in _ERROR_HEADERS if name in response.headers
        }
        raise from_response(self.name, response.status_code, raw, headers, self._secrets)

    def error_in_reply(self, payload: Any) -> ProviderError:
        return from_payload(self.name, 502, payload, self._secrets)

    async def close(self) -> None:
        await self._transport.aclose()


class Answer:
    def __init__(self, provider: Provider, response: httpx.Response, deadline: float) -> None:
        self._provider = provider
        self._response = response
        self._deadline = deadline
        self._chunks: AsyncGenerator[bytes] = response.aiter_bytes()  # type: ignore[assignment]
        self._size = 0
        self.headers: dict[str, str] = {}
        self.is_json = False
        for name, value in response.headers.raw:
            if passed_as := _REPLY_HEADERS.get(name.lower()):
                self.headers[passed_as] = value.decode("latin-1")
            elif name.lower() == b"content-type":
                self.is_json = b"json" in value

    async def next_chunk(self, within_s: float | None = None) -> bytes:
        """Empty at the end."""
        name, stall_s = self._provider.name, self._provider.settings.timeouts.stall_s
        if self._size:
            self._deadline = asyncio.get_running_loop().time() + min(stall_s, within_s or stall_s)
        try:
            async with asyncio.timeout_at(self._deadline):
                chunk = await anext(self._chunks, b"")
        except TimeoutError:
            raise unreachable(name, "stalled", 504) from None
        except _NETWORK_ERRORS:
            raise unreachable(name, "broke off its reply") from None
        self._size += len(chunk)
        if self._size > MAX_REPLY_BYTES:
            raise unreachable(name, f"sent over {MAX_REPLY_BYTES // 2**20} MB")
        return chunk

    async def read(self) -> bytes:
        chunks = []
        try:
            while chunk := await self.next_chunk():
                chunks.append(chunk)
        finally:
            await self.close()
        return b"".join(chunks)

    async def drain(self) -> None:
        """Read the end of a finished stream, so that its connection can serve another call."""
        with suppress(ProviderError):
            await self.next_chunk(within_s=0.02)

    async def close(self) -> None:
        """Before the end, this drops the connection, which is what stops the provider."""
        if not self._response.is_closed:
            await self._chunks.aclose()
            with suppress(*_NETWORK_ERRORS):
                await self._response.aclose()
