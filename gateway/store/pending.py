"""Commits that Redis cannot take now wait on disk, and land from there."""

import asyncio
import time
from contextlib import suppress
from pathlib import Path

from gateway.core.errors import GatewayError, StoreUnavailable
from gateway.store.keys import FORMAT_VERSION
from gateway.store.link import Link
from gateway.store.spool import Pending, Spool

_WARY_S = 5
_PATIENCE_S = 0.3  # with the default timeout of 1.5 s, a turn is still refused within 2 s


class PendingCommits:
    def __init__(self, link: Link, spool: Spool, replay_s: float) -> None:
        self._link = link
        self._spool = spool
        self._replay_s = replay_s
        self._replaying = asyncio.Lock()
        self._is_behind = True
        self._landed = 0

    async def land_or_keep(
        self, tenant: str, call_id: str, header: bytes, blobs: list[bytes]
    ) -> str:
        """Returns what became of the text, or "pending" if the commit waits on disk."""
        try:
            return await self._send(tenant, header, blobs, is_late=False)
        except StoreUnavailable:
            await asyncio.to_thread(self._keep_on_disk, tenant, call_id, header, blobs)
            return "pending"
        except asyncio.CancelledError:
            self._keep_on_disk(tenant, call_id, header, blobs)
            raise

    async def _send(self, tenant: str, header: bytes, blobs: list[bytes], *, is_late: bool) -> str:
        result: bytes = await self._link.run("commit", tenant, header, int(is_late), *blobs)
        return result.decode()

    def _keep_on_disk(self, tenant: str, call_id: str, header: bytes, blobs: list[bytes]) -> None:
        now, texts = time.time(), [blob.decode() for blob in blobs]
        pending = Pending(FORMAT_VERSION, tenant, now, now + self._replay_s, header.decode(), texts)
        self._spool.put(call_id, pending)
        self._is_behind = True

    async def catch_up(self) -> None:
        """After an outage, commits on disk go first, so that the next turn sees them."""
        # Soon after a failure, another worker of this host may have left one.
        while self._is_behind or not self._link.is_up_for(_WARY_S):
            landed = self._landed
            with suppress(TimeoutError):
                async with asyncio.timeout(_PATIENCE_S):
                    return await self.replay()
            if landed == self._landed:
                break  # Redis hangs; the background replay goes on from here
        return None

    async def replay(self) -> None:
        """Land what waits on disk, oldest first. Workers may race here; the markers settle it."""
        async with self._replaying:
            waiting, unreachable = self._spool.waiting(), set[str]()
            self._is_behind = bool(waiting)
            for path in waiting:
                if (tenant := self._spool.tenant_of(path)) not in unreachable:
                    try:
                        await self._land(path)
                    except StoreUnavailable:
                        unreachable.add(tenant)  # on a cluster, other shards may be well
            self._is_behind = bool(unreachable)

    async def _land(self, path: Path) -> None:
        pending = self._spool.read(path)
        if pending is None:
            return
        if time.time() > min(pending.replay_until, pending.made_at + self._replay_s):
            self._spool.set_aside(path, "it is older than the marker that makes it land once")
            return
        try:
            blobs = [blob.encode() for blob in pending.blobs]
            await self._send(pending.tenant, pending.commit.encode(), blobs, is_late=True)
        except StoreUnavailable:
            raise
        except GatewayError:
            self._spool.set_aside(path, "Redis refused it")
        else:
            path.unlink(missing_ok=True)
            self._landed += 1
