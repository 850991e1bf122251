"""What one tenant's heaviest operations do to another tenant of the same worker and Redis.

The target: no script runs over 50 ms, the neighbour gets no error, and its p99 stays within 5 times
idle. The neighbour makes one turn after another, from a process of its own.
"""

import argparse
import json
import multiprocessing
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import httpx

from tests.support.provider import Provider
from tests.support.servers import Gateway, RedisServer, eventually, free_port
from tests.support.tenant import A, Tenant, U, base_config, photo

Operation = tuple[str, Callable[[], object]]

LONGEST_SCRIPT_MS, MOST_TIMES_IDLE = 50, 5
LEAST_S = 2  # a shorter operation has too few turns beside it for a p99, so quiet ones fill it up


def neighbour(url: str, key: str, orders: Connection) -> None:
    """Between two orders, makes turns. Then reports their times and how many failed."""
    body = {"model": "quick", "messages": [U("Where is my order?")]}
    headers = {"authorization": f"Bearer {key}", "x-conversation-id": "c"}
    with httpx.Client(base_url=url, headers=headers, timeout=60, trust_env=False) as http:
        while orders.recv():
            times, errors = [], 0
            orders.send(None)
            while not orders.poll():
                began = time.perf_counter()
                errors += http.post("/v1/chat/completions", json=body).status_code != 200
                times.append((time.perf_counter() - began) * 1000)
            orders.recv()
            orders.send((sorted(times), errors))


def operations(site: Callable[..., Tenant], scale: float) -> Iterator[Operation]:
    """Each is prepared just before it is yielded."""
    photos, texts, length = (max(2, int(size * scale) // 2 * 2) for size in (50, 200, 100_000))
    rng = random.Random(1)

    def importing(tenant: Tenant, messages: list[Any]) -> Callable[[], object]:
        line = json.dumps({"id": "c", "messages": [{"message": m} for m in messages]}).encode()
        path, headers = f"{tenant.admin_path}/import", {"content-type": "application/json"}
        post = tenant.gateway.admin.post
        return lambda: post(path, content=line, headers=headers).raise_for_status()

    def download(tenant: Tenant, path: str) -> None:
        client = tenant.gateway.admin if path.startswith("/admin") else tenant.http
        with client.stream("GET", path) as reply:
            for _ in reply.raise_for_status().iter_raw():
                pass

    album = site()
    for number in range(photos):
        album.post(photo(number), headers={"x-history-max-tokens": "0"}).raise_for_status()
    album.change(history={"max_tokens": 1000})
    yield f"A turn after {photos} photos of 3 MB", lambda: album.post("U").raise_for_status()
    album.change(history={"max_tokens": None})
    yield "A turn that sends them all", lambda: album.post("U").raise_for_status()
    yield "Reading them", lambda: download(album, "/v1/conversations/c/messages?limit=1000")
    yield "Exporting them", lambda: download(album, f"{album.admin_path}/export")

    def chinese() -> str:
        return "".join(chr(rng.randrange(0x4E00, 0x9FA5)) for _ in range(3000))

    def log() -> str:
        return "\n".join(f"{rng.random()} GET /{rng.randbytes(8).hex()} 200" for _ in range(400))

    for name, write in (("Chinese messages", chinese), ("pasted logs", log)):
        reader = site(history={"max_tokens": 2000, "recall_tokens": 500})
        load = importing(reader, [U(write()) for _ in range(texts)])
        yield f"Indexing {texts} {name}", lambda r=reader, f=load: (f(), settle(r))  # type: ignore[misc]

    talker = site(history={"max_tokens": 2000})
    chat = [m for n in range(length // 2) for m in (U(f"Question {n}?"), A(f"Answer {n}."))]
    yield f"Importing {length:,} messages", importing(talker, chat)
    create = talker.sdk.responses.create
    last = create(model="m", conversation="c", input="U")
    yield "A fork of them", lambda: create(model="m", previous_response_id=last.id, input="U")
    yield "An edit near their start", lambda: talker.chat(*chat[:2], "edited")
    assert talker.conversation()["replaced_count"] == length


def settle(tenant: Tenant) -> None:
    eventually(lambda: not tenant.redis.exists(f"gw:data:{{{tenant.id}}}:jobs"), 300)


def main(scale: float, folder: Path, stack: ExitStack) -> bool:
    redis = stack.enter_context(RedisServer(folder / "redis", "--slowlog-log-slower-than", "1000"))
    redis.client.config_set("slowlog-max-len", 100_000)
    provider, port = stack.enter_context(Provider()), free_port()
    upstream = subprocess.Popen([sys.executable, "-m", "bench.speed.upstream", str(port)])
    stack.callback(upstream.wait)
    stack.callback(upstream.kill)
    config = base_config(redis.url, provider)
    config["upstreams"]["quick"] = {"base_url": f"http://127.0.0.1:{port}/v1"}
    config["models"]["quick"] = config["models"]["m"] | {"upstream": "quick"}
    gateway = stack.enter_context(Gateway(folder, config))

    def site(**settings: Any) -> Tenant:
        return Tenant(gateway, redis.client, **settings)

    context, key = multiprocessing.get_context("spawn"), site(history={"max_tokens": 500}).key
    orders, theirs = context.Pipe()
    process = context.Process(target=neighbour, args=(gateway.url, key, theirs), daemon=True)
    process.start()
    stack.callback(process.join, 5)
    stack.callback(orders.send, False)

    def measure(work: Callable[[], object]) -> tuple[float, float, float, float, int]:
        provider.reset()
        redis.client.slowlog_reset()
        orders.send(True)
        orders.recv()
        began = time.perf_counter()
        work()
        seconds = time.perf_counter() - began
        time.sleep(max(0, LEAST_S - seconds))
        orders.send(False)
        times, errors = orders.recv()
        slow = [entry["duration"] / 1000 for entry in redis.client.slowlog_get(-1)]
        return seconds, max(slow, default=1), times[len(times) * 99 // 100], times[-1], errors

    measure(lambda: time.sleep(3))  # warms both up
    idle, is_met = measure(lambda: time.sleep(5))[2], True
    print(f"The neighbour's idle p99 is {idle:.1f} ms.\n")
    print("| Operation | Took | Longest script | Neighbour's p99 | Its slowest | Its errors |")
    print("| --- | --- | --- | --- | --- | --- |")
    for name, work in operations(site, scale):
        seconds, script_ms, p99, slowest, errors = measure(work)
        is_met &= script_ms <= LONGEST_SCRIPT_MS and p99 <= MOST_TIMES_IDLE * idle and not errors
        figures = f"{seconds:.1f} s | {script_ms:.0f} ms | {p99 / idle:.1f} times idle"
        print(f"| {name} | {figures} | {slowest:.0f} ms | {errors} |", flush=True)
    print(f"\nThe target is {'met' if is_met else 'missed'}.")
    return is_met


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="of every operation's size")
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as exits:
        met = main(parser.parse_args().scale, Path(scratch), exits)
    sys.exit(not met)
