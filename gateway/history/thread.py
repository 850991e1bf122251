"""A conversation as one turn sees it: its newest stored records, then the request's new ones."""

from typing import Any

import msgspec

from gateway.core.conversation import Conversation, Cut, Summary
from gateway.core.messages import Record, chain, title_of
from gateway.core.reconcile import reconcile, reconcile_by_hash
from gateway.core.settings import Mode
from gateway.store.store import Store
from gateway.store.turns import PAGE, Seen

_SILENT_SLACK = 64  # silent records that a resent transcript may leave out


class Thread:
    def __init__(
        self, store: Store, tenant: str, conversation: Conversation, tail: list[Record]
    ) -> None:
        self._store = store
        self._tenant = tenant
        self.conversation = conversation
        self.records = list(tail)
        self.start = conversation.length - len(tail)  # the position of records[0]
        self.keep = conversation.length  # how many stored records stay
        self.kept_head = ""
        self.kept_tokens = conversation.stored_tokens
        self.pinned: list[Record] = conversation.pinned
        self.inherited: list[Record] = []
        self.asked: list[Record] = []
        self.is_anchored = False
        self.is_exclusive = False
        self.is_whole = False  # it continues nothing, so only the model's window bounds it
        self.is_kept = True
        self._other_fields: dict[str, Any] = {}

    @property
    def is_rewinding(self) -> bool:
        return self.keep < self.conversation.length

    @property
    def summarised(self) -> int:
        """A summary that covers a replaced message is worth nothing."""
        covers = self.conversation.summarised
        return 0 if self.is_rewinding and covers > self.keep else covers

    @property
    def summary(self) -> Summary:
        return self.conversation.summary if self.summarised else Summary()

    @property
    def total_tokens(self) -> int:
        return self.kept_tokens + sum(record.tokens for record in self.inherited + self.asked)

    def add(self, records: list[Record]) -> None:
        self.asked = records
        self.records += records

    async def reconcile(self, mode: Mode, said: list[Record]) -> bool:
        """Take in a request's messages. False if it is a side call, which is no part of this."""
        length = self.conversation.length
        outcome = reconcile_by_hash(mode, said, length, self.conversation.head)
        if outcome is None:
            if self.start and not any(record.role == "assistant" for record in self.records):
                await self.reach_back(0)
            opening = await self._stored(0, min(length, len(said) + _SILENT_SLACK))
            outcome = reconcile(mode, said, length, opening, self.records)
            if outcome.side_call:
                return False
            if outcome.keep < length:
                self.start, self.records = 0, opening[: outcome.keep]
                self.kept_head = chain(self.records)
                if self.conversation.title == title_of(opening):  # unless someone renamed it
                    self._other_fields["title"] = title_of([*self.records, *said[outcome.skip :]])
                self.kept_tokens = sum(record.tokens for record in self.records)
        self.keep = outcome.keep
        # A greeting alone does not say where the new messages belong; a tool result does.
        self.is_anchored = any(record.role != "assistant" for record in said[: outcome.skip])
        self.is_anchored |= bool(said) and said[-1].role == "tool"
        self.add(said[outcome.skip :])
        return True

    async def branch_from(self, parent: Conversation, length: int, head: str) -> bool:
        """Begin as a copy of `parent`'s opening. False if that no longer hashes to `head`."""
        records = await self._store.conversations.records(self._tenant, parent, 0, length)
        if len(records) < length or (head and chain(records) != head):
            return False
        self.inherited = [msgspec.structs.replace(record, cost_nano_usd=0) for record in records]
        self.records = list(self.inherited)
        conversation = self.conversation
        conversation.user = parent.user
        conversation.cut = parent.cut if parent.cut.position < length else Cut()
        if 0 < parent.summarised <= length:
            conversation.summary, conversation.summarised = parent.summary, parent.summarised
            self._other_fields = {"summary": parent.summary, "summarised": parent.summarised}
        return True

    def adopt(self, reply: Record, seen: Seen) -> None:
        """The request resent a reply that the gateway served but did not store."""
        reply.origin, reply.cost_nano_usd = seen.origin, seen.cost_nano_usd
        self._other_fields = {
            "total_tokens": seen.total_tokens,
            "cost_nano_usd": seen.cost_nano_usd,
        }

    async def reach_back(self, floor: int) -> None:
        """Read older records, about as many as are at hand, but none before `floor`."""
        start = max(floor, self.start - max(PAGE, len(self.records)))
        self.records = await self._stored(start, self.start) + self.records
        self.start = start

    def changed_fields(self) -> dict[str, Any]:
        stored = self.conversation.pinned
        same = [record.message for record in self.pinned] == [record.message for record in stored]
        return self._other_fields if same else self._other_fields | {"pinned": self.pinned}

    async def _stored(self, start: int, stop: int) -> list[Record]:
        if start >= self.start:
            return self.records[start - self.start : stop - self.start]
        return await self._store.conversations.records(self._tenant, self.conversation, start, stop)
