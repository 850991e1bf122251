"""What a conversation's next turn would send, and why. Nothing is stored."""

from dataclasses import replace
from typing import Literal

import msgspec

from gateway.conversations.memories import MemoryView, memory_view
from gateway.conversations.settings_used import PreviewRequest, SettingsView, settings_used
from gateway.core.conversation import Conversation, Cut, handle_of
from gateway.core.messages import Role
from gateway.core.request import ModelRequest
from gateway.core.settings import History
from gateway.core.tenants import Caller
from gateway.core.text.jsontext import Json
from gateway.core.text.plurals import counted
from gateway.core.turn import Prompt, Recalled, RecallReason
from gateway.formats.records import readable
from gateway.formats.table import CONVERSATION_FORMATS
from gateway.formats.writing import write_prompt
from gateway.history.align.lineage import Lineage
from gateway.history.conversation import in_conversation
from gateway.history.recall.embedding import embedder_for
from gateway.store.store import Store
from gateway.turn.own_calls import OwnCalls
from gateway.turn.prepare import prepare
from gateway.worker.services import Services, new_request_id

_REASONS = {
    "max_tokens": "the earlier turns passed the {tokens:,} tokens that max_tokens leaves for them",
    "max_messages": "the earlier turns passed max_messages ({messages:,})",
    "model_window": "the prompt passed the model's context window",
    "nearly_due": "a limit was nearly reached when the provider's cache was lost anyway",
    "provider_overflow": "the provider found the prompt too long",
}
_RECALL: dict[RecallReason, str] = {
    "recalled": "These earlier messages bear on the question, and would be quoted with it.",
    "off": "Recall is off under these settings: recall_tokens is 0.",
    "nothing_behind_cut": "The prompt holds the whole conversation, so there is nothing to recall.",
    "no_question": "Give a question to see what it would bring back.",
    "asks_nothing": "A greeting or thanks asks for nothing, so nothing would be recalled.",
    "no_match": "No message that the prompt lacks matches the question.",
    "no_room": "The rest of the prompt leaves too little room for a quotation.",
}
_WORDS_ALONE = " It was matched by words alone: the embeddings failed, or are still being made."


class CutView(msgspec.Struct):
    position: int
    first_sent: int
    summarised: int
    reason: str
    explanation: str
    tool_position: int  # tool rounds before it are left out
    still_sent: tuple[int, ...]  # the positions before that one which the prompt holds


class RecalledView(msgspec.Struct):
    conversation: str
    position: int
    role: Role
    text: str
    created_at: int


class RecallView(msgspec.Struct):
    enabled: bool  # whether some question could bring something back
    reason: RecallReason
    explanation: str
    by_meaning: bool
    messages: list[RecalledView]


class ContextView(msgspec.Struct):
    conversation: str
    model: str
    strategy: str
    max_tokens: int | None
    context_window: int | None
    settings: SettingsView
    cut: CutView
    sent_messages: int
    dropped_messages: int
    trimmed_tokens: int
    tokens: dict[str, int]
    summary_problem: str | None
    memories: list[MemoryView]
    memories_waiting: int
    recall: RecallView
    messages: list[Json]
    object: Literal["conversation.context"] = "conversation.context"


