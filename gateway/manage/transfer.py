"""Conversations as JSON Lines, one to a line, and back."""

import time
from collections.abc import AsyncIterator

import msgspec

from gateway.core.conversation import (
    Conversation,
    handle_of,
)
from gateway.core.exported import Exported, ExportedMessage, ExportedResponse, check_exported
from gateway.core.messages import Record, chain, record_of, title_of
from gateway.core.policy import lifetime_ms
from gateway.core.tenants import Caller
from gateway.store.conversations import ConversationChanged
from gateway.worker.services import Services
from gateway.worker.tokenizer import count_records

_SAME_FIELDS = [
    name
    for name in Exported.__struct_fields__[1:]
    if name not in ("pinned", "messages", "replaced", "responses")
]
_SAME_MESSAGE_FIELDS = ("at_ms", "cost_nano_usd", "origin", "request_id", "model", "incomplete")


async def export(services: Services, tenant: str, user: str) -> AsyncIterator[bytes]:
    conversations = services.store.conversations
    async for listed in conversations.each(tenant, user):
        conversation: Conversation | None = listed
        while conversation:
            try:
                yield msgspec.json.encode(await _exported(services, tenant, conversation)) + b"\n"
                break
            except ConversationChanged:
                conversation = (await conversations.read(tenant, handle_of(listed.id))).conversation


async def _exported(services: Services, tenant: str, conversation: Conversation) -> Exported:
    store = services.store
    messages = await store.conversations.records(tenant, conversation, 0, conversation.length)
    replaced = await store.conversations.records(
        tenant, conversation, 0, conversation.replaced, "replaced"
    )
    responses = await store.responses.all_of(tenant, conversation)
    return Exported(
        pinned=list(map(_exported_message, conversation.pinned)),
        messages=list(map(_exported_message, messages)),
        replaced=list(map(_exported_message, replaced)),
        responses={id_: ExportedResponse(*placed) for id_, placed in sorted(responses.items())},
        **{name: getattr(conversation, name) for name in _SAME_FIELDS},
    )


def _exported_message(record: Record) -> ExportedMessage:
    same = {name: getattr(record, name) for name in _SAME_MESSAGE_FIELDS}
    exported = ExportedMessage(record.message, record.api, record.tokens, **same)
    if not record.message:
        exported.role, exported.digest = record.role, record.digest
    return exported


async def import_one(services: Services, caller: Caller, exported: Exported, replace: bool) -> bool:
    """False if the id is taken and is not to be replaced. Spend is not booked again."""
    check_exported(exported)
    now_us = time.time_ns() // 1000
    pinned, messages, replaced = [
        await _records(services, entries, now_us // 1000)
        for entries in (exported.pinned, exported.messages, exported.replaced)
    ]
    conversation = Conversation(
        pinned=pinned,
        length=len(messages),
        head=chain(messages),
        stored_tokens=sum(record.tokens for record in messages),
        replaced=len(replaced),
        unindexed=len(replaced),
        **{name: getattr(exported, name) for name in _SAME_FIELDS},
    )
    if not conversation.created_us:  # written by hand, not exported
        conversation.created_us = conversation.updated_us = now_us
        conversation.title = conversation.title or title_of(messages)
    settings = caller.history
    jobs = [f"index {handle_of(conversation.id)}"] if settings.recall_tokens else []
    fallback_ms = lifetime_ms(settings, "responses")
    ttl_ms = lifetime_ms(settings, conversation.kind) or (
        fallback_ms if conversation.kind != "named" else 0
    )
    await services.store.spend.list_tenant(caller.tenant)
    imported = await services.store.imports.write(
        caller.tenant,
        conversation,
        messages,
        replaced,
        {id_: (entry.position, entry.saved) for id_, entry in exported.responses.items()},
        replace=replace,
        lifetimes_ms=(ttl_ms, fallback_ms),
        jobs=jobs,
    )
    for job in jobs:
        services.start_job(caller.tenant, job)
    return imported


async def _records(services: Services, entries: list[ExportedMessage], now_ms: int) -> list[Record]:
    records, uncounted = [], []
    for entry in entries:
        record = record_of(entry.message, entry.api)
        for name in _SAME_MESSAGE_FIELDS:
            setattr(record, name, getattr(entry, name))
        record.role, record.digest = entry.role or record.role, entry.digest or record.digest
        record.tokens, record.at_ms = entry.tokens or 0, entry.at_ms or now_ms
        records.append(record)
        if entry.tokens is None:
            uncounted.append(record)
    await count_records(uncounted, services.tokenizer.count)
    return records
