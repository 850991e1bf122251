"""The newest messages of conversations that this worker has just served, to spare a turn its load.

A turn that starts from one is a guess until its admission, which checks the conversation's version
in Redis. Nothing that rests on a guess leaves the worker before that, not even a refusal.
"""

import time
from dataclasses import dataclass
from typing import NamedTuple

import msgspec

from gateway.core.conversation import Conversation
from gateway.core.messages import Record, chain
from gateway.store.codec import conversation_in, decode_records
from gateway.store.pages import PAGE_ENTRIES

_MOST_BYTES = 8 * 2**20
_MOST_BYTES_OF_ONE = _MOST_BYTES // 8
_RECORD_BYTES, _FIELDS_BYTES = 600, 3000  # what their objects take besides the text
_KEPT_S = 300
# A wrong guess costs about twice what a right one saves, so they stop when turns are spread
# over workers, and resume when loads show that they would have been right.
_RIGHT, _WRONG, _MOST_TRUST = 1, -3, 20


class _Tail(NamedTuple):
    conversation: Conversation
    version: str  # empty after a load, which only prepares for its commit
    records: list[Record]
    sizes: list[int]  # of each record
    size: int
    until: float


@dataclass(slots=True)
class Guess:
    conversation: Conversation
    tail: list[Record]
    version: str
    loading: bytes = b""  # what its admission is to do in place of the load
    is_confirmed: bool = False


class Tails:
    def __init__(self) -> None:
        self._kept: dict[tuple[str, str], _Tail] = {}  # oldest first
        self._size = 0
        self._trust = _MOST_TRUST

    def guess(self, tenant: str, handle: str, *, from_summary: bool) -> Guess | None:
        """What a load would read, unless another worker, a job or a route has written since."""
        kept = self._kept.get((tenant, handle))
        if not kept or not kept.version or self._trust <= 0:
            return None
        known = kept.conversation
        start = min(known.cut.position, known.summarised) if from_summary else known.cut.position
        skipped = len(kept.records) - (known.length - start)
        return Guess(known, kept.records[skipped:], kept.version) if skipped >= 0 else None

    def note_guess(self, *, is_right: bool) -> None:
        trust = self._trust + (_RIGHT if is_right else _WRONG)
        self._trust = max(-_MOST_TRUST, min(_MOST_TRUST, trust))

    def note_load(
        self, tenant: str, handle: str, fields: bytes, blobs: list[bytes]
    ) -> tuple[Conversation | None, list[Record]]:
        """Returns the fields and the records, decoded."""
        before, texts, tail = self._drop(tenant, handle), _texts_in(fields), decode_records(blobs)
        if not texts:
            return None, tail
        known = conversation_in(texts)
        if before and before.version and self._trust <= 0:
            self.note_guess(is_right=before.conversation.updated_us == known.updated_us)
        self._keep(tenant, handle, known, "", tail, [*map(len, blobs)], fields)
        return known, tail

    def note_commit(self, tenant: str, handle: str, fields: bytes, blobs: list[bytes]) -> None:
        """`blobs` have been written, and `fields` are the conversation's afterwards."""
        before, texts = self._drop(tenant, handle), _texts_in(fields)
        known, records, sizes = conversation_in(texts), decode_records(blobs), [*map(len, blobs)]
        old = before.conversation if before else known
        # The hash shows that these follow what was kept, but not that an item has been deleted.
        if (old.created_us, old.edits) != (known.created_us, known.edits) or (
            chain(records, old.head if before else "") != known.head
        ):
            return
        if before:
            start = min(known.cut.position, known.summarised or known.cut.position)
            skipped = max(0, len(before.records) - (old.length - start))
            records, sizes = before.records[skipped:] + records, before.sizes[skipped:] + sizes
        self._keep(tenant, handle, known, texts["version"], records, sizes, fields)

    async def drop_old(self) -> None:
        """So that text which has been erased does not linger here either."""
        now = time.monotonic()
        while self._kept and self._kept[oldest := next(iter(self._kept))].until < now:
            self._drop(*oldest)

    def _keep(
        self,
        tenant: str,
        handle: str,
        known: Conversation,
        version: str,
        records: list[Record],
        sizes: list[int],
        fields: bytes,
    ) -> None:
        size = sum(sizes) + _RECORD_BYTES * len(sizes) + len(fields) + _FIELDS_BYTES
        if size > _MOST_BYTES_OF_ONE or len(records) > PAGE_ENTRIES:
            return
        until = time.monotonic() + _KEPT_S
        self._kept[tenant, handle] = _Tail(known, version, records, sizes, size, until)
        self._size += size
        while self._size > _MOST_BYTES:
            self._drop(*next(iter(self._kept)))

    def _drop(self, tenant: str, handle: str) -> _Tail | None:
        if kept := self._kept.pop((tenant, handle), None):
            self._size -= kept.size
        return kept


def _texts_in(fields: bytes) -> dict[str, str]:
    flat = iter(msgspec.json.decode(fields))
    return dict(zip(flat, flat, strict=True))
