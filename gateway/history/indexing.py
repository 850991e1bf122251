"""Brings a conversation's recall index up to date with its messages."""

import asyncio

from gateway.core.recall import postings_of
from gateway.worker.services import Services

_BATCH = 200


async def index(services: Services, tenant: str, handle: str) -> None:
    store = services.store
    while known := (await store.conversations.read(tenant, handle)).conversation:
        indexed, unindexed = known.indexed, known.unindexed
        # Replaced messages leave first, so that no stale posting ends up below `indexed`.
        is_removal = unindexed < known.replaced
        if is_removal:
            loaded = await store.conversations.read(
                tenant, handle, unindexed, unindexed + _BATCH, "replaced"
            )
            unindexed += len(loaded.tail)
        elif indexed < known.length:
            loaded = await store.conversations.read(tenant, handle, indexed, indexed + _BATCH)
            indexed += len(loaded.tail)
        else:
            return
        if sum(record.tokens for record in loaded.tail) > 2000:
            postings = await asyncio.to_thread(postings_of, loaded.tail, known.indexed)
        else:
            postings = postings_of(loaded.tail, known.indexed)
        postings = dict.fromkeys(postings, b"") if is_removal else postings
        await store.index.write(tenant, known, indexed, unindexed, postings)
