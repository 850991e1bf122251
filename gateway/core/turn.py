"""The values that a turn's steps hand to each other."""

from dataclasses import dataclass, field
from typing import NamedTuple

from gateway.core.conversation import Cut
from gateway.core.counting import CountText
from gateway.core.messages import Record
from gateway.core.request import ModelRequest
from gateway.core.settings import History
from gateway.core.tenants import Caller


@dataclass(frozen=True, slots=True)
class Turn:
    """A request with its caller, and its messages as records."""

    caller: Caller
    request: ModelRequest
    settings: History  # the caller's, narrowed by the request's headers
    count: CountText
    began: float  # by `perf_counter`
    at_ms: int
    pinned: list[Record]
    incoming: list[Record]  # the rest. Only those that turn out to be new are counted
    other_tokens: int  # what the provider reads besides messages, such as tool definitions


@dataclass(frozen=True, slots=True)
class Draft:
    """What a prompt holds, before a format writes it."""

    pinned: list[Record]
    records: list[Record]
    summary: str = ""
    quotation: str = ""  # recalled text, for the newest user message
    is_as_sent: bool = False  # the request's own messages, all of them and no others
    conversation: str = ""  # set if a later turn is expected to repeat this prompt's opening


@dataclass(frozen=True, slots=True)
class Prompt:
    draft: Draft
    tokens: int
    parts: dict[str, int] = field(default_factory=dict)
    history_tokens: int = 0
    dropped_messages: int = 0
    trimmed_tokens: int = 0
    new_tokens: int = 0  # that no earlier prompt had: the last reply, and what follows it
    first: int = 0  # the position of the oldest stored message in it
    can_shrink: bool = False
    cut: Cut | None = None  # None on a fallback, which never moves the stored cut
    summary_share: int = 0


class Overflow(NamedTuple):
    """A prompt that the provider found too long, and how much of it would have fitted."""

    prompt: Prompt
    share: float
