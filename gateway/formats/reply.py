"""What the turn needs from a reply, whichever endpoint it came from."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Iterator
from decimal import Decimal
from typing import Any, Literal

from gateway.core.errors import GatewayError
from gateway.core.money.amounts import Rates, Usage, Work, to_usd
from gateway.core.request import ModelRequest
from gateway.core.text import sse
from gateway.core.text.jsontext import Json, as_object, decode, decode_halves, encode
from gateway.formats.costs import may_state_cost, without_cost, without_cost_beside_usage
from gateway.formats.neutral import Piece, Stop
from gateway.formats.openai.counting import countable
from gateway.formats.openai.usage import read_usage
from gateway.formats.target import Target

FindRates = Callable[[int, Json, object], Rates | None]  # prompt tokens, variant and model served
Framing = Literal["whole", "events", "bytes"]
_ZERO = Decimal("0.0")  # with nine places, it would be written as 0E-9


class BrokenReply(Exception):
    """The provider answered 200, then sent an error or something that is no reply."""

    def __init__(self, payload: Any) -> None:
        self.payload = payload


class Writer(ABC):
    """Writes a neutral reply as the events that a provider of its format would send."""

    @abstractmethod
    def __init__(self, request: ModelRequest) -> None: ...

    @abstractmethod
    def begin(self, model: str) -> list[Json]: ...

    @abstractmethod
    def add(self, piece: Piece) -> list[Json]: ...

    @abstractmethod
    def end(self, stop: Stop, sequence: str) -> list[Json]:
        """`sequence` is the stop sequence that ended the reply, if one is known to have."""

    def skip(self, count: int) -> None:
        """That many events went to the client without this writer."""
        return


class Reply(ABC):
    keep_alive = sse.KEEP_ALIVE
    content_type = ""  # if the client gets neither JSON nor events
    charge_of: Callable[[int], int] = int  # turns a cost into what the client is shown
    # The whole call's, given the reply's tokens: for a usage that goes out before the commit.
    cost_of: Callable[["Reply", Usage], int | None] | None = None
    _reported: Usage | None = None

    def __init__(self, ask: ModelRequest, rates: FindRates, show_cost: bool) -> None:
        self.request = ask
        self.identity: Json = {}  # for a format that keeps replies: its id and what it goes on from
        self.document: Json = {}
        self.finished = False  # the provider has said all of its answer
        self.closed = False  # and nothing more will follow it
        self.has_output = False  # more than an opening that announces it
        self.wrote_since_usage = False
        self.matched_stop = ""  # the stop sequence that ended it, if the provider names that
        self.pieces: list[Piece] = []  # after `translate_for`: for the caller to take
        self._rates = rates
        self._show_cost = show_cost

    @property
    def lacks_choices(self) -> bool:
        """Finished so far, but further choices were asked for."""
        return False

    def framing(self, content_type: str) -> Framing:
        """How to read the answer to a call for a stream, which a provider may ignore."""
        return "whole" if "json" in content_type else "events"

    def parsed(self, raw: bytes, content_type: str) -> Any:
        """A whole body, for `take_whole`."""
        try:
            return decode(raw)
        except (ValueError, RecursionError):
            raise BrokenReply("a body that is not JSON") from None

    def take_whole(self, document: Any) -> None:
        self.document = without_cost_beside_usage(as_object(document))
        if self.document.get("error") or not self._is_reply():
            raise BrokenReply(document)
        self.finished = self.closed = True

    def take_event(self, event: sse.Event) -> bytes:
        """Returns what the client can have now. The end of the reply waits for `ending`."""
        if not event.data:
            return self.keep_alive
        if event.data.strip() == sse.DONE:
            return self._take_done()
        try:
            payload = decode_halves(event.data)
        except (ValueError, RecursionError):
            raise BrokenReply("a stream event that is not JSON") from None
        if not isinstance(payload, dict) or event.name == b"error":
            raise BrokenReply(payload)
        if may_state_cost(event.data) and (bare := without_cost_beside_usage(payload)) != payload:
            payload, event = bare, event._replace(data=encode(bare))
        return self.take_payload(payload, event)

    def take_payload(self, payload: Json, event: sse.Event) -> bytes:
        raise BrokenReply(payload)

    def text_field(self, payload: Json) -> str:
        """The name of an event's text, if the event only adds that text. A streak may follow it."""
        return ""

    def translate_for(self, maker: Target) -> None:
        """From now on, fill `pieces`. `maker` is the model that is writing."""
        return

    def stop_at(self, stops: list[str]) -> None:
        """Apply these sequences itself. Only a format that can go up without them needs to."""
        raise NotImplementedError

    def last_pieces(self) -> tuple[list[Piece], Stop]:
        """Those that only a finished reply shows, which is all of them if it came whole."""
        return [], "end"

    @property
    def stand_in(self) -> object:
        """The model that answered, if the provider handed the call to it midway."""
        return None

    @property
    def is_free(self) -> bool:
        """Whether the provider does not bill the tokens that it reports."""
        return False

    def served_variant(self) -> Json:
        """What the provider says of how it ran the call, as fields of a `Variant`."""
        return {"service_tier": self.document.get("service_tier")}

    def side_work(self) -> list[Work]:
        """What `usage` leaves out, such as the work of tools that run another model."""
        return []

    def measured(self, usage: Usage) -> Usage:
        """The reported or estimated tokens, with whatever else such a call is billed by."""
        return usage

    def body(self) -> bytes:
        return encode(self.document)

    def usage(self) -> Usage | None:
        self._reported = read_usage(self.document.get("usage"))
        return self._reported

    def rates_for(self, prompt_tokens: int) -> Rates | None:
        """The variant and the model that served the call set its price."""
        model = self.stand_in or self.document.get("model")
        return self._rates(prompt_tokens, self.served_variant(), model)

    def seal(self, usage: Usage, cost: int | None) -> None:
        """Put the billed usage and its cost into the document."""
        reported = as_object(self.document.get("usage"))
        if usage.estimated or not (self._reported or self.usage()):
            reported = self._usage_fields(usage)
        self.document["usage"] = self._with_cost(reported, cost)

    def failure(self, error: GatewayError) -> bytes:
        return sse.frame(encode(error.body()))

    def assemble(self) -> None:
        """Turn what was streamed so far into `document`."""
        self._assemble()
        self.document = decode(encode(self.document))  # joins surrogate pairs that deltas split

    def messages(self) -> list[Json]:
        """What joins the conversation."""
        return []

    def written(self) -> list[Json]:
        """Everything that the model wrote, to estimate from when it reports no usage."""
        return self.messages()

    def written_texts(self) -> list[str]:
        return [text for message in self.written() for text in countable(message)[1]]

    def as_stream(self) -> Iterator[bytes]:
        """The finished document, for a client that asked for a stream."""
        return iter(())

    def ending(self) -> bytes:
        return b""

    def _assemble(self) -> None:
        return

    def _take_done(self) -> bytes:
        self.closed = True
        return b""

    @abstractmethod
    def _is_reply(self) -> bool: ...

    @abstractmethod
    def _usage_fields(self, usage: Usage) -> Json: ...

    def _with_cost(self, usage: Json, cost: int | None) -> Json:
        usage = as_object(without_cost(usage))
        if self._show_cost:
            usage["cost"] = None if cost is None else Decimal(to_usd(self.charge_of(cost))) or _ZERO
        return usage


def only_text(fields: Json, texts: Container[str]) -> str:
    """The one of `texts` that `fields` has, if nothing else but their `type` has a value."""
    match [(name, value) for name, value in fields.items() if value and name != "type"]:
        case [(name, str())] if name in texts:
            return name
    return ""


def named_event(payload: Json) -> bytes:
    return sse.frame(encode(payload), str(payload["type"]).encode())
