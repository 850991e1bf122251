"""Usage reports from the counters. A report's totals are the sums of its rows."""

import asyncio
import csv
import io
from collections import Counter, defaultdict
from datetime import date, timedelta
from typing import Literal

import msgspec

from gateway.billing.limits import limits_of
from gateway.core.errors import invalid
from gateway.core.jsontext import Json
from gateway.core.money import to_usd
from gateway.core.periods import (
    day_period,
    days_between,
    dollar_limits,
    month_end,
    month_period,
    months_between,
)
from gateway.core.tenants import Caller
from gateway.store.spend import Budget
from gateway.worker.services import Services

Grouping = Literal["day", "model", "user", "key"]

COUNTS = (
    "requests",
    "failed_requests",
    "prompt_tokens",
    "completion_tokens",
    "cached_tokens",
    "reasoning_tokens",
    "trimmed_tokens",
    "estimated_requests",
    "unpriced_requests",
)
MONEY = ("cost", "summary", "saved", "lost")
MAX_DAYS = 3660

_FIELDS = (*COUNTS, *(f"{name}_nano_usd" for name in MONEY))


class Span(msgspec.Struct):
    start: date
    end: date


class Report(msgspec.Struct, kw_only=True, omit_defaults=True):
    object: Literal["usage"]
    tenant: str | None = None
    timezone: str
    today: date
    start: date
    end: date
    group_by: str
    totals: Json
    data: list[Json]
    row_count: int
    budgets: list[Json] | None = None
    limits: Json | None = None
    held_usd: str | None = None


def span_of(today: date, month: str | None, start: date | None, end: date | None) -> Span:
    """With nothing given, this month."""
    if month and (start or end):
        raise invalid("month", "cannot be combined with start or end")
    if month:
        try:
            start = date.fromisoformat(f"{month}-01")
        except ValueError:
            raise invalid("month", "must look like 2026-12") from None
    end = end or (max(start, today) if start and not month else month_end(start or today))
    start = start or end.replace(day=1)
    if not 0 <= (end - start).days < MAX_DAYS or end.year > 9000:
        raise invalid("end", f"must be on or after start, and within {MAX_DAYS:,} days of it")
    return Span(start, end)


async def tenant_report(
    services: Services,
    caller: Caller,
    span: Span,
    group_by: Grouping,
    user: str,
    most: int | None,
    only_user: str,
) -> Report:
    """`user`'s budgets are listed with the tenant's. `only_user` filters the rows and totals."""
    if only_user and group_by not in ("day", "user"):
        problem = f"cannot filter a report by {group_by}. Group by day, or filter /usage/calls"
        raise invalid("user", problem)
    rows = await _rows(services, caller.tenant, span, group_by, only_user)
    show_cost = caller.settings.show_cost
    names = sorted(rows)
    if group_by != "day":
        names.sort(key=lambda name: -rows[name]["cost_nano_usd" if show_cost else "prompt_tokens"])
    data: list[Json] = [
        {group_by: name or None} | _figures(rows[name], show_cost) for name in names[:most]
    ]
    if group_by == "key":
        known = {
            key.id: key.name for key in (await services.directory.keys_of(caller.tenant)).values()
        }
        data = [{"key": row["key"], "key_name": known.get(row["key"])} | row for row in data]
    report = _report(services, span, group_by, rows, data, show_cost)
    report.tenant = caller.tenant
    report.limits = {
        scope: {name: limit for name, limit in msgspec.structs.asdict(limits).items()
                if limit is not None and (show_cost or "usd" not in name)}
        for scope, _, limits in limits_of(caller, "any")
    }  # fmt: skip
    if show_cost:
        report.budgets = await _budgets(services, caller, user)
        holder = f"user:{only_user}" if only_user else "tenant"
        report.held_usd = to_usd(await services.store.counters.held(caller.tenant, holder))
    return report


async def report_for_all(services: Services, span: Span) -> Report:
    """One row for each tenant that was used in the span, deleted ones included."""
    counters, periods = services.store.counters, _periods(services, span)
    tenants = await counters.tenants()
    rows: dict[str, Counter[str]] = {}
    for start in range(0, len(tenants), 32):
        some = tenants[start : start + 32]
        for period in periods:
            found = await asyncio.gather(*(counters.period(tenant, period) for tenant in some))
            for tenant, counts in zip(some, found, strict=True):
                if counts:
                    rows.setdefault(tenant, Counter()).update(counts)
    data = [{"tenant": tenant} | _figures(rows[tenant], True) for tenant in sorted(rows)]
    return _report(services, span, "tenant", rows, data, True)


