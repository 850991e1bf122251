"""The one place where an exception becomes a response, in its route's format."""

import asyncio
import logging
from typing import Any

from litestar import Request, Response
from litestar.exceptions import HTTPException, MethodNotAllowedException, NotFoundException

from gateway.core.errors import GatewayError, failure_of, invalid
from gateway.core.text.jsontext import encode, objects_in
from gateway.formats.table import FORMATS
from gateway.upstream.failures import ProviderError

log = logging.getLogger("gateway")

_SUPPORTED = (
    "/v1/chat/completions, /v1/responses, /v1/messages, /v1/embeddings, /v1/audio/transcriptions, "
    "/v1/audio/translations, /v1/audio/speech, /v1/images/generations, /v1/images/edits, "
    "/v1/moderations, /v1/rerank, /v1/files, /v1/batches, /v1/models, /v1/conversations, "
    "/v1/users, /v1/usage, /v1/account, /v1/credits, /v1/invoices, /v1/markdown and /v1/me"
)


def error_response(request: Request[Any, Any, Any], exception: Exception) -> Response[bytes]:
    error = as_gateway_error(request, exception)
    error.drop_frames()
    path = request.scope["path"].removeprefix("/v1/")
    wire = next((wire for wire in FORMATS.values() if path.startswith(wire.path)), None)
    if path.startswith(("models", "files")) and is_anthropics_client(request):
        wire = FORMATS["messages"]
    body = encode(wire.error_body(error) if wire else error.body())
    return Response(
        body, status_code=error.status, headers=error.headers, media_type="application/json"
    )


def is_anthropics_client(request: Request[Any, Any, Any]) -> bool:
    """For the routes that both APIs have, each in its own shape."""
    return "anthropic-version" in request.headers


def as_gateway_error(request: Request[Any, Any, Any], exception: BaseException) -> GatewayError:
    if isinstance(exception, ProviderError) and "token" in request.scope["state"]:
        return exception.without_words()
    if isinstance(exception, GatewayError | asyncio.CancelledError):
        return failure_of(exception)
    if isinstance(exception, NotFoundException | MethodNotAllowedException):
        route = f"{request.method} {request.scope['path'][:200]}"
        message = f"The gateway does not support {route}. It supports {_SUPPORTED}."
        return GatewayError(
            exception.status_code, message, "unsupported_route", headers=exception.headers
        )
    if isinstance(exception, HTTPException) and exception.status_code < 500:
        for problem in objects_in(exception.extra):
            return invalid(problem.get("key"), str(problem.get("message")).replace("`", ""))
        return GatewayError(exception.status_code, exception.detail)
    log.error("A request failed.", exc_info=exception)
    return failure_of(exception)
