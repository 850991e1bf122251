"""The one write that records a provider call. It lands exactly once, now or from disk later."""

import asyncio
import time
from contextlib import suppress

import msgspec

from gateway.core.errors import GatewayError, StoreUnavailable
from gateway.core.messages import Record
from gateway.store.codec import encode_record
from gateway.store.keys import FORMAT_VERSION
from gateway.store.leases import Leases
from gateway.store.link import Link
from gateway.store.spend import Budget, Payer, Rate
from gateway.store.spool import Pending, Spool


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


class Commit(msgspec.Struct, omit_defaults=True):
    call_id: str
    marker_ttl_s: int
    ledger_entries: int
    payer: Payer
    counts: list[str]
    entry: list[str]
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
        self._replayed_at_failure = -1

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
        self._replayed_at_failure = -1

    async def catch_up(self) -> None:
        """After an outage, commits on disk go first, so that the next turn sees them."""
        if self._replayed_at_failure != self._link.failures:
            with suppress(TimeoutError):
                async with asyncio.timeout(0.3):  # the background replay goes on from there
                    await self.replay(unless_caught_up=True)

    async def replay(self, *, unless_caught_up: bool = False) -> None:
        """Land what waits on disk, oldest first. Workers may race here; the markers settle it."""
        async with self._replaying:
            if unless_caught_up and self._replayed_at_failure == self._link.failures:
                return
            failures, unreachable = self._link.failures, set[str]()
            for path in self._spool.waiting():
                pending = self._spool.read(path)
                if pending is None or pending.tenant in unreachable:
                    continue
                if time.time() > min(pending.replay_until, pending.made_at + self._replay_s):
                    self._spool.set_aside(
                        path, "it is older than the marker that makes it land once"
                    )
                    continue
                try:
                    await self._link.run(
                        "commit", pending.tenant, pending.commit, 1, *pending.blobs
                    )
                except StoreUnavailable:
                    unreachable.add(pending.tenant)  # on a cluster, other shards may be well
                except GatewayError:
                    self._spool.set_aside(path, "Redis refused it")
                else:
                    path.unlink(missing_ok=True)
            self._replayed_at_failure = failures
