"""The connection to Redis: one server, a Sentinel group or a cluster.

Nothing here repeats a command that may have run. Replies are plain RESP2 on every kind of link.
"""

import asyncio
import logging
import time
from abc import ABC, abstractmethod
from collections import defaultdict
from contextlib import suppress
from typing import Any

import hiredis
from redis import exceptions
from redis.asyncio import ConnectionPool, RedisCluster, Sentinel
from redis.asyncio.connection import SSLConnection, parse_url
from redis.asyncio.retry import Retry
from redis.asyncio.sentinel import SentinelConnectionPool
from redis.backoff import NoBackoff

from gateway.core import settings
from gateway.core.errors import GatewayError, StoreUnavailable
from gateway.store.keys import key
from gateway.store.scripts import script

Argument = str | bytes | int | float
Command = tuple[Argument, ...]
Batch = list[tuple[bytes, asyncio.Future[Any]]]

log = logging.getLogger("gateway")

_FAILURES = (exceptions.RedisError, exceptions.RedisClusterException, OSError)
_MAX_BATCH = 64  # small enough that Redis works on one batch while the gateway builds the next


class Link(ABC):
    def __init__(self, timeout_s: float) -> None:
        self.timeout_s = timeout_s
        self.failures = 0  # lets others notice that Redis was away, and may have lost data
        self._failed_at = float("-inf")

    def is_up_for(self, seconds: float) -> bool:
        return time.monotonic() - self._failed_at > seconds

    async def run(self, name: str, tenant: str, *arguments: Argument) -> Any:
        """Run a script on a tenant's keys."""
        return await self.run_at(name, key("data", tenant), *arguments)

    async def run_at(self, name: str, slot_key: str, *arguments: Argument) -> Any:
        source, sha = script(name)
        try:
            try:
                return await self._send(("EVALSHA", sha, 1, slot_key, *arguments))
            except exceptions.NoScriptError:
                return await self._send(("EVAL", source, 1, slot_key, *arguments))
        except _FAILURES as error:
            raise self._translated(error) from None

    async def command(self, name: str, first_key: str, *arguments: Argument) -> Any:
        try:
            return await self._send((name, first_key, *arguments))
        except _FAILURES as error:
            raise self._translated(error) from None

    async def follow_failover(self) -> None:
        return

    @abstractmethod
    async def _send(self, command: Command) -> Any: ...

    @abstractmethod
    async def close(self) -> None: ...

    def _translated(self, error: Exception) -> GatewayError:
        if isinstance(error, exceptions.OutOfMemoryError):
            message = "Redis is full: raise its maxmemory, or delete conversations."
            return StoreUnavailable(message, "store_full")
        if isinstance(error, exceptions.ResponseError) and "script:" in str(error):
            log.error("A Redis script failed: %s", error)
            return GatewayError(500, "Redis refused a step of this request.", "store_error")
        self._note_failure()
        return StoreUnavailable(f"Redis is unavailable ({type(error).__name__}). Try again.")

    def _note_failure(self) -> None:
        self.failures += 1
        self._failed_at = time.monotonic()


class BatchingLink(Link):
    """Sends whatever is waiting as one pipeline on one connection, so none waits for a pool."""

    def __init__(self, pool: ConnectionPool, timeout_s: float) -> None:
        super().__init__(timeout_s)
        self._pool = pool
        self._connection: Any = pool.make_connection()  # type: ignore[no-untyped-call]
        self._waiting: Batch = []
        self._pump: asyncio.Task[None] | None = None
        self._last_used = 0.0
        self._must_reconnect = False

    async def _send(self, command: Command) -> Any:
        loop = asyncio.get_running_loop()
        future = loop.create_future()
        # Packed here, so that an argument which cannot be encoded fails no one else's command.
        self._waiting.append((hiredis.pack_command(command), future))  # type: ignore[arg-type]
        if self._pump is None:
            self._pump = loop.create_task(self._drain())
        return await future

    async def _drain(self) -> None:
        try:
            while self._waiting:
                batch = self._waiting[:_MAX_BATCH]
                del self._waiting[:_MAX_BATCH]
                try:
                    await self._exchange(batch)
                except Exception as error:
                    await self._connection.disconnect(nowait=True)
                    batch, self._waiting = batch + self._waiting, []
                    for _, future in batch:
                        if not future.done():
                            future.set_exception(error)
        finally:
            self._pump = None

    async def _exchange(self, batch: Batch) -> None:
        connection, loop = self._connection, asyncio.get_running_loop()
        packed = b"".join([command for command, _ in batch])
        async with asyncio.timeout(self.timeout_s + len(packed) / 10_000_000):
            if self._must_reconnect:
                self._must_reconnect = False
                await connection.disconnect(nowait=True)
            if connection.is_connected and loop.time() - self._last_used > 0.02:
                await self._drop_if_closed()
            if not connection.is_connected:
                await connection.connect()
            await connection.send_packed_command(packed, check_health=False)
            for _, future in batch:
                try:
                    reply = await connection.read_response()
                except exceptions.ResponseError as error:
                    # A master was demoted. Its address may by now lead to the new one.
                    self._must_reconnect |= isinstance(error, exceptions.ReadOnlyError)
                    if not future.done():
                        future.set_exception(error)
                else:
                    if not future.done():
                        future.set_result(reply)
        self._last_used = loop.time()

    async def _drop_if_closed(self) -> None:
        try:
            await self._connection.can_read()
        except exceptions.ConnectionError:
            await self._connection.disconnect(nowait=True)

    async def close(self) -> None:
        if self._pump:
            await self._pump
        await self._connection.disconnect(nowait=True)


