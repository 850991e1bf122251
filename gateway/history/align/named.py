"""Requests that name their conversation: reads as much of it as they may cover, and aligns them."""

import asyncio
from bisect import bisect_left
from functools import partial
from typing import Any, NamedTuple

from msgspec.structs import replace

from gateway.core.conversation import Conversation, Prefix
from gateway.core.messages import Record, chain, split_pinned, tokens_in
from gateway.core.turn import Turn
from gateway.core.versions import key_of
from gateway.formats.records import is_title_from, title_of
from gateway.history.align.alignment import align
from gateway.history.align.lineage import one_off
from gateway.history.align.positioned import at_position
from gateway.history.align.reconcile import is_lone_question, reconcile_by_hash
from gateway.history.align.revision import Revision, revise
from gateway.history.align.walks import UNREAD, Alignment
from gateway.history.thread import Thread, continued, reach_back
from gateway.store.commit.changes import UNKNOWN_HEAD
from gateway.store.conversations.turns import Loaded
from gateway.store.store import Store
from gateway.worker.tokenizer import count_records

_SLACK = 64  # stored records that a request may leave out of the stretch that it covers
_LONGEST_CANNED = 16  # a longer shared opening is taken to be the conversation's own
_OFF_LOOP_RECORDS = 500


class LoadedWindow(NamedTuple):
    """The stored records that a request is aligned with."""

    opening: list[Record]  # from position 0, if they do not reach the tail
    tail: list[Record]
    start: int  # the position of tail[0]
    is_placed: bool = False  # the request is known to agree with all that comes before the tail

    @property
    def records(self) -> list[Record]:
        return (
            [*self.opening, UNREAD, *self.tail] if self.start and not self.is_placed else self.tail
        )

    def position(self, index: int) -> int:
        if self.is_placed or not self.start:
            return self.start + index
        return index if index <= len(self.opening) else self.start + index - len(self.opening) - 1


def may_be_side_call(turn: Turn) -> bool:
    is_guessing = turn.request.mode == "replace" and turn.settings.side_calls
    return is_guessing and turn.request.position is None and is_lone_question(turn.incoming)


async def named_thread(store: Store, turn: Turn, loaded: Loaded) -> Thread:
    request, incoming = turn.request, turn.incoming
    conversation = loaded.conversation or Conversation(id=request.conversation)
    conversation.check_user(request.user)
    if not request.is_preview:
        conversation.check_active()
    if may_be_side_call(turn) and not loaded.claimed:
        return one_off(turn, not_stored="side_call")
    thread = continued(conversation, turn.pinned or conversation.pinned, loaded.tail, [])
    length, head = conversation.length, conversation.head
    if request.position is not None:
        skip, thread = await at_position(store, turn, thread, request.position)
    elif (repeated := reconcile_by_hash(request.mode, incoming, length, head)) is not None:
        if skip := repeated:
            thread = replace(thread, copies=dict(enumerate(incoming[:skip])))
    else:
        skip, thread = await _aligned(store, turn, thread)
        if not skip and may_be_side_call(turn):
            return one_off(turn, not_stored="side_call")
    asked = incoming[skip:]
    # A greeting alone does not say where the new messages belong; a tool result does.
    is_anchored = any(record.role != "assistant" for record in incoming[:skip])
    is_anchored |= bool(incoming) and incoming[-1].role == "tool"
    thread = _with_opening_pinned(thread)
    return replace(thread, records=thread.records + asked, asked=asked, is_anchored=is_anchored)


async def _aligned(store: Store, turn: Turn, thread: Thread) -> tuple[int, Thread]:
    """Returns how many of the request's records are not new, and the thread without the new."""
    window, is_whole = await _read(store, turn, thread), turn.request.mode == "replace"
    stored, passed = window.records, window.start if window.is_placed else 0
    incoming, known = turn.incoming[passed:], thread.conversation
    opening, rest = ([], stored) if passed else split_pinned(stored)
    shown = [*map(_silenced, opening), *rest]
    work = partial(align, shown, incoming, is_whole=is_whole, is_placed=window.is_placed)
    alignment = await asyncio.to_thread(work) if len(incoming) > _OFF_LOOP_RECORDS else work()
    revision = revise(shown, incoming, alignment, known.replaced)
    keep = window.position(revision.keep)
    copies = dict(enumerate(turn.incoming[:passed])) | _copies(
        window, incoming, alignment, revision
    )
    thread = replace(thread, records=window.tail, start=window.start, copies=copies)
    if keep < known.length:
        await count_records(revision.uncounted, turn.count)
        _keep_keys(window, revision)
        thread = _revised(thread, window, revision, turn.incoming[:passed])
        thread = await _with_leaving(store, turn, thread, window.position(revision.end))
        # Unless someone has renamed it, the title follows the first question.
        if not thread.start and is_title_from(known.title, window.opening or window.tail):
            thread.fields["title"] = title_of([*thread.records, *incoming[alignment.new :]])
    return passed + alignment.new, thread


def _keep_keys(window: LoadedWindow, revision: Revision) -> None:
    """A message that is reworded or moved is the same one to its versions and its feedback."""
    stored, keep = window.records, window.position(revision.keep)
    for index, old in zip(revision.retired_from, revision.retired, strict=True):
        old.key = key_of(stored[index], window.position(index))
    for index, offset in sorted(revision.places.items()):  # of joined messages, the last counts
        record, key = revision.carried[offset], key_of(stored[index], window.position(index))
        if key != key_of(record, keep + offset):
            record.key = key


