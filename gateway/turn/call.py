"""One provider call: what it was admitted with, how it went, and what it cost."""

from typing import Literal

from gateway.core.counting import countable
from gateway.core.errors import GatewayError
from gateway.core.jsontext import encode
from gateway.core.money import Rates, Usage
from gateway.core.periods import day_period, month_period
from gateway.core.replies.base import EmbeddingsReply, Reply
from gateway.core.replies.chat import ChatReply
from gateway.core.replies.responses import ResponsesReply
from gateway.store.spend import Budget, Payer, Rate
from gateway.turn.memory import Memory, Prompt
from gateway.upstream.routes import Route
from gateway.worker.tokenizer import count_all

# ok: served whole. cancelled: the client left. broken: served in part. failed: not served.
Outcome = Literal["ok", "cancelled", "broken", "failed"]

_REPLIES: dict[str, type[Reply]] = {
    "chat": ChatReply,
    "responses": ResponsesReply,
    "embeddings": EmbeddingsReply,
}


class Call:
    def __init__(self, memory: Memory, route: Route, prompt: Prompt, number: int) -> None:
        self.memory = memory
        self.services = services = memory.services
        self.caller = caller = memory.caller
        self.ask = ask = memory.ask
        self.route = route
        self.prompt = prompt
        self.number = number
        self.id = f"{ask.request_id}.{number}"
        today = services.today()
        self.payer = Payer(
            day=day_period(today),
            month=month_period(today),
            day_ttl_s=(services.config.retention.daily_counter_days + 2) * 86_400,
            kind="summary" if ask.is_summary else ask.endpoint,
            model=route.name,
            user=memory.user,
            key=caller.key.id,
        )
        self.reply = _REPLIES[ask.endpoint](ask, route.rates, caller.settings.show_cost)
        if isinstance(self.reply, ResponsesReply):
            self.reply.identity = memory.response_fields()
        self.headers: dict[str, str] = {}
        # From admission
        self.allowance: int | None = None
        self.budgets: list[Budget] = []
        self.rates: list[Rate] = []
        # From forwarding. Until the provider is heard from, it may be at work on the prompt.
        self.outcome: Outcome = "cancelled"
        self.error: GatewayError | None = None
        self.upstream_s = 0.0
        self.streamed = False
        self.broke_off = False  # a plain reply that began and did not end
        # From pricing
        self.usage = Usage()
        self.applied: Rates | None = None
        self.cost: int | None = 0  # None when the model has no known price
        self.body = b""  # the priced reply, as a plain call and its retries get it
        self.text_result = ""  # from the commit

    async def price(self) -> None:
        reply = self.reply
        if self.streamed:
            reply.assemble()
        usage = reply.usage()
        if usage is None and self.outcome == "failed":
            return
        self.usage = usage or await self._estimate()
        if usage and reply.wrote_since_usage and not reply.finished:
            usage.completion = max(usage.completion, (await self._estimate()).completion)
            usage.estimated = True
        self.applied = reply.rates_for(self.usage.prompt)
        self.cost = self.applied.cost(self.usage) if self.applied else None
        reply.seal(self.usage, self.cost)
        self.body = encode(reply.document)

    async def _estimate(self) -> Usage:
        texts = [countable(message)[1] for message in self.reply.written()]
        return Usage(
            self.prompt.tokens, sum(await count_all(texts, self.memory.count)), estimated=True
        )
