"""What a turn's commit adds to its conversation."""

import msgspec

from gateway.core.conversation import Kind, SavedResponse, SummaryOrder, handle_of
from gateway.core.jsontext import encode
from gateway.core.messages import Record, chain, record_of, title_of
from gateway.core.policy import HOUR_MS, lifetime_ms
from gateway.core.settings import History as Settings
from gateway.history.lineage import Lineage, exchange_hash
from gateway.history.thread import Thread
from gateway.store.codec import encode_fields
from gateway.store.commits import SeenWrite, TurnWrite
from gateway.store.responses import item_ids
from gateway.store.turns import Seen
from gateway.turn.call import Call
from gateway.worker.tokenizer import count_records


async def reply_records(call: Call) -> list[Record]:
    memory, messages = call.memory, call.reply.messages()
    if not messages and call.outcome == "ok":
        messages = [{"role": "assistant", "content": ""}]
    replies = [record_of(message, memory.api, memory.at_ms) for message in messages]
    await count_records(replies, memory.count)
    for record in replies:
        record.origin, record.model = call.route.provider.name, call.route.name
        record.request_id, record.incomplete = call.ask.request_id, call.outcome != "ok"
    for record in replies[-1:]:
        record.cost_nano_usd = call.cost or 0
    return replies


def turn_write(
    thread: Thread, kind: Kind, user: str, settings: Settings, records: list[Record]
) -> TurnWrite:
    conversation = thread.conversation
    turn = TurnWrite(
        id=conversation.id,
        kind=kind,
        user=user,
        title="" if conversation.title else title_of(records),
        ttl_ms=lifetime_ms(settings, kind),
        length=conversation.length,
        rewinds=conversation.rewinds,
        keep=thread.keep,
        kept_head=thread.kept_head,
        kept_tokens=thread.kept_tokens,
        asked=len(thread.asked),
        tokens=sum(record.tokens for record in records),
        asked_tokens=[record.tokens for record in thread.asked],
        anchored=thread.is_anchored,
        exclusive=thread.is_exclusive,
        fields=encode_fields(**thread.changed_fields()),
        item_ids=item_ids(records),
        item_ttl_ms=lifetime_ms(settings, "responses"),
    )
    if settings.recall_tokens or (thread.is_rewinding and conversation.indexed):
        turn.jobs.append(f"index {handle_of(conversation.id)}")
    return turn


def add_cut(turn: TurnWrite, call: Call, thread: Thread, settings: Settings) -> None:
    """Where the cut now is, and the summary that this calls for."""
    conversation, cut, share = thread.conversation, call.prompt.cut, call.prompt.summary_share
    if cut is None:
        return
    name = "cut" if settings == call.caller.history else "side_cut"
    is_fresh = thread.is_rewinding or not conversation.created_us
    if is_fresh or cut != getattr(conversation, name):
        turn.fields += encode_fields(**{name: cut})
    if share and cut.position:
        model = settings.summary_model or call.ask.model
        order = SummaryOrder(cut.position, share, model, call.caller.key.id)
        if is_fresh or order != conversation.summary_order:
            turn.fields += encode_fields(summary_order=order)
        if cut.position > thread.summarised:
            turn.jobs.append(f"summary {handle_of(conversation.id)}")


def add_response(turn: TurnWrite, call: Call, thread: Thread, answered: int) -> None:
    document = {name: value for name, value in call.reply.document.items() if name != "output"}
    sizes = (len(thread.inherited), len(thread.asked), answered)
    saved = SavedResponse(call.ask.request_id, *sizes, thread.pinned, document)
    turn.response_id, turn.response = document["id"], encode(saved).decode()


def seen_write(
    call: Call, thread: Thread, lineage: Lineage, replies: list[Record]
) -> SeenWrite | None:
    """The hash by which the next request of an unnamed chat will be recognised."""
    ttl_ms = lifetime_ms(call.caller.history, "unnamed")
    if not ttl_ms:
        return None
    head = chain([*call.memory.said[lineage.length :], *replies], lineage.head)
    origin, usage = call.route.provider.name, call.usage
    if thread.is_kept:
        seen = Seen(thread.conversation.id, origin, 0, 0)
    else:
        seen = Seen("", origin, usage.prompt + usage.completion, call.cost or 0)
        ttl_ms = min(ttl_ms, HOUR_MS)
    return SeenWrite(exchange_hash(head, call.ask.user), msgspec.json.encode(seen).decode(), ttl_ms)
