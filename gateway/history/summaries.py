"""Folds the turns behind the cut into a conversation's summary, through the usual metered path."""

import logging

import msgspec

from gateway.core.ask import Ask
from gateway.core.conversation import Conversation, Summary, SummaryOrder, handle_of
from gateway.core.counting import PER_MESSAGE, CountText, clip
from gateway.core.errors import GatewayError, StoreUnavailable
from gateway.core.messages import Record, spoken, text_of
from gateway.core.tenants import Caller
from gateway.history.prompt import SUMMARY_HEADING
from gateway.store.commits import SummaryWrite, TextWrite
from gateway.store.turns import PAGE, Loaded
from gateway.turn.call import Call
from gateway.turn.client import Client
from gateway.turn.memory import Memory
from gateway.turn.pipeline import run
from gateway.upstream.failures import ProviderError
from gateway.worker.services import Services, new_request_id

log = logging.getLogger("gateway")

_MOST_TOKENS_PER_PIECE = 32_000
_ROOM_TO_THINK = 2048  # a reasoning model spends part of its allowance before it writes


async def summarise(services: Services, tenant: str, handle: str) -> None:
    """Work until the summary reaches the cut. After a failure, a later turn asks again."""
    conversations, scale = services.store.conversations, 1.0
    while True:
        known = (await conversations.read(tenant, handle)).conversation
        order = known and known.summary_order
        if (
            not known
            or not order
            or known.summarised >= (target := min(order.target, known.length))
        ):
            return None
        loaded = await conversations.read(
            tenant, handle, known.summarised, min(target, known.summarised + 4 * PAGE)
        )
        if (
            not loaded.conversation
            or loaded.conversation.summarised != known.summarised
            or not loaded.tail
        ):
            continue
        try:
            caller = await services.directory.acting_for(tenant, order.key_id)
            if caller.settings.suspended:
                return None
            fold = await _Fold.of(services, caller, loaded, loaded.conversation, order, scale)
            calls = await run(fold, Client())
        except StoreUnavailable:
            raise
        except GatewayError as error:
            if isinstance(error, ProviderError) and error.is_overflow and scale > 0.1:
                scale /= 2
                continue
            return _failed(services, tenant, f"HTTP {error.status}")
        if calls[-1].text_result == "none":
            return _failed(services, tenant, "it came back empty")
        if calls[-1].text_result not in ("stored", "replaced"):
            return None


def _failed(services: Services, tenant: str, why: str) -> None:
    services.metrics.summary_failures.inc()
    log.warning("A summary for tenant %s failed (%s). The old one stays.", tenant, why)


class _Fold(Memory):
    """One summary call: the summary so far and the next piece of the backlog."""

    _conversation: Conversation
    _max_tokens: int
    _stop: int

    @classmethod
    async def of(
        cls,
        services: Services,
        caller: Caller,
        loaded: Loaded,
        conversation: Conversation,
        order: SummaryOrder,
        scale: float,
    ) -> "_Fold":
        ask = Ask(
            "chat", new_request_id(), order.model, {}, user=conversation.user, is_summary=True
        )
        fold = cls(services, caller, ask)
        count = await services.tokenizer.counter_for(fold.routes[0].upstream_model)
        window = min(route.context_window or 10**9 for route in fold.routes)
        fold.loaded, fold.conversation_id, fold._conversation = (
            loaded,
            conversation.id,
            conversation,
        )
        fold._max_tokens = (
            min(order.max_tokens, window // 4) - count(SUMMARY_HEADING) - PER_MESSAGE - 1
        )
        ask.max_output = max(1, min(order.max_tokens + _ROOM_TO_THINK, window // 4))

        words = max(10, fold._max_tokens // 2)
        instructions = f"{caller.history.summary_prompt}\nUse at most {words} words."
        so_far = clip(conversation.summary.text, window // 4, count) or "(none yet)"
        opening = f"Summary so far:\n{so_far}\n\nNew messages:\n"
        room = min(
            _MOST_TOKENS_PER_PIECE, window - ask.max_output - count(instructions + opening) - 20
        )
        lines = _lines(loaded.tail, int(room * 0.9 * scale), count)
        fold._stop = conversation.summarised + len(lines)
        ask.messages = [
            {"role": "system", "content": instructions},
            {"role": "user", "content": opening + "".join(lines)},
        ]
        return fold

    async def writes(self, call: Call) -> tuple[TextWrite, list[Record]]:
        conversation = self._conversation
        write = self._text_write(call, handle_of(conversation.id), conversation.created_us)
        said = call.reply.messages() if call.outcome == "ok" else []
        if said and (text := clip(text_of(said[0]).strip(), self._max_tokens, self.count)):
            summary = Summary(text, self.count(SUMMARY_HEADING + text) + PER_MESSAGE + 1)
            value = msgspec.json.encode(summary).decode()
            write.summary = SummaryWrite(
                conversation.edits, conversation.summarised, self._stop, value
            )
        return write, []


def _lines(records: list[Record], tokens: int, count: CountText) -> list[str]:
    """One line for each of the records that fit. The first always has one, cut short if need be."""
    lines: list[str] = []
    for record in records:
        text = spoken(record.message)
        if record.tokens > tokens:
            if lines:
                break
            text = clip(text, tokens, count)
        lines.append(f"{record.role}: {text}\n" if text else "")
        tokens -= record.tokens
    return lines
