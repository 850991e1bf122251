"""Turnkeep, doing its whole job, against gateways that only pass the same prompt through."""

import statistics
from collections import defaultdict
from collections.abc import Iterator
from itertools import repeat
from pathlib import Path

from bench.speed.load import Target, median_ms, throughput
from bench.speed.rig import ANSWER, QUESTION, Rig, as_tenant, transcript

RATE = "Requests a second\n64 connections"
LATENCY = "Added latency, ms\none connection"
RESENT = "Added latency, ms\n30,000 tokens resent"
TWENTY = transcript(10)
LONG = transcript(100, " Here are the details of the order, as I have them." * 21)  # 30,000 tokens


async def compare(
    rig: Rig, peers: list[Target], rounds: int, seconds: float, plot: Path | None
) -> None:
    figures: defaultdict[str, defaultdict[str, list[float]]] = defaultdict(
        lambda: defaultdict(list)
    )
    with rig.turnkeep() as gateway:
        ours = as_tenant(gateway, "twenty")
        await median_ms(ours, [ours.request([*TWENTY, QUESTION], str(n)) for n in range(64)])
        for number in range(-1, rounds):  # the first round is the warm-up
            for target in (ours, *peers):

                def requests(connection: int, target: Target = target) -> Iterator[bytes]:
                    if target is ours:
                        return repeat(ours.request([QUESTION], str(connection)))
                    return repeat(target.request([*TWENTY, QUESTION]))

                resender = as_tenant(gateway, "whole") if target is ours else target
                with rig.alone(target):
                    rate = await throughput(target, requests, 30 if number < 0 else seconds)
                    short = await median_ms(target, [next(requests(0))] * 200)
                    short -= await median_ms(rig.direct, [next(requests(0, rig.direct))] * 200)
                    long = await _resend_ms(resender, number) - await _resend_ms(rig.direct, number)
                for measure, value in ((RATE, rate), (LATENCY, short), (RESENT, long)):
                    figures[measure][target.name] += [value] if number >= 0 else []
        counters = rig.redis.client.hgetall("gw:usage:{twenty}:total")
        stored = gateway.http("whole").get("/v1/conversations/resent0").json()
    print(f"Turnkeep metered {counters['requests']} turns for ${counters['cost_usd']}.")
    print(f"Of {len(LONG) + 60} resent messages, it stored {stored['message_count']}.")
    for measure, by_name in figures.items():
        own = statistics.median(by_name["Turnkeep"])
        for name, values in by_name.items():
            median = statistics.median(values)
            spread = f"{min(values):.2f} to {max(values):.2f}"
            print(
                " ".join(measure.split()),
                f"{name}: {median:.2f} ({spread}); ratio {own / median:.3f}",
            )
    if plot:
        _draw(figures, plot)


async def _resend_ms(target: Target, number: int) -> float:
    growing = ([*LONG, *[QUESTION, ANSWER] * turn, QUESTION] for turn in range(30))
    name = f"resent{number}" if target.name == "Turnkeep" else ""
    return await median_ms(target, [target.request(messages, name) for messages in growing])


def _draw(figures: defaultdict[str, defaultdict[str, list[float]]], path: Path) -> None:
    from matplotlib.figure import Figure  # noqa: PLC0415 (only --plot needs the bench extra)

    figure = Figure(figsize=(10, 2.6), layout="constrained")
    for axes, (measure, by_name) in zip(figure.subplots(1, 3), figures.items(), strict=True):
        medians = [statistics.median(values) for values in by_name.values()]
        bars = axes.barh(list(by_name), medians, color=["#2563eb", *["#94a3b8"] * 3])
        axes.bar_label(bars, fmt="{:,.0f}" if measure == RATE else "{:.1f}", padding=3)
        axes.set(title=measure, xticks=[], xlim=(0, max(medians) * 1.2))
        axes.invert_yaxis()
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    figure.savefig(path, dpi=110)
