"""Usage reports. The admin has the same under /admin."""

from datetime import date
from typing import Annotated, Literal

from litestar import Response, get
from litestar.params import FromQuery, QueryParameter

from gateway.api.conversations import PageSize, named_user
from gateway.api.http import GatewayRequest, JsonResponse
from gateway.core.jsontext import Json
from gateway.manage.usage import Grouping, Report, as_csv, recent_calls, span_of, tenant_report
from gateway.manage.views import Page, page_of

Format = Annotated[Literal["json", "csv"], QueryParameter(name="format")]


@get("/usage", outlives_tenant=True)
async def show_usage(
    request: GatewayRequest,
    month: FromQuery[str | None] = None,
    start: FromQuery[date | None] = None,
    end: FromQuery[date | None] = None,
    group_by: FromQuery[Grouping] = "day",
    user: FromQuery[str] = "",
    limit: Annotated[int | None, QueryParameter(ge=1)] = None,
    output: Format = "json",
) -> Response[Report]:
    """Tokens and spend for a month or a range of days, with the limits and budgets in force."""
    services = request.services
    span = span_of(services.today(), month, start, end)
    report = await tenant_report(
        services, request.caller, span, group_by, named_user(request) or user, limit
    )
    return report_response(report, output)


@get("/usage/calls", outlives_tenant=True)
async def list_calls(
    request: GatewayRequest,
    limit: PageSize = 20,
    after: Annotated[str, QueryParameter(pattern=r"^([1-9]\d{0,14}-\d{1,9})?$")] = "",
) -> Page[Json]:
    """The ledger, newest first."""
    calls = await recent_calls(request.services, request.caller, limit + 1, after)
    return page_of(calls, [call["id"] for call in calls], limit)


def report_response(report: Report, output: str) -> JsonResponse:
    if output == "json":
        return JsonResponse(report)
    name = f"usage-{report.start}-{report.end}-by-{report.group_by}.csv"
    headers = {"content-disposition": f'attachment; filename="{name}"'}
    # Without the byte order mark, Excel does not read the file as UTF-8.
    return JsonResponse(as_csv(report).encode("utf-8-sig"), media_type="text/csv", headers=headers)


HANDLERS = [show_usage, list_calls]
