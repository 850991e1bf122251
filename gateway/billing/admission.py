"""Admits a call: within budgets and rate limits, and with its worst case held."""

import asyncio
from dataclasses import dataclass

from gateway.billing.call import Call
from gateway.billing.limits import (
    LEAST_ALLOWANCE,
    budgets_for,
    limits_of,
    rate_headers,
    rate_limits_for,
    refusal,
)
from gateway.core.errors import GatewayError, StoreUnavailable
from gateway.formats.outgoing import lifetime_asked
from gateway.formats.table import CONVERSING, FORMATS
from gateway.store.spend import Admission, Budget, RateLimit
from gateway.store.store import Store

__all__ = ["Hold", "admit", "give_back", "limits_of"]


@dataclass(frozen=True, slots=True)
class Hold:
    allowance: int | None  # the reply's length, if the gateway has to set it
    watched: list[Budget]  # those that the webhook is told about
    rate_limits: list[RateLimit]
    headers: dict[str, str]


async def admit(store: Store, call: Call, *, alerts: bool) -> Hold:
    request, tenant = call.turn.request, call.turn.caller.tenant
    budgets, rate_limits = budgets_for(call), rate_limits_for(call)
    prompt_nano, nano_per_token = _worst_case(call, needs_price=bool(budgets))
    wire, asked, cap = CONVERSING.get(call.target.api), request.max_output, call.route.output_cap
    # A client that was written for another provider cannot know this model's cap.
    is_capped = bool(
        asked and cap and asked > cap and (call.translated.options or not request.is_clients)
    )
    wanted = (cap if is_capped else asked) or (_longest_reply(call) if wire else 0)
    admission = Admission(
        call_id=call.id,
        lease_ms=store.leases.lease_ms,
        prompt_nano=prompt_nano,
        nano_per_token=nano_per_token * request.choices,
        allowance=wanted,
        least_allowance=wanted if request.max_output else min(wanted, LEAST_ALLOWANCE),
        budgets=budgets,
        rates=rate_limits,
        alerts=alerts,
    )
    try:
        verdict = await store.spend.admit(tenant, admission, call.payer)
    except (StoreUnavailable, asyncio.CancelledError):
        give_back(store, call)
        raise
    if verdict.outcome != "admitted":
        raise refusal(verdict, budgets, rate_limits)
    store.leases.of(tenant).holds.add(call.id)
    headers, allowance = rate_headers(rate_limits, verdict.rate_levels), None
    is_needed = wire and (wire.needs_max_output or (budgets and nano_per_token))
    if is_capped or (wire and not request.is_clients) or (is_needed and not asked):
        allowance = verdict.amount
        headers["x-gateway-max-output-tokens"] = str(allowance)
    watched = [budget for budget in budgets if alerts and budget.scope == "tenant"]
    return Hold(allowance, watched, rate_limits, headers)


def give_back(store: Store, call: Call) -> None:
    """End the hold of a call that will not go upstream."""
    tenant = call.turn.caller.tenant
    store.leases.of(tenant).holds.discard(call.id)
    store.leases.void_hold(tenant, call.id)


def _worst_case(call: Call, *, needs_price: bool) -> tuple[int, float]:
    request, route, prompt = call.turn.request, call.route, call.prompt
    if rates := route.rates(prompt.tokens, request.body.get("service_tier")):
        lifetime = lifetime_asked(request) if rates.cache_write > rates.input else ""
        audio_is_dearer = rates.audio_in > rates.input or rates.audio_out > rates.output
        audio = audio_is_dearer and FORMATS[request.endpoint].has_audio(request.body, prompt.draft)
        return rates.worst_case(prompt.tokens, audio, lifetime)
    if needs_price:
        problem = f"The model {route.name!r} has no known price, so it cannot run under a budget."
        advice = "The operator can give it a `price`."
        raise GatewayError(403, f"{problem} {advice}", "model_not_priced", param="model")
    return 0, 0.0


def _longest_reply(call: Call) -> int:
    """Some providers refuse an allowance that passes the window by their own, larger, count."""
    tokens = call.prompt.tokens
    room = (call.route.context_window or 10**9) - tokens
    margin = room if call.number else tokens // 4 + 64
    return max(1, min(call.route.max_output_tokens, max(room // 2, room - margin)))
