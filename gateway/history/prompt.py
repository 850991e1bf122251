"""Builds a turn's prompt: pinned messages, summary, kept turns, recalled text, the current turn."""

import msgspec

from gateway.core.conversation import Cut
from gateway.core.counting import PER_REPLY
from gateway.core.errors import GatewayError
from gateway.core.fit import UNLIMITED, Bounds, Fit, fit, is_enough, turn_starts
from gateway.core.jsontext import Json
from gateway.core.messages import text_of
from gateway.core.policy import bounds_for, is_raised, reply_reserve
from gateway.core.render import render, with_text_before
from gateway.core.settings import History
from gateway.history.recall import recall
from gateway.history.thread import Thread
from gateway.turn.memory import Memory, Overflow, Prompt
from gateway.upstream.routes import Route

SUMMARY_HEADING = "Summary of the earlier conversation:\n"


async def build_prompt(
    memory: Memory, thread: Thread, settings: History, route: Route, overflow: Overflow | None
) -> Prompt:
    pinned = sum(record.tokens for record in thread.pinned)
    fixed = pinned + memory.definition_tokens + PER_REPLY
    is_fallback = route.name != memory.ask.model
    fitted, bounds, cut = await _fit(memory, thread, settings, route, fixed, overflow, is_fallback)

    records, rounds = thread.records, fitted.dropped_rounds
    sent = records[fitted.first :]
    if rounds:
        sent = records[fitted.first : rounds.start] + records[rounds.stop :]
    current = fitted.current_tokens
    first = thread.start + fitted.first
    upstream = route.provider.name
    messages = render(thread.pinned, memory.api, upstream)
    summary = thread.summary.tokens if fitted.with_summary and first else 0
    if summary:
        messages.append({"role": "system", "content": SUMMARY_HEADING + thread.summary.text})
    is_untouched = thread.is_whole and len(sent) == len(records)
    messages += (
        [record.message for record in sent] if is_untouched else render(sent, memory.api, upstream)
    )

    recalled = 0
    if fitted.recall_tokens and (asker := _newest_question(messages)) is not None:
        question = text_of(messages[asker])
        if quoted := await recall(memory, thread, settings, question, first, fitted.recall_tokens):
            messages[asker] = with_text_before(messages[asker], quoted, memory.api)
            recalled = memory.count(quoted)

    history = summary + recalled + fitted.kept_tokens
    dropped = first + len(rounds)
    return Prompt(
        messages,
        tokens=fixed + history + current,
        parts={
            "pinned": pinned,
            "summary": summary,
            "recalled": recalled,
            "kept": fitted.kept_tokens,
            "current": current,
        },
        history_tokens=history,
        dropped_messages=dropped,
        trimmed_tokens=max(0, thread.total_tokens - fitted.kept_tokens - current) if dropped else 0,
        new_tokens=sum(record.tokens for record in records[-len(thread.asked) - 1 :]),
        first=first,
        can_shrink=len(sent) > 1 or history > 0,
        cut=None if is_fallback or thread.is_whole else cut,
        summary_share=bounds.summary_share,
    )


async def _fit(
    memory: Memory,
    thread: Thread,
    settings: History,
    route: Route,
    fixed: int,
    overflow: Overflow | None,
    is_fallback: bool,
) -> tuple[Fit, Bounds, Cut]:
    window, asked = route.context_window, memory.ask.max_output
    reserve = asked or reply_reserve(window)
    if thread.is_whole:
        settings = msgspec.structs.replace(settings, strategy="none", low_water=1.0)
        if not window or fixed + thread.total_tokens + settings.recall_tokens < window:
            reserve = asked or 1
    stored = thread.conversation.cut
    if settings != memory.caller.history and thread.conversation.side_cut.strategy:
        stored = thread.conversation.side_cut

    while True:
        bounds, limits = bounds_for(settings, window, reserve, fixed)
        if overflow:
            _squeeze(bounds, overflow, fixed)
        if is_fallback and limits.max_tokens != stored.max_tokens:
            bounds.low_water = 1.0  # its cut is not stored, so a jump would gain nothing
        try:
            fitted = await _fit_from(
                thread, bounds, stored, is_raised(stored, limits) and not is_fallback
            )
            break
        except GatewayError as error:
            if asked or reserve == 1 or error.code != "context_length_exceeded":
                raise
            reserve = 1  # it was only a courtesy to the reply; a long question may take it

    position = thread.start + fitted.cut
    reason = stored.reason if fitted.reason == "held" else fitted.reason
    reason = "provider_overflow" if overflow else reason if position else ""
    return fitted, bounds, msgspec.structs.replace(limits, position=position, reason=reason)


async def _fit_from(thread: Thread, bounds: Bounds, stored: Cut, recompute: bool) -> Fit:
    """Reads back as far as can matter. `fit` counts from `thread.start`; a cut counts from 0."""
    held, jump_at_most = stored.position, UNLIMITED
    if thread.is_rewinding and len(turn_starts(thread.records[held:])) < 2:
        held = 0  # the edit went behind the cut
    elif recompute:
        held, jump_at_most = 0, stored.position or UNLIMITED
    summarised = thread.summarised if bounds.summary_share else held
    while thread.start > min(held, summarised) and not is_enough(thread.records, bounds):
        await thread.reach_back(min(held, summarised))
    return fit(
        thread.records,
        bounds,
        held - thread.start,
        jump_at_most=jump_at_most - thread.start,
        summarised=summarised - thread.start if bounds.summary_share else None,
        summary_tokens=thread.summary.tokens if bounds.summary_share else 0,
    )


def _squeeze(bounds: Bounds, overflow: Overflow, fixed: int) -> None:
    """The provider counts more tokens than the gateway: give up half of the history, or more."""
    prompt = overflow.prompt
    current = prompt.parts["current"]
    likely_room = int(prompt.tokens * overflow.share * 0.75) - fixed
    if prompt.history_tokens:
        room = max(current, min(likely_room, current + prompt.history_tokens // 2))
    else:
        room = min(likely_room, current * 2 // 3)
    bounds.room, bounds.low_water = min(bounds.room, room), 1.0


def _newest_question(messages: list[Json]) -> int | None:
    return next(
        (i for i in reversed(range(len(messages))) if messages[i].get("role") == "user"), None
    )
