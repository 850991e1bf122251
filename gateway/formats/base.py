"""The interface of a wire format."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

from gateway.core.jsontext import Json
from gateway.core.messages import Api, Record
from gateway.core.request import ModelRequest
from gateway.core.turn import Draft
from gateway.formats.reply import Reply


@dataclass(frozen=True, slots=True)
class Target:
    """The model that a prompt is written for."""

    upstream: str
    model: str = ""  # as the upstream calls it
    refused: frozenset[str] = frozenset()
    name: str = ""  # as clients call it


class Format(ABC):
    """A kind of model call."""

    path: ClassVar[str]
    input_field: ClassVar[str]
    reply: ClassVar[type[Reply]]
    # Its replies can be fetched and continued by id, and its requests can refer to their items.
    keeps_replies: ClassVar[bool] = False

    @abstractmethod
    def read(self, request: ModelRequest, headers: Mapping[str, str], max_messages: int) -> None:
        """Fill in what this format says in its own way, and take the messages out of the body."""

    @abstractmethod
    def countable_fields(self, body: Json) -> tuple[int, list[str]]:
        """What the provider reads besides the messages: fixed tokens, and texts to count."""

    @abstractmethod
    def body(
        self, request: ModelRequest, draft: Draft, target: Target, allowance: int | None
    ) -> Json:
        """`allowance` is set when the gateway bounds a reply that the client left unbounded."""

    def has_audio(self, body: Json, draft: Draft) -> bool:
        return False


class Conversing(Format):
    """A format whose calls are turns of a conversation."""

    name: ClassVar[Api]

    @abstractmethod
    def check(self, messages: object, name: str, most: int, first_index: int = 0) -> list[Json]:
        """Refuse what the gateway could not read later. `name` is the list's, for the error."""

    @abstractmethod
    def record(self, message: Json, at_ms: int) -> Record: ...

    @abstractmethod
    def text(self, message: Json) -> str: ...

    @abstractmethod
    def calls(self, message: Json) -> list[tuple[str, str, str]]:
        """Each tool call as its id, name and arguments."""

    @abstractmethod
    def countable(self, message: Json) -> tuple[int, list[str]]:
        """A message's fixed tokens, and the texts to be counted on top of them."""

    def outlives_cut(self, message: Json) -> bool:
        return False

    @abstractmethod
    def write(self, draft: Draft, target: Target) -> list[Json]:
        """The same draft always gives the same bytes, which is what a provider's cache needs."""

    @abstractmethod
    def ends_in_stray_result(self, records: list[Record]) -> bool:
        """Whether the newest message answers a call that is not there, and so would go unsent."""
