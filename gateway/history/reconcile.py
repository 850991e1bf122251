"""Decides which of a request's messages are new to a stored conversation.

Pinned messages are set aside before this. Whatever the rule, the conversation afterwards is
`stored[:keep] + request[skip:]`. Only `replace` and the edit rule make `keep` shorter than
what is stored.
"""

from typing import NamedTuple

from gateway.core.messages import Record, chain
from gateway.core.settings import Mode
from gateway.formats.records import text_in


class Reconciled(NamedTuple):
    keep: int
    skip: int
    side_call: bool = False


def reconcile_by_hash(
    mode: Mode, request: list[Record], length: int, head: str
) -> Reconciled | None:
    """The common cases, which need no stored message. None means: call `reconcile`."""
    if mode == "append" or length == 0:
        return Reconciled(length, 0)
    if mode != "replace" and all(record.role != "assistant" for record in request):
        return Reconciled(length, 0)
    if len(request) >= length and chain(request[:length]) == head:
        return Reconciled(length, length)
    return None


def reconcile(
    mode: Mode, request: list[Record], length: int, opening: list[Record], tail: list[Record]
) -> Reconciled:
    """`opening` and `tail` are the first and the newest of the `length` stored records."""
    kept, shared = _shared_run(opening, request)
    if mode == "replace":
        lone_question = len(request) == 1 and request[0].role == "user"
        return Reconciled(kept, shared, side_call=lone_question and not shared)
    if kept == length:
        return Reconciled(length, shared)
    after_reply = _after_newest_reply(request, tail, shared if kept < length - 1 else 0)
    if after_reply is not None:
        return Reconciled(length, after_reply)
    if any(record.origin for record in opening[:kept]):
        return Reconciled(kept, shared)
    return Reconciled(length, shared)


def _same(stored: Record, sent: Record) -> bool:
    if stored.digest == sent.digest:
        return True
    # A client that left mid-stream may have seen less of the reply than was stored.
    if stored.incomplete and sent.role == "assistant":
        seen = text_in(sent).strip()
        return bool(seen) and text_in(stored).strip().startswith(seen)
    return False


def _shared_run(stored: list[Record], request: list[Record]) -> tuple[int, int]:
    """How far the two agree from their starts, in each. A client may omit silent records."""
    kept = shared = 0
    for index, record in enumerate(stored):
        if shared < len(request) and _same(record, request[shared]):
            kept, shared = index + 1, shared + 1
        elif not record.silent:
            break
        elif kept == index and shared:
            kept += 1
    return kept, shared


def _after_newest_reply(request: list[Record], tail: list[Record], opening: int) -> int | None:
    """Where the new messages begin, if the request holds the newest stored reply.

    Replies repeat ("OK"), so the copy whose predecessors agree longest wins. A copy inside the
    first `opening` messages is known to be an older reply, unless everything before it agrees.
    """
    newest = next(
        (
            i
            for i in reversed(range(len(tail)))
            if tail[i].role == "assistant" and not tail[i].silent
        ),
        None,
    )
    if newest is None:
        return None
    before = tail[max(0, newest - 16) : newest + 1][::-1]
    best, best_agreement = None, 0
    for index, record in enumerate(request):
        if not _same(tail[newest], record):
            continue
        predecessors = request[max(0, index - 16) : index + 1][::-1]
        _, agreement = _shared_run(before, predecessors)
        is_older = index < opening and agreement < len(predecessors)
        if agreement >= best_agreement and not is_older:
            best, best_agreement = index, agreement
    if best is None:
        return None
    _, also_stored = _shared_run(tail[newest + 1 :], request[best + 1 :])
    return best + 1 + also_stored
