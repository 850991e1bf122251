"""Chat Completions replies.

Chunks pass on untouched as they arrive. The one that finishes the last choice, and whatever
follows it, waits for `ending`, which the turn calls after its commit.
"""

from collections.abc import Iterator

from gateway.core.money.amounts import Usage
from gateway.core.request import ModelRequest
from gateway.core.text import sse
from gateway.core.text.jsontext import Json, as_object, encode, objects_in
from gateway.formats.chat.deltas import Deltas, text_in_delta
from gateway.formats.chat.pieces import ChatPieces
from gateway.formats.chat.stops import ChatStops
from gateway.formats.chat.usage import StrayUsage
from gateway.formats.chat.writer import FINISH_REASONS
from gateway.formats.neutral import Piece, Stop
from gateway.formats.openai.usage import read_usage
from gateway.formats.reply import BrokenReply, FindRates, Reply
from gateway.formats.target import Target

_STOPS: dict[object, Stop] = {reason: stop for stop, reason in FINISH_REASONS.items()}
_STOPS["model_length"] = "length"


class ChatReply(Reply):
    def __init__(self, ask: ModelRequest, rates: FindRates, show_cost: bool) -> None:
        super().__init__(ask, rates, show_cost)
        self._choices: dict[int, Deltas] = {}
        self._waiting: list[bytes] = []
        self._usage_sent = False
        self._strays = StrayUsage()
        self._reader: ChatPieces | None = None
        self._stops: ChatStops | None = None

    @property
    def lacks_choices(self) -> bool:
        return len(self._choices) < self.request.choices

    def _is_reply(self) -> bool:
        choices = objects_in(self.document.get("choices"))
        return bool(choices) and all(choice.get("finish_reason") != "error" for choice in choices)

    def take_payload(self, chunk: Json, event: sse.Event) -> bytes:
        is_moved = self._strays.lift(chunk)
        for name, value in chunk.items():
            if value and name != "choices":
                self.document[name] = value
        if chunk.get("error"):
            raise BrokenReply(chunk)
        choices = objects_in(chunk.get("choices"))
        if self._stops and choices:
            choices = chunk["choices"] = [self._stops.cut(choice, "delta") for choice in choices]
        for choice in choices:
            if choice.get("finish_reason") == "error":
                raise BrokenReply(choice)
            index = choice["index"] if isinstance(choice.get("index"), int) else 0
            if index not in self._choices:
                self._choices[index] = Deltas()
            self._choices[index].add(choice)
            delta = as_object(choice.get("delta"))
            self.has_output = self.has_output or any(v for k, v in delta.items() if k != "role")
            if self._reader and not index:
                self.pieces += self._reader.of(delta)
                self.matched_stop = self.matched_stop or _matched_stop(choice)
        if choices:
            self.finished = all(deltas.finish_reason for deltas in self._choices.values())

        if choices or chunk.get("usage"):
            self.wrote_since_usage = not chunk.get("usage")

        data = encode(chunk) if is_moved or self._stops else event.data
        if chunk.get("usage"):
            if wants_usage(self.request.body) and (usage := read_usage(chunk["usage"])):
                self._usage_sent = True
                priced = self._with_cost(
                    chunk["usage"], self.cost_of(self, usage) if self.cost_of else None
                )
                data = encode(chunk | {"usage": priced})
            elif choices:
                data = encode(chunk | {"usage": None})
            else:
                return b""
        self._waiting.append(sse.frame(data))
        if self.finished:
            return b""
        ready = b"".join(self._waiting)
        self._waiting.clear()
        return ready

    def text_field(self, chunk: Json) -> str:
        match chunk.get("choices"):
            case [{"delta": dict(delta), **choice}] if not (
                chunk.get("usage") or any(v for name, v in choice.items() if name != "index")
            ):
                return text_in_delta(delta)
        return ""

    def _take_done(self) -> bytes:
        """Some providers give no `finish_reason`, and clients wait for one."""
        for index, deltas in self._choices.items():
            if self._stops and (held := self._stops.held(index)):
                rest = {"index": index, "delta": {"content": held}, "finish_reason": None}
                deltas.add(rest)
                self._waiting.append(_chunk(self.document, [rest]))
                self.has_output = True
        for index, deltas in self._choices.items() if self.has_output else ():
            if not deltas.finish_reason:
                deltas.finish_reason = "tool_calls" if deltas.call_count else "stop"
                end = {"index": index, "delta": {}, "finish_reason": deltas.finish_reason}
                self._waiting.append(_chunk(self.document, [end]))
                self.finished = True
        return super()._take_done()

    def take_whole(self, document: object) -> None:
        self._strays.lift(as_object(document))
        super().take_whole(document)
        if self._stops:
            choices = objects_in(self.document["choices"])
            self.document["choices"] = [self._stops.cut(choice, "message") for choice in choices]
        if self._reader:
            choice = objects_in(self.document["choices"])[0]
            message = as_object(choice.get("message"))
            calls = [
                call | {"index": i} for i, call in enumerate(objects_in(message.get("tool_calls")))
            ]
            self._choices[0].add(choice | {"delta": message | {"tool_calls": calls}})
            self.pieces += self._reader.of(message)
            self.matched_stop = _matched_stop(choice)

    def stop_at(self, stops: list[str]) -> None:
        self._stops = ChatStops(stops)

    def translate_for(self, maker: Target) -> None:
        self._reader = ChatPieces(self._choices.setdefault(0, Deltas()), maker)

    def last_pieces(self) -> tuple[list[Piece], Stop]:
        deltas = self._choices[0]
        stop = _STOPS.get(deltas.finish_reason, "end")
        if stop in ("end", "calls"):  # providers disagree on the reason after a call
            stop = "calls" if deltas.call_count else "end"
        return self._reader.rest() if self._reader else [], stop

    def _assemble(self) -> None:
        self.document["object"] = "chat.completion"
        self.document["choices"] = [
            deltas.choice(index) for index, deltas in sorted(self._choices.items())
        ]

    def written(self) -> list[Json]:
        choices = objects_in(self.document.get("choices"))
        return [as_object(choice.get("message")) | {"role": "assistant"} for choice in choices]

    def written_texts(self) -> list[str]:
        return super().written_texts() + (self._stops.dropped() if self._stops else [])

    def body(self) -> bytes:
        if not self._choices:  # it came whole, and goes on as its provider wrote it
            return super().body()
        choices = list(map(_with_required_fields, objects_in(self.document.get("choices"))))
        return encode(self.document | {"choices": choices})

    def messages(self) -> list[Json]:
        first = self.written()[:1]
        if self.finished:
            return first
        # Tool calls of an unfinished reply may be half written, and no client will answer them.
        halves = ("tool_calls", "function_call")
        return [{k: v for k, v in m.items() if k not in halves} for m in first if m.get("content")]

    def as_stream(self) -> Iterator[bytes]:
        return as_chunks(self.document, wants_usage(self.request.body))

    def ending(self) -> bytes:
        owed = wants_usage(self.request.body) and not self._usage_sent
        usage = [_chunk(self.document, [], self.document["usage"])] if owed else []
        return b"".join([*self._waiting, *usage, sse.frame(sse.DONE)])

    def _usage_fields(self, usage: Usage) -> Json:
        totals: Json = {
            "prompt_tokens": usage.prompt,
            "completion_tokens": usage.completion,
            "total_tokens": usage.prompt + usage.completion,
        }
        read = {"cached_tokens": usage.cached, "cache_write_tokens": usage.cache_write}
        wrote = {"reasoning_tokens": usage.reasoning}
        details = {"prompt_tokens_details": read, "completion_tokens_details": wrote}
        return totals if usage.estimated else totals | details


