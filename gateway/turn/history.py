"""A turn's memory when history is on: its conversation, loaded, reconciled, fitted and added to."""

from gateway.core.conversation import Conversation, Kind, handle_of
from gateway.core.errors import StoreUnavailable, invalid
from gateway.core.messages import Record
from gateway.core.policy import HOUR_MS, lifetime_ms
from gateway.core.render import ends_in_stray_result
from gateway.core.tenants import narrowed
from gateway.history.lineage import Lineage, find_lineage, one_off, unnamed_thread
from gateway.history.prompt import build_prompt
from gateway.history.thread import Thread
from gateway.history.writes import add_cut, add_response, reply_records, seen_write, turn_write
from gateway.store.commits import TextWrite
from gateway.store.turns import EarlierAttempt, Loading
from gateway.turn.call import Call
from gateway.turn.client import Client
from gateway.turn.memory import Memory, Overflow, Prompt
from gateway.upstream.routes import Route
from gateway.worker.tokenizer import count_records


class History(Memory):
    thread: Thread
    _lineage: Lineage

    async def load(self, client: Client) -> EarlierAttempt | None:
        await self._read_request()
        self.settings = narrowed(self.caller.history, self.ask.overrides)
        return await (self._load_named if self.ask.conversation else self._load_unnamed)(client)

    async def _load_named(self, client: Client) -> EarlierAttempt | None:
        ask, tenant, unrecorded = self.ask, self.caller.tenant, self.services.unrecorded
        loading = self._loading_of(ask.conversation)
        if ask.mode != "read":
            self._keep_attempt(loading.handle, int(self.services.config.retention.retry_s * 1000))
            if ask.is_retry and not unrecorded.covers(tenant, ask.conversation):
                loading.replay_from = loading.replay_from or loading.handle
        try:
            earlier = await self._begin(loading, client)
        except StoreUnavailable:
            if not ask.is_retry:
                unrecorded.note(tenant, ask.conversation)
            raise
        unrecorded.forget(tenant, ask.conversation)
        return earlier

    async def _load_unnamed(self, client: Client) -> EarlierAttempt | None:
        self._lineage = lineage = await find_lineage(self, bool(self.settings.unnamed_ttl_hours))
        if not (lineage.seen or self.ask.idempotency_key or self.api == "responses"):
            return None  # a one-off, of which no text is kept
        loading = self._loading_of(lineage.parent)
        if lineage.parent and self.ask.mode != "read":
            loading.claim_at = lineage.length
        earlier = await self._begin(loading, client)
        if self.loaded.claimed:
            self._keep_attempt(loading.handle, 0)
        return earlier

    def _loading_of(self, conversation_id: str) -> Loading:
        loading = self._loading(handle_of(conversation_id))
        loading.from_summary = self.settings.strategy == "summary"
        if self.ask.mode != "read":
            loading.min_ttl_ms = min(HOUR_MS, lifetime_ms(self.settings, "unnamed") or HOUR_MS)
        return loading

    async def reconcile(self) -> None:
        ask = self.ask
        if ask.conversation:
            self.thread = thread = await self._named_thread()
        else:
            self.thread = thread = await unnamed_thread(self, self._lineage)
        await count_records(thread.asked, self.count)
        if thread.is_kept and (ask.mode != "read" or thread.conversation.created_us):
            self.conversation_id = thread.conversation.id
        self.user = ask.user or thread.conversation.user
        param = "messages" if self.api == "chat" else "input"
        if not thread.is_whole and ends_in_stray_result(thread.records, self.api):
            raise invalid(param, "the last tool result answers no open tool call")
        if not (thread.records or thread.pinned or thread.start):
            raise invalid(param, "is required, since the conversation is empty")

    async def _named_thread(self) -> Thread:
        conversation = self.loaded.conversation or Conversation(id=self.ask.conversation)
        conversation.check_user(self.ask.user)
        if not self.ask.is_preview:
            conversation.check_active()
        thread = Thread(self.services.store, self.caller.tenant, conversation, self.loaded.tail)
        if not await thread.reconcile(self.ask.mode, self.said):
            return one_off(self, stored=False)  # a side call
        thread.pinned = self.pinned or conversation.pinned
        return thread

    async def fit(self, route: Route, overflow: Overflow | None) -> Prompt:
        return await build_prompt(self, self.thread, self.settings, route, overflow)

    async def writes(self, call: Call) -> tuple[TextWrite | None, list[Record]]:
        ask, thread, conversation = self.ask, self.thread, self.thread.conversation
        # By the name given, so that a side call's cached reply goes when that chat is deleted.
        handle = handle_of(ask.conversation or conversation.id)
        write = self._text_write(call, handle, conversation.created_us)
        has_text = call.outcome in ("ok", "cancelled") and ask.mode != "read"
        if not has_text or not (replies := await reply_records(call)):
            return write, []
        if not ask.conversation and not ask.previous_response:
            write.seen = seen_write(call, thread, self._lineage, replies)
        if not thread.is_kept:
            return write, []
        if thread.inherited:
            write.parent = handle_of(self._lineage.parent)
        records = [*thread.inherited, *thread.asked, *replies]
        write.turn = turn_write(thread, self._kind(), self.user, self.caller.history, records)
        add_cut(write.turn, call, thread, self.settings)
        if self.api == "responses":
            add_response(write.turn, call, thread, len(replies))
        return write, records

    def _kind(self) -> Kind:
        if self.ask.conversation:
            return "named"
        return "responses" if self.api == "responses" else self.thread.conversation.kind
