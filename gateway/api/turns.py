"""The routes that call a model."""

import asyncio
import time
from contextlib import ExitStack
from typing import get_args
from urllib.parse import unquote

from litestar import asgi
from litestar.exceptions import MethodNotAllowedException
from litestar.handlers import ASGIRouteHandler
from litestar.types import Receive, Scope, Send

from gateway.api.auth import authenticate
from gateway.api.client import HttpClient
from gateway.api.confinement import confine_call
from gateway.api.errors import as_gateway_error
from gateway.api.http import GatewayRequest
from gateway.api.query import check_query
from gateway.api.refusals import CLIENT_LEFT, record_refusal, record_replay
from gateway.api.slots import Slot
from gateway.api.uploads import read_form
from gateway.conversations.counting import count_tokens
from gateway.core.errors import GatewayError
from gateway.core.request import Endpoint, ModelRequest
from gateway.core.text.jsontext import Json, encode, parse_body
from gateway.formats.reading import read_request
from gateway.formats.table import FORMATS
from gateway.turn.pipeline import run_turn
from gateway.turn.runs import run_to_end
from gateway.upstream.failures import ProviderError
from gateway.upstream.result import Result

_SLOW_BODY_S = 0.01


def _route(endpoint: Endpoint) -> ASGIRouteHandler:
    """A plain ASGI handler: guards and response objects cost a tenth of a turn's time."""
    wire = FORMATS[endpoint]
    for_tokens = not wire.reads_messages_of  # such a reply would show them the system prompt

    @asgi(f"/v1/{wire.path}", copy_scope=False, needs="models.call", for_tokens=for_tokens)
    async def handle(scope: Scope, receive: Receive, send: Send) -> None:
        await _serve(endpoint, await _checked(endpoint, scope, receive, send), receive, send)

    return handle


async def _checked(
    endpoint: Endpoint, scope: Scope, receive: Receive, send: Send
) -> GatewayRequest:
    request = GatewayRequest(scope, receive, send)
    try:
        await authenticate(request)
        if request.method != "POST":
            raise MethodNotAllowedException(headers={"allow": "POST"})
        check_query(request)
    except (GatewayError, MethodNotAllowedException) as refusal:
        await record_refusal(request, endpoint, None, as_gateway_error(request, refusal))
        raise
    return request


async def _serve(endpoint: Endpoint, request: GatewayRequest, receive: Receive, send: Send) -> None:
    services, tenant = request.services, request.caller.tenant
    client = HttpClient(request.scope, send, services.metrics.open_streams)
    model, status, overhead_s = "", CLIENT_LEFT, None
    asked, calls = None, list[Result]()
    files = ExitStack() if FORMATS[endpoint].takes_uploads else None
    try:
        with _slot(request):  # free again before a refusal is recorded
            reading = _read_form(endpoint, request, files) if files else _read(endpoint, request)
            asked = await reading
            await confine_call(request, asked)
            began, model = time.perf_counter(), asked.model
            if asked.stream:
                client.watch(receive)
            run = run_to_end if asked.outlives_connection else run_turn
            calls = await run(services, request.caller, asked, client)
        overhead_s = time.perf_counter() - began - sum(call.upstream_s for call in calls)
        if calls and calls[-1].error:
            status = calls[-1].error.status
        elif client.started and not (calls and calls[-1].outcome == "cancelled"):
            status = 200
        if not client.started:
            raise GatewayError(CLIENT_LEFT, "The client left.", "client_left")
        if client.replay_of:
            await record_replay(request, asked, client.replay_of)
    except (Exception, asyncio.CancelledError) as exception:
        error = as_gateway_error(request, exception)
        status = error.status
        if not (calls or isinstance(error, ProviderError)):  # those are in the ledger
            await record_refusal(request, endpoint, asked, error)
        if not client.started:
            raise error from None
        error.drop_frames()
        await client.fail(error)
    finally:
        client.close()
        if files:
            files.close()
        services.metrics.note_request(tenant, model, status, overhead_s)


def _slot(request: GatewayRequest) -> Slot:
    try:
        return request.take_slot()
    except GatewayError:
        headers = request.header_values
        if headers.get("x-stainless-retry-count", "0") == "0":
            named = unquote(headers.get("x-conversation-id", ""))[:256]
            request.services.unrecorded.note(request.caller.tenant, named)
        raise


async def _read(endpoint: Endpoint, request: GatewayRequest, **unasked: int) -> ModelRequest:
    began = time.monotonic()
    raw = await request.read_body()
    if time.monotonic() - began > _SLOW_BODY_S:
        await authenticate(request)  # again: it may have outlasted its key
    return read_request(
        endpoint,
        request.request_id,
        raw,
        parse_body(raw) | unasked,
        request.header_values,
        request.caller.history,
        request.services.config.server.max_messages,
    )


async def _read_form(endpoint: Endpoint, request: GatewayRequest, files: ExitStack) -> ModelRequest:
    if not (form := await read_form(request, files)):
        return await _read(endpoint, request)
    await authenticate(request)
    return await asyncio.to_thread(  # it may look through a recording for its length
        read_request,
        endpoint,
        request.request_id,
        form.digest.digest(),
        form.fields,
        request.header_values,
        request.caller.history,
        request.services.config.server.max_messages,
        tuple(form.uploads),
    )


def _counting_route(path: str, endpoint: Endpoint, more: Json, **unasked: int) -> ASGIRouteHandler:
    """`more` goes into the reply. `unasked` stands in for what only a real call would need."""

    @asgi(path, copy_scope=False, needs="models.call")
    async def count_prompt(scope: Scope, receive: Receive, send: Send) -> None:
        request = await _checked(endpoint, scope, receive, send)
        asked = None
        try:
            with _slot(request):
                asked = await _read(endpoint, request, **unasked)
                await request.services.directory.refresh()  # no admission will check the key
                await authenticate(request)
                tokens = await count_tokens(request.services, request.caller, asked)
        except GatewayError as refusal:
            await record_refusal(request, endpoint, asked, refusal)
            raise
        client = HttpClient(scope, send, request.services.metrics.open_streams)
        await client.reply({}, encode({"input_tokens": tokens} | more))

    return count_prompt


HANDLERS = [
    _counting_route("/v1/messages/count_tokens", "messages", {}, max_tokens=1),
    _counting_route("/v1/responses/input_tokens", "responses", {"object": "response.input_tokens"}),
    *(_route(endpoint) for endpoint in get_args(Endpoint)),
]
