"""Chooses which messages a turn sends.

- The cut leaves out the oldest whole turns. The tool cut leaves out the oldest tool rounds, each
  whole, from the turns that stay.
- The current question and its newest round are always sent. So is what was said in the previous
  turn, whenever the model's window holds it.
- Under `tool_tokens`, or when only the window binds, rounds go before turns. Otherwise turns go
  first, and rounds only if a tool loop is still too long.
- A cut holds still until its limit is crossed, then jumps to leave `low_water` of it. If the
  provider's cache is lost anyway, to a pause or to the other cut, a nearly due one moves too.

Positions here are indexes into the records given, which are the newest of the conversation.
"""

from bisect import bisect_left
from collections.abc import Iterator
from itertools import accumulate, islice
from operator import attrgetter

from msgspec import Struct

from gateway.core.errors import GatewayError, invalid
from gateway.core.messages import Record

UNLIMITED = 10**15
_NEARLY_DUE = 0.6  # of the way from the low water to the limit
_LEAST_FOR_ROUNDS = 0.25  # of the budget: where rounds go first, what is said leaves them this
_MOST_READ = 20  # budgets' worth of tokens that are read to place a cut anew
_TOKENS, _ROLE = attrgetter("tokens"), attrgetter("role")


class Bounds(Struct):
    room: int = UNLIMITED  # the window, less the reply, the pinned messages and the tools
    max_tokens: int = UNLIMITED
    max_messages: int = UNLIMITED
    summary_share: int = 0
    recall_share: int = 0  # for memories too
    low_water: float = 1.0
    tool_tokens: int = UNLIMITED


class Fit(Struct, frozen=True):
    cut: int
    first: int  # before the cut while a summary is on its way
    tool_cut: int  # the rounds before it leave; 0 if no more do
    kept_tokens: int
    current_tokens: int
    with_summary: bool
    recall_tokens: int
    reason: str


def turn_starts(records: list[Record]) -> list[int]:
    return list(_starts_newest_first(records))[::-1]


def _starts_newest_first(records: list[Record]) -> Iterator[int]:
    """A user message opens a turn, unless it arrived together with the one before it."""
    for index in range(len(records) - 1, 0, -1):
        if (record := records[index]).role == "user" and record.message:
            before = records[index - 1]
            if before.role != "user" or before.at_ms != record.at_ms:
                yield index
    if records and records[0].role == "user":
        yield 0


def tool_rounds(records: list[Record], start: int = 0) -> list[range]:
    """Each is a reply that called tools, with its reasoning and remarks, and then their results."""
    roles, rounds = list(map(_ROLE, records)), list[range]()
    while True:
        try:
            first = stop = roles.index("tool", start)
        except ValueError:
            return rounds
        while first > start and roles[first - 1] in ("assistant", "system"):
            first -= 1
        while stop < len(roles) and roles[stop] == "tool":
            stop += 1
        rounds.append(range(first, start := stop))


def is_enough(records: list[Record], bounds: Bounds) -> bool:
    """Whether older records than these could make no difference, or too little to read them."""
    starts = turn_starts(records)
    if len(starts) < 3:
        return False
    earlier, limit = records[starts[0] : starts[-1]], min(bounds.max_tokens, bounds.room)
    sizes = list(map(_TOKENS, earlier))
    if sum(map(bool, sizes)) > bounds.max_messages or sum(sizes) > _MOST_READ * limit:
        return True
    if bounds.tool_tokens < UNLIMITED or bounds.room < bounds.max_tokens:
        sizes = _without(sizes, tool_rounds(earlier))
    return sum(sizes) > limit


def holds_still(tokens: int, messages: int, bounds: Bounds, *, is_cold: bool) -> bool:
    """Whether `fit` is sure to move no cut, and to leave every share whole, in records so few."""
    shares = bounds.summary_share + bounds.recall_share
    due = bounds.low_water + _NEARLY_DUE * (1 - bounds.low_water) if is_cold else 1
    budget = (bounds.max_tokens - shares) * (due * (1 - _LEAST_FOR_ROUNDS) if is_cold else 1)
    room = (bounds.room - shares) * (due if bounds.tool_tokens < UNLIMITED else 1)
    return tokens < min(budget, room, bounds.tool_tokens * due) and (
        messages < bounds.max_messages * due
    )


