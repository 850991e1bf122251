"""The shape of a limit: what is counted, over which period, and for whom.

A field of `Limits` is named `<unit>_per_<period>` or `<unit>_total`, and that is all that defines
it. A limit by the minute is a bucket that drains. Any other is a `Budget`, which is checked against
the usage counters. The manual calls a budget of requests or tokens a quota.
"""

import math
from datetime import date, datetime, time, timedelta
from functools import lru_cache
from typing import Literal, NamedTuple, cast
from zoneinfo import ZoneInfo

from gateway.core.money.amounts import to_nano
from gateway.core.money.periods import month_end
from gateway.core.settings import Limits

Scope = Literal["tenant", "user", "key"]
Unit = Literal["usd", "requests", "tokens"]  # dollars are counted in nano-dollars

# The counters that add up to what is used of each unit, with their signs.
COUNTED: dict[Unit, dict[str, int]] = {
    "usd": {"cost_nano_usd": 1, "margin_nano_usd": 1, "lost_nano_usd": 1},
    "requests": {"requests": 1, "exempt_requests": -1},
    "tokens": {"prompt_tokens": 1, "completion_tokens": 1},
}
PERIODS = ("total", "month", "day", "minute")  # the longest first

_UNIT_AND_PERIOD = [
    (name, cast(Unit, name.partition("_")[0]), period)
    for period in PERIODS
    for name in Limits.__struct_fields__
    if name.endswith(period)
]


class Limit(NamedTuple):
    name: str  # of its setting
    unit: Unit
    period: str  # one of PERIODS
    most: int


class Budget(NamedTuple):
    """A limit as it applies today. Commits on disk hold it, so new fields come last."""

    scope: Scope
    period: str  # as the counters name it: `total`, `month:2026-12` or `day:2026-12-25`
    most: int
    unit: Unit = "usd"


class Need(NamedTuple):
    """The most that a call can use of one unit, which is held while it runs."""

    fixed: int = 0  # for all but the reply
    per_token: float = 0  # of the reply
    # On top, if what the gateway cannot count proves as large as it can be. A budget need not
    # cover this for the call to run, but while it runs, no other call can count on it.
    unsized: int = 0

    def most(self, reply_tokens: int) -> int:
        return self.fixed + math.ceil(self.per_token * reply_tokens) + self.unsized


@lru_cache(4096)
def limits_in(limits: Limits) -> tuple[Limit, ...]:
    """Those that are set, with the longest period first."""
    return tuple(
        Limit(name, unit, period, to_nano(most) if unit == "usd" else most)
        for name, unit, period in _UNIT_AND_PERIOD
        if (most := getattr(limits, name)) is not None
    )


def budget_for(limit: Limit, scope: Scope, day: str, month: str) -> Budget:
    period = {"day": day, "month": month}.get(limit.period, limit.period)
    return Budget(scope, period, limit.most, limit.unit)


def renewal(budget: Budget, timezone: str) -> datetime | None:
    """When its next period begins, if it has one."""
    kind, _, when = budget.period.partition(":")
    if not when:
        return None
    first = date.fromisoformat(f"{when}-01"[:10])
    last = month_end(first) if kind == "month" else first
    return datetime.combine(last + timedelta(1), time(), ZoneInfo(timezone))
