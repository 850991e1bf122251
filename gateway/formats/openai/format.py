"""Chat messages and Responses items mean things in the same words."""

from abc import abstractmethod

from gateway.core.counting import PER_REPLY, countable, definitions
from gateway.core.jsontext import Json
from gateway.core.messages import Record, calls_of, record_of, text_of
from gateway.core.turn import Draft
from gateway.formats.base import Conversing, Target
from gateway.formats.chat.prompt import with_text_before


class OpenAIFormat(Conversing):
    def record(self, message: Json, at_ms: int) -> Record:
        return record_of(message, self.name, at_ms)

    def text(self, message: Json) -> str:
        return text_of(message)

    def calls(self, message: Json) -> list[tuple[str, str, str]]:
        return calls_of(message)

    def countable(self, message: Json) -> tuple[int, list[str]]:
        return countable(message)

    def countable_fields(self, body: Json) -> tuple[int, list[str]]:
        return PER_REPLY, [definitions(body)]

    def write(self, draft: Draft, target: Target) -> list[Json]:
        if draft.is_as_sent:
            messages = [record.message for record in draft.pinned + draft.records]
        else:
            messages = self._written(draft.pinned, target)
            messages += [{"role": "system", "content": draft.summary}] if draft.summary else []
            messages += self._written(draft.records, target)
        if draft.quotation:
            at = max(i for i, message in enumerate(messages) if message.get("role") == "user")
            messages[at] = with_text_before(messages[at], draft.quotation, self.name)
        return messages

    def ends_in_stray_result(self, records: list[Record]) -> bool:
        if not records or records[-1].role != "tool" or records[-1].silent:
            return False
        newest = records[-1].message
        return all(message is not newest for message in self._written(records, Target("")))

    @abstractmethod
    def _written(self, records: list[Record], target: Target) -> list[Json]: ...
