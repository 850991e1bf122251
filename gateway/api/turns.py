"""The routes that call a model."""

import asyncio
import time
from functools import partial
from urllib.parse import unquote

from litestar import post
from litestar.types import ASGIApp, Receive, Scope, Send

from gateway.api.client import HttpClient
from gateway.api.errors import as_gateway_error
from gateway.api.http import GatewayRequest
from gateway.core import sse
from gateway.core.ask import Ask, Endpoint, read_ask
from gateway.core.errors import GatewayError
from gateway.core.jsontext import encode, parse_body
from gateway.turn.history import History
from gateway.turn.memory import Memory
from gateway.turn.pipeline import run_turn

_CLIENT_LEFT = 499


@post("/chat/completions", include_in_schema=False)
async def chat_completions(request: GatewayRequest) -> ASGIApp:
    return partial(_serve, "chat", request)


@post("/responses", include_in_schema=False)
async def create_response(request: GatewayRequest) -> ASGIApp:
    return partial(_serve, "responses", request)


@post("/embeddings", include_in_schema=False)
async def embeddings(request: GatewayRequest) -> ASGIApp:
    return partial(_serve, "embeddings", request)


async def _serve(
    endpoint: Endpoint, request: GatewayRequest, _: Scope, receive: Receive, send: Send
) -> None:
    services, caller = request.services, request.caller
    client = HttpClient(send, services.config.server.slow_client_s, services.metrics.open_streams)
    model, status = "", _CLIENT_LEFT
    services.in_flight += 1
    try:
        ask = await _read(endpoint, request)
        began, model = time.perf_counter(), ask.model
        if ask.stream:
            client.watch(receive)
        calls = await run_turn(
            (Memory if ask.mode == "off" else History)(services, caller, ask), client
        )
        services.metrics.overhead.observe(
            time.perf_counter() - began - sum(c.upstream_s for c in calls)
        )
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
        services.metrics.note_request(caller.tenant, model, status)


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


HANDLERS = [chat_completions, create_response, embeddings]
