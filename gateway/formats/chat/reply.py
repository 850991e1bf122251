"""Chat Completions replies.

Chunks pass on untouched as they arrive. The one that finishes the last choice, and whatever
follows it, waits for `ending`, which the turn calls after its commit.
"""

from collections.abc import Iterator

from gateway.core import sse
from gateway.core.jsontext import Json, as_object, encode, objects_in
from gateway.core.money import Usage, read_usage
from gateway.core.request import ModelRequest
from gateway.formats.chat.deltas import Deltas
from gateway.formats.reply import BrokenReply, FindRates, Reply


class ChatReply(Reply):
    def __init__(self, ask: ModelRequest, rates: FindRates, show_cost: bool) -> None:
        super().__init__(ask, rates, show_cost)
        self._choices: dict[int, Deltas] = {}
        self._waiting: list[bytes] = []
        self._usage_sent = False

    @property
    def lacks_choices(self) -> bool:
        return len(self._choices) < self.request.choices

    def _is_reply(self) -> bool:
        choices = objects_in(self.document.get("choices"))
        return bool(choices) and all(choice.get("finish_reason") != "error" for choice in choices)

    def _take(self, chunk: Json, event: sse.Event) -> bytes:
        for name, value in chunk.items():
            if value and name != "choices":
                self.document[name] = value
        if chunk.get("error"):
            raise BrokenReply(chunk)
        choices = objects_in(chunk.get("choices"))
        for choice in choices:
            if choice.get("finish_reason") == "error":
                raise BrokenReply(choice)
            index = choice["index"] if isinstance(choice.get("index"), int) else 0
            if index not in self._choices:
                self._choices[index] = Deltas()
            self._choices[index].add(choice)
        if choices:
            self.finished = all(deltas.finish_reason for deltas in self._choices.values())

        if choices or chunk.get("usage"):
            self.wrote_since_usage = not chunk.get("usage")

        data = event.data
        if chunk.get("usage"):
            if wants_usage(self.request.body) and (usage := read_usage(chunk["usage"])):
                self._usage_sent = True
                rates = self.rates_for(usage.prompt)
                priced = self._with_cost(chunk["usage"], rates.cost(usage) if rates else None)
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

    def _assemble(self) -> None:
        self.document["object"] = "chat.completion"
        self.document["choices"] = [
            deltas.choice(index) for index, deltas in sorted(self._choices.items())
        ]

    def written(self) -> list[Json]:
        choices = objects_in(self.document.get("choices"))
        return [as_object(choice.get("message")) | {"role": "assistant"} for choice in choices]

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
        return {
            "prompt_tokens": usage.prompt,
            "completion_tokens": usage.completion,
            "total_tokens": usage.prompt + usage.completion,
        }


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
