"""Compares the archive's rows with Redis's ledger and counters, and with what the API shows."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from bench.chaos.stored import Stored
from tests.support.databases import run_sql

_CALL = ("request_id", "outcome", "prompt_tokens", "completion_tokens", "cost_nano_usd")


def archive_findings(stored: Stored, url: str, figures: Counter[str]) -> Iterator[str]:
    """The other checks hold the ledger to the provider's bill, and the API to what was received."""
    tenant = stored.tenant
    ledger = {
        id_: tuple(entry.get(name, "0") for name in _CALL) for id_, entry in stored.ledger.items()
    }
    query = f"SELECT entry_id, {', '.join(_CALL)} FROM calls WHERE tenant_id = :tenant"
    rows = run_sql(url, query, tenant=tenant.id)
    calls = {id_: tuple(map(str, rest)) for id_, *rest in rows}
    for id_ in ledger.keys() | calls.keys():
        if ledger.get(id_) != calls.get(id_):
            yield f"entry {id_} is {ledger.get(id_)} in the ledger, and {calls.get(id_)} in SQL"
    if (cost := sum(row[-1] for row in rows)) != tenant.counters().get("cost_nano_usd", 0):
        yield f"the calls in SQL cost {cost}, which is not the counter's sum"
    figures["rows in calls"] += len(rows)

    saved: defaultdict[str, list[tuple[int, str, int]]] = defaultdict(list)
    query = (
        "SELECT external_id, position, content, m.cost_nano_usd FROM messages m "
        "JOIN conversations c ON c.id = conversation_id WHERE tenant_id = :tenant ORDER BY position"
    )
    for id_, position, content, nano in run_sql(url, query, tenant=tenant.id):
        saved[id_].append((position, content, nano))
        figures["rows in messages"] += 1
    for id_ in stored.listed():
        if stored.messages(id_) != saved.pop(id_, []):
            yield f"{id_} has other rows than messages"
    for id_ in saved:
        yield f"{id_} has rows, and is not listed"
    state = f"gw:archive:{{{tenant.id}}}:state"
    for name in ("cooled", "woken"):
        figures[f"times a conversation was {name}"] += int(tenant.redis.hget(state, name) or 0)
