"""A turn's memory when history is on: finds its conversation, and says what the commit adds."""

import secrets

import msgspec

from gateway.core.conversation import Conversation, Kind, SavedResponse, SummaryOrder, handle_of
from gateway.core.errors import StoreUnavailable, invalid, not_found
from gateway.core.jsontext import encode
from gateway.core.messages import Record, chain, record_of, title_of
from gateway.core.render import ends_in_stray_result
from gateway.core.settings import History as Settings
from gateway.core.tenants import narrowed
from gateway.store.codec import encode_fields
from gateway.store.commits import SeenWrite, TextWrite, TurnWrite
from gateway.store.responses import item_ids
from gateway.store.turns import EarlierAttempt, Seen
from gateway.turn.call import Call
from gateway.turn.client import Client
from gateway.turn.memory import Memory, Overflow, Prompt
from gateway.turn.prompt import build_prompt
from gateway.turn.thread import Thread
from gateway.turn.tokenizer import count_records
from gateway.upstream.routes import Route

_HOUR_MS = 3_600_000


class History(Memory):
    thread: Thread
    # The conversation that an unnamed request or a previous_response_id goes on from, and where.
    _parent = ""
    _parent_length = 0
    _seen: Seen | None = None
    _opening_hash = ""
    _inherited_pinned: list[Record] | None = None

    @property
    def _stores(self) -> bool:
        return self.ask.mode != "read"

    async def load(self, client: Client) -> EarlierAttempt | None:
        ask, tenant, unrecorded = self.ask, self.caller.tenant, self.services.unrecorded
        await self._read_request()
        self.settings = narrowed(self.caller.history, ask.overrides)
        if not ask.conversation:
            await self._find_parent()
            if not (self._parent or self._seen or ask.idempotency_key or self.api == "responses"):
                return None
        handle = handle_of(ask.conversation or self._parent)
        loading = self._loading(handle)
        loading.from_summary = self.settings.strategy == "summary"
        if self._stores and ask.conversation:
            self._keep_attempt(handle, int(self.services.config.retention.retry_s * 1000))
            if (
                ask.is_retry
                and not loading.replay_from
                and not unrecorded.covers(tenant, ask.conversation)
            ):
                loading.replay_from = handle
        elif self._stores and self._parent:
            loading.claim_at = self._parent_length
        if self._stores:
            loading.min_ttl_ms = min(_HOUR_MS, lifetime_ms(self.settings, "unnamed") or _HOUR_MS)
        try:
            earlier = await self._begin(loading, client)
        except StoreUnavailable:
            if ask.conversation and not ask.is_retry:
                unrecorded.note(tenant, ask.conversation)
            raise
        unrecorded.forget(tenant, ask.conversation)
        if self.loaded.claimed:
            self._keep_attempt(handle, 0)
        return earlier

    async def _find_parent(self) -> None:
        ask, store, tenant = self.ask, self.services.store, self.caller.tenant
        if ask.previous_response:
            found = await store.responses.find(tenant, ask.previous_response)
            if not found or (ask.user and found.conversation.user not in ("", ask.user)):
                raise not_found("previous response", ask.previous_response, "previous_response_id")
            found.conversation.check_active()
            self._parent, self._parent_length = found.conversation.id, found.end
            self._inherited_pinned = found.saved.pinned
        elif self.settings.unnamed_ttl_hours:
            replies = (
                i for i in reversed(range(len(self.said))) if self.said[i].role == "assistant"
            )
            self._parent_length = next(replies, -1) + 1
            self._opening_hash = chain(self.said[: self._parent_length])
            if self._parent_length:
                self._seen = await store.turns.seen(tenant, self._exchange_hash(self._opening_hash))
                self._parent = self._seen.conversation if self._seen else ""

    async def reconcile(self) -> None:
        ask, stored = self.ask, self.loaded.conversation
        if ask.conversation:
            self.thread = thread = self._thread(
                stored or Conversation(id=ask.conversation), self.loaded.tail
            )
            thread.conversation.check_user(ask.user)
            if not ask.is_preview:
                thread.conversation.check_active()
            if await thread.reconcile(ask.mode, self.said):
                thread.pinned = self.pinned or thread.conversation.pinned
            else:  # a side call
                self.thread = thread = self._one_off(stored=False)
        else:
            self.thread = thread = await self._unnamed_thread(stored)
        await count_records(thread.asked, self.count)
        if thread.is_kept and (self._stores or thread.conversation.created_us):
            self.conversation_id = thread.conversation.id
        self.user = ask.user or thread.conversation.user
        if not thread.is_whole and ends_in_stray_result(thread.records, self.api):
            param = "messages" if self.api == "chat" else "input"
            raise invalid(
                param, "the last tool result answers no open tool call of this conversation"
            )
        if (
            not thread.records
            and not thread.pinned
            and not thread.start
            and ask.endpoint == "responses"
        ):
            raise invalid("input", "is required, since the conversation is empty")

    async def _unnamed_thread(self, parent: Conversation | None) -> Thread:
        ask, at = self.ask, self._parent_length
        if not (self._seen or ask.previous_response):
            return self._one_off(stored=self.api == "responses")
        if not self._parent or (parent and self._seen and parent.user != ask.user):
            parent = None
        if ask.previous_response and not parent:
            raise not_found("previous response", ask.previous_response, "previous_response_id")
        new = self.said[at:] if self._seen else self.said
        is_next = self.loaded.claimed or not self._stores
        if (
            parent
            and (is_next and parent.length == at)
            and (parent.kind != "named" and parent.status == "active")
            and (ask.previous_response or parent.head == self._opening_hash)
        ):
            thread = self._thread(parent, self.loaded.tail)
            thread.is_exclusive = True
        else:
            thread = self._thread(self._new_conversation(), [])
            if not (parent and await thread.branch_from(parent, at, self._opening_hash)):
                if not self._seen:
                    raise not_found(
                        "previous response", ask.previous_response, "previous_response_id"
                    )
                new = self.said
                thread.adopt(new[at - 1], self._seen)
        thread.add(new)
        thread.pinned = self.pinned or self._inherited_pinned or []
        return thread

    def _one_off(self, *, stored: bool) -> Thread:
        thread = self._thread(self._new_conversation(), [])
        thread.add(self.said)
        thread.pinned, thread.is_whole, thread.is_kept = self.pinned, True, stored
        return thread

    def _thread(self, conversation: Conversation, tail: list[Record]) -> Thread:
        return Thread(self.services.store, self.caller.tenant, conversation, tail)

    def _new_conversation(self) -> Conversation:
        return Conversation(id="conv_" + secrets.token_hex(16), kind="unnamed")

    async def fit(self, route: Route, overflow: Overflow | None) -> Prompt:
        return await build_prompt(self, self.thread, self.settings, route, overflow)

    async def writes(self, call: Call) -> tuple[TextWrite | None, list[Record]]:
        thread, conversation = self.thread, self.thread.conversation
        write = self._text_write(call, handle_of(conversation.id), conversation.created_us)
        if call.outcome not in ("ok", "cancelled") or not self._stores:
            return write, []
        replies = await self._reply_records(call)
        if not replies:
            return write, []
        if not self.ask.conversation and not self.ask.previous_response:
            write.seen = self._seen_write(call, replies)
        if not thread.is_kept:
            return write, []
        records = [*thread.inherited, *thread.asked, *replies]
        write.turn = turn = turn_write(
            thread, self._kind(), self.user, self.caller.history, records
        )
        turn.fields += self._cut_fields(call.prompt, turn)
        if self.api == "responses":
            document = {k: v for k, v in call.reply.document.items() if k != "output"}
            sizes = (len(thread.inherited), len(thread.asked), len(replies))
            saved = SavedResponse(self.ask.request_id, *sizes, thread.pinned, document)
            turn.response_id, turn.response = document["id"], encode(saved).decode()
        return write, records

    async def _reply_records(self, call: Call) -> list[Record]:
        messages = call.reply.messages()
        if not messages and call.outcome == "ok":
            messages = [{"role": "assistant", "content": ""}]
        replies = [record_of(message, self.api, self.at_ms) for message in messages]
        await count_records(replies, self.count)
        for record in replies:
            record.origin, record.model = call.route.provider.name, call.route.name
            record.request_id, record.incomplete = self.ask.request_id, call.outcome != "ok"
        for record in replies[-1:]:
            record.cost_nano_usd = call.cost or 0
        return replies

    def _kind(self) -> Kind:
        if self.ask.conversation:
            return "named"
        return "responses" if self.api == "responses" else self.thread.conversation.kind

    def _cut_fields(self, prompt: Prompt, turn: TurnWrite) -> list[str]:
        conversation, cut = self.thread.conversation, prompt.cut
        if cut is None:
            return []
        name = "cut" if self.settings == self.caller.history else "side_cut"
        is_fresh = self.thread.is_rewinding or not conversation.created_us
        changes: dict[str, object] = (
            {name: cut} if is_fresh or cut != getattr(conversation, name) else {}
        )
        if prompt.summary_share and cut.position:
            model = self.settings.summary_model or self.ask.model
            order = SummaryOrder(cut.position, prompt.summary_share, model, self.caller.key.id)
            if is_fresh or order != conversation.summary_order:
                changes["summary_order"] = order
            if cut.position > self.thread.summarised:
                turn.jobs.append(f"summary {handle_of(conversation.id)}")
        return encode_fields(**changes)

    def _seen_write(self, call: Call, replies: list[Record]) -> SeenWrite | None:
        ttl_ms = lifetime_ms(self.settings, "unnamed")
        if not ttl_ms:
            return None
        head = chain([*self.said[self._parent_length :], *replies], self._opening_hash)
        if self.thread.is_kept:
            seen = Seen(self.thread.conversation.id, call.route.provider.name, 0, 0)
        else:
            seen = Seen(
                "",
                call.route.provider.name,
                call.usage.prompt + call.usage.completion,
                call.cost or 0,
            )
            ttl_ms = min(ttl_ms, _HOUR_MS)
        return SeenWrite(self._exchange_hash(head), msgspec.json.encode(seen).decode(), ttl_ms)

    def _exchange_hash(self, head: str) -> str:
        return handle_of(head + self.ask.user)


def lifetime_ms(settings: Settings, kind: Kind) -> int:
    """How long an idle conversation is kept; 0 is for ever, or for unnamed ones not at all."""
    named = (settings.ttl_days or 0) * 24
    own = {
        "named": named,
        "unnamed": settings.unnamed_ttl_hours,
        "responses": settings.response_ttl_days * 24,
    }[kind]
    return int(min(own, named or own) * _HOUR_MS + 0.999)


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
