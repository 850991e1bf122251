"""Brings back the messages behind the cut that best match the question."""

import asyncio

from gateway.core.conversation import handle_of
from gateway.core.recall import POSTING, Postings, query_of, rank
from gateway.core.turn import Turn
from gateway.history.quotation import best_first, postings_of, quote
from gateway.history.thread import Thread
from gateway.store.store import Store

_MOST_UNINDEXED = 2000


async def recall(
    store: Store, turn: Turn, thread: Thread, question: str, first: int, tokens: int
) -> str:
    """`first` is the oldest message that the prompt already holds."""
    tenant, user = turn.caller.tenant, turn.request.user or thread.conversation.user
    user = user if turn.settings.recall_scope == "user" else ""
    query = query_of(question)
    if not query or not (first or user):
        return ""
    handle = handle_of(thread.home.id)
    ends, postings = await store.index.search(tenant, handle, user, query)
    indexed = min(ends.get(handle, 0), thread.keep)
    ends[handle] = thread.start + len(thread.records)
    messages, ends[handle] = sum(ends.values()), first
    if thread.keep < thread.home.length:
        _keep_before(postings, handle, indexed)

    # A transcript that has just arrived is searched here, since the index has yet to see it.
    start = max(indexed, thread.start, first - _MOST_UNINDEXED)
    if unindexed := thread.records[start - thread.start : max(0, first - thread.start)]:
        fresh = await asyncio.to_thread(postings_of, unindexed, start)
        for term in fresh.keys() & query:
            lists = postings.setdefault(term, {})
            lists[handle] = lists.get(handle, b"") + fresh[term]

    scores = rank(postings, messages, ends, most=min(400, 20 + tokens // 16))
    at_hand = {
        p: thread.records[p[1] - thread.start]
        for p in scores
        if p[0] == handle and p[1] >= thread.start
    }
    records = at_hand | await store.index.pick(tenant, [p for p in scores if p not in at_hand])
    known = {record.digest for record in thread.records[first - thread.start :]}
    ranked = []
    for place, record in best_first(scores, records, query):
        if record.digest not in known:
            known.add(record.digest)
            ranked.append((place, record))
    return quote(ranked, query, tokens, turn.count)


def _keep_before(postings: Postings, handle: str, position: int) -> None:
    for lists in postings.values():
        if handle in lists:
            kept = sum(entry[0] < position for entry in POSTING.iter_unpack(lists[handle]))
            lists[handle] = lists[handle][: kept * POSTING.size]
