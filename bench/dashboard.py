"""How long each dashboard view takes to load on a large installation, against a small one.

python -m bench.dashboard [--tenants 1000] [--conversations 100000]
"""

import argparse
import asyncio
from collections import defaultdict
from contextlib import ExitStack
from statistics import median
from tempfile import TemporaryDirectory

from bench.dashboard_traffic import new_callers, say, services_beside
from tests.support.browser import Dashboard, chromium
from tests.support.servers import ADMIN_KEY, Gateway, RedisServer

VIEWS = {
    "Tenants": ("tenants", {}),
    "Usage": ("spend", {"tenant": "t0"}),
    "Conversations": ("conversations", {"tenant": "t0"}),
    "One end user's conversations": ("conversations", {"tenant": "t0", "user": "u0"}),
    "Conversations by last activity": ("conversations", {"tenant": "t0", "sort": "updated"}),
    "An end user": ("user", {"tenant": "t0", "user": "u0"}),
    "Transcript": ("conversation", {"tenant": "t0", "id": "c0"}),
    "Billing": ("billing", {"tenant": "t0"}),
    "Statement": ("statement", {}),
    "Keys and limits": ("settings", {"tenant": "t0"}),
}
MODELS = {"echo": {"upstream": "echo", "price": {"input": 1, "output": 5}}}
CONVERSATIONS_PER_USER = 20
AT_ONCE = 50
ROUNDS = 9


async def fill(gateway: Gateway, tenants: int, conversations: int) -> None:
    """Every tenant makes one call, and the first has all the conversations."""
    async with services_beside(gateway) as services:
        for number in reversed(range(tenants)):
            [caller] = await new_callers(services, f"t{number}", {}, "app")
            await say(services, caller, "echo", "c0", "u0", "Hello")
        numbers = iter(range(1, conversations))

        async def keep_sending() -> None:
            for number in numbers:
                user = f"u{number // CONVERSATIONS_PER_USER}"
                await say(services, caller, "echo", f"c{number}", user, f"Question {number}")

        await asyncio.gather(*(keep_sending() for _ in range(AT_ONCE)))


def installation(stack: ExitStack, tenants: int, conversations: int) -> Gateway:
    folder = stack.enter_context(TemporaryDirectory())
    redis = stack.enter_context(RedisServer(folder, "--appendonly", "no"))
    config = {"redis": {"url": redis.url, "timeout_s": 30}, "models": MODELS}
    gateway = stack.enter_context(Gateway(folder, config))
    asyncio.run(fill(gateway, tenants, conversations))
    stored = gateway.admin.get("/admin/tenants/t0/conversations").json()["total"]
    listed = len(gateway.admin.get("/admin/usage").json()["data"])
    print(f"Filled {listed:,} tenants, one with {stored:,} conversations.", flush=True)
    return gateway


def load_ms(tab: Dashboard, name: str) -> float:
    view, params = VIEWS[name]
    elapsed = tab.open(view, **params)
    if problems := tab.faults + tab.page.get_by_role("alert").all_inner_texts():
        raise SystemExit(f"{name} did not load: {problems}")
    return float(elapsed)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tenants", type=int, default=1000)
    parser.add_argument("--conversations", type=int, default=100_000)
    wanted = parser.parse_args()
    times: dict[tuple[str, int], list[float]] = defaultdict(list)
    with ExitStack() as stack:
        sizes = [(3, 100), (wanted.tenants, wanted.conversations)]
        gateways = [installation(stack, *size) for size in sizes]
        browser = stack.enter_context(chromium())
        tabs = [Dashboard(browser, gateway).sign_in(ADMIN_KEY) for gateway in gateways]
        for _ in range(ROUNDS):  # interleaved, so that a busy machine slows both alike
            for name in VIEWS:
                for size, tab in enumerate(tabs):
                    times[name, size].append(load_ms(tab, name))
    print("| View | Small, ms | Large, ms | Ratio |\n| --- | --- | --- | --- |")
    for name in VIEWS:
        small, large = median(times[name, 0]), median(times[name, 1])
        print(f"| {name} | {small:.0f} | {large:.0f} | {large / small:.1f} |")


if __name__ == "__main__":
    main()
