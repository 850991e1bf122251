"""Wires a worker: services, background work and routes."""

import asyncio
import gc
import logging
import os
import signal
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from types import FrameType

import msgspec
from litestar import Litestar, Router
from litestar.datastructures import State
from litestar.openapi import OpenAPIConfig
from litestar.openapi.plugins import JsonRenderPlugin
from litestar.openapi.spec import Components, SecurityScheme
from litestar.types import ASGIApp

from gateway.api import admin, conversations, dashboard, health, models, responses, turns, usage
from gateway.api.auth import as_admin, as_admin_for_tenant, as_tenant
from gateway.api.errors import error_response
from gateway.api.http import GatewayRequest, JsonResponse, with_raw_paths
from gateway.core.settings import Config
from gateway.jobs import JOBS
from gateway.worker.background import Background
from gateway.worker.logs import set_up_logging
from gateway.worker.services import Services

log = logging.getLogger("gateway")


class Boot(msgspec.Struct):
    """What `gateway serve` hands to each worker."""

    config: Config
    first_key_hash: str = ""
    supervisor_pid: int = 0


class _Grace:
    """Requests and jobs share one grace time. uvicorn does not say when its signal came."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._began: float | None = None
        self._uvicorns = signal.signal(signal.SIGTERM, self._begin)

    def _begin(self, number: int, frame: FrameType | None) -> None:
        self._began = self._began or time.monotonic()
        if callable(self._uvicorns):
            self._uvicorns(number, frame)

    @property
    def left_s(self) -> float:
        return max(0, self._seconds - (time.monotonic() - self._began if self._began else 0))


def create_app(boot: Boot) -> Litestar:
    tenant_data = [*conversations.HANDLERS, *usage.HANDLERS]
    routers = [
        Router(
            "/v1",
            route_handlers=[*models.HANDLERS, *responses.HANDLERS, *tenant_data],
            guards=[as_tenant],
        ),
        Router("/admin", route_handlers=admin.HANDLERS, guards=[as_admin]),
        Router(
            "/admin/tenants/{tenant_id:str}",
            route_handlers=[*tenant_data, *admin.TENANT_HANDLERS],
            guards=[as_admin_for_tenant],
        ),
    ]
    bearer = Components(security_schemes={"key": SecurityScheme(type="http", scheme="bearer")})
    return Litestar(
        [*turns.HANDLERS, *routers, *health.HANDLERS, *dashboard.HANDLERS],
        lifespan=[_lifespan],
        state=State({"boot": boot}),
        request_class=GatewayRequest,
        response_class=JsonResponse,
        exception_handlers={Exception: error_response},
        logging_config=None,
        openapi_config=OpenAPIConfig(
            title="Turnkeep",
            version=version("turnkeep"),
            components=bearer,
            security=[{"key": []}],
            use_handler_docstrings=True,
            render_plugins=[JsonRenderPlugin()],
        ),
    )


def worker_app(boot: Boot) -> ASGIApp:
    """uvicorn calls this in each worker process."""
    set_up_logging()
    return with_raw_paths(create_app(boot))


@asynccontextmanager
async def _lifespan(app: Litestar) -> AsyncIterator[None]:
    boot: Boot = app.state.boot
    services = app.state.services = Services(boot.config, boot.first_key_hash)
    background, grace = Background(services, JOBS), _Grace(boot.config.server.grace_s)
    await background.start()
    await services.tokenizer.counter_for("")
    if not services.tokenizer.is_exact:
        log.warning("Until tiktoken's vocabulary has loaded, history is trimmed by an estimate.")

    async def follow_supervisor() -> None:
        if os.getppid() != boot.supervisor_pid:
            signal.raise_signal(signal.SIGTERM)

    if boot.supervisor_pid:
        background.every(1, follow_supervisor)
    gc.freeze()  # the catalogue and the routes live for ever; collections need not walk them
    gc.set_threshold(20_000)  # most of a turn's objects are gone before it is worth looking
    try:
        yield
    finally:
        for _ in range(100):  # calls that the end of the grace time cut short are committing
            await asyncio.sleep(0.05 if services.in_flight else 0)
        await background.stop(grace.left_s)
        await services.routes.close()
        await services.store.link.close()
