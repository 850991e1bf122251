"""The admin's routes: tenants, keys, usage across tenants, export and import."""

from datetime import date
from typing import Annotated, Any

import msgspec
from litestar import Response, delete, get, patch, post
from litestar.params import FromPath, FromQuery, JSONBody, QueryParameter, SkipValidation
from litestar.response import Stream
from msgspec import UNSET, UnsetType

from gateway.api.http import GatewayRequest
from gateway.api.query import user_filter
from gateway.api.usage import Format, report_response
from gateway.core.exported import MAX_LINE_MB, Exported
from gateway.core.jsontext import Json
from gateway.core.settings import KeySettings, TenantId, TenantSettings
from gateway.manage.exported import Line
from gateway.manage.listing import export_since
from gateway.manage.tenants import KeyView, Tenants, TenantView
from gateway.manage.transfer import export, import_line
from gateway.manage.usage import Report, report_for_all, span_of
from gateway.manage.views import Deleted, Page

TENANT = "/tenants/{tenant_id:str}"
KEY = TENANT + "/keys/{key_id:str}"
Since = Annotated[float | None, QueryParameter(ge=0, le=10**10)]


class NewTenant(TenantSettings, kw_only=True):
    id: TenantId


class Change(msgspec.Struct, forbid_unknown_fields=True):
    """Objects merge into what is there, and null restores a default."""

    name: str | UnsetType | None = UNSET
    limits: dict[str, Any] | UnsetType | None = UNSET
    history: dict[str, Any] | UnsetType | None = UNSET


class KeyChange(Change):
    expires_at: int | UnsetType | None = UNSET


class TenantChange(Change):
    suspended: bool | UnsetType | None = UNSET
    show_cost: bool | UnsetType | None = UNSET
    provider_ids: bool | UnsetType | None = UNSET
    models: list[str] | UnsetType | None = UNSET
    user_limits: dict[str, Any] | UnsetType | None = UNSET


@get("/tenants")
async def list_tenants(request: GatewayRequest) -> Page[TenantView]:
    return Page(await Tenants(request.services).all())


@post("/tenants")
async def create_tenant(request: GatewayRequest, data: JSONBody[NewTenant]) -> TenantView:
    return await Tenants(request.services).create(data.id, data)


@get(TENANT)
async def retrieve_tenant(request: GatewayRequest, tenant_id: FromPath[str]) -> TenantView:
    return await Tenants(request.services).get(tenant_id)


@patch(TENANT)
async def change_tenant(
    request: GatewayRequest, tenant_id: FromPath[str], data: JSONBody[TenantChange]
) -> TenantView:
    """Change, suspend or resume a tenant. Every worker obeys within a second."""
    return await Tenants(request.services).change(tenant_id, msgspec.to_builtins(data))


@delete(TENANT, status_code=200)
async def delete_tenant(request: GatewayRequest, tenant_id: FromPath[str]) -> Deleted:
    """Revoke its keys at once and erase its text. Its counters stay."""
    await Tenants(request.services).delete(tenant_id)
    return Deleted(tenant_id, "tenant.deleted")


@get(f"{TENANT}/keys")
async def list_keys(request: GatewayRequest, tenant_id: FromPath[str]) -> Page[KeyView]:
    return Page(await Tenants(request.services).keys(tenant_id))


@post(f"{TENANT}/keys")
async def issue_key(
    request: GatewayRequest, tenant_id: FromPath[str], data: JSONBody[KeySettings | None] = None
) -> KeyView:
    """The reply holds the secret, which is never shown again."""
    return await Tenants(request.services).issue_key(tenant_id, data or KeySettings())


@patch(KEY)
async def change_key(
    request: GatewayRequest,
    tenant_id: FromPath[str],
    key_id: FromPath[str],
    data: JSONBody[KeyChange],
) -> KeyView:
    return await Tenants(request.services).change_key(tenant_id, key_id, msgspec.to_builtins(data))


@delete(KEY, status_code=200)
async def revoke_key(
    request: GatewayRequest, tenant_id: FromPath[str], key_id: FromPath[str]
) -> Deleted:
    await Tenants(request.services).revoke_key(tenant_id, key_id)
    return Deleted(key_id, "key.deleted")


@get("/usage")
async def usage_of_all(
    request: GatewayRequest,
    month: FromQuery[str | None] = None,
    start: FromQuery[date | None] = None,
    end: FromQuery[date | None] = None,
    output: Format = "json",
) -> Response[Report]:
    """One row for each tenant, deleted ones included."""
    span = span_of(request.services.today(), month, start, end)
    return report_response(await report_for_all(request.services, span), output)


@get("/export")
async def export_conversations(
    request: GatewayRequest, user: FromQuery[str] = "", since: Since = None
) -> Stream:
    """The tenant's conversations, or one end user's, as JSON Lines. `since` is a Unix time."""
    services, tenant = request.services, request.caller.tenant
    user = user_filter(request, user)
    if since is None:
        total = await services.store.conversations.count(tenant, user)
        lines = export(services, tenant, user)
    else:
        total, lines = await export_since(services.store, tenant, user, round(since * 10**6))
    return Stream(lines, media_type="application/jsonl", headers={"x-total-count": str(total)})


@post("/import", status_code=200, max_body_mb=MAX_LINE_MB, parses_own_body=True)
async def import_conversation(
    request: GatewayRequest,
    data: SkipValidation[JSONBody[Exported]],  # for the schema only: `Line` parses it in parts
    replace: FromQuery[bool] = False,
) -> Json:
    """Store one exported conversation. If its id is taken, it is skipped unless `replace`."""
    line = Line(await request.body())
    imported = await import_line(request.services, request.caller, line, replace)
    return {"id": line.fields.id, "imported": imported}


HANDLERS = [
    list_tenants, create_tenant, retrieve_tenant, change_tenant, delete_tenant,
    list_keys, issue_key, change_key, revoke_key, usage_of_all,
]  # fmt: skip
TENANT_HANDLERS = [export_conversations, import_conversation]
