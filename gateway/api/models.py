"""GET /v1/models."""

from urllib.parse import unquote

from litestar import get
from litestar.params import FromPath

from gateway.api.http import GatewayRequest
from gateway.core.jsontext import Json
from gateway.upstream.echo import ECHO
from gateway.upstream.routes import Route


@get("/models", works_without_redis=True)
async def list_models(request: GatewayRequest) -> Json:
    """The models that this key may use."""
    routes = await request.services.routes.listed(request.caller)
    return {"object": "list", "data": [_view(route) for route in routes]}


@get("/models/{model:path}", works_without_redis=True)
async def retrieve_model(request: GatewayRequest, model: FromPath[str]) -> Json:
    name = unquote(model.lstrip("/"))[:256]
    return _view(request.services.routes.named(request.caller, name))


def _view(route: Route) -> Json:
    owner = "turnkeep (offline stand-in)" if route.provider.name == ECHO else route.provider.name
    return {"id": route.name, "object": "model", "created": 0, "owned_by": owner}


HANDLERS = [list_models, retrieve_model]
