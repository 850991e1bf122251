"""Reads a Responses reply as neutral pieces."""

from gateway.core.jsontext import Json, as_object, objects_in
from gateway.formats import seals
from gateway.formats.neutral import Arguments, Call, Piece, Reasoning, Refusal, Text
from gateway.formats.openai.meaning import calls_of
from gateway.formats.responses.neutral import to_neutral
from gateway.formats.responses.prompt import is_bare_reasoning
from gateway.formats.target import Target

_DELTAS: dict[object, type[Text | Refusal | Reasoning | Arguments]] = {
    "response.output_text.delta": Text,
    "response.refusal.delta": Refusal,
    "response.reasoning_text.delta": Reasoning,
    "response.reasoning_summary_text.delta": Reasoning,
    "response.function_call_arguments.delta": Arguments,
}


class ResponsesPieces:
    """Servers differ in what they stream, so an item that came with no deltas is read whole."""

    def __init__(self, maker: Target) -> None:
        self._maker = maker
        self._begun: set[object] = set()  # by output index, as is the next
        self._streamed: set[object] = set()
        self._done: set[object] = set()

    def of(self, event: Json) -> list[Piece]:
        kind, at, item = event.get("type"), event.get("output_index"), as_object(event.get("item"))
        if kind in _DELTAS and (text := event.get("delta")):
            self._streamed.add(at)
            return [_DELTAS[kind](str(text))]
        if kind == "response.output_item.added" and item.get("type") == "function_call":
            self._begun.add(at)
            return [Call(*calls_of(item)[0][:2], "")]
        return self._ended(at, item) if kind == "response.output_item.done" else []

    def rest(self, response: Json) -> list[Piece]:
        if self._done or self._streamed:
            return []
        items = enumerate(objects_in(response.get("output")))
        return [piece for at, item in items for piece in self._ended(at, item)]

    def _ended(self, at: object, item: Json) -> list[Piece]:
        self._done.add(at)
        is_streamed = at in self._streamed
        if item.get("type") == "reasoning":
            parts = [] if is_streamed else objects_in(item.get("summary") or item.get("content"))
            text = "\n\n".join(str(part.get("text") or "") for part in parts)
            seal = "" if is_bare_reasoning(item) else seals.sealed(item, self._maker)
            return [Reasoning(text, seal)] if text or seal else []
        pieces: list[Piece] = []
        for message in [] if is_streamed else to_neutral(item):
            for part in message.parts:
                if isinstance(part, Call):
                    pieces.append(Arguments(part.arguments) if at in self._begun else part)
                elif isinstance(part, Text | Refusal) and part.text:
                    pieces.append(part)
        return pieces
