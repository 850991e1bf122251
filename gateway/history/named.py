"""Requests that name their conversation: which of their messages are new to it."""

from dataclasses import replace

from gateway.core.conversation import Conversation
from gateway.core.messages import chain
from gateway.core.turn import Turn
from gateway.formats.records import title_of
from gateway.history.lineage import one_off
from gateway.history.reconcile import reconcile, reconcile_by_hash
from gateway.history.thread import Thread, continued, reach_back
from gateway.store.store import Store
from gateway.store.turns import Loaded

_SILENT_SLACK = 64  # silent records that a resent transcript may leave out


async def named_thread(store: Store, turn: Turn, loaded: Loaded) -> Thread:
    request, tenant, incoming = turn.request, turn.caller.tenant, turn.incoming
    conversation = loaded.conversation or Conversation(id=request.conversation)
    conversation.check_user(request.user)
    if not request.is_preview:
        conversation.check_active()
    length = conversation.length
    thread = continued(conversation, turn.pinned or conversation.pinned, loaded.tail, [])
    outcome = reconcile_by_hash(request.mode, incoming, length, conversation.head)
    if outcome is None:
        if thread.start and not any(record.role == "assistant" for record in thread.records):
            thread = await reach_back(store, tenant, thread, 0)
        stop = min(length, len(incoming) + _SILENT_SLACK)
        opening = thread.records[:stop]
        if thread.start:
            opening = await store.conversations.records(tenant, conversation, 0, stop)
        outcome = reconcile(request.mode, incoming, length, opening, thread.records)
        if outcome.side_call:
            return one_off(turn, stored=False)
        if outcome.keep < length:
            kept, fields = opening[: outcome.keep], {}
            if conversation.title == title_of(opening):  # unless someone renamed it
                fields["title"] = title_of([*kept, *incoming[outcome.skip :]])
            thread = replace(
                thread,
                records=kept,
                start=0,
                keep=outcome.keep,
                kept_head=chain(kept),
                kept_tokens=sum(record.tokens for record in kept),
                fields=fields,
            )
    asked = incoming[outcome.skip :]
    # A greeting alone does not say where the new messages belong; a tool result does.
    is_anchored = any(record.role != "assistant" for record in incoming[: outcome.skip])
    is_anchored |= bool(incoming) and incoming[-1].role == "tool"
    return replace(thread, records=thread.records + asked, asked=asked, is_anchored=is_anchored)
