"""The most that a call can be charged, or use of a quota, which is held while it runs."""

import math

from gateway.billing.call import Call
from gateway.billing.models import usual_image_tariff
from gateway.core.money.amounts import Rates, Usage
from gateway.core.money.limits import Need, Unit
from gateway.formats.demand import NO_ATTACHMENTS, Attachments, FurtherModel, attachments_in
from gateway.formats.images.tool import worst_usage as worst_picture
from gateway.formats.outgoing import lifetime_asked
from gateway.formats.table import FORMATS

_LARGEST_WINDOW = 2_000_000  # for a model whose own is not known
_MOST_PICTURE_TOKENS = 50_000  # gpt-4o-mini counts nearly this many
_LONGER_RECORDING = 3  # times what is held for one, at the least bit rate of speech codecs


def worst_case(call: Call, allowance: int, *, may_be_limited: bool) -> Need | None:
    """In nano-dollars. None if some of the call has no price."""
    if call.route.is_own:
        return Need()
    prompt, demand, request = call.prompt, call.demand, call.turn.request
    attached = attachments_in(prompt.draft) if may_be_limited else NO_ATTACHMENTS
    if not (counted := _cost(call, prompt.tokens, min(1, demand.tool_uses), attached)):
        return None
    fixed, per_token, unsized = counted
    if FORMATS[request.endpoint].unit:
        is_recording = bool(request.uploads) and "image" not in request.endpoint
        unsized = fixed * ((_LONGER_RECORDING if is_recording else demand.frames) - 1)
    elif may_be_limited and (demand.is_open_ended or any(attached)):
        most = _cost(call, _longest_prompt(call, attached), demand.tool_uses, attached) or counted
        longer = math.ceil((most.per_token - per_token) * allowance * request.choices)
        unsized = max(0, most.fixed - fixed + longer)
    if markup := call.turn.caller.settings.markup_percent:
        # One more, since the charge is rounded after the reply's cost has been added.
        fixed, unsized = call.charge_of(fixed) + bool(per_token), call.charge_of(unsized)
        per_token *= float(1 + markup / 100)
    return Need(fixed, per_token * request.choices, unsized)


def quota_need(call: Call, unit: Unit) -> Need:
    """In requests or in tokens."""
    request, tokens = call.turn.request, call.prompt.tokens
    if unit == "requests":
        return Need(int(request.is_clients))
    wire = FORMATS[request.endpoint]
    if usage := wire.worst_usage(request, tokens):
        # At least one, so that a spent quota stops what is counted only afterwards.
        return Need(max(1, usage.prompt + usage.completion))
    longest = _longest_prompt(call, attachments_in(call.prompt.draft))
    return Need(tokens, request.choices, max(0, longest - tokens))


def _longest_prompt(call: Call, attached: Attachments) -> int:
    """In tokens, if all that the gateway cannot count is as large as it can be."""
    window = call.route.context_window or _LARGEST_WINDOW
    if call.demand.is_open_ended or attached.has_any_size:
        return window
    return min(window, call.prompt.tokens + attached.pictures * _MOST_PICTURE_TOKENS)


def _cost(call: Call, tokens: int, tool_uses: int, attached: Attachments) -> Need | None:
    """If the prompt has `tokens`, and every model that the request names runs on it."""
    request, wire = call.turn.request, FORMATS[call.turn.request.endpoint]
    if not (rates := call.rates(tokens)):
        return None
    units = call.demand.outputs | {"audio_in"} if attached.has_audio else call.demand.outputs
    if usage := wire.worst_usage(request, tokens):
        fixed, per_token = rates.cost(usage), 0.0
    elif rates.lacks(units):
        return None
    else:
        fixed, per_token = _attempt(call, rates, tokens, units)
    if tool_uses:
        fixed += rates.cost(Usage(web_searches=tool_uses)) - rates.cost(Usage())
    for further in call.demand.models:
        if not (its_rates := _rates_of(call, further, rates, tokens)):
            return None
        if further.image_tool is not None:
            fixed += its_rates.cost(worst_picture(further.image_tool))
            continue
        reading, writing = _attempt(call, its_rates, tokens, units)
        fixed += reading + math.ceil(writing * further.max_output)
        per_token += 0 if further.max_output else writing
    return Need(fixed, per_token)


def _attempt(call: Call, rates: Rates, tokens: int, units: frozenset[str]) -> tuple[int, float]:
    lifetime = call.cache_ttl
    if rates.cache_write > rates.input:
        lifetime = max(lifetime, lifetime_asked(call.turn.request), key=rates.write_rate)
    return rates.worst_case(tokens, units, lifetime)


def _rates_of(call: Call, further: FurtherModel, first: Rates, tokens: int) -> Rates | None:
    tariff = call.further.get(further.name)
    if further.image_tool is not None:
        return (tariff and tariff.rates(0)) or usual_image_tariff(call.route).rates(0)
    if not tariff:  # Anthropic's own choice stands in for a dearer model; a router's may be any
        return first if call.translated.request.body.get(further.field) == "default" else None
    rates = tariff.rates(tokens, call.demand.variant.updated({"speed": further.speed}))
    return rates if rates and rates.covers("") else None