async def next_context(
    services: Services,
    viewer: Caller,
    known: Conversation,
    asked: PreviewRequest,
    question: str | None,
) -> ContextView:
    store = services.store
    used = await settings_used(store, services.directory, services.routes, viewer, known, asked)
    model, message = used.turn.model, {"role": "user", "content": question or ""}
    request = ModelRequest(
        "chat", new_request_id(), model, {}, [message], conversation=known.id, mode="read"
    )
    request.overrides, request.max_output = used.turn.overrides, used.turn.max_output
    request.is_preview, route = True, services.routes.named(used.caller, model)
    turn = await prepare(services, used.caller, request, route)
    # The viewer's key pays for embedding the question, and the end user's own limits are spared.
    embed = embedder_for(
        OwnCalls(services), replace(viewer, history=used.caller.history), "", is_preview=True
    )
    turn = msgspec.structs.replace(turn, other_tokens=used.turn.other_tokens, embed=embed)
    loaded = await store.conversations.read(viewer.tenant, handle_of(known.id))
    source = await in_conversation(store, turn, Lineage(known.id), loaded)
    prompt = await source.fit(route, None)
    wire = CONVERSATION_FORMATS[request.endpoint]
    messages = write_prompt(wire, prompt.draft, route.targets(request.endpoint)[0])
    cut, summarised = prompt.cut or Cut(), source.thread.summarised
    problem = _summary_problem(known, turn.settings, cut)
    explanation = _explanation(prompt, turn.settings, summarised, problem)
    unasked = 0 if question else prompt.parts["current"]
    sizes = {"current": prompt.parts["current"] - unasked, "total": prompt.tokens - unasked}
    unshown = {"tools": used.view.tool_tokens, "instructions": used.view.instruction_tokens}
    sizes |= {part: tokens for part, tokens in unshown.items() if tokens}
    return ContextView(
        conversation=known.id,
        model=model,
        strategy=turn.settings.strategy,
        max_tokens=turn.settings.max_tokens,
        context_window=route.context_window,
        settings=used.view,
        cut=CutView(
            cut.position,
            prompt.first,
            summarised,
            cut.reason or "nothing_cut",
            explanation,
            cut.tool_position,
            cut.spoken,
        ),
        sent_messages=sum(not record.silent for record in prompt.draft.records[:-1]),
        dropped_messages=prompt.dropped_messages,
        trimmed_tokens=prompt.trimmed_tokens,
        tokens=prompt.parts | sizes,
        summary_problem=problem,
        memories=[memory_view(viewer, known.user, each) for each in prompt.remembered.memories],
        memories_waiting=prompt.remembered.waiting,
        recall=await _recall_view(store, viewer.tenant, prompt.recalled, turn.settings),
        messages=messages if question else messages[:-1],
    )


async def _recall_view(
    store: Store, tenant: str, recalled: Recalled, settings: History
) -> RecallView:
    homes = {
        handle: (await store.conversations.read(tenant, handle)).conversation
        for handle in {handle for handle, _ in recalled.records}
    }
    in_order = sorted(recalled.records.items(), key=lambda entry: (entry[1].at_ms, entry[0]))
    messages = [
        RecalledView(home.id, position, record.role, readable(record), record.at_ms // 1000)
        for (handle, position), record in in_order
        if (home := homes[handle])
    ]
    reason, explanation = recalled.reason, _RECALL[recalled.reason]
    if reason in ("recalled", "no_match") and settings.recall_model and not recalled.by_meaning:
        explanation += _WORDS_ALONE
    is_enabled = reason not in ("off", "nothing_behind_cut")
    return RecallView(is_enabled, reason, explanation, recalled.by_meaning, messages)


def _summary_problem(known: Conversation, settings: History, cut: Cut) -> str | None:
    if settings.strategy != "summary" or known.summarised >= cut.position:
        return None
    if not (known.summary_problem and known.summary_order):
        return None
    wait = known.summary_pause.until_length - known.length
    again = (
        f"A turn asks again after {counted(wait, 'more message')}"
        if wait > 0
        else "Each turn asks again"
    )
    return (
        f"Summaries are failing: the last call to {known.summary_order.model} gave none "
        f"({known.summary_problem}). {again}."
    )


def _explanation(prompt: Prompt, settings: History, summarised: int, problem: str | None) -> str:
    cut = prompt.cut or Cut()
    rounds = (
        f"Tool calls and results before message {cut.tool_position:,} are left out, to make room. "
        "What the user and the assistant said to each other there is still sent."
    )
    if not cut.position:
        return rounds if cut.tool_position else "The whole conversation fits, so all of it is sent."
    cause = _REASONS.get(cut.reason, _REASONS["max_tokens"])
    cause = cause.format(tokens=cut.max_tokens, messages=cut.max_messages)
    sentences = [
        f"The first {cut.position:,} messages are behind the cut, because {cause}.",
        "The cut stays put until a limit is crossed again, so that the provider's cache applies.",
    ]
    sentences += [rounds] if cut.tool_position else []
    if settings.strategy == "summary":
        is_done = summarised >= cut.position
        sentences.append(
            "A summary stands in for them."
            if is_done
            else f"The summary covers {summarised:,} of them so far."
        )
    sentences += [problem] if problem else []
    if (early := cut.position - prompt.first) > 0:
        sentences.append(
            f"Until it catches up, the newest {early:,} of them are sent all the same."
        )
    if settings.recall_tokens:
        sentences.append(
            f"Up to {settings.recall_tokens:,} tokens of them come back when they match a question."
        )
    return " ".join(sentences)
