"""Requests that name no conversation: which stored one they go on from, if any.

A resent transcript is known by the hash of its last exchange, and a Responses call by its
`previous_response_id`. The first request to continue a conversation adds to it; others fork.
"""

from dataclasses import dataclass

from gateway.core.conversation import Conversation, handle_of
from gateway.core.errors import GatewayError, not_found
from gateway.core.messages import Record, chain
from gateway.history.thread import Thread
from gateway.store.conversations import new_conversation_id
from gateway.store.turns import Seen
from gateway.turn.memory import Memory


@dataclass(slots=True)
class Lineage:
    parent: str = ""  # a conversation's id
    length: int = 0  # how many messages lead up to the request's new ones
    head: str = ""  # their hash, if the request resent them
    seen: Seen | None = None
    pinned: list[Record] | None = None  # those of the previous response


async def find_lineage(memory: Memory, recognise: bool) -> Lineage:
    ask, store, tenant = memory.ask, memory.services.store, memory.caller.tenant
    if ask.previous_response:
        found = await store.responses.find(tenant, ask.previous_response)
        if not found or not found.conversation.is_open_to(ask.user):
            raise _no_previous_response(memory)
        found.conversation.check_active()
        return Lineage(found.conversation.id, found.end, pinned=found.saved.pinned)
    said = memory.said if recognise else []
    length = next((i for i in range(len(said), 0, -1) if said[i - 1].role == "assistant"), 0)
    head = chain(said[:length])
    seen = await store.turns.seen(tenant, exchange_hash(head, ask.user)) if length else None
    return Lineage(seen.conversation if seen else "", length, head, seen)


def exchange_hash(head: str, user: str) -> str:
    return handle_of(head + user)


async def unnamed_thread(memory: Memory, lineage: Lineage) -> Thread:
    ask, loaded, seen, at = memory.ask, memory.loaded, lineage.seen, lineage.length
    if not (seen or ask.previous_response):
        return one_off(memory, stored=memory.api == "responses")
    parent = loaded.conversation
    if parent and seen and parent.user != ask.user:
        parent = None
    new = memory.said[at:] if seen else memory.said
    if (
        parent
        and (loaded.claimed or ask.mode == "read")
        and (parent.length == at and lineage.head in ("", parent.head))
        and (parent.kind != "named" and parent.status == "active")
    ):
        thread = Thread(memory.services.store, memory.caller.tenant, parent, loaded.tail)
        thread.is_exclusive = True
    else:
        thread = _new_thread(memory)
        if not (parent and await thread.branch_from(parent, at, lineage.head)):
            if not seen:
                raise _no_previous_response(memory)
            new = memory.said
            thread.adopt(new[at - 1], seen)
    thread.add(new)
    thread.pinned = memory.pinned or lineage.pinned or []
    return thread


def one_off(memory: Memory, *, stored: bool) -> Thread:
    thread = _new_thread(memory)
    thread.add(memory.said)
    thread.pinned, thread.is_whole, thread.is_kept = memory.pinned, True, stored
    return thread


def _new_thread(memory: Memory) -> Thread:
    conversation = Conversation(id=new_conversation_id(), kind="unnamed")
    return Thread(memory.services.store, memory.caller.tenant, conversation, [])


def _no_previous_response(memory: Memory) -> GatewayError:
    return not_found("previous response", memory.ask.previous_response, "previous_response_id")
