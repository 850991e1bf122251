"""Redis's memory for the same turns, warm and cold."""

import asyncio
from collections.abc import Iterator

import click

from bench.archive.site import Talk, archived_tenant, database_option
from bench.speed.load import Target, throughput
from tests.archive.archived import Archived
from tests.support.servers import eventually


@click.command()
@database_option
@click.option("--turns", default=100_000, type=click.IntRange(1000, 1_000_000))
@click.option("--length", default=10, type=click.IntRange(1, 1000), help="Turns a conversation.")
@click.option("--recall", is_flag=True)
def memory(database: str, turns: int, length: int, recall: bool) -> None:
    """Redis's memory when cold, against warm. The ledger and its index are left out of both."""
    talk, conversations = Talk(), turns // length
    history = {"recall_tokens": 500 * recall}
    with archived_tenant(database, 10**9, history=history) as tenant:
        target = Target("Turnkeep", tenant.gateway.port, {"authorization": f"Bearer {tenant.key}"})

        def requests(connection: int) -> Iterator[bytes]:
            for number in range(connection, conversations, 64):
                for _ in range(length):  # `echo` says it back: about 1,000 characters a turn
                    said = [{"role": "user", "content": talk.message(80)}]
                    yield target.request(said, str(number), model="echo", user=f"u{number // 10}")

        tenant.chat("So that the scripts are loaded", model="echo")
        tenant.chill()
        empty = _bytes(tenant)
        asyncio.run(throughput(target, requests, seconds=3600))
        warm = _bytes(tenant.saved(600)) - empty
        tenant.chill(600)
        cold = _bytes(tenant) - empty
        ((rows,),) = tenant.sql("SELECT COUNT(*) - 2 FROM messages")
    print(f"{rows // 2:,} turns in {conversations:,} conversations, ten to an end user")
    print(f"warm {warm / 1e6:.1f} MB, cold {cold / 1e6:.1f} MB; ratio {cold / warm:.3f}")
    print(f"{cold / conversations:.0f} bytes for each cold conversation, counters included")


def _bytes(tenant: Archived) -> int:
    """Without the replies kept for retries, which expire within a minute."""
    for name in tenant.redis.scan_iter("gw:data:*:attempt:*", count=5000):
        tenant.redis.delete(name)
    eventually(lambda: not tenant.redis.keys("gw:data:*:committed:*"), 60)
    eventually(lambda: not tenant.redis.info("memory")["lazyfree_pending_objects"], 60)
    names = (f"gw:usage:{{{tenant.id}}}:{name}" for name in ("ledger", "ledger-index"))
    ledger = sum(tenant.redis.memory_usage(name, samples=0) for name in names)
    info = tenant.redis.info("memory")
    return int(
        info["used_memory"]
        - info["mem_clients_normal"]
        - info["mem_not_counted_for_evict"]
        - ledger
    )
