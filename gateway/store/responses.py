"""Stored responses, and the ids that providers and clients gave to items."""

import re
import secrets
from typing import NamedTuple

import msgspec

from gateway.core.conversation import Conversation, SavedResponse, handle_of
from gateway.core.messages import Record
from gateway.store.conversations import Conversations
from gateway.store.keys import key
from gateway.store.link import Link, as_mapping

_RESPONSE_ID = re.compile("resp_([0-9a-f]{24})[0-9a-f]{24}")


Placed = tuple[int, SavedResponse]  # with the position at which its turn's records begin


class FoundResponse(NamedTuple):
    conversation: Conversation
    saved: SavedResponse
    input: list[tuple[int, Record]]
    output: list[tuple[int, Record]]
    end: int


def new_response_id(conversation_id: str) -> str:
    """It carries its conversation's handle, so finding it takes no index."""
    return f"resp_{handle_of(conversation_id)}{secrets.token_hex(12)}"


def item_ids(records: list[Record]) -> dict[str, int]:
    return {
        handle_of(id_): offset
        for offset, record in enumerate(records)
        if record.api == "responses" and isinstance(id_ := record.message.get("id"), str)
    }


class Responses:
    def __init__(self, link: Link, conversations: Conversations) -> None:
        self._link = link
        self._conversations = conversations

    async def find(self, tenant: str, response_id: str) -> FoundResponse | None:
        match = _RESPONSE_ID.fullmatch(response_id)
        value = match and await self._link.command(
            "HGET", key("responses", tenant, match[1]), response_id
        )
        if not match or not value:
            return None
        position, saved = _decoded(value.decode())
        start = position + saved.inherited
        end = start + saved.asked + saved.answered
        _, conversation, records, _ = await self._conversations.read(tenant, match[1], start, end)
        if (
            not conversation
            or len(records) < end - start
            or records[-1].request_id != saved.request_id
        ):
            return None  # an edit has replaced it
        placed = list(enumerate(records, start))
        return FoundResponse(conversation, saved, placed[: saved.asked], placed[saved.asked :], end)

    async def forget(self, tenant: str, conversation: Conversation, response_id: str) -> int:
        """Returns how many responses the conversation still has."""
        name = key("responses", tenant, handle_of(conversation.id))
        await self._link.command("HDEL", name, response_id)
        return int(await self._link.command("HLEN", name))

    async def drop_pinned(self, tenant: str, conversation: Conversation, digest: str) -> None:
        """Each response keeps the pinned messages that it was made under."""
        for id_, (position, saved) in (await self.all_of(tenant, conversation)).items():
            kept = [record for record in saved.pinned if record.digest != digest]
            if len(kept) < len(saved.pinned):
                value = encoded_response(position, msgspec.structs.replace(saved, pinned=kept))
                await self._link.run(
                    "response_rewrite", tenant, handle_of(conversation.id), id_, value
                )

    async def all_of(self, tenant: str, conversation: Conversation) -> dict[str, Placed]:
        name = key("responses", tenant, handle_of(conversation.id))
        stored = as_mapping(await self._link.command("HGETALL", name))
        return {id_: _decoded(value) for id_, value in stored.items()}

    async def positions_of(self, tenant: str, handle: str, ids: list[str]) -> dict[str, int]:
        name = key("item_ids", tenant, handle)
        found = await self._link.command("HMGET", name, *map(handle_of, ids)) if ids else []
        return {id_: int(at) for id_, at in zip(ids, found, strict=True) if at is not None}

    async def home_of(self, tenant: str, item_id: str) -> str | None:
        """The handle of the conversation that last stored an item with this id."""
        handle = await self._link.command("GET", key("item", tenant, handle_of(item_id)))
        return handle.decode() if handle else None


def encoded_response(position: int, saved: SavedResponse) -> bytes:
    return b"%d %s" % (position, msgspec.json.encode(saved))


def _decoded(value: str) -> Placed:
    position, _, raw = value.partition(" ")
    return int(position), msgspec.json.decode(raw, type=SavedResponse)
