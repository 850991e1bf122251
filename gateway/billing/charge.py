"""A call's cost and charge, and how they are written in the counters and the ledger."""

from dataclasses import replace

from msgspec import Struct, field

from gateway.billing.call import Call
from gateway.billing.cost import cost_of
from gateway.core.money.amounts import Rates, Usage, saving
from gateway.core.money.ledger import LedgerEntry
from gateway.upstream.provider import UPSTREAM_ID
from gateway.upstream.result import Result
from gateway.worker.tokenizer import count_texts

_LONGEST_ID = 128


class Charge(Struct, frozen=True):
    usage: Usage = field(default_factory=Usage)
    rates: Rates | None = None
    cost: int | None = 0  # None when the model has no known price
    margin: int = 0  # what the tenant owes on top of the cost
    own_key: int | None = 0  # what the provider bills the tenant instead. None if that is unknown
    is_estimated: bool = False
    is_stated: bool = False  # the cost is the provider's own figure, and not from the rates

    @property
    def owed(self) -> int:
        return (self.cost or 0) + self.margin

    @property
    def is_unpriced(self) -> bool:
        return self.cost is None or self.own_key is None


async def price(call: Call, result: Result, *, is_limited: bool) -> Charge:
    reply, usage = result.source, result.source.usage()
    if usage is None and result.outcome == "failed":
        return Charge()
    if usage is None or (reply.wrote_since_usage and not reply.finished):
        written = await count_texts(reply.written_texts(), call.turn.count)
        usage = usage or Usage(call.prompt.tokens)
        usage = replace(usage, completion=max(usage.completion, written), estimated=True)
    cost = cost_of(call, reply, usage, is_limited=is_limited)
    ours, own_key = (0, cost.nano) if call.route.is_own else (cost.nano, 0)
    margin = call.charge_of(ours) - ours if ours else 0
    return Charge(cost.usage, cost.rates, ours, margin, own_key, cost.is_estimated, cost.is_stated)


def ledger_entry(call: Call, result: Result, charge: Charge) -> LedgerEntry:
    usage, payer, request = charge.usage, call.payer, call.turn.request
    rates = None if charge.is_stated or charge.is_unpriced else charge.rates
    markup = None if call.route.is_own else call.turn.caller.settings.markup_percent
    entry = LedgerEntry(
        request_id=request.request_id,
        day=payer.day.removeprefix("day:"),
        key_id=payer.key,
        user=payer.user,
        conversation=call.conversation_id or request.conversation,
        model=payer.model,
        upstream=call.route.provider.name,
        kind=payer.kind,
        outcome=result.outcome,
        prompt_tokens=usage.prompt,
        completion_tokens=usage.completion,
        cached_tokens=usage.cached,
        cache_write_tokens=usage.cache_write,
        reasoning_tokens=usage.reasoning,
        estimated=int(charge.is_estimated),
        unpriced=int(charge.is_unpriced),
        rates_usd_per_million=rates.described_for(usage) if rates else "",
        cost_nano_usd=charge.cost or 0,
        charge_nano_usd=charge.owed,
        own_key_nano_usd=(charge.own_key or 0) if call.route.is_own else None,
        markup_percent=f"{markup:f}" if markup else None,
        tags=",".join(payer.tags) or None,
        audio_ms=usage.audio_ms or None,
        characters=usage.characters or None,
        images=usage.images or None,
        searches=usage.searches or None,
        attempt=call.number or None,
        upstream_ms=round(result.upstream_s * 1000),
    )
    upstream_id = result.headers.get(UPSTREAM_ID)
    if result.outcome != "ok":
        entry.upstream_status = result.upstream_status
    if error := result.error:
        upstream_id = upstream_id or error.upstream_request_id
        entry.status, entry.error_code = error.status, error.reason
        entry.error_message = error.message
        if error.message == error.words:
            what = f"HTTP {error.upstream_status}" if error.upstream_status else "an error"
            entry.error_message = f"The upstream {entry.upstream!r} answered with {what}."
    entry.upstream_request_id = upstream_id and upstream_id[:_LONGEST_ID]
    return entry


def trimming_counters(call: Call, result: Result, charge: Charge) -> dict[str, int]:
    """Returns what trimming left out and saved, which the ledger does not keep."""
    saved = _saved(call, result, charge) if call.turn.request.is_clients else -(charge.cost or 0)
    return {
        "trimmed_tokens": call.prompt.trimmed_tokens if result.outcome != "failed" else 0,
        "saved_nano_usd": saved,
        "saved_margin_nano_usd": call.charge_of(saved) - saved if charge.margin else 0,
    }


def _saved(call: Call, result: Result, charge: Charge) -> int:
    """An estimate of what trimming saved against the whole history, after the same pause."""
    prompt, usage, rates = call.prompt, charge.usage, charge.rates
    added = prompt.parts.get("summary", 0) + prompt.parts.get("recalled", 0)
    if not (prompt.trimmed_tokens or added) or not rates or call.route.is_own:
        return 0
    whole = max(0, usage.prompt + prompt.trimmed_tokens - added)
    # Some caches outlive their stated lifetime, which shows if most of the history was read.
    pinned = prompt.parts.get("pinned", 0) + call.turn.other_tokens
    midway = (pinned + prompt.tokens) / 2 / max(1, prompt.tokens)
    is_cold = prompt.is_cold and usage.cached < usage.prompt * midway
    new = max(0, whole - usage.cached) if is_cold else prompt.new_tokens
    return saving(rates, result.source.rates_for(whole) or rates, usage, whole, new)
