"""The one write that records a provider call. It lands exactly once, now or from disk later."""

import asyncio
import time
from contextlib import suppress
from pathlib import Path

import msgspec

from gateway.core.errors import GatewayError, StoreUnavailable
from gateway.core.messages import Record
from gateway.store.codec import encode_record
from gateway.store.keys import FORMAT_VERSION
from gateway.store.leases import Leases
from gateway.store.link import Link
from gateway.store.spend import Budget, Payer, Rate
from gateway.store.spool import Pending, Spool

_WARY_S = 5
_PATIENCE_S = 0.3  # with the default timeout of 1.5 s, a turn is still refused within 2 s


class TurnWrite(msgspec.Struct, kw_only=True):
    id: str
    kind: str
    user: str
    title: str
    ttl_ms: int
    # The state that was loaded
    length: int
    rewinds: int
    # What stays of it
    keep: int
    kept_head: str = ""
    kept_tokens: int = 0
    # The records
    asked: int = 0  # how many come from the request; the reply follows them
    tokens: int = 0
    asked_tokens: list[int] = []  # of each, in case a late commit has stored the first ones
    anchored: bool = False  # the request resent earlier messages, so its place is known
    exclusive: bool = False  # no other turn may have come between
    repeats_allowed: bool = False  # added by hand, so equal messages are not a resend
    fields: list[str] = []
    jobs: list[str] = []
    item_ids: dict[str, int] = {}
    item_ttl_ms: int = 0
    response_id: str = ""
    response: str = ""


class SummaryWrite(msgspec.Struct):
    edits: int
    start: int
    stop: int
    value: str


class SeenWrite(msgspec.Struct):
    hash: str
    value: str
    ttl_ms: int


class TextWrite(msgspec.Struct, omit_defaults=True):
    """For Lua's sake, large numbers travel as text and absent parts are left out."""

    handle: str
    user_handle: str
    created_us: str
    loaded_us: str
    mark: str
    attempts: dict[str, int]  # how long each keeps the reply for retries, in milliseconds
    total_tokens: str
    cost_nano_usd: str
    turn: TurnWrite | None = None
    summary: SummaryWrite | None = None
    seen: SeenWrite | None = None
    parent: str = ""  # the handle of the conversation that a fork copies


class Commit(msgspec.Struct, omit_defaults=True):
    call_id: str
    marker_ttl_s: int
    ledger_entries: int
    payer: Payer
    counts: list[str]
    entry: list[str | int]
    rates: list[Rate]
    watched_budgets: list[Budget]
    text: TextWrite | None = None


class Commits:
    def __init__(self, link: Link, leases: Leases, spool: Spool, replay_s: float) -> None:
        self._link = link
        self._leases = leases
        self._spool = spool
        self._replay_s = replay_s
        self._replaying = asyncio.Lock()
        self._is_behind = True
        self._landed = 0

    async def write(self, tenant: str, commit: Commit, reply: bytes, records: list[Record]) -> str:
        """Returns what became of the text, or "pending" if the commit waits on disk."""
        header, blobs = msgspec.json.encode(commit), [reply, *map(encode_record, records)]
        try:
            result: bytes = await self._link.run("commit", tenant, header, 0, *blobs)
        except StoreUnavailable:
            await asyncio.to_thread(self._keep_on_disk, tenant, commit, blobs)
            return "pending"
        except asyncio.CancelledError:
            self._keep_on_disk(tenant, commit, blobs)
            raise
        self._leases.acknowledge(tenant, commit.call_id)
        return result.decode()

    def _keep_on_disk(self, tenant: str, commit: Commit, blobs: list[bytes]) -> None:
        now, header = time.time(), msgspec.json.encode(commit).decode()
        texts = [blob.decode() for blob in blobs]
        pending = Pending(FORMAT_VERSION, tenant, now, now + self._replay_s, header, texts)
        self._spool.put(commit.call_id, pending)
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
            await self._link.run("commit", pending.tenant, pending.commit, 1, *pending.blobs)
        except StoreUnavailable:
            raise
        except GatewayError:
            self._spool.set_aside(path, "Redis refused it")
        else:
            path.unlink(missing_ok=True)
            self._landed += 1
