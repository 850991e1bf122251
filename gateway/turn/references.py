"""Replaces `item_reference` inputs with the tenant's own stored items. None goes upstream."""

from gateway.core.ask import Ask
from gateway.core.conversation import handle_of
from gateway.core.errors import not_found
from gateway.core.items import items_of, place_in
from gateway.core.jsontext import Json
from gateway.store.store import Store


async def resolve_references(store: Store, tenant: str, ask: Ask) -> list[Json]:
    return [
        await referenced_item(store, tenant, item["id"], ask.conversation, ask.user)
        if item.get("type") == "item_reference"
        else item
        for item in ask.messages
    ]


async def referenced_item(
    store: Store, tenant: str, item_id: str, conversation_id: str, user: str
) -> Json:
    place = place_in(item_id)
    handle = handle_of(conversation_id) if place else await store.responses.home_of(tenant, item_id)
    if handle:
        position = (
            place.position
            if place
            else (await store.responses.positions_of(tenant, handle, [item_id])).get(item_id)
        )
        if position is not None:
            _, conversation, records, _ = await store.conversations.read(
                tenant, handle, position, position + 1
            )
            if conversation and records and (not user or conversation.user in ("", user)):
                for item in items_of(records[0], position, keep_id=not place):
                    if item["id"] == item_id:
                        return (
                            {k: v for k, v in item.items() if k != "id"}
                            if place
                            else records[0].message
                        )
    raise not_found("item", item_id, "input")
