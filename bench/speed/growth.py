"""How Turnkeep's time and memory grow: with a conversation, open streams and turns."""

import asyncio
import statistics
import time
from collections.abc import Iterator

from bench.speed.load import Connection, Target, median_ms, throughput
from bench.speed.rig import QUESTION, Rig, as_tenant, cpu_s, memory_mb, transcript
from bench.speed.sizing import used_bytes
from bench.speed.upstream import STREAM_CHUNKS


async def long_conversation(rig: Rig) -> None:
    with rig.turnkeep() as gateway:
        target = as_tenant(gateway, "trimmed")
        times: dict[int, list[float]] = {200: [], 20_000: []}
        for number in range(10):
            for size, found in times.items():
                name = f"{size}-{number}"
                await median_ms(target, [target.request([*transcript(size // 2), QUESTION], name)])
                found.append(await median_ms(target, [target.request([QUESTION], name)] * 30))
    short, long = map(statistics.median, times.values())
    print(
        f"A turn at 200 messages: {short:.2f} ms; 20,000: {long:.2f} ms; {long / short:.2f} times"
    )


async def open_streams(rig: Rig, count: int = 2000) -> None:
    connections: list[Connection] = []

    async def stream(target: Target, number: int) -> None:
        await asyncio.sleep(8 * number / count)
        connections.append(connection := await Connection.to(target))
        await connection.exchange(target.request([QUESTION], f"stream{number}", stream=True))
        connection.transport.close()

    async def first_token_ms(target: Target) -> float:
        connection, times = await Connection.to(target), []
        for _ in range(15):
            await connection.exchange(
                target.request([{"role": "user", "content": "probe"}], "p", stream=True)
            )
            times.append(connection.first_s * 1000)
        connection.transport.close()
        return statistics.median(times)

    with rig.turnkeep() as gateway:
        target = as_tenant(gateway, "twenty")
        idle = await first_token_ms(target) - await first_token_ms(rig.direct)
        streams = asyncio.gather(*(stream(target, number) for number in range(count)))
        await asyncio.sleep(10)
        metrics = (await asyncio.to_thread(gateway.admin.get, "/metrics")).text
        pid, began = gateway.process.pid, time.perf_counter()
        chunks, cpu = sum(c.events for c in connections), cpu_s(pid)
        loaded, direct = await asyncio.gather(first_token_ms(target), first_token_ms(rig.direct))
        chunks, cpu = sum(c.events for c in connections) - chunks, cpu_s(pid) - cpu
        seconds = time.perf_counter() - began
        await streams
        peak = memory_mb(pid, "VmHWM")
    whole = sum(c.events == STREAM_CHUNKS + 2 and b"[DONE]" in c.body for c in connections)
    at_once = next(line for line in metrics.splitlines() if line.startswith("gateway_open_streams"))
    print(f"{whole:,} of {count:,} streams whole ({at_once}); peak {peak:.0f} MB")
    print(f"{chunks / seconds:,.0f} chunks a second, on {cpu / seconds:.0%} of a core")
    print(f"Added time to first token: {idle:.1f} ms idle, {loaded - direct:.1f} ms under load")


async def many_turns(rig: Rig, turns: int = 200_000) -> None:
    each = turns // 10 // 64 + 1
    with rig.turnkeep() as gateway:
        target, before, resident = as_tenant(gateway, "twenty"), used_bytes(rig), []
        for part in range(10):

            def in_chats_of_20(connection: int, part: int = part) -> Iterator[bytes]:
                return (
                    target.request([QUESTION], f"{part}-{connection}-{n // 20}")
                    for n in range(each)
                )

            await throughput(target, in_chats_of_20, 600)
            resident.append(round(memory_mb(gateway.process.pid)))
        stored = used_bytes(rig)

        def one_offs(connection: int) -> Iterator[bytes]:
            return (
                target.request([{"role": "user", "content": f"{connection} {n}"}])
                for n in range(each)
            )

        await throughput(target, one_offs, 600)
        per_turn = (stored - before) / (each * 640)
        per_one_off = (used_bytes(rig) - stored) / (each * 64)
    print(f"MB after each tenth of {each * 640:,} turns: {resident}")
    print(f"Redis bytes: {per_turn:.0f} a stored turn, {per_one_off:.0f} a one-off call")


async def start_up(rig: Rig) -> None:
    times = []
    for _ in range(5):
        began = time.perf_counter()
        with rig.turnkeep() as gateway:
            ready = gateway.admin.get("/readyz").raise_for_status().json()
            times.append(time.perf_counter() - began)
    print(
        f"Start to ready, on one core: {statistics.median(times):.2f} s, with {ready['tokenizer']}"
    )
