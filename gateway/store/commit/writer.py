"""Sends writes to Redis, by the rules in changes.py. A write of any size takes short scripts."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from gateway.core.conversation import Conversation
from gateway.core.errors import GatewayError, StoreUnavailable
from gateway.store.commit.changes import Basis, MessagesWrite, TextWrite, adapted
from gateway.store.commit.commits import Commit
from gateway.store.commit.long_writes import LongWrite
from gateway.store.commit.parcels import Parcel, abridged, blobs_of, parcel_of
from gateway.store.conversations.blobs import Blobs
from gateway.store.conversations.codec import decode_conversation
from gateway.store.conversations.media import StoredBlobs
from gateway.store.conversations.pages import PAGE_BYTES, ConversationChanged
from gateway.store.conversations.redis_reader import RedisReader
from gateway.store.conversations.staging import Staging, claim_items
from gateway.store.redis import Link

_MOST_TRIES = 20


class WriteResult(Struct, frozen=True):
    outcome: str  # stored, none, repeated, a Refusal, or unprepared
    start: int = 0  # the position of the first new record, for a write without a call
    now: Conversation | None = None  # what an unprepared write is to be prepared for


_Send = Callable[[Parcel], Awaitable[WriteResult]]


class ConversationWriter:
    def __init__(self, link: Link, reader: RedisReader, blobs: StoredBlobs) -> None:
        self._link, self._reader, self._stored_blobs = link, reader, blobs

    async def commit(
        self,
        tenant: str,
        commit: Commit,
        text: TextWrite | None = None,
        reply: bytes = b"",
        *,
        is_late: bool = False,
    ) -> str:
        """Records a provider call, once, and returns what became of its text.

        `reply` is kept for retries. A late commit is one that has waited on disk.
        """
        call: dict[str, object] = {"commit": commit, "text": text, "is_late": is_late}
        staging = None
        if text and len(reply) > PAGE_BYTES:
            staging = Staging(self._link, tenant, is_paid=True)
            await staging.add_reply(text.stamp.encode() + reply)
            reply, call["staged_reply"] = b"", staging.handle
        send = partial(self._run_commit, tenant, call, reply)
        if text and text.messages:
            result = await self._write(tenant, text, text.messages, send, is_paid=True)
        else:
            result = await send(None)
        if staging:
            await staging.discard()
        return result.outcome

    async def write(self, tenant: str, basis: Basis, write: MessagesWrite) -> int:
        """Changes messages without a provider call. Returns the position of the first new one."""
        send = partial(self._run_add_items, tenant)
        result = await self._write(tenant, TextWrite(basis), write, send, is_paid=False)
        if result.outcome != "stored":
            raise ConversationChanged
        return result.start

    async def _write(
        self, tenant: str, text: TextWrite, write: MessagesWrite, send: _Send, *, is_paid: bool
    ) -> WriteResult:
        blobs, handle = Blobs(), text.basis.handle
        write = await abridged(write, blobs)
        result = await send(parcel_of(text, write, blobs))
        if result.outcome != "unprepared":
            return result

        put = set[str]()
        for _ in range(_MOST_TRIES):
            now = result.now or Conversation(id=write.id)
            basis, write = adapted(text.basis, write, now)
            text = replace(text, basis=basis)
            parcel = parcel_of(text, write, blobs)
            staging = Staging(self._link, tenant, is_paid=is_paid, home=handle)
            await staging.add_blobs(blobs_of(write, blobs))
            long_write = LongWrite(
                self._reader, self._stored_blobs, staging, tenant, basis, write, now
            )
            result = await send(await long_write.prepared(parcel))
            put |= staging.blobs
            await staging.discard()
            if result.outcome == "unprepared":
                continue
            with suppress(GatewayError):  # the write is done, whatever happens here
                is_stored = result.outcome == "stored"
                unused = put - staging.blobs if is_stored else put
                await self._stored_blobs.release(tenant, handle, unused)
                if is_stored and staging.length:
                    await claim_items(self._link, tenant, handle, write.item_ttl_ms)
            return result
        raise StoreUnavailable("The conversation keeps changing under a long write. Try again.")

    async def _run_commit(
        self, tenant: str, call: dict[str, object], reply: bytes, parcel: Parcel | None
    ) -> WriteResult:
        """Only a call that changes messages has a parcel."""
        header = call | {"text": parcel.text, "payload": parcel.payload} if parcel else call
        packed, records = msgspec.msgpack.encode(header), parcel.records if parcel else ()
        return _result(await self._link.run("commit", tenant, packed, reply, *records))

    async def _run_add_items(self, tenant: str, parcel: Parcel) -> WriteResult:
        header = msgspec.msgpack.encode({"text": parcel.text, "payload": parcel.payload})
        return _result(await self._link.run("add_items", tenant, header, *parcel.records))


def _result(answer: bytes | int | list[bytes]) -> WriteResult:
    if isinstance(answer, list):
        return WriteResult("unprepared", now=decode_conversation(answer))
    if isinstance(answer, int):
        return WriteResult("stored", start=answer)
    return WriteResult(answer.decode())
