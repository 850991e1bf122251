"""Groups a tenant's conversations as they arrive, so that a search need not look at them all.

The text index holds each term under its shelf's label. A search goes from the newest shelf to the
oldest, and stops once no other can hold anything newer than what it has found.
"""

from dataclasses import asdict, dataclass, field

from sqlalchemy import bindparam, case, select
from sqlalchemy.ext.asyncio import AsyncConnection

from gateway.archive.schema import shelves
from gateway.core.conversation import Conversation

FULL = 10_000  # messages
_LEAST_WEIGHT = 20  # of a conversation, which is likely to grow


@dataclass
class _Change:
    shelf: int
    added: int = 0
    oldest: int = 2**62
    created: int = 0
    updated: int = 0


@dataclass
class Shelves:
    connection: AsyncConnection
    tenant: str
    _open: tuple[int, int] | None = None  # the newest shelf's id and weight
    _changes: dict[int, _Change] = field(default_factory=dict)

    async def place(self, known: Conversation) -> int:
        if not self._open:
            newest = select(shelves.c.id, shelves.c.weight).order_by(shelves.c.id.desc()).limit(1)
            found = await self.connection.execute(newest.where(shelves.c.tenant_id == self.tenant))
            self._open = next(((id_, weight) for id_, weight in found), (0, FULL))
        id_, weight = self._open
        if weight >= FULL:
            empty = {"weight": 0, "oldest_us": 2**62, "created_us": 0, "updated_us": 0}
            made = await self.connection.execute(
                shelves.insert(), empty | {"tenant_id": self.tenant}
            )
            id_, weight = next(iter(made.inserted_primary_key or ())), 0
        added = max(_LEAST_WEIGHT, known.length)
        self._open = (id_, weight + added)
        self._changes.setdefault(id_, _Change(id_)).added += added
        return id_

    def note(self, shelf_id: int, known: Conversation) -> None:
        change = self._changes.get(shelf_id) or self._changes.setdefault(
            shelf_id, _Change(shelf_id)
        )
        change.oldest = min(change.oldest, known.created_us, known.updated_us)
        change.created = max(change.created, known.created_us)
        change.updated = max(change.updated, known.updated_us)

    async def save(self) -> None:
        if self._changes:
            await self.connection.execute(_WIDEN, list(map(asdict, self._changes.values())))


_c = shelves.c
_oldest, _created, _updated = (
    bindparam(name, type_=_c.weight.type) for name in ("oldest", "created", "updated")
)
_WIDEN = (
    shelves.update()
    .where(_c.id == bindparam("shelf"))
    .values(
        weight=_c.weight + bindparam("added"),
        oldest_us=case((_c.oldest_us > _oldest, _oldest), else_=_c.oldest_us),
        created_us=case((_c.created_us < _created, _created), else_=_c.created_us),
        updated_us=case((_c.updated_us < _updated, _updated), else_=_c.updated_us),
    )
)
