"""The budgets, quotas and rate limits that apply to a call, and how a refusal is put."""

import math
import time
from functools import lru_cache

from gateway.billing.call import Call
from gateway.core.conversation import handle_of
from gateway.core.errors import GatewayError, invalid
from gateway.core.money.limits import PERIODS, Budget, Scope, Unit, budget_for, limits_in, renewal
from gateway.core.settings import Limits
from gateway.core.tenants import Caller
from gateway.store.money.spend import Payer, RateLimit, Verdict

LEAST_ALLOWANCE = 16  # the Responses API takes no less
_OWNERS = {"tenant": "This tenant", "user": "This end user", "key": "This key"}
_PERIOD_WORDS = {"day": "daily", "month": "monthly", "total": "total"}
_NO_LIMITS = Limits()
_FINAL = {"x-should-retry": "false"}


def limits_of(caller: Caller, user: str) -> list[tuple[Scope, str, Limits]]:
    """Each scope that applies, with the end user's or the key's id."""
    scopes: list[tuple[Scope, str, Limits]] = [("tenant", "", caller.settings.limits)]
    scopes.append(("key", caller.key.id, caller.key.limits))
    return [*scopes, ("user", user, caller.settings.user_limits)] if user else scopes


def budgets_for(caller: Caller, payer: Payer) -> list[Budget]:
    """The longest period first, so that a refusal names the one that renews last."""
    of_user = caller.settings.user_limits if payer.user else _NO_LIMITS
    return [*_budgets(caller.settings.limits, caller.key.limits, of_user, payer.day, payer.month)]


@lru_cache(4096)
def _budgets(tenant: Limits, key: Limits, user: Limits, day: str, month: str) -> list[Budget]:
    scopes: dict[Scope, Limits] = {"tenant": tenant, "key": key, "user": user}
    budgets = [
        budget_for(limit, scope, day, month)
        for scope, limits in scopes.items()
        for limit in limits_in(limits)
        if limit.period != "minute"
    ]
    return sorted(budgets, key=lambda budget: PERIODS.index(budget.period.partition(":")[0]))


def rate_limits_for(call: Call) -> list[RateLimit]:
    if not call.turn.request.is_clients:
        return []
    return [
        RateLimit(f"{unit}:{scope}:{handle_of(name)}", most, _taken(call, unit), scope, unit)
        for scope, name, limits in limits_of(call.turn.caller, call.payer.user)
        for _, unit, period, most in limits_in(limits)
        if period == "minute"
    ]


def _taken(call: Call, unit: Unit) -> int:
    if unit == "requests":
        return int(not call.number)  # a fallback is part of the same request
    return call.prompt.tokens + (call.turn.request.max_output or 0) * call.turn.request.choices


def rate_headers(limits: list[RateLimit], levels: list[int]) -> dict[str, str]:
    """For requests and for tokens, the limit with the least left."""
    headers = {}
    usage = zip(limits, levels, strict=False)
    for limit, used in sorted(usage, key=lambda pair: pair[1] - pair[0].per_minute):
        headers[f"x-ratelimit-limit-{limit.unit}"] = str(limit.per_minute)
        headers[f"x-ratelimit-remaining-{limit.unit}"] = str(max(0, limit.per_minute - used))
        headers[f"x-ratelimit-reset-{limit.unit}"] = f"{used * 60 / limit.per_minute:.3f}s"
    return headers


def _unpriced(call: Call) -> GatewayError:
    problem = f"The model {call.route.name!r} has no known price"
    if call.rates(0):
        problem += " for the audio, pictures or further models in this request"
    advice = "so it cannot run under a budget or a balance. The operator can give it a `price`."
    return GatewayError(403, f"{problem}, {advice}", "model_not_priced", param="model")


def refusal(
    call: Call, verdict: Verdict, budgets: list[Budget], limits: list[RateLimit], timezone: str
) -> GatewayError:
    if verdict.outcome == "unpriced":
        return _unpriced(call)
    if verdict.outcome == "tags":
        problem = (
            f"the new tag {call.payer.tags[verdict.culprit]!r} would pass this tenant's "
            f"{call.turn.caller.settings.max_tags:,} distinct tags in a month. Use one that is in "
            "use, or have max_tags raised"
        )
        return invalid("X-Tags", problem, "too_many_tags")
    if verdict.outcome == "limited":
        limit = limits[verdict.culprit]
        message = f"{_OWNERS[limit.scope]} may use {limit.per_minute:,} {limit.unit} per minute."
        advice = _retry_after(verdict.amount)
        if limit.amount > limit.per_minute:
            message += (
                f" This request alone needs {limit.amount:,}: shorten it or lower max_tokens."
            )
            advice = _FINAL
        headers = rate_headers(limits, verdict.rate_levels) | advice
        return GatewayError(429, message, "rate_limit_exceeded", kind=limit.unit, headers=headers)
    return budget_refusal(verdict, budgets[verdict.culprit], timezone)


def budget_refusal(verdict: Verdict, budget: Budget, timezone: str) -> GatewayError:
    """For a budget, a quota or a balance that is spent or held."""
    is_quota, period = budget.unit != "usd", _PERIOD_WORDS.get(budget.period.partition(":")[0])
    kind = f"{budget.unit.removesuffix('s')} quota of {budget.most:,}" if is_quota else "budget"
    name = f"{_OWNERS[budget.scope]}'s " + (f"{period} {kind}" if period else "balance")
    renews = renewal(budget, timezone)
    when = f" It renews at {renews.isoformat()}." if renews else ""
    if verdict.outcome == "held":
        message = f"{name} is held by running calls or batches. Try again when they end.{when}"
        return GatewayError(429, message, "budget_held", headers=_retry_after(1000))
    message = f"{name} cannot {'cover' if is_quota else 'pay for'} this call."
    if verdict.amount >= LEAST_ALLOWANCE:
        message += f" It could with max_tokens of {verdict.amount} or less."
    headers = _FINAL
    if is_quota and renews:
        headers = _FINAL | _retry_after(
            max(1, math.ceil((renews.timestamp() - time.time()) * 1000))
        )
    return GatewayError(
        429, message + when, "insufficient_quota", kind="insufficient_quota", headers=headers
    )


def _retry_after(wait_ms: int) -> dict[str, str]:
    return {"retry-after": str(math.ceil(wait_ms / 1000)), "retry-after-ms": str(wait_ms)}
