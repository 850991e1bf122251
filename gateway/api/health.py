"""Health checks and metrics."""

import asyncio

from litestar import Response, get
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from gateway.api.auth import as_admin
from gateway.api.http import GatewayRequest
from gateway.core.jsontext import Json


@get("/healthz", security=[{}])
async def healthz() -> Json:
    """The process is up."""
    return {"status": "ok"}


@get("/readyz", security=[{}])
async def readyz(request: GatewayRequest) -> Json:
    """Redis answers, and holds data that this gateway can read."""
    services = request.services
    await services.directory.refresh()
    if refusal := services.directory.newer_format:
        raise refusal
    return {
        "status": "ready",
        "tokenizer": "tiktoken" if services.tokenizer.is_exact else "estimate",
        "pending_commits": len(services.store.spool.waiting()),
        "set_aside_commits": services.store.spool.count_set_aside(),
    }


@get("/metrics", guards=[as_admin])
async def metrics(request: GatewayRequest) -> Response[bytes]:
    """Prometheus metrics for all workers of this host."""
    await request.services.metrics.flush()
    text = await asyncio.to_thread(request.services.metrics.exposition)
    return Response(text, media_type=CONTENT_TYPE_PLAIN_0_0_4.partition("; charset")[0])


HANDLERS = [healthz, readyz, metrics]
