"""This checkout's throughput against another's, in alternating rounds of one run."""

import signal
import statistics
from contextlib import ExitStack
from itertools import repeat
from pathlib import Path

from bench.speed.load import median_ms, throughput
from bench.speed.rig import QUESTION, Rig, as_tenant, cpu_s, transcript
from tests.support.servers import GATEWAY, Gateway, RedisServer

_WARM_UP_S = 3


async def compare(rig: Rig, checkout: Path, rounds: int, seconds: float, archive: str) -> None:
    commands = {"this": GATEWAY, "other": [str(checkout.absolute() / ".venv/bin/gateway")]}
    rates: dict[str, list[float]] = {name: [] for name in commands}
    costs: dict[str, list[float]] = {name: [] for name in commands}
    for number in range(rounds):
        with ExitStack() as stack:
            # New processes each round: one can be a few percent faster than its twin for life.
            # Each has its own Redis, since their stored formats may differ.
            gateways = {}
            for name, command in commands.items():
                redis = stack.enter_context(RedisServer(rig.folder / f"{name}{number}"))
                own = {"archive": {"url": archive}} if archive and name == "this" else {}
                gateways[name] = stack.enter_context(rig.turnkeep(command, redis, **own))
            for name in sorted(commands, reverse=bool(number % 2)):
                (idle,) = (gateway.process for other, gateway in gateways.items() if other != name)
                idle.send_signal(signal.SIGSTOP)
                try:
                    rate, cost = await _measure(gateways[name], seconds)
                finally:
                    idle.send_signal(signal.SIGCONT)
                rates[name].append(rate)
                costs[name].append(cost)
    for label, figures in (("Turns a second", rates), ("Gateway CPU µs a turn", costs)):
        this, other = map(statistics.median, figures.values())
        ratios = [ours / theirs for ours, theirs in zip(*figures.values(), strict=True)]
        print(
            f"{label}: {this:,.0f} here, {other:,.0f} in {checkout}; ratio "
            f"{statistics.median(ratios):.3f} ({min(ratios):.3f} to {max(ratios):.3f})"
        )


async def _measure(gateway: Gateway, seconds: float) -> tuple[float, float]:
    """The load of `peers`: 64 conversations, each sending a window of twenty stored messages."""
    target, pid = as_tenant(gateway, "twenty"), gateway.process.pid
    await median_ms(
        target, [target.request([*transcript(10), QUESTION], str(n)) for n in range(64)]
    )
    await throughput(target, lambda n: repeat(target.request([QUESTION], str(n))), _WARM_UP_S)
    before = cpu_s(pid)
    rate = await throughput(target, lambda n: repeat(target.request([QUESTION], str(n))), seconds)
    return rate, (cpu_s(pid) - before) / (rate * seconds) * 1e6
