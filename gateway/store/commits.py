"""The one write that records a provider call. It lands exactly once, now or from disk later."""

import msgspec

from gateway.core.messages import Record
from gateway.store.codec import encode_record
from gateway.store.leases import Leases
from gateway.store.link import Link
from gateway.store.pending import PendingCommits
from gateway.store.spend import Budget, Payer, Rate
from gateway.store.spool import Spool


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
        self._leases = leases
        self.pending = PendingCommits(link, spool, replay_s)
        self.catch_up, self.replay = self.pending.catch_up, self.pending.replay

    async def write(self, tenant: str, commit: Commit, reply: bytes, records: list[Record]) -> str:
        """Returns what became of the text, or "pending" if the commit waits on disk."""
        header, blobs = msgspec.json.encode(commit), [reply, *map(encode_record, records)]
        result = await self.pending.land_or_keep(tenant, commit.call_id, header, blobs)
        if result != "pending":
            self._leases.acknowledge(tenant, commit.call_id)
        return result
