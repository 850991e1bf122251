"""Large requests: how their time grows, and how fast those past a limit are refused."""

import resource
import statistics
import time
from collections.abc import Callable
from contextlib import suppress

from bench.speed.load import Connection, Messages, median_ms
from bench.speed.rig import Rig, as_tenant, memory_mb, transcript

SIZES = (3000, 30_000)
SHAPES: dict[str, Callable[[int], Messages]] = {
    "one message of {:,} KB": lambda n: [{"role": "user", "content": "some words here " * 64 * n}],
    "{:,} messages": lambda n: transcript(n // 2),
}


async def large_requests(rig: Rig, rounds: int) -> None:
    for label, messages in SHAPES.items():
        await _growth(rig, label, messages, rounds)
    await _refusals(rig)


async def _growth(rig: Rig, label: str, messages: Callable[[int], Messages], rounds: int) -> None:
    """The sizes take turns on one worker, so that a ratio compares neighbouring moments."""
    times: dict[int, list[float]] = {size: [] for size in SIZES}
    with rig.turnkeep() as gateway:
        target, pid = as_tenant(gateway, "twenty"), gateway.process.pid
        before = memory_mb(pid)
        for _ in range(rounds):
            for size, found in times.items():
                request = target.request(messages(size), "large", model="boundless")
                found.append(await median_ms(target, [request]))
                gateway.http("twenty").delete("/v1/conversations/large").raise_for_status()
        more = memory_mb(pid, "VmHWM") - before
    for size, found in times.items():
        alone = await median_ms(rig.direct, [rig.direct.request(messages(size))] * rounds)
        print(f"{label.format(size)}: {statistics.median(found):,.0f} ms ({alone:,.0f} ms direct)")
    ratios = [large / small for small, large in zip(*times.values(), strict=True)]
    print(
        f"  Ten times the size takes {statistics.median(ratios):.1f} times as long "
        f"({min(ratios):.1f} to {max(ratios):.1f}); at most {more:.0f} MB more"
    )


async def _refusals(rig: Rig) -> None:
    line = b"POST /v1/chat/completions HTTP/1.1\r\n"

    def with_body(body: bytes) -> bytes:
        head = b"authorization: Bearer twenty\r\ncontent-length: %d\r\n\r\n" % len(body)
        return line + head + body

    message = b'{"role":"user","content":""},'
    refused = {
        "a body of 320 MB": with_body(b" " * (320 * 2**20)),
        "30 MB of nesting": with_body(b"[" * (30 * 2**20)),
        "30 MB of empty objects": with_body(b'{"a":[' + b"{}," * (10 * 2**20) + b"{}]}"),
        "500,000 messages": with_body(b'{"model":"m","messages":[' + message * 500_000 + b"{}]}"),
        "21 MB of short headers": line + b"a: b\r\n" * (21 * 2**20 // 6) + b"\r\n",
        "one header of 80 MB": line + b"a: " + b"b" * (80 * 2**20) + b"\r\n\r\n",
    }
    with rig.turnkeep() as gateway:
        pid = gateway.process.pid
        cap = int((memory_mb(pid, "VmData") + 256) * 2**20)
        resource.prlimit(pid, resource.RLIMIT_DATA, (cap, cap))
        for label, request in refused.items():
            connection = await Connection.to(as_tenant(gateway, "twenty"))
            with suppress(RuntimeError):
                await connection.exchange(request)
            ms = (time.perf_counter() - connection.began) * 1000
            connection.transport.abort()
            print(f"{label}, with 256 MB to spare: {ms:,.0f} ms, {connection.body.decode()[:80]}")
