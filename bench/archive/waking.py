"""A turn on a cold conversation of any length, and what other tenants feel of it."""

import statistics
import time

import click

from bench.archive.site import Talk, archived_tenant, database_option
from tests.support.tenant import Tenant


@click.command()
@database_option
@click.option("--messages", default=100_000, type=click.IntRange(1000, 200_000))
def waking(database: str, messages: int) -> None:
    """The first turn on a long cold conversation, against one of 1,000 messages."""
    talk = Talk()
    with archived_tenant(database, 10**9, history={"max_tokens": 2000}) as tenant:
        neighbour = Tenant(tenant.gateway, tenant.redis, history={"max_tokens": 200})
        for id_, size in {"first": 1000, "short": 1000, "long": messages}.items():
            tenant.put(id_, [talk.message(20) for _ in range(size)])
            _turn_ms(tenant, id_)
        tenant.chill(600)
        _turn_ms(tenant, "first")
        idle = [_turn_ms(neighbour) for _ in range(1000)]
        short, began, long = _turn_ms(tenant, "short"), time.monotonic(), _turn_ms(tenant, "long")
        busy = [_turn_ms(neighbour) for _ in range(2)]
        while tenant.redis.hexists(tenant.key_of("long"), "cold") and len(busy) < 50_000:
            busy.append(_turn_ms(neighbour))
        seconds = time.monotonic() - began
    print(f"First turn: {short:.0f} ms at 1,000 messages, {long:.0f} ms at {messages:,}")
    print(f"Ratio {long / short:.2f}. The rest came back within {seconds:.1f} s")
    before, during = (
        statistics.quantiles(each, n=100, method="inclusive")[98] for each in (idle, busy)
    )
    print(
        f"A neighbour's p99: {before:.1f} ms idle, {during:.1f} ms meanwhile; "
        f"ratio {during / before:.2f}"
    )


def _turn_ms(tenant: Tenant, id_: str = "c") -> float:
    began = time.perf_counter()
    tenant.post("And then?", id=id_, model="echo").raise_for_status()
    return 1000 * (time.perf_counter() - began)
