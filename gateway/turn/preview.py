"""The prompt that a request would have, with its history. Nothing is stored, held or sent."""

from dataclasses import replace
from typing import NamedTuple

from gateway.core.errors import invalid
from gateway.core.request import Endpoint, ModelRequest
from gateway.core.settings import Mode
from gateway.core.tenants import Caller
from gateway.core.turn import Prompt
from gateway.formats.outgoing import TranslatedRequest, outgoing
from gateway.formats.table import CONVERSATION_FORMATS
from gateway.history.align.lineage import find_lineage
from gateway.history.conversation import load_request_for, reconcile
from gateway.history.source import PromptSource
from gateway.turn.client import Client
from gateway.turn.prepare import prepare
from gateway.turn.provider_ids import check_provider_ids, routes_at
from gateway.turn.retries import begin_attempt, load
from gateway.upstream.routes import Route
from gateway.worker.services import Services


class Preview(NamedTuple):
    source: PromptSource
    route: Route  # one that has the prompt's files
    prompt: Prompt


async def preview(
    services: Services, caller: Caller, request: ModelRequest, routes: list[Route]
) -> Preview:
    is_named = request.conversation or request.previous_response
    mode: Mode = "read" if is_named and request.mode != "off" else "off"
    request = replace(request, mode=mode, idempotency_key="", is_preview=True)
    store, route = services.store, routes[0]
    turn = await prepare(services, caller, request, route)
    lineage = await find_lineage(store, turn)
    attempt = begin_attempt(services, turn, load_request_for(turn, lineage))
    loaded = await load(services, turn, attempt, Client())
    source = await reconcile(store, turn, lineage, loaded)  # type: ignore[arg-type]
    prompt = await source.fit(route, None)
    prompt, account = await check_provider_ids(store, turn, source.user, route, prompt)
    if account:
        route = routes_at(account, routes, request.model)[0]
    return Preview(source, route, prompt)


async def with_history(
    services: Services, caller: Caller, request: ModelRequest, routes: list[Route], api: Endpoint
) -> tuple[ModelRequest, list[Route]]:
    """For a call that takes the messages of `api`, and cannot be translated.

    Returns it with the stored messages written into it, and the routes that have that API.
    """
    routes = [route for route in routes if route.targets(api)[0].api == api]
    if not any(route.name == request.model for route in routes):
        problem = f"its upstream has no /{api} API, and this call cannot be translated"
        raise invalid("model", problem, "upstream_route_not_found")
    asked, wire = replace(request, endpoint=api), CONVERSATION_FORMATS[api]
    source, route, prompt = await preview(services, caller, asked, routes)
    target = route.targets(api)[0]
    sent = outgoing(asked, TranslatedRequest(asked), prompt.draft, target, None, None).body
    whole = replace(
        request,
        # Its instructions may have joined the messages.
        body={name: sent[name] for name in request.body if name in sent},
        messages=sent[wire.input_field],
        user=source.user,
        mode="off",
        conversation="",
        previous_response="",
    )
    return whole, routes
