"""What the provider bills for a reply: its own figure, or else each model's work at its rates."""

from dataclasses import replace

from msgspec import Struct

from gateway.billing.call import Call
from gateway.billing.models import tariff_of, usual_image_tariff
from gateway.core.money.amounts import Rates, Usage, Work
from gateway.core.text.jsontext import as_object
from gateway.formats.reply import Reply
from gateway.formats.stated_cost import stated_cost
from gateway.formats.table import CONVERSATION_FORMATS


class Cost(Struct, frozen=True):
    usage: Usage  # of all the models that ran
    rates: Rates | None  # of the one that answered
    nano: int | None  # None if it has no known price
    is_estimated: bool
    is_stated: bool = False  # by the provider, at another figure than the rates give


def cost_of(call: Call, reply: Reply, usage: Usage, *, is_limited: bool) -> Cost:
    """`usage` has the reply's tokens. `is_limited` if a budget or a balance binds the call."""
    usage = reply.measured(usage)
    if call.demand.always_searches and not usage.web_searches:
        usage = replace(usage, web_searches=1)
    rates = reply.rates_for(usage.prompt)
    nano, is_guess = None, False
    if rates:
        lacks = call.target.api in CONVERSATION_FORMATS and rates.lacks(usage.units)
        is_guess = lacks or rates.guesses(usage)
        # Under a limit, a call that proved to be unpriced would be a way round it.
        if is_limited or not lacks:
            nano = 0 if reply.is_free else rates.cost(usage)
    for work in reply.side_work():
        usage += work.usage
        if rates and nano is not None:
            its_rates, is_listed = _rates_of(call, reply, work)
            nano += (its_rates or rates).cost(work.usage)
            is_guess = is_guess or not is_listed
    stated = stated_cost(as_object(reply.document.get("usage")))
    # Some servers say 0 of every call, which is no reason to give away a model with a `price`.
    if stated == 0 and call.route.settings.price:
        stated = None
    is_stale = reply.wrote_since_usage and not reply.finished
    if stated is not None and not (is_stale and stated < (nano or 0)):
        return Cost(usage, rates, stated, is_stale, is_stated=stated != nano)
    return Cost(usage, rates, nano, usage.estimated or (is_guess and nano is not None))


def _rates_of(call: Call, reply: Reply, work: Work) -> tuple[Rates | None, bool]:
    """With whether they are the model's own, and not the usual ones for such work."""
    served = {} if work.is_declined else reply.served_variant()
    served |= {"speed": work.speed} if work.speed else {}
    tokens, variant = work.usage.prompt, call.demand.variant.updated(served)
    if work.usage.images:
        name = work.model or call.demand.image_model
        own = (call.further.get(name) or tariff_of(call.route, name)).rates(0) if name else None
        return own or usual_image_tariff(call.route).rates(0), bool(own)
    named = call.further_tariff(work.model)
    first = (call.route.upstream_model, "", None if reply.stand_in else reply.document.get("model"))
    if not named and (work.model in first or work.is_declined):
        rates = call.route.tariff.rates(tokens, variant, work.model or None)
    else:
        rates = (named or tariff_of(call.route, work.model)).rates(tokens, variant)
    return rates, rates is not None and not rates.is_guess
