"""Reading, changing and erasing stored conversations."""

import secrets
from collections.abc import AsyncIterator
from typing import Any, Literal

import msgspec

from gateway.core.conversation import Conversation, Status, handle_of
from gateway.core.errors import GatewayError, invalid
from gateway.core.messages import Record, spoken, title_of
from gateway.core.terms import terms_of
from gateway.store.codec import (
    decode_conversation,
    decode_records,
    encode_fields,
    encode_record,
    user_handle,
)
from gateway.store.commits import TextWrite
from gateway.store.keys import key
from gateway.store.link import Link
from gateway.store.turns import PAGE, Loaded

Part = Literal["messages", "replaced"]


def new_conversation_id() -> str:
    return "conv_" + secrets.token_hex(16)


class ConversationChanged(GatewayError):
    def __init__(self) -> None:
        message = "The conversation was edited or deleted while it was being read. Try again."
        super().__init__(409, message, "conversation_changed")


class Conversations:
    def __init__(self, link: Link, marker_ttl_s: int) -> None:
        self._link = link
        self._marker_ttl_s = marker_ttl_s

    async def read(
        self, tenant: str, handle: str, start: int = 0, stop: int = 0, part: Part = "messages"
    ) -> Loaded:
        at_us, fields, blobs = await self._link.run("read", tenant, handle, part, start, stop)
        return Loaded(int(at_us), decode_conversation(fields), decode_records(blobs))

    async def records(
        self, tenant: str, known: Conversation, start: int, stop: int, part: Part = "messages"
    ) -> list[Record]:
        """Records of the conversation as it is in `known`, a page at a time."""
        records: list[Record] = []
        for first in range(start, stop, 4 * PAGE):
            last = min(stop, first + 4 * PAGE)
            _, now, page, _ = await self.read(tenant, handle_of(known.id), first, last, part)
            if now is None or (now.created_us, now.rewinds) != (known.created_us, known.rewinds):
                raise ConversationChanged
            records += page
        return records

    async def page(
        self, tenant: str, most: int, after: str = "", user: str = "", status: Status | None = None
    ) -> list[Conversation]:
        owner, cursor = user_handle(user) or "all", handle_of(after) if after else ""
        found = await self._link.run("list", tenant, owner, cursor, most, *_statuses(status))
        if found is None:
            raise invalid("after", f"no conversation {after!r} was found")
        return list(filter(None, map(decode_conversation, found)))

    async def each(self, tenant: str, user: str = "") -> AsyncIterator[Conversation]:
        after = ""
        while page := await self.page(tenant, 100, after, user):
            for conversation in page:
                yield conversation
            after = page[-1].id

    async def count(self, tenant: str, user: str = "", status: Status | None = None) -> int:
        owner = user_handle(user) or "all"
        listings = (key("listing", tenant, owner, each) for each in _statuses(status))
        return sum([await self._link.command("ZCARD", listing) for listing in listings])

    async def add(self, tenant: str, write: TextWrite, records: list[Record]) -> int:
        """Returns the position of the first record."""
        blobs = map(encode_record, records)
        start = await self._link.run("add_items", tenant, msgspec.json.encode(write), *blobs)
        if start is None:
            raise ConversationChanged
        return int(start)

    async def update(self, tenant: str, known: Conversation, **fields: Any) -> Conversation:
        changes = encode_fields(**fields)
        flat = await self._link.run(
            "update", tenant, handle_of(known.id), known.created_us, *changes
        )
        if not (updated := decode_conversation(flat or [])):
            raise ConversationChanged
        return updated

    async def delete_records(
        self, tenant: str, known: Conversation, placed: list[tuple[int, Record]]
    ) -> None:
        state = (handle_of(known.id), known.created_us, known.rewinds)
        for position, record in placed:
            blank = encode_record(msgspec.structs.replace(record, message={}, tokens=0))
            traces = (str(record.tokens), title_of([record]), *terms_of(spoken(record.message)))
            if not await self._link.run("delete_item", tenant, *state, position, blank, *traces):
                raise ConversationChanged

    async def delete(self, tenant: str, conversation_id: str) -> bool:
        handle = handle_of(conversation_id)
        return bool(await self._link.run("delete", tenant, handle, self._marker_ttl_s))

    async def erase_user(self, tenant: str, user: str) -> int:
        """Returns how many conversations were erased."""
        total, more = 0, True
        while more:
            erased, more = await self._link.run(
                "erase_user", tenant, handle_of(user), self._marker_ttl_s
            )
            total += erased
        return total

    async def erase_tenant(self, tenant: str) -> None:
        cursor = await self._link.run("erase_tenant", tenant, 0, self._marker_ttl_s)
        while cursor != b"0":
            cursor = await self._link.run("erase_tenant", tenant, cursor, self._marker_ttl_s)


def _statuses(status: Status | None) -> list[Status]:
    return [status] if status else ["active", "archived"]