def fit(
    records: list[Record],
    bounds: Bounds,
    held: int = 0,
    *,
    tool_cut: int = 0,
    is_cold: bool = False,
    jump_at_most: int = UNLIMITED,
    summarised: int | None = None,
    summary_tokens: int = 0,
) -> Fit:
    """`held` is the stored cut and `summarised` the summary's end; negative is before `records`.

    No rounds are left before `tool_cut`. `is_cold` says that the provider's cache has expired.
    `jump_at_most` keeps a recomputed cut from landing past the one that it replaces.
    """
    layout = _Layout(records, bounds, tool_cut)
    held = min(held, layout.latest)
    is_lost = is_cold or layout.rounds_leaving(max(held, 0), is_cold=False) > 0
    cut, reason = layout.cut_from(held, jump_at_most, is_lost=is_lost)
    leaving = layout.rounds_leaving(cut, is_cold=is_cold, has_jumped=cut != held)
    is_lagging = summarised is not None and summarised < cut
    if is_lagging and bounds.tool_tokens < UNLIMITED:
        leaving = max(leaving, layout.rounds_before(cut))
    sent, current = layout.sent_without(leaving), layout.current
    available = layout.available - (sent[-1] - sent[current] - layout.required)
    first = cut
    if summarised is not None and is_lagging:
        spare = available - bounds.recall_share - summary_tokens
        first = min(cut, layout.oldest_within(summarised, sent, spare))
    kept = sent[current] - sent[first]
    with_summary = 0 < summary_tokens <= available - kept
    left = available - kept - (summary_tokens if with_summary else 0)
    recall = max(0, min(bounds.recall_share, left))
    tool_cut = layout.rounds[leaving - 1].stop if leaving else 0
    return Fit(cut, first, tool_cut, kept, sent[-1] - sent[current], with_summary, recall, reason)


