"""Litestar's request and response, with the gateway's limits and its JSON."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import quote

import msgspec
from litestar import Request, Response
from litestar.types import Scope

from gateway.api.queues import Ticket
from gateway.api.slots import Slot, Slots
from gateway.conversations.views import Page
from gateway.core.errors import GatewayError
from gateway.core.permissions import Staff
from gateway.core.tenants import Caller
from gateway.core.text.jsontext import Json, encode, parse_body
from gateway.core.validation import convert
from gateway.worker.encoding import encode_cooperatively
from gateway.worker.services import Services

_TOKENS_BODY_MB = 1 / 16  # of what an end user's token may send, other than to a model


class GatewayRequest(Request[Any, Any, Any]):
    caller: Caller  # set by the route's guard
    staff: Staff | None = None  # likewise, under /admin
    _raw: bytes | None = None
    parse: Callable[[bytes], Json] = staticmethod(parse_body)

    @property
    def services(self) -> Services:
        return self.scope["state"]["services"]  # type: ignore[no-any-return]

    @property
    def slots(self) -> Slots:
        return self.app.state["slots"]  # type: ignore[no-any-return]

    @property
    def ticket(self) -> Ticket:
        return self.scope["state"]["ticket"]  # type: ignore[no-any-return]

    @property
    def request_id(self) -> str:
        return self.scope["state"]["request_id"]  # type: ignore[no-any-return]

    @property
    def header_values(self) -> dict[str, str]:
        return header_values(self.scope)

    def take_slot(self) -> Slot:
        return self.slots.take(self.caller.tenant, is_alone=self.services.directory.has_one_tenant)

    async def wait_in_queue(self, owner: str) -> None:
        """A read is dropped if its client leaves meanwhile, since a retry is likely to follow."""
        with self.watching_client() as left:
            await self.ticket.enter(owner, self.route_handler.fn)
        if left.is_set() and self.method == "GET":
            raise GatewayError(499, "The client left.")

    @contextmanager
    def watching_client(self) -> Iterator[asyncio.Event]:
        """The event is set if the client leaves."""
        left, when_lost = asyncio.Event(), self.scope["state"].get("when_lost", set())
        when_lost.add(left.set)
        try:
            yield left
        finally:
            when_lost.discard(left.set)

    async def body(self) -> bytes:
        if self._raw is None:
            with self.ticket.left_if_slow():
                self._raw = await self.read_body()
            await self.check_key_again()  # a slow body can outlast its key, or its tenant
        return self._raw

    async def check_key_again(self) -> None:
        await self.route_handler.authorize_connection(self)

    async def read_body(self) -> bytes:
        limit_mb = (
            self.route_handler.opt.get("max_body_mb") or self.services.config.server.max_body_mb
        )
        if "token" in self.scope["state"] and self.route_handler.opt["needs"] != "models.call":
            limit_mb = min(limit_mb, _TOKENS_BODY_MB)
        return b"".join([chunk async for chunk in self.chunks(limit_mb)])

    async def chunks(self, limit_mb: float) -> AsyncIterator[bytes]:
        size, more = 0, True
        announced = int(dict(self.scope["headers"]).get(b"content-length", 0))
        while more and max(size, announced) <= limit_mb * 2**20:
            message = await self.receive()
            if message["type"] != "http.request":
                raise GatewayError(400, "The client left before its request was complete.")
            chunk = message.get("body", b"")
            size, more = size + len(chunk), message.get("more_body", False)
            yield chunk
        if max(size, announced) > limit_mb * 2**20:
            raise GatewayError(413, f"The body is larger than {limit_mb:g} MB.", "body_too_large")

    async def json(self) -> Any:
        """The handler's `data`, checked here for errors that name the field and the fix."""
        if self.route_handler.opt.get("parses_own_body"):
            return None
        body = self.parse(await self.body() or b"{}")
        wanted = self.route_handler.parsed_data_field
        return convert(body, wanted.annotation) if wanted else body


class JsonResponse(Response[Any]):
    def render(self, content: Any, media_type: str, enc_hook: Any = None) -> bytes:
        if isinstance(content, str | bytes):
            return super().render(content, media_type)
        return encode(content)


async def encode_pages(response: Response[Any]) -> Response[Any]:
    """A page of messages may hold much media."""
    if isinstance(response.content, Page):
        response.content = await encode_cooperatively(msgspec.to_builtins(response.content))
    return response


def saved_as(filename: str) -> dict[str, str]:
    """The headers of a download. Whatever it holds, a browser only saves it."""
    return {
        "content-disposition": f"attachment; filename*=UTF-8''{quote(filename, safe='')}",
        "content-security-policy": "sandbox; default-src 'none'",
        "x-content-type-options": "nosniff",
        "cache-control": "no-store",
    }


def header_values(scope: Scope) -> dict[str, str]:
    return {
        name.decode("latin-1"): value.decode("latin-1").strip() for name, value in scope["headers"]
    }
