"""The one write that records a provider call. It lands exactly once, now or from disk later."""

import msgspec

from gateway.core.messages import Record
from gateway.store.codec import encode_record
from gateway.store.leases import Leases
from gateway.store.link import Link
from gateway.store.pending import PendingCommits
from gateway.store.spend import Budget, Payer, RateLimit
from gateway.store.spool import Spool
from gateway.store.writes import TextWrite


class Commit(msgspec.Struct, omit_defaults=True):
    call_id: str
    marker_ttl_s: int
    ledger_entries: int
    payer: Payer
    counts: list[str]
    entry: list[str | int]
    rates: list[RateLimit]
    watched_budgets: list[Budget]
    text: TextWrite | None = None  # stays last: set_aside.py cuts a torn file here


class Commits:
    def __init__(self, link: Link, leases: Leases, spool: Spool, land_within_s: float) -> None:
        self._leases = leases
        self.pending = PendingCommits(link, spool, land_within_s)

    async def write(self, tenant: str, commit: Commit, reply: bytes, records: list[Record]) -> str:
        """Returns what became of the text, or "pending" if the commit waits on disk."""
        header, blobs = msgspec.json.encode(commit), [reply, *map(encode_record, records)]
        result = await self.pending.land_or_keep(tenant, commit.call_id, header, blobs)
        if result != "pending":
            self._leases.acknowledge(tenant, commit.call_id)
        return result
