"""This checkout against another, in alternating rounds of one run."""

import signal
import statistics
import time
from contextlib import ExitStack
from itertools import repeat
from pathlib import Path

from bench.speed.load import median_ms, throughput
from bench.speed.rig import QUESTION, Rig, as_tenant, cpu_s, memory_mb, transcript
from tests.support.servers import GATEWAY, Gateway, RedisServer

_WARM_UP_S = 3
_MEASURES = (
    "Turns a second",
    "Gateway CPU µs a turn",
    "Redis CPU µs a turn",
    "Redis commands a turn",
    "Worker memory, MB",
)


async def compare(rig: Rig, checkout: Path, rounds: int, seconds: float, archive: str) -> None:
    commands = {"this": GATEWAY, "other": [str(checkout.absolute() / ".venv/bin/gateway")]}
    figures: dict[str, list[tuple[float, ...]]] = {name: [] for name in commands}
    for number in range(rounds):
        with ExitStack() as stack:
            # New processes each round: one can be a few percent faster than its twin for life.
            # Each has its own Redis, since their stored formats may differ.
            gateways, servers = {}, {}
            for name, command in commands.items():
                redis = servers[name] = stack.enter_context(
                    RedisServer(rig.folder / f"{name}{number}")
                )
                own = {"archive": {"url": archive}} if archive and name == "this" else {}
                gateways[name] = stack.enter_context(rig.turnkeep(command, redis, **own))
            for name in sorted(commands, reverse=bool(number % 2)):
                (idle,) = (gateway.process for other, gateway in gateways.items() if other != name)
                idle.send_signal(signal.SIGSTOP)
                try:
                    figures[name].append(await _measure(gateways[name], servers[name], seconds))
                finally:
                    idle.send_signal(signal.SIGCONT)
    for at, label in enumerate(_MEASURES):
        both = [[each[at] for each in rounds_of_one] for rounds_of_one in figures.values()]
        this, other = map(statistics.median, both)
        ratios = [ours / theirs for ours, theirs in zip(*both, strict=True)]
        print(
            f"{label}: {this:,.0f} here, {other:,.0f} in {checkout}; ratio "
            f"{statistics.median(ratios):.3f} ({min(ratios):.3f} to {max(ratios):.3f})"
        )


async def _measure(gateway: Gateway, redis: RedisServer, seconds: float) -> tuple[float, ...]:
    """The load of `peers`: 64 conversations, each sending a window of twenty stored messages."""
    target, pid = as_tenant(gateway, "twenty"), gateway.process.pid
    await median_ms(
        target, [target.request([*transcript(10), QUESTION], str(n)) for n in range(64)]
    )
    await throughput(target, lambda n: repeat(target.request([QUESTION], str(n))), _WARM_UP_S)

    def used() -> tuple[float, float, float]:
        info = redis.client.info()
        redis_s = info["used_cpu_user"] + info["used_cpu_sys"]
        return cpu_s(pid) * 1e6, redis_s * 1e6, info["total_commands_processed"]

    before, began = used(), time.perf_counter()
    rate = await throughput(target, lambda n: repeat(target.request([QUESTION], str(n))), seconds)
    turns = rate * (time.perf_counter() - began)
    each = ((now - then) / turns for then, now in zip(before, used(), strict=True))
    return rate, *each, memory_mb(pid)