class SentinelLink(BatchingLink):
    _pool: SentinelConnectionPool

    async def follow_failover(self) -> None:
        """A replaced master goes on taking writes that will be lost, until it is told."""
        try:
            master = await self._pool.get_master_address()  # type: ignore[no-untyped-call]
        except _FAILURES:
            return
        connection = self._connection
        if connection.is_connected and master != (connection.host, connection.port):
            if not self._must_reconnect:
                log.warning("Sentinel names a new master, %s:%s.", *master)
            self._must_reconnect = True  # between batches, so that none loses its replies
            self._note_failure()

    async def close(self) -> None:
        await super().close()
        for sentinel in self._pool.sentinel_manager.sentinels:
            await sentinel.aclose()


class ClusterLink(Link):
    CONNECTIONS = 64  # to each master, so that one which hangs cannot take them all

    def __init__(self, cluster: RedisCluster, timeout_s: float) -> None:
        super().__init__(timeout_s)
        self._cluster = cluster
        self._free: defaultdict[str, asyncio.Semaphore] = defaultdict(
            lambda: asyncio.Semaphore(self.CONNECTIONS)
        )
        self._mapped_at_failure = 0

    async def command(self, name: str, first_key: str, *arguments: Argument) -> Any:
        # Through a script, because the cluster client reshapes the replies of plain commands.
        return await self.run_at("command", first_key, name, *arguments)

    async def _send(self, command: Command) -> Any:
        """Straight to the slot's master. The client's own routing may stop to ask a hung node for
        the map, and it follows ASK, which would run a script on half of a moving tenant's keys.
        """
        slot, slots = self._cluster.keyslot(command[3]), self._cluster.nodes_manager
        async with asyncio.timeout(self.timeout_s):
            if not slots.slots_cache:
                await self._cluster.initialize()
            while True:
                master = slots.get_node_from_slot(slot)
                try:
                    async with self._free[master.name]:
                        return await master.execute_command(*command)
                except exceptions.MovedError as moved:
                    await slots.move_slot(moved)

    async def follow_failover(self) -> None:
        """After any failure, read the map again: a dead or hung master sends no redirect."""
        if self._mapped_at_failure != (failures := self.failures):
            with suppress(*_FAILURES):
                async with asyncio.timeout(self.timeout_s):
                    await self._cluster.nodes_manager.initialize()
                self._mapped_at_failure = failures

    async def close(self) -> None:
        await self._cluster.aclose()


def open_link(config: settings.Redis) -> Link:
    """Connects on first use."""
    url = config.url or "redis://"
    options: dict[str, Any] = {
        "protocol": 2,
        "socket_timeout": None,
        "socket_connect_timeout": config.timeout_s,
        "retry": Retry(NoBackoff(), 0),
    }
    if config.cluster:
        cluster = RedisCluster.from_url(
            url, max_connections=2 * ClusterLink.CONNECTIONS, require_full_coverage=False, **options
        )
        return ClusterLink(cluster, config.timeout_s)
    if not config.sentinel:
        return BatchingLink(ConnectionPool.from_url(url, **options), config.timeout_s)

    master = {k: v for k, v in parse_url(url).items() if k not in ("host", "port")}
    tls = {name: value for name, value in master.items() if name.startswith("ssl_")}
    tls["ssl"] = master.pop("connection_class", None) is SSLConnection
    login = {"username": config.sentinel.username, "password": config.sentinel.password}
    nodes = [
        (node.rpartition(":")[0], int(node.rpartition(":")[2])) for node in config.sentinel.nodes
    ]
    quickly = dict.fromkeys(("socket_timeout", "socket_connect_timeout"), config.timeout_s / 3)
    sentinel = Sentinel(nodes, sentinel_kwargs=options | quickly | tls | login)
    pool = SentinelConnectionPool(config.sentinel.master, sentinel, **(options | master | tls))  # type: ignore[no-untyped-call]
    return SentinelLink(pool, config.timeout_s)


def as_mapping(flat: list[bytes]) -> dict[str, str]:
    texts = map(bytes.decode, flat)
    return dict(zip(texts, texts, strict=True))
