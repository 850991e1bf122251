"""The routes that call a model."""

import asyncio
import time
from urllib.parse import unquote

from litestar import asgi
from litestar.exceptions import MethodNotAllowedException
from litestar.handlers import ASGIRouteHandler
from litestar.types import Receive, Scope, Send

from gateway.api.auth import authenticate
from gateway.api.client import HttpClient
from gateway.api.errors import as_gateway_error
from gateway.api.http import GatewayRequest
from gateway.core import sse
from gateway.core.ask import Ask, Endpoint, read_ask
from gateway.core.errors import GatewayError
from gateway.core.jsontext import encode, parse_body
from gateway.turn.pipeline import run_turn

_CLIENT_LEFT = 499


def _route(path: str, endpoint: Endpoint) -> ASGIRouteHandler:
    """A plain ASGI handler: guards and response objects cost a tenth of a turn's time."""

    @asgi(path, copy_scope=False)
    async def handle(scope: Scope, receive: Receive, send: Send) -> None:
        request = GatewayRequest(scope, receive, send)
        await authenticate(request)
        if request.method != "POST":
            raise MethodNotAllowedException(headers={"allow": "POST"})
        await _serve(endpoint, request, receive, send)

    return handle


async def _serve(endpoint: Endpoint, request: GatewayRequest, receive: Receive, send: Send) -> None:
    services, caller = request.services, request.caller
    client = HttpClient(send, services.config.server.slow_client_s, services.metrics.open_streams)
    model, status, overhead_s = "", _CLIENT_LEFT, None
    services.in_flight += 1
    try:
        ask = await _read(endpoint, request)
        began, model = time.perf_counter(), ask.model
        if ask.stream:
            client.watch(receive)
        calls = await run_turn(services, caller, ask, client)
        overhead_s = time.perf_counter() - began - sum(call.upstream_s for call in calls)
        if calls and calls[-1].error:
            status = calls[-1].error.status
        elif client.started and not (calls and calls[-1].outcome == "cancelled"):
            status = 200
        if not client.started:
            raise GatewayError(_CLIENT_LEFT, "The client left.")
    except (Exception, asyncio.CancelledError) as exception:
        error = as_gateway_error(request, exception)
        status = error.status
        if not client.started:
            raise error from None
        await client.send(sse.frame(encode(error.body())), last=True)
    finally:
        services.in_flight -= 1
        client.close()
        services.metrics.note_request(caller.tenant, model, status, overhead_s)


async def _read(endpoint: Endpoint, request: GatewayRequest) -> Ask:
    services, caller, headers = request.services, request.caller, request.header_values
    server = services.config.server
    if services.in_flight > server.max_in_flight:
        if headers.get("x-stainless-retry-count", "0") == "0":
            services.unrecorded.note(
                caller.tenant, unquote(headers.get("x-conversation-id", ""))[:256]
            )
        message = f"The gateway has {server.max_in_flight:,} requests in flight. Try again."
        raise GatewayError(503, message, "overloaded", headers={"retry-after": "1"})
    raw = await request.read_body()
    return read_ask(
        endpoint,
        request.request_id,
        raw,
        parse_body(raw),
        headers,
        caller.history,
        server.max_messages,
    )


HANDLERS = [
    _route("/v1/chat/completions", "chat"),
    _route("/v1/responses", "responses"),
    _route("/v1/embeddings", "embeddings"),
]
