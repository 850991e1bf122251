"""What a turn knows of its past. This base class knows none: the request goes as it came.

It still answers a repeated Idempotency-Key. `History` adds conversations.
"""

import asyncio
import math
import time
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from gateway.core.ask import Ask
from gateway.core.conversation import Cut, handle_of
from gateway.core.counting import PER_REPLY, CountText, definitions, estimate
from gateway.core.errors import invalid
from gateway.core.jsontext import Json
from gateway.core.messages import Api, Record, record_of, split_pinned
from gateway.core.tenants import Caller
from gateway.history.references import resolve_references
from gateway.store.codec import user_handle
from gateway.store.commits import TextWrite
from gateway.store.responses import new_response_id
from gateway.store.turns import EarlierAttempt, Loaded, Loading
from gateway.turn.client import Client
from gateway.upstream.routes import Route
from gateway.worker.services import Services
from gateway.worker.tokenizer import count_all, count_records

if TYPE_CHECKING:
    from gateway.turn.call import Call


@dataclass(slots=True)
class Prompt:
    messages: list[Json]
    tokens: int
    parts: dict[str, int] = field(default_factory=dict)
    history_tokens: int = 0
    dropped_messages: int = 0
    trimmed_tokens: int = 0
    new_tokens: int = 0  # that no earlier prompt held: the last reply, and what follows it
    first: int = 0  # the position of the oldest stored message in it
    can_shrink: bool = False
    cut: Cut | None = None  # None on a fallback, which never moves the stored cut
    summary_share: int = 0


class Overflow(NamedTuple):
    """A prompt that the provider found too long, and how much of it would have fitted."""

    prompt: Prompt
    share: float


class Memory:
    def __init__(self, services: Services, caller: Caller, ask: Ask) -> None:
        self.services = services
        self.caller = caller
        self.ask = ask
        self.began = time.perf_counter()
        self.at_ms = int(time.time() * 1000)
        self.routes = services.routes.candidates(
            caller, ask.model, None if ask.is_summary else "model"
        )
        self.api: Api = "responses" if ask.endpoint == "responses" else "chat"
        self.count: CountText = estimate
        self.conversation_id = ""  # set if the turn belongs to a stored conversation
        self.user = ask.user
        self.loaded = Loaded(0, None, [])
        self.pinned: list[Record] = []
        self.said: list[Record] = []
        self.definition_tokens = 0
        self._mark = f"{ask.request_id} {ask.fingerprint} "
        self._attempts: dict[str, int] = {}

    async def load(self, client: Client) -> EarlierAttempt | None:
        """Returns the earlier attempt that this request repeats, once that has its reply."""
        await self._read_request()
        if self.ask.idempotency_key and self.ask.store:
            return await self._begin(self._loading(""), client)
        return None

    async def reconcile(self) -> None:
        await count_records(self.said, self.count)

    async def fit(self, route: Route, overflow: Overflow | None) -> Prompt:
        if self.ask.endpoint == "embeddings":
            return Prompt([], await self._count_inputs())
        records = self.pinned + self.said
        tokens = sum(record.tokens for record in records) + self.definition_tokens + PER_REPLY
        return Prompt([record.message for record in records], tokens)

    def response_fields(self) -> Json:
        """What a Responses reply says of the state behind it."""
        return {
            "id": new_response_id(self.conversation_id or self.ask.request_id),
            "store": self.ask.store and self.ask.mode not in ("off", "read"),
            "previous_response_id": self.ask.previous_response or None,
            "conversation": {"id": self.ask.conversation} if self.ask.conversation else None,
        }

    async def writes(self, call: "Call") -> tuple[TextWrite | None, list[Record]]:
        """What the call's commit writes besides its spend."""
        handle = self.ask.conversation and handle_of(self.ask.conversation)
        return (self._text_write(call, handle, 0) if self._attempts else None), []

    def committed(self, write: TextWrite) -> None:
        self._drop_attempts(list(write.attempts))
        for job in write.turn.jobs if write.turn else ():
            self.services.start_job(self.caller.tenant, job)

    async def release(self) -> None:
        if attempts := [(name, self._mark) for name in self._attempts]:
            self._drop_attempts(list(self._attempts))
            store = self.services.store
            # Not just after a failure, or the request would wait out a second timeout.
            await store.leases.give_up(self.caller.tenant, attempts, now=store.link.is_up_for(0.1))

    async def _read_request(self) -> None:
        ask, tokenizer = self.ask, self.services.tokenizer
        await self.services.store.commits.catch_up()
        self.count = await tokenizer.counter_for(self.routes[0].upstream_model)
        if self.api == "responses":
            ask.messages = await resolve_references(self.services.store, self.caller.tenant, ask)
        records = [record_of(message, self.api, self.at_ms) for message in ask.messages]
        self.pinned, self.said = split_pinned(records)
        await tokenizer.count_pinned(self.pinned, self.count)
        self.definition_tokens = await tokenizer.count_repeated(definitions(ask.body), self.count)

    def _loading(self, handle: str) -> Loading:
        ask = self.ask
        loading = Loading(
            handle=handle, mark=self._mark, lease_ms=self.services.store.leases.lease_ms
        )
        loading.fingerprint = ask.fingerprint
        if ask.idempotency_key and ask.store:
            loading.replay_from = "key-" + handle_of(ask.fingerprint + ask.idempotency_key)
            hours = self.services.config.retention.idempotency_hours
            self._keep_attempt(loading.replay_from, int(hours * 3_600_000))
        return loading

    async def _begin(self, loading: Loading, client: Client) -> EarlierAttempt | None:
        loading.attempts = list(self._attempts)
        pause_s = 0.02
        while isinstance(
            found := await self.services.store.turns.load(self.caller.tenant, loading),
            EarlierAttempt,
        ):
            if found.reply or client.gone:
                self._drop_attempts(loading.attempts)
                return found
            await asyncio.sleep(pause_s := min(0.25, pause_s * 1.5))
        self.loaded = found
        return None

    def _keep_attempt(self, name: str, reply_ttl_ms: int) -> None:
        # A reply kept for retries is text, so it must not outlive its conversation.
        ttl_days = self.caller.history.ttl_days or math.inf
        self._attempts[name] = math.ceil(min(reply_ttl_ms, ttl_days * 86_400_000))
        self.services.store.leases.of(self.caller.tenant).attempts.add((name, self._mark))

    def _drop_attempts(self, names: list[str]) -> None:
        live = self.services.store.leases.of(self.caller.tenant).attempts
        for name in names:
            self._attempts.pop(name, None)
            live.discard((name, self._mark))

    def _text_write(self, call: "Call", handle: str, created_us: int) -> TextWrite:
        return TextWrite(
            handle=handle,
            user_handle=user_handle(self.user),
            created_us=str(created_us),
            loaded_us=str(self.loaded.at_us or self.at_ms * 1000),
            mark=self._mark,
            attempts=dict(self._attempts) if call.outcome == "ok" else {},
            total_tokens=str(call.usage.prompt + call.usage.completion),
            cost_nano_usd=str(call.cost or 0),
        )

    async def _count_inputs(self) -> int:
        given = self.ask.body["input"]
        inputs = given if isinstance(given, list) else [given]
        if not all(isinstance(entry, str | int | list) for entry in inputs):
            raise invalid("input", "must hold texts, tokens or lists of tokens", "invalid_type")
        texts = [entry for entry in inputs if isinstance(entry, str)]
        tokens = sum(len(e) if isinstance(e, list) else 1 for e in inputs if not isinstance(e, str))
        return tokens + (await count_all([texts], self.count))[0]