def _matched_stop(choice: Json) -> str:
    """As vLLM and SGLang name it. A number there is a token's id."""
    named = choice.get("stop_reason") or choice.get("matched_stop")
    return named if isinstance(named, str) and choice.get("finish_reason") == "stop" else ""


def _with_required_fields(choice: Json) -> Json:
    """OpenAI's schema wants these even when they are null. What is stored does without them."""
    message = {"refusal": None} | as_object(choice.get("message"))
    return {"logprobs": None} | choice | {"message": message}


def wants_usage(body: Json) -> bool:
    return bool(as_object(body.get("stream_options")).get("include_usage"))


def as_chunks(completion: Json, with_usage: bool) -> Iterator[bytes]:
    """A finished completion as a stream."""
    for choice in objects_in(completion.get("choices")):
        delta = dict(as_object(choice.get("message")))
        if calls := objects_in(delta.get("tool_calls")):
            delta["tool_calls"] = [call | {"index": index} for index, call in enumerate(calls)]
        rest = {name: value for name, value in choice.items() if name != "message"}
        yield _chunk(completion, [rest | {"delta": delta, "finish_reason": None}])
        reason = choice.get("finish_reason") or "stop"
        end: Json = {"index": choice.get("index"), "delta": {}, "finish_reason": reason}
        yield _chunk(completion, [end])
    if with_usage:
        yield _chunk(completion, [], completion.get("usage"))
    yield sse.frame(sse.DONE)


def _chunk(completion: Json, choices: list[Json], usage: Json | None = None) -> bytes:
    fields = {"object": "chat.completion.chunk", "choices": choices, "usage": usage}
    return sse.frame(encode(completion | fields))
