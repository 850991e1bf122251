"""Turns a second with the archive on and off. The gateway has one of two cores to itself."""

import asyncio
import statistics
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import count
from pathlib import Path

import click

from bench.archive.site import database_option
from bench.speed import load
from bench.speed.rig import QUESTION, Rig, as_tenant, cpu_s
from tests.support.databases import SERVERS, run_sql
from tests.support.servers import RedisServer, eventually


@click.command()
@database_option
@click.option("--rounds", default=5, type=click.IntRange(1, 50))
@click.option("--seconds", default=10.0, type=click.FloatRange(1, 120))
@click.option("--length", default=10, type=click.IntRange(1), help="Turns a conversation.")
def throughput(database: str, rounds: int, seconds: float, length: int) -> None:
    """Throughput with the archive, against without, and how far its writer falls behind."""
    with ExitStack() as stack:
        rig = Rig(Path(stack.enter_context(tempfile.TemporaryDirectory())), stack)
        url = stack.enter_context(SERVERS[database]()).new_database()
        redis = stack.enter_context(RedisServer(rig.folder / "second"))
        gateways = {
            "off": stack.enter_context(rig.turnkeep()),
            "on": stack.enter_context(rig.turnkeep(redis=redis, archive={"url": url})),
        }
        figures, numbers = defaultdict[str, list[float]](list), count()

        def is_saved() -> bool:
            newest = redis.client.xrevrange("gw:usage:{twenty}:ledger", count=1)[0][0]
            return newest == redis.client.hget("gw:archive:{twenty}:state", "last_entry") and (
                not redis.client.exists("gw:archive:{twenty}:changed")
            )

        for _ in range(rounds + 1):
            for name, gateway in gateways.items():
                target = as_tenant(gateway, "twenty")

                def requests(_: int, target: load.Target = target) -> Iterator[bytes]:
                    while True:
                        yield from [target.request([QUESTION], str(next(numbers)))] * length

                cpu_before = cpu_s(gateway.process.pid)
                rate = asyncio.run(load.throughput(target, requests, seconds))
                ended = time.monotonic()
                if name == "on":
                    eventually(is_saved, 600)
                    figures["behind"].append(time.monotonic() - ended)
                figures[name].append(rate)
                figures[f"{name} cpu"].append(
                    (cpu_s(gateway.process.pid) - cpu_before) / (rate * seconds)
                )
        turns = int(redis.client.hget("gw:usage:{twenty}:total", "requests"))
        rows = [
            run_sql(url, f"SELECT COUNT(*) FROM {table}")[0][0] for table in ("calls", "messages")
        ]
    usual = {name: statistics.median(values[1:]) for name, values in figures.items()}  # warmed up
    for name in gateways:
        print(
            f"{name}: {usual[name]:,.0f} turns a second, "
            f"{usual[f'{name} cpu'] * 1e6:.0f} µs of CPU each"
        )
    print(f"Ratio {usual['on'] / usual['off']:.2f}")
    print(f"SQL had everything at most {max(figures['behind']):.1f} s after a round's last turn")
    print(f"{turns:,} turns; {rows[0]:,} rows in calls and {rows[1]:,} in messages")
