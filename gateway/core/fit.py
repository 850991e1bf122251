"""Chooses which messages a turn sends.

- History goes in whole turns, so a tool call and its results stay or go together.
- The current turn is always sent. Past the model's window it loses its oldest tool rounds.
- The previous turn is sent whenever the model's window holds it.
- The cut holds still until a limit is crossed, then jumps to leave `low_water` of it.

Positions here are indexes into the records given, which are the newest of the conversation.
"""

from dataclasses import dataclass
from itertools import accumulate, pairwise
from operator import attrgetter

from gateway.core.errors import GatewayError, invalid
from gateway.core.messages import Record

UNLIMITED = 10**15


@dataclass(slots=True)
class Bounds:
    room: int = UNLIMITED  # the window, less the reply, the pinned messages and the tools
    max_tokens: int = UNLIMITED
    max_messages: int = UNLIMITED
    summary_share: int = 0
    recall_share: int = 0  # for memories too
    low_water: float = 1.0


@dataclass(slots=True)
class Fit:
    cut: int
    first: int  # before the cut while a summary is on its way
    dropped_rounds: range
    kept_tokens: int
    current_tokens: int
    with_summary: bool
    recall_tokens: int
    reason: str


def turn_starts(records: list[Record]) -> list[int]:
    """A user message opens a turn, unless it arrived together with the one before it."""
    starts = [0] if records and records[0].role == "user" else []
    starts += [
        index
        for index, (before, record) in enumerate(pairwise(records), 1)
        if record.role == "user"
        and record.message
        and (before.role != "user" or before.at_ms != record.at_ms)
    ]
    return starts


def is_enough(records: list[Record], bounds: Bounds) -> bool:
    """Whether older records than these could make no difference."""
    starts = turn_starts(records)
    if len(starts) < 3:
        return False
    sizes = [record.tokens for record in records[starts[0] : starts[-1]] if record.tokens]
    return sum(sizes) > min(bounds.max_tokens, bounds.room) or len(sizes) > bounds.max_messages


def fit(
    records: list[Record],
    bounds: Bounds,
    held: int = 0,
    *,
    jump_at_most: int = UNLIMITED,
    summarised: int | None = None,
    summary_tokens: int = 0,
) -> Fit:
    """`held` is the stored cut and `summarised` the summary's end; negative is before `records`.

    `jump_at_most` keeps a recomputed cut from landing past the one that it replaces.
    """
    starts = turn_starts(records)
    current = starts[-1] if starts else 0
    sizes = list(map(attrgetter("tokens"), records))
    room = bounds.room - sum(sizes[current:])
    if room < 0:
        rounds = _rounds_to_drop(records, sizes, current, -room)
        left = sum(sizes[current:]) - sum(sizes[rounds.start : rounds.stop])
        return Fit(current, current, rounds, 0, left, False, 0, "model_window")

    tokens_before = [0, *accumulate(sizes)]
    messages_before = [0, *accumulate(map(bool, sizes))]

    def within(start: int, tokens: float, messages: float = UNLIMITED) -> bool:
        return (
            start >= 0
            and tokens_before[current] - tokens_before[start] <= tokens
            and messages_before[current] - messages_before[start] <= messages
        )

    previous = starts[-2] if len(starts) > 1 else 0
    latest = previous if within(previous, room) else current

    def oldest_within(floor: int, tokens: float, messages: float) -> int:
        for start in (floor, *starts):
            if floor <= start < latest and within(start, tokens, messages):
                return start
        return latest

    available = min(bounds.max_tokens, room)
    for_turns = max(0, available - bounds.summary_share - bounds.recall_share)
    cut, reason = min(held, latest), "held"
    if not within(cut, for_turns, bounds.max_messages):
        low = bounds.low_water
        jump = oldest_within(cut, for_turns * low, bounds.max_messages * low)
        if jump > jump_at_most and within(jump_at_most, for_turns, bounds.max_messages):
            jump = jump_at_most
        if jump != cut:
            too_many = bounds.max_messages < UNLIMITED and within(max(cut, 0), for_turns)
            limit = "max_tokens" if bounds.max_tokens <= room else "model_window"
            cut, reason = jump, "max_messages" if too_many else limit

    first = cut
    if summarised is not None and summarised < cut:
        spare = available - bounds.recall_share - summary_tokens
        first = min(cut, oldest_within(summarised, spare, UNLIMITED))
    kept = tokens_before[current] - tokens_before[first]
    with_summary = 0 < summary_tokens <= available - kept
    left = available - kept - (summary_tokens if with_summary else 0)
    recall = max(0, min(bounds.recall_share, left))
    return Fit(cut, first, range(0), kept, bounds.room - room, with_summary, recall, reason)


def _rounds_to_drop(records: list[Record], sizes: list[int], current: int, excess: int) -> range:
    rounds = [
        index
        for index in range(current + 1, len(records))
        if records[index].role == "assistant" and records[index - 1].role != "assistant"
    ]
    freed = 0
    for start, end in pairwise(rounds):
        freed += sum(sizes[start:end])
        if freed >= excess:
            return range(rounds[0], end)
    raise too_long(excess - freed)


def too_long(excess: int) -> GatewayError:
    problem = (
        f"even without history, the prompt and the reply's allowance pass the model's context "
        f"window by {excess:,} tokens. Shorten the message or lower max_tokens."
    )
    return invalid("messages", problem, "context_length_exceeded")