async def _with_leaving(store: Store, turn: Turn, thread: Thread, end: int) -> Thread:
    """The stored messages from `end` on become a version of what follows the thread's records."""
    tenant, known, versions = turn.caller.tenant, thread.conversation, store.versions
    if not (leaving := await versions.leaving(tenant, known, end)):
        return thread
    if carried := thread.revision.carried:
        parent = key_of(carried[-1], thread.prefix.length + len(carried) - 1)
        leaving = replace(leaving, parent=parent)
    elif end > thread.prefix.length:
        parent = await versions.parent_key(tenant, known, thread.prefix.length)
        leaving = replace(leaving, parent=parent)
    return replace(thread, leaving=leaving)


async def _read(store: Store, turn: Turn, thread: Thread) -> LoadedWindow:
    tenant, incoming, known = turn.caller.tenant, turn.incoming, thread.conversation
    is_whole = turn.request.mode == "replace"
    if not is_whole and all(record.role != "assistant" for record in incoming):
        return LoadedWindow([], thread.records, thread.start)
    reach = len(incoming) + _SLACK
    while thread.start:
        start, tail = thread.start, thread.records
        is_long = _LONGEST_CANNED < start < len(incoming)
        meets_tail = is_long and tail and incoming[start].digest == tail[0].digest
        # The hash over everything shows that the two agree up to the tail, without reading that.
        if meets_tail and chain(tail, chain(incoming[:start])) == known.head:
            return LoadedWindow([], tail, start, is_placed=True)
        if len(tail) >= reach:
            break
        thread = await reach_back(store, tenant, thread, max(0, known.length - reach))
    opening = await store.conversations.records(tenant, known, 0, min(thread.start, reach))
    if len(opening) == thread.start:
        return LoadedWindow([], opening + thread.records, 0)
    if is_whole:  # nothing that lies past its opening can stay
        return LoadedWindow(opening, [], known.length)
    return LoadedWindow(opening, thread.records, thread.start)


def _copies(
    window: LoadedWindow, incoming: list[Record], alignment: Alignment, revision: Revision
) -> dict[int, Record]:
    """The request's copy of each message that is the same in meaning, by its position to be."""
    stored, keep = window.records, window.position(revision.keep)
    moved = {source: keep + offset for offset, source in enumerate(revision.sources)}
    pairs = [
        (i, incoming[j])
        for i, j in alignment.steps
        if i is not None and j is not None and stored[i].digest == incoming[j].digest
    ]
    # Part of a reply stays as it was, since the part before it, such as its reasoning, needs that.
    if pairs and (i := pairs[0][0]) and stored[i - 1].role == stored[i].role == "assistant":
        pairs = pairs if alignment.steps[0][0] != i else pairs[1:]
    return {moved.get(i, window.position(i)): copy for i, copy in pairs}


def _revised(
    thread: Thread, window: LoadedWindow, revision: Revision, passed: list[Record]
) -> Thread:
    known = thread.conversation
    keep, end = window.position(revision.keep), window.position(revision.end)
    if keep < window.start or (window.opening and not window.tail):
        start, kept = 0, window.opening[:keep]
    else:
        start, kept = window.start, window.tail[: keep - window.start]
    if start:
        head = chain(kept, chain(passed)) if passed else UNKNOWN_HEAD
        tokens = known.stored_tokens - tokens_in(window.tail[len(kept) :])
    else:
        head, tokens = chain(kept), tokens_in(kept)

    # Old tool results that are masked, or replies that are trimmed, do not cost it its summary.
    meant = min([end, *map(window.position, revision.reworded)])
    behind = max(known.cut.position, known.side_cut.position, known.summarised)
    summary_survives, fields = keep < end and meant >= behind, dict[str, Any]()
    sources = [window.position(source) for source in revision.sources]

    def moved(position: int) -> int:
        return keep + bisect_left(sources, position) if position > keep else position

    if summary_survives:
        cut, side_cut = (
            replace(each.kept_up_to(keep), position=moved(each.position))
            for each in (known.cut, known.side_cut)
        )
        after = {"cut": cut, "side_cut": side_cut, "summarised": moved(known.summarised)}
        fields = {name: value for name, value in after.items() if value != getattr(known, name)}
        fields |= {"summary": known.summary} if "summarised" in fields else {}
    pins = known.pins  # for this turn's prompt. The commit moves those that it then finds
    if pins and pins[-1] >= keep:
        places = {window.position(i): keep + offset for i, offset in revision.places.items()}
        pins = sorted({places.get(each, each) for each in pins if each < keep or each in places})
    return replace(
        thread,
        conversation=replace(known, pins=pins, **fields),
        records=kept + revision.carried,
        start=start,
        prefix=Prefix(keep, head, tokens),
        revision=revision,
        summary_survives=summary_survives,
        fields=fields,
    )


def _with_opening_pinned(thread: Thread) -> Thread:
    """An import by an earlier release may have left system messages at the head of the list."""
    if thread.start or not thread.records or thread.records[0].role != "system":
        return thread
    opening, rest = split_pinned(thread.records)
    pinned = thread.pinned or [record for record in opening if record.message and not record.media]
    return replace(thread, pinned=pinned, records=[*map(_silenced, opening), *rest])


def _silenced(record: Record) -> Record:
    return replace(record, message={}, tokens=0, media=())
