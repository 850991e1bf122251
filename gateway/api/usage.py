"""Usage reports. The admin has the same under /admin."""

from datetime import date
from typing import Annotated, Literal

from litestar import Response, get
from litestar.params import FromQuery, QueryParameter

from gateway.api.http import GatewayRequest, JsonResponse
from gateway.api.query import PageSize, named_user, user_filter
from gateway.core.jsontext import Json
from gateway.manage.ledger import CallFilter, find_calls
from gateway.manage.usage import Grouping, Report, as_csv, span_of, tenant_report
from gateway.manage.views import Page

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
    """Tokens and spend for a month or a range of days, with the limits and budgets in force.

    In JSON, `user` adds that end user's budgets. In a CSV it filters, as X-User-Id does in both.
    """
    services, user = request.services, user_filter(request, user)
    span = span_of(services.today(), month, start, end)
    only_user = user if output == "csv" else named_user(request)
    report = await tenant_report(services, request.caller, span, group_by, user, limit, only_user)
    return report_response(report, output)


@get("/usage/calls", outlives_tenant=True)
async def list_calls(
    request: GatewayRequest,
    limit: PageSize = 20,
    after: Annotated[str, QueryParameter(pattern=r"^([1-9]\d{0,14}-\d{1,9})?$")] = "",
    user: FromQuery[str] = "",
    key: FromQuery[str] = "",
    model: FromQuery[str] = "",
    conversation: FromQuery[str] = "",
    month: FromQuery[str | None] = None,
    start: FromQuery[date | None] = None,
    end: FromQuery[date | None] = None,
) -> Page[Json]:
    """The ledger, newest first. While `has_more`, go on from `last_id`: a page can be empty."""
    services, user = request.services, user_filter(request, user)
    if month:
        span = span_of(services.today(), month, start, end)
        start, end = span.start, span.end
    fields = {"user": user, "key_id": key, "model": model, "conversation": conversation}
    wanted = CallFilter({name: value for name, value in fields.items() if value}, start, end)
    return await find_calls(services, request.caller, wanted, limit, after)


def report_response(report: Report, output: str) -> JsonResponse:
    if output == "json":
        return JsonResponse(report)
    name = f"usage-{report.start}-{report.end}-by-{report.group_by}.csv"
    headers = {"content-disposition": f'attachment; filename="{name}"'}
    # Without the byte order mark, Excel does not read the file as UTF-8.
    return JsonResponse(as_csv(report).encode("utf-8-sig"), media_type="text/csv", headers=headers)


HANDLERS = [show_usage, list_calls]
