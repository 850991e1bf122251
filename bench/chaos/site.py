"""The servers of a chaos run, and the faults that strike them."""

import os
import random
import signal
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx

from bench.chaos.model import Model
from tests.support.databases import SERVERS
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
    {"history": {"strategy": "window", "max_messages": 6}, "prepaid": True, "markup_percent": 17.5},
]


class Site(ExitStack):
    def __init__(self, folder: Path, seed: int, workers: int, database: str = "off") -> None:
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
            self.archive_url, self.faults = "", FAULTS
            if database != "off":
                self.database = starting.enter_context(SERVERS[database]())
                self.archive_url = self.database.new_database()
                self.faults = [*FAULTS, kill_the_database, kill_the_database_then_a_worker]
                config["archive"] = {"url": self.archive_url, "cold_after_s": 0}
            config["models"]["backed"] = config["models"]["m"] | {"fallbacks": ["elsewhere"]}
            for upstream in config["upstreams"].values():
                upstream |= {"timeouts": {"first_byte_s": 2, "stall_s": 2}, "skip_for_s": 1}
            with ThreadPoolExecutor() as pool:
                self.gateways = list(
                    pool.map(lambda n: starting.enter_context(Gateway(folder / n, config)), "ab")
                )
            tenants = (Tenant(self.gateways[0], redis.client, **given) for given in _TENANTS)
            self.tenants = {tenant.id: tenant for tenant in tenants}
            self.prepaid, self.paid = list(self.tenants.values())[-1], dict[str, int]()
            self.pay("opening", 1000)
            self.push(starting.pop_all())

    def pay(self, id_: str, usd: int) -> None:
        """Through each gateway, until it is answered, as a payment service that retries would."""
        self.paid[id_] = usd
        for gateway in self.gateways:

            def is_taken(admin: httpx.Client = gateway.admin) -> bool:
                with suppress(httpx.TransportError):
                    path = f"{self.prepaid.admin_path}/credits"
                    return admin.post(path, json={"id": id_, "usd": str(usd)}).is_success
                return False

            eventually(is_taken, 120)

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


def kill_the_database(site: Site, dice: random.Random) -> None:
    site.database.kill()
    time.sleep(dice.uniform(0, 1.5 * LEASE_S))
    site.database.start()


def kill_the_database_then_a_worker(site: Site, dice: random.Random) -> None:
    site.database.kill()
    kill_a_worker(site, dice)
    site.database.start()


Fault = Callable[[Site, random.Random], None]
FAULTS: list[Fault] = [
    kill_a_worker, kill_redis, hang_redis, kill_redis_then_a_worker, restart_a_gateway
]  # fmt: skip
