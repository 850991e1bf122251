"""The servers of a chaos run, and the faults that strike them."""

import os
import random
import signal
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from bench.chaos.model import Model
from tests.support.faults import commits_on_disk, hung, killed, workers_of
from tests.support.provider import Provider
from tests.support.servers import Gateway, RedisServer, eventually
from tests.support.tenant import Tenant, base_config

LEASE_S = 4
_SHORT = {"max_tokens": 250}
_TENANTS = [
    {"history": _SHORT, "limits": {"usd_per_day": 10_000, "tokens_per_minute": 10**9}},
    {"history": _SHORT | {"strategy": "summary", "summary_model": "summariser"}},
    {"history": _SHORT | {"recall_tokens": 80}, "user_limits": {"usd_per_month": 1000}},
    {"history": {"strategy": "window", "max_messages": 6}},
]


class Site(ExitStack):
    def __init__(self, folder: Path, seed: int, workers: int) -> None:
        super().__init__()
        with ExitStack() as starting:
            self.model = Model(seed)
            provider = starting.enter_context(Provider())
            provider.rule = self.model
            # With `everysec`, Redis itself may lose writes that it has acknowledged.
            redis = RedisServer(folder / "redis", "--appendfsync", "always")
            self.redis = starting.enter_context(redis)
            config = base_config(redis.url, provider) | {"server": {"workers": workers}}
            config["redis"]["lease_s"] = LEASE_S
            config["models"]["backed"] = config["models"]["m"] | {"fallbacks": ["elsewhere"]}
            for upstream in config["upstreams"].values():
                upstream |= {"timeouts": {"first_byte_s": 2, "stall_s": 2}, "skip_for_s": 1}
            with ThreadPoolExecutor() as pool:
                self.gateways = list(
                    pool.map(lambda n: starting.enter_context(Gateway(folder / n, config)), "ab")
                )
            tenants = (Tenant(self.gateways[0], redis.client, **given) for given in _TENANTS)
            self.tenants = {tenant.id: tenant for tenant in tenants}
            self.push(starting.pop_all())

    def commits_on_disk(self, folder: str = "pending") -> list[Path]:
        return [path for gateway in self.gateways for path in commits_on_disk(gateway, folder)]


def kill_a_worker(site: Site, dice: random.Random) -> None:
    gateway = dice.choice(site.gateways)
    if workers := workers_of(gateway):
        os.kill(victim := dice.choice(workers), signal.SIGKILL)
        eventually(lambda: len({victim, *workers_of(gateway)}) > len(workers), 60)
    else:
        gateway.kill()
        gateway.start()


def restart_a_gateway(site: Site, dice: random.Random) -> None:
    gateway = dice.choice(site.gateways)
    gateway.stop()
    gateway.start()


def kill_redis(site: Site, dice: random.Random) -> None:
    with killed(site.redis):
        time.sleep(dice.uniform(0, 1.5 * LEASE_S))


def hang_redis(site: Site, dice: random.Random) -> None:
    with hung(site.redis):
        time.sleep(dice.uniform(1.6, 3))


def kill_redis_then_a_worker(site: Site, dice: random.Random) -> None:
    with killed(site.redis):
        time.sleep(0.1)
        kill_a_worker(site, dice)


Fault = Callable[[Site, random.Random], None]
FAULTS: list[Fault] = [
    kill_a_worker, kill_redis, hang_redis, kill_redis_then_a_worker, restart_a_gateway
]  # fmt: skip
