"""Commits a priced call: counters, ledger entry and text in one write. Then logs it."""

import time
from itertools import chain

from gateway.core.jsontext import encode
from gateway.core.money import saving, to_usd
from gateway.store.commits import Commit
from gateway.turn.call import Call
from gateway.worker.logs import log_call


async def commit(call: Call) -> None:
    services, tenant, usage = call.services, call.caller.tenant, call.usage
    try:
        text, records = await call.memory.writes(call)
        if call.cost is not None and call.caller.settings.show_cost and not call.ask.stream:
            call.headers["x-gateway-cost-usd"] = to_usd(call.cost)
        is_replayable = text is not None and any(text.attempts.values())
        entry = _ledger_entry(call)
        used = usage.prompt + usage.completion
        write = Commit(
            call_id=call.id,
            marker_ttl_s=services.store.marker_ttl_s,
            ledger_entries=services.config.retention.ledger_entries,
            payer=call.payer,
            counts=[str(part) for pair in _counts(call).items() if pair[1] for part in pair],
            entry=[*chain.from_iterable(entry.items())],
            rates=[r._replace(amount=used - r.amount) for r in call.rates if r.unit == "tokens"],
            watched_budgets=[
                b for b in call.budgets if b.scope == "tenant" and services.config.budget_webhook
            ],
            text=text,
        )
        for_retries = encode(call.headers) + b"\n" + call.body if is_replayable else b""
        result = await services.store.commits.write(tenant, write, for_retries, records)
    finally:
        services.store.leases.of(tenant).holds.discard(call.id)
    if text:
        call.memory.committed(text)
    call.text_result = result
    services.metrics.note_call(
        tenant,
        call.route.name,
        call.payer.kind,
        call.outcome,
        call.upstream_s,
        usage,
        call.cost or 0,
    )
    timing = {
        "upstream_ms": round(call.upstream_s * 1000, 1),
        "error": call.error and call.error.status,
    }
    log_call(
        {"time": round(time.time(), 3), "event": "call", "tenant": tenant}
        | entry
        | timing
        | {"text": result}
    )


def _counts(call: Call) -> dict[str, int]:
    usage, is_served = call.usage, call.outcome != "failed"
    return {
        "requests" if is_served else "failed_requests": 1,
        "prompt_tokens": usage.prompt,
        "completion_tokens": usage.completion,
        "cached_tokens": usage.cached,
        "reasoning_tokens": usage.reasoning,
        "trimmed_tokens": call.prompt.trimmed_tokens * is_served,
        "estimated_requests": int(usage.estimated),
        "unpriced_requests": int(call.cost is None),
        "cost_nano_usd": call.cost or 0,
        "summary_nano_usd": (call.cost or 0) * call.ask.is_summary,
        "saved_nano_usd": _saved(call),
    }


def _saved(call: Call) -> int:
    """An estimate of what trimming saved against the whole history with a warm cache."""
    prompt, usage = call.prompt, call.usage
    if call.ask.is_summary:
        return -(call.cost or 0)
    added = prompt.parts.get("summary", 0) + prompt.parts.get("recalled", 0)
    if not call.applied or not (prompt.trimmed_tokens or added):
        return 0
    whole = max(0, usage.prompt + prompt.trimmed_tokens - added)
    return saving(
        call.applied, call.reply.rates_for(whole) or call.applied, usage, whole, prompt.new_tokens
    )


def _ledger_entry(call: Call) -> dict[str, str | int]:
    usage, rates, payer = call.usage, call.applied, call.payer
    return {
        "request_id": call.ask.request_id,
        "day": payer.day.removeprefix("day:"),
        "key_id": payer.key,
        "user": payer.user,
        "conversation": call.memory.conversation_id,
        "model": payer.model,
        "upstream": call.route.provider.name,
        "kind": payer.kind,
        "outcome": call.outcome,
        "prompt_tokens": usage.prompt,
        "completion_tokens": usage.completion,
        "cached_tokens": usage.cached,
        "cache_write_tokens": usage.cache_write,
        "reasoning_tokens": usage.reasoning,
        "estimated": int(usage.estimated),
        "unpriced": int(call.cost is None),
        "rates_usd_per_million": rates.described if rates else "",
        "cost_nano_usd": call.cost or 0,
    }