def as_csv(report: Report) -> str:
    labels = [report.group_by, "key_name"] if report.group_by == "key" else [report.group_by]
    out = io.StringIO()
    writer = csv.writer(out)
    writer.writerow([*labels, *report.totals])
    for row in report.data:
        texts = [row[label] if label == "day" else _as_text(row[label] or "") for label in labels]
        writer.writerow([*texts, *(row[name] for name in report.totals)])
    return out.getvalue()


def _as_text(cell: str) -> str:
    """A spreadsheet would run a formula, and would turn an id such as 007 or 1e5 into a number."""
    opening = cell.lstrip()[:1]
    is_risky = opening and (opening in "=+-@＝＋－＠.'" or opening.isdigit() or cell[0].isspace())
    return f"'{cell}" if is_risky else cell


def _periods(services: Services, span: Span) -> list[str]:
    """Whole months come from monthly counters, which never expire."""
    today, periods = services.today(), []
    oldest = today - timedelta(services.config.retention.daily_counter_days)
    for first, last, is_whole in months_between(span.start, min(span.end, month_end(today))):
        if is_whole:
            periods.append(month_period(first))
        elif first < oldest:
            raise invalid(
                "start", f"daily counters go back to {oldest}; before that, ask for whole months"
            )
        else:
            periods += map(day_period, days_between(first, min(last, today)))
    return periods


async def _rows(
    services: Services, tenant: str, span: Span, group_by: Grouping, user: str
) -> dict[str, Counter[str]]:
    counters, today = services.store.counters, services.today()

    async def counts_of(period: str) -> Counter[str]:
        if user:
            return await counters.of_user(tenant, period, user, _FIELDS)
        return await counters.period(tenant, period)

    rows: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for period in _periods(services, span):
        kind, _, name = period.partition(":")
        if group_by == "user" and user:
            rows[user].update(await counts_of(period))
        elif group_by != "day":
            for row, counts in (await counters.breakdown(tenant, period, group_by)).items():
                rows[row].update(counts)
        elif kind == "day":
            rows[name] = await counts_of(period)
        elif month := await counts_of(period):
            first = date.fromisoformat(f"{name}-01")
            days = list(days_between(first, min(today, month_end(first))))
            found = await asyncio.gather(*(counts_of(day_period(day)) for day in days))
            for day, counts in zip(days, found, strict=True):
                rows[day.isoformat()] = counts
                month.subtract(counts)
            if month["requests"] + month["failed_requests"] > 0:
                rows[name] = month  # the days whose own counters have expired
    return {name: counts for name, counts in rows.items() if any(counts.values())}


def _report(
    services: Services,
    span: Span,
    group_by: str,
    rows: dict[str, Counter[str]],
    data: list[Json],
    show_cost: bool,
) -> Report:
    totals: Counter[str] = Counter()
    for counts in rows.values():
        totals.update(counts)
    return Report(
        object="usage",
        timezone=services.config.billing_timezone,
        today=services.today(),
        start=span.start,
        end=span.end,
        group_by=group_by,
        totals=_figures(totals, show_cost),
        data=data,
        row_count=len(rows),
    )


def _figures(counts: Counter[str], show_cost: bool) -> Json:
    figures: Json = {name: counts[name] for name in COUNTS}
    for name in MONEY if show_cost else ():
        nano = counts[f"{name}_nano_usd"]
        figures |= {f"{name}_usd": to_usd(nano), f"{name}_nano_usd": nano}
    return figures


async def _budgets(services: Services, caller: Caller, user: str) -> list[Json]:
    today, standing = services.today(), []
    for scope, name, limits in limits_of(caller, user):
        for period, limit in dollar_limits(limits, day_period(today), month_period(today)):
            spent, held = await services.store.counters.standing(
                caller.tenant, Budget(scope, period, limit), name
            )
            amounts = {
                "limit": limit,
                "spent": spent,
                "held": held,
                "remaining": max(0, limit - spent - held),
            }
            in_usd = {f"{label}_usd": to_usd(nano) for label, nano in amounts.items()}
            standing.append({"scope": scope, "period": period.partition(":")[0]} | in_usd)
    return standing
