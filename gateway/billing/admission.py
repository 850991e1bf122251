"""Admits a call: within budgets and rate limits, and with its worst case held."""

import asyncio
import math

from gateway.core.conversation import handle_of
from gateway.core.errors import GatewayError, StoreUnavailable
from gateway.core.jsontext import objects_in
from gateway.core.periods import dollar_limits
from gateway.core.settings import Limits
from gateway.core.tenants import Caller
from gateway.store.spend import Admission, Budget, Rate, Scope, Verdict
from gateway.turn.call import Call

_LEAST_ALLOWANCE = 16  # the Responses API takes no less
_OWNERS = {"tenant": "This tenant", "user": "This end user", "key": "This key"}
_PERIODS = {"day": "daily", "month": "monthly", "total": "total"}
_FINAL = {"x-should-retry": "false"}


def limits_of(caller: Caller, user: str) -> list[tuple[Scope, str, Limits]]:
    """Each scope that applies, with the end user's or the key's id."""
    scopes: list[tuple[Scope, str, Limits]] = [("tenant", "", caller.settings.limits)]
    scopes.append(("key", caller.key.id, caller.key.limits))
    return [*scopes, ("user", user, caller.settings.user_limits)] if user else scopes


async def admit(call: Call) -> None:
    ask, route, payer, store = call.ask, call.route, call.payer, call.services.store
    for scope, name, limits in limits_of(call.caller, payer.user):
        call.budgets += [
            Budget(scope, *limit) for limit in dollar_limits(limits, payer.day, payer.month)
        ]
        if not ask.is_summary:
            call.rates += _rates(call, scope, name, limits)

    prices = route.rates(call.prompt.tokens, ask.body.get("service_tier"))
    if prices is None and call.budgets:
        problem = f"The model {route.name!r} has no known price, so it cannot run under a budget."
        raise GatewayError(
            403, f"{problem} The operator can give it a `price`.", "model_not_priced", param="model"
        )
    has_audio = bool(ask.body.get("audio")) or (
        prices is not None and prices.audio_in > prices.input and _hears_audio(call)
    )
    prompt_nano, nano_per_token = (
        prices.worst_case(call.prompt.tokens, has_audio) if prices else (0, 0.0)
    )

    wanted = 0 if ask.endpoint == "embeddings" else ask.max_output or _longest_reply(call)
    is_ours = ask.max_output is None or ask.is_summary  # the gateway may choose the reply's length
    admission = Admission(
        call_id=call.id,
        lease_ms=store.leases.lease_ms,
        prompt_nano=prompt_nano,
        nano_per_token=nano_per_token * ask.choices,
        allowance=wanted,
        least_allowance=min(wanted, _LEAST_ALLOWANCE) if ask.max_output is None else wanted,
        budgets=call.budgets,
        rates=call.rates,
        alerts=call.services.config.budget_webhook is not None,
    )
    try:
        verdict = await store.spend.admit(call.caller.tenant, admission, payer)
    except (StoreUnavailable, asyncio.CancelledError):
        store.leases.void_hold(call.caller.tenant, call.id)
        raise
    call.headers |= _rate_headers(call.rates, verdict.rate_levels)
    if verdict.outcome != "admitted":
        raise _refusal(call, verdict)
    store.leases.of(call.caller.tenant).holds.add(call.id)
    if wanted and is_ours and (ask.is_summary or (call.budgets and nano_per_token)):
        call.allowance = verdict.amount
        call.headers["x-gateway-max-output-tokens"] = str(verdict.amount)


def _longest_reply(call: Call) -> int:
    """Some providers refuse an allowance that passes the window by their own, larger, count."""
    tokens = call.prompt.tokens
    room = (call.route.context_window or 10**9) - tokens
    margin = room if call.number else tokens // 4 + 64
    return max(1, min(call.route.max_output_tokens, max(room // 2, room - margin)))


def _hears_audio(call: Call) -> bool:
    parts = (
        part for message in call.prompt.messages for part in objects_in(message.get("content"))
    )
    return any(part.get("type") == "input_audio" for part in parts)


def _rates(call: Call, scope: Scope, name: str, limits: Limits) -> list[Rate]:
    rates = []
    if limits.requests_per_minute:
        # A fallback is part of the same request.
        bucket = f"requests:{scope}:{handle_of(name)}"
        rates.append(
            Rate(bucket, limits.requests_per_minute, int(not call.number), scope, "requests")
        )
    if limits.tokens_per_minute:
        tokens = call.prompt.tokens + (call.ask.max_output or 0) * call.ask.choices
        bucket = f"tokens:{scope}:{handle_of(name)}"
        rates.append(Rate(bucket, limits.tokens_per_minute, tokens, scope, "tokens"))
    return rates


def _rate_headers(rates: list[Rate], levels: list[int]) -> dict[str, str]:
    """For requests and for tokens, the limit with the least left."""
    headers = {}
    standing = zip(rates, levels, strict=False)
    for rate, used in sorted(standing, key=lambda pair: pair[1] - pair[0].per_minute):
        headers[f"x-ratelimit-limit-{rate.unit}"] = str(rate.per_minute)
        headers[f"x-ratelimit-remaining-{rate.unit}"] = str(max(0, rate.per_minute - used))
        headers[f"x-ratelimit-reset-{rate.unit}"] = f"{used * 60 / rate.per_minute:.3f}s"
    return headers


def _refusal(call: Call, verdict: Verdict) -> GatewayError:
    if verdict.outcome == "limited":
        rate = call.rates[verdict.culprit]
        message = f"{_OWNERS[rate.scope]} may use {rate.per_minute:,} {rate.unit} per minute."
        advice = _retry_after(verdict.amount)
        if rate.amount > rate.per_minute:
            message += f" This request alone needs {rate.amount:,}: shorten it or lower max_tokens."
            advice = _FINAL
        return GatewayError(
            429, message, "rate_limit_exceeded", kind=rate.unit, headers=call.headers | advice
        )
    scope, period, _ = call.budgets[verdict.culprit]
    budget = f"{_OWNERS[scope]}'s {_PERIODS[period.partition(':')[0]]} budget"
    if verdict.outcome == "held":
        message = f"{budget} is held by calls in progress. Try again when they finish."
        return GatewayError(429, message, "budget_held", headers=_retry_after(1000))
    message = f"{budget} cannot pay for this call."
    if verdict.amount >= _LEAST_ALLOWANCE:
        message += f" It could with max_tokens of {verdict.amount} or less."
    return GatewayError(
        429, message, "insufficient_quota", kind="insufficient_quota", headers=_FINAL
    )


def _retry_after(wait_ms: int) -> dict[str, str]:
    return {"retry-after": str(math.ceil(wait_ms / 1000)), "retry-after-ms": str(wait_ms)}