class _Layout:
    """The records' turns and rounds, measured against the bounds.

    A list named `..._before` holds, for each index, the total of the records before it.
    """

    def __init__(self, records: list[Record], bounds: Bounds, tool_cut: int) -> None:
        self.records, self.bounds = records, bounds
        self.current, previous, *_ = *islice(_starts_newest_first(records), 2), 0, 0
        self.sizes = sizes = list(map(_TOKENS, records))
        self.rounds = rounds = tool_rounds(records, tool_cut)  # those that may leave
        self.tokens_before = self.said_before = _totals(sizes)
        self.messages_before = [0, *accumulate(map(bool, sizes))]
        if rounds:
            self.said_before = _totals(_without(sizes, rounds))
        self.in_loop = bool(rounds) and rounds[-1].start >= self.current
        newest = self._size(rounds.pop()) if self.in_loop else 0
        self.required = self.said_before[-1] - self.said_before[self.current] + newest
        self.room = bounds.room - self.required
        if self.room < 0:
            raise too_long(-self.room)
        self.newest = newest
        self.latest = previous if self._said(previous) <= self.room else self.current
        self.available = min(bounds.max_tokens, self.room)
        self.budget = max(0, self.available - bounds.summary_share - bounds.recall_share)
        has_tool_limit = bounds.tool_tokens < UNLIMITED
        self.rounds_go_first = has_tool_limit or self.room < bounds.max_tokens
        # `tool_tokens` makes the newest round part of `max_tokens`. The room already allows for it.
        spare = bounds.max_tokens - self.available
        self.newest_counted = max(0, newest - spare) if has_tool_limit else 0

    def cut_from(self, held: int, jump_at_most: int, *, is_lost: bool) -> tuple[int, str]:
        """Where the cut belongs, and why."""
        bounds, low = self.bounds, self.bounds.low_water
        if self.rounds_go_first:
            wanted = self._tools(max(held, 0)) + self.newest_counted
            limit = self.budget - min(wanted, bounds.tool_tokens, self.budget * _LEAST_FOR_ROUNDS)
            counted, low_tokens = self.said_before, limit * low
        else:
            loop = self._tools(self.current)
            counted, limit = self.tokens_before, self.budget - loop
            low_tokens = self.budget * low - loop
        is_budget = bounds.max_tokens <= self.room
        if not self._within(held, counted, limit, bounds.max_messages):
            jump = self.oldest_within(held, counted, low_tokens, bounds.max_messages * low)
            if jump > jump_at_most and self._within(
                jump_at_most, counted, limit, bounds.max_messages
            ):
                jump = jump_at_most
            too_many = bounds.max_messages < UNLIMITED and self._within(
                max(held, 0), counted, limit
            )
            reason = "max_messages" if too_many else "max_tokens" if is_budget else "model_window"
            return jump, reason if jump != held else "held"
        if not is_lost:
            return held, "held"
        # The window is no budget: what fits in it is never given up to save money.
        limit = max(1, limit) if is_budget else UNLIMITED
        tokens = counted[self.current] - counted[held]
        messages = self.messages_before[self.current] - self.messages_before[held]
        share = self._early_share(max(tokens / limit, messages / max(1, bounds.max_messages)))
        if share is None:
            return held, "held"
        jump = self.oldest_within(held, counted, limit * share, bounds.max_messages * share)
        return jump, "nearly_due" if jump != held else "held"

    def rounds_leaving(self, cut: int, *, is_cold: bool, has_jumped: bool = False) -> int:
        """How many of the rounds are behind the tool cut, or 0 if that holds still."""
        if not (tokens := self._tools(cut)):
            return 0
        bounds, said = self.bounds, self._said(cut)
        limit = min(bounds.tool_tokens - self.newest, self.budget - said - self.newest_counted)
        share: float | None = bounds.low_water
        if not (self.rounds_go_first or self._tools(self.current)):
            share = share if said + tokens > self.room else None  # the previous turn stays whole
        elif tokens <= limit and not (has_jumped and self.rounds_go_first):
            is_early = is_cold and bounds.tool_tokens < UNLIMITED
            share = self._early_share(tokens / limit) if is_early else None
        if share is None:
            return 0
        most, last = len(self.rounds), self.rounds[-1]
        room = self.room if last.start >= self.latest else self.budget
        if not self.in_loop and said + self._size(last) <= room:
            most -= 1  # the newest round of all
        count = behind = self.rounds_before(cut)
        while count < most and tokens > max(0, limit * share):
            tokens -= self._size(self.rounds[count])
            count += 1
        return count if count > behind else 0

    def rounds_before(self, index: int) -> int:
        return bisect_left(self.rounds, index, key=attrgetter("start"))

    def sent_without(self, count: int) -> list[int]:
        """`tokens_before`, once the oldest `count` rounds have left."""
        return _totals(_without(self.sizes, self.rounds[:count])) if count else self.tokens_before

    def oldest_within(
        self, floor: int, counted: list[int], tokens: float, messages: float = UNLIMITED
    ) -> int:
        for start in (floor, *turn_starts(self.records)):
            if floor <= start < self.latest and self._within(start, counted, tokens, messages):
                return start
        return self.latest

    def _early_share(self, used: float) -> float | None:
        """What an early jump leaves of a limit, or None if the limit is not nearly reached.

        It lands as far above the low water as it set off below the limit, so that prompts stay as
        long on average. Each jump under a summary is a paid call, so that one goes all the way.
        """
        low = self.bounds.low_water
        if low == 1 or used < low + _NEARLY_DUE * (1 - low):
            return None
        return low if self.bounds.summary_share else low + 1 - used

    def _within(
        self, start: int, counted: list[int], tokens: float, messages: float = UNLIMITED
    ) -> bool:
        return (
            start >= 0
            and counted[self.current] - counted[start] <= max(0, tokens)
            and self.messages_before[self.current] - self.messages_before[start] <= messages
        )

    def _said(self, start: int) -> int:
        """The tokens from there to the current turn, apart from rounds."""
        return self.said_before[self.current] - self.said_before[start]

    def _tools(self, start: int) -> int:
        """The tokens from there on of the rounds that may leave."""
        every = self.tokens_before[-1] - self.tokens_before[start]
        return every - self._said(start) - self.required

    def _size(self, indexes: range) -> int:
        return self.tokens_before[indexes.stop] - self.tokens_before[indexes.start]


def _totals(sizes: list[int]) -> list[int]:
    return [0, *accumulate(sizes)]


def _without(sizes: list[int], rounds: list[range]) -> list[int]:
    sizes = sizes.copy()
    for each in rounds:
        sizes[each.start : each.stop] = [0] * len(each)
    return sizes


def too_long(excess: int) -> GatewayError:
    problem = (
        f"even without history, the prompt and the reply's allowance pass the model's context "
        f"window by {excess:,} tokens. Shorten the message or lower max_tokens."
    )
    return invalid("messages", problem, "context_length_exceeded")
