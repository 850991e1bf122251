"""How Turnkeep's time and memory grow: with a conversation, open streams, turns and body size."""

import asyncio
import resource
import statistics
import time
from collections.abc import Iterator
from contextlib import suppress

from bench.speed.load import Connection, Target, median_ms, throughput
from bench.speed.rig import QUESTION, Rig, as_tenant, cpu_s, memory_mb, transcript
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
    def used() -> int:
        time.sleep(2)  # commit markers go with the next heartbeat
        for attempt in rig.redis.client.scan_iter("gw:data:*:attempt:*", count=10_000):
            rig.redis.client.unlink(attempt)  # replies kept for retries last only a minute
        return int(rig.redis.client.info("memory")["used_memory"])

    each = turns // 10 // 64 + 1
    with rig.turnkeep() as gateway:
        target, before, resident = as_tenant(gateway, "twenty"), used(), []
        for part in range(10):

            def in_chats_of_20(connection: int, part: int = part) -> Iterator[bytes]:
                return (
                    target.request([QUESTION], f"{part}-{connection}-{n // 20}")
                    for n in range(each)
                )

            await throughput(target, in_chats_of_20, 600)
            resident.append(round(memory_mb(gateway.process.pid)))
        stored = used()

        def one_offs(connection: int) -> Iterator[bytes]:
            return (
                target.request([{"role": "user", "content": f"{connection} {n}"}])
                for n in range(each)
            )

        await throughput(target, one_offs, 600)
        per_turn = (stored - before) / (each * 640)
        per_one_off = (used() - stored) / (each * 64)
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


async def large_requests(rig: Rig) -> None:
    shapes = {
        "one message of {:,} KB": lambda n: [
            {"role": "user", "content": "some words here " * 64 * n}
        ],
        "{:,} messages": lambda n: transcript(n // 2),
    }
    for label, messages in shapes.items():
        for size in (3000, 30_000):
            with rig.turnkeep() as gateway:
                target, pid = as_tenant(gateway, "twenty"), gateway.process.pid
                request, before = (
                    target.request(messages(size), label[0] + str(size), model="boundless"),
                    memory_mb(pid),
                )
                ms = await median_ms(target, [request])
                more = memory_mb(pid, "VmHWM") - before
                print(f"{label.format(size)}: {ms:,.0f} ms, {more:.0f} MB more")

    refused = {
        "a body of 320 MB": b" " * (320 * 2**20),
        "30 MB of nesting": b"[" * (30 * 2**20),
        "30 MB of empty objects": b'{"a":[' + b"{}," * (10 * 2**20) + b"{}]}",
        "500,000 messages": b'{"model":"m","messages":['
        + b'{"role":"user","content":""},' * 500_000
        + b"{}]}",
    }
    with rig.turnkeep() as gateway:
        pid = gateway.process.pid
        cap = int((memory_mb(pid, "VmData") + 256) * 2**20)
        resource.prlimit(pid, resource.RLIMIT_DATA, (cap, cap))
        for label, body in refused.items():
            head = (
                b"POST /v1/chat/completions HTTP/1.1\r\nhost: h\r\nauthorization: Bearer twenty\r\n"
            )
            request = head + b"content-length: %d\r\n\r\n" % len(body) + body
            connection = await Connection.to(as_tenant(gateway, "twenty"))
            with suppress(RuntimeError):
                await connection.exchange(request)
            ms = (time.perf_counter() - connection.began) * 1000
            connection.transport.abort()
            print(f"{label}, with 256 MB to spare: {ms:,.0f} ms, {connection.body.decode()[:80]}")
