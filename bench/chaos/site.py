"""The servers of a chaos run, and the faults that strike them."""

import os
import random
import signal
import subprocess
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from itertools import cycle
from pathlib import Path

import httpx

from bench.chaos.model import Model
from bench.chaos.shards import Shards
from bench.chaos.upstreams import APIS, SUMMARISER, Upstream, model_table
from tests.support.databases import SERVERS
from tests.support.faults import commits_on_disk, hung, killed, workers_of
from tests.support.servers import Gateway, RedisServer, eventually
from tests.support.tenant import Tenant

LEASE_S = 4
MARKUP_PERCENT = 17.5
_SHORT = {"max_tokens": 250}
_WINDOW = {"strategy": "window", "max_messages": 6}
_TENANTS = [
    {"history": _SHORT, "limits": {"usd_per_day": 10_000, "tokens_per_minute": 10**9}},
    {"history": _SHORT | {"strategy": "summary", "summary_model": SUMMARISER}},
    {"history": _SHORT | {"recall_tokens": 80}, "user_limits": {"usd_per_month": 1000}},
    {"history": _WINDOW, "prepaid": True, "markup_percent": MARKUP_PERCENT},
]
# With `everysec`, Redis itself may lose writes that it has acknowledged. See also `crashed`.
_DURABLE = ("--appendfsync", "always", "--aof-load-truncated", "no")


class Site(ExitStack):
    def __init__(
        self, folder: Path, seed: int, workers: int, database: str = "off", cluster: bool = False
    ) -> None:
        super().__init__()
        with ExitStack() as starting:
            self.model = Model(seed)
            self.upstreams = {
                name: starting.enter_context(Upstream(name, self.model)) for name in APIS
            }
            redis = (Shards if cluster else RedisServer)(folder / "redis", *_DURABLE)
            self.redis = starting.enter_context(redis)
            config = model_table(self.upstreams) | {"server": {"workers": workers}}
            config["redis"] = {"url": redis.url, "cluster": cluster, "lease_s": LEASE_S}
            self.archive_url, self.faults = "", FAULTS + _CLUSTER_FAULTS * cluster
            if database != "off":
                self.database = starting.enter_context(SERVERS[database]())
                self.archive_url = self.database.new_database()
                self.faults += _DATABASE_FAULTS
                config["archive"] = {"url": self.archive_url, "cold_after_s": 0}
            with ThreadPoolExecutor() as pool:
                self.gateways = list(
                    pool.map(lambda n: starting.enter_context(Gateway(folder / n, config)), "ab")
                )
            homes = cycle(self.gateways)  # so that they share the audit's reading
            tenants = (Tenant(next(homes), redis.client, **given) for given in _TENANTS)
            self.tenants = {tenant.id: tenant for tenant in tenants}
            self.prepaid, self.paid = list(self.tenants.values())[-1], dict[str, int]()
            self.pay("opening", 1000)
            self.push(starting.pop_all())

    def master_of(self, tag: str) -> RedisServer:
        return self.redis.master_of(tag) if isinstance(self.redis, Shards) else self.redis

    def some_master(self, dice: random.Random) -> RedisServer:
        """One that matters: it holds a tenant, or the registry."""
        return self.master_of(dice.choice([*self.tenants, "all"]))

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


@contextmanager
def crashed(redis: RedisServer) -> Iterator[None]:
    """Kills it, and cuts a torn write off its log before it starts again.

    Redis 7.0's own repair leaves the first half of a script's writes in the log, and the start
    after the next applies them.
    """
    with killed(redis):
        yield
        logs = redis.folder / "appendonlydir"
        newest = (logs / "appendonly.aof.manifest").read_text().splitlines()[-1].split()[1]
        command = ["redis-check-aof", "--fix", logs / newest]
        subprocess.run(command, input=b"y\n", stdout=subprocess.DEVNULL, check=True)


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


def take_an_upstream_down(site: Site, dice: random.Random) -> None:
    with site.upstreams[dice.choice(list(APIS))].down():
        time.sleep(dice.uniform(1, 1.5 * LEASE_S))


def kill_redis(site: Site, dice: random.Random) -> None:
    with crashed(site.some_master(dice)):
        time.sleep(dice.uniform(0, 1.5 * LEASE_S))


def hang_redis(site: Site, dice: random.Random) -> None:
    with hung(site.some_master(dice)):
        time.sleep(dice.uniform(1.6, 3))


def kill_redis_then_a_worker(site: Site, dice: random.Random) -> None:
    with crashed(site.some_master(dice)):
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


def fail_over(site: Site, dice: random.Random) -> None:
    site.redis.fail_over(site.some_master(dice))


def move_a_tenant(site: Site, dice: random.Random) -> None:
    source = site.master_of(tenant := dice.choice(list(site.tenants)))
    target = dice.choice([master for master in site.redis.masters if master is not source])
    with site.redis.half_moved(site.redis.client.keyslot(tenant), source, target):
        time.sleep(dice.uniform(0, 1.5 * LEASE_S))


Fault = Callable[[Site, random.Random], None]
FAULTS: list[Fault] = [
    kill_a_worker,
    restart_a_gateway,
    take_an_upstream_down,
    kill_redis,
    hang_redis,
    kill_redis_then_a_worker,
]
_DATABASE_FAULTS: list[Fault] = [kill_the_database, kill_the_database_then_a_worker]
_CLUSTER_FAULTS: list[Fault] = [fail_over, move_a_tenant]
