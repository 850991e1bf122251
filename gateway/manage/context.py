"""What a conversation's next turn would send, and why. Nothing is called or changed."""

from collections.abc import Mapping
from typing import Literal

import msgspec

from gateway.core.conversation import Conversation, Cut, handle_of
from gateway.core.errors import invalid
from gateway.core.jsontext import Json
from gateway.core.request import ModelRequest, read_overrides
from gateway.core.settings import History
from gateway.core.tenants import Caller
from gateway.formats.table import CONVERSING
from gateway.formats.writing import write_prompt
from gateway.history.conversation import in_conversation
from gateway.history.lineage import Lineage
from gateway.turn.prepare import prepare
from gateway.worker.services import Services, new_request_id

_REASONS = {
    "max_tokens": "the earlier turns passed the {tokens:,} tokens that max_tokens leaves for them",
    "max_messages": "the earlier turns passed max_messages ({messages:,})",
    "model_window": "the prompt passed the model's context window",
    "provider_overflow": "the provider found the prompt too long",
}


class CutView(msgspec.Struct):
    position: int
    first_sent: int
    summarised: int
    reason: str
    explanation: str


class ContextView(msgspec.Struct):
    conversation: str
    model: str
    strategy: str
    max_tokens: int | None
    context_window: int | None
    cut: CutView
    dropped_messages: int
    trimmed_tokens: int
    tokens: dict[str, int]
    messages: list[Json]
    object: Literal["conversation.context"] = "conversation.context"


async def next_context(
    services: Services,
    caller: Caller,
    conversation: Conversation,
    headers: Mapping[str, str],
    model: str | None,
    question: str | None,
) -> ContextView:
    model = model or await _last_model(services, caller, conversation)
    asked = {"role": "user", "content": question or ""}
    request = ModelRequest(
        "chat", new_request_id(), model, {}, [asked], conversation=conversation.id, mode="read"
    )
    request.overrides, request.is_preview = read_overrides(headers), True
    store, route = services.store, services.routes.named(caller, model)
    turn = await prepare(services, caller, request, route)
    lineage = Lineage(conversation.id)
    loaded = await store.conversations.read(caller.tenant, handle_of(conversation.id))
    source = await in_conversation(store, turn, lineage, loaded)
    prompt = await source.fit(route, None)
    wire = CONVERSING[request.endpoint]
    messages = write_prompt(wire, prompt.draft, route.target(request.endpoint))
    cut, summarised = prompt.cut or Cut(), source.thread.summarised
    unasked = 0 if question else prompt.parts["current"]
    return ContextView(
        conversation=conversation.id,
        model=model,
        strategy=turn.settings.strategy,
        max_tokens=turn.settings.max_tokens,
        context_window=route.context_window,
        cut=CutView(
            cut.position,
            prompt.first,
            summarised,
            cut.reason or "nothing_cut",
            _explanation(cut, turn.settings, summarised),
        ),
        dropped_messages=prompt.dropped_messages,
        trimmed_tokens=prompt.trimmed_tokens,
        tokens=prompt.parts
        | {"current": prompt.parts["current"] - unasked, "total": prompt.tokens - unasked},
        messages=messages if question else messages[:-1],
    )


async def _last_model(services: Services, caller: Caller, conversation: Conversation) -> str:
    length = conversation.length
    newest = await services.store.conversations.records(
        caller.tenant, conversation, max(0, length - 50), length
    )
    names = [record.model for record in reversed(newest) if record.model] + list(
        services.config.models
    )
    for name in names:
        if services.routes.knows(name) and caller.may_use(name):
            return name
    raise invalid("model", "is required, since no model that this key may use has answered here")


def _explanation(cut: Cut, settings: History, summarised: int) -> str:
    if not cut.position:
        return "The whole conversation fits, so all of it is sent."
    cause = _REASONS.get(cut.reason, _REASONS["max_tokens"])
    cause = cause.format(tokens=cut.max_tokens, messages=cut.max_messages)
    sentences = [
        f"The first {cut.position:,} messages are behind the cut, because {cause}.",
        "The cut stays put until a limit is crossed again, so that the provider's cache applies.",
    ]
    if settings.strategy == "summary":
        is_done = summarised >= cut.position
        sentences.append(
            "A summary stands in for them."
            if is_done
            else f"The summary covers {summarised:,} of them so far."
        )
    if settings.recall_tokens:
        sentences.append(
            f"Up to {settings.recall_tokens:,} tokens of them come back when they match a question."
        )
    return " ".join(sentences)
