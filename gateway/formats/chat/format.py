"""Chat Completions requests."""

from collections.abc import Mapping

from gateway.core.jsontext import Json, as_object, objects_in
from gateway.core.messages import Record
from gateway.core.request import ModelRequest
from gateway.core.shapes import check_messages, positive
from gateway.core.turn import Draft
from gateway.formats.base import Target
from gateway.formats.chat.prompt import render
from gateway.formats.chat.reply import ChatReply
from gateway.formats.openai.format import OpenAIFormat


class Chat(OpenAIFormat):
    name = "chat"
    path = "chat/completions"
    input_field = "messages"
    reply = ChatReply

    def read(self, request: ModelRequest, headers: Mapping[str, str], max_messages: int) -> None:
        body = request.body
        request.messages = check_messages(body.pop("messages", None), "messages", max_messages)
        request.choices = positive(body, "n", 128) or 1
        limits = (positive(body, "max_completion_tokens"), positive(body, "max_tokens"))
        request.max_output = max(filter(None, limits), default=None)

    def check(self, messages: object, name: str, most: int, first_index: int = 0) -> list[Json]:
        return check_messages(messages, name, most, first_index)

    def body(
        self, request: ModelRequest, draft: Draft, target: Target, allowance: int | None
    ) -> Json:
        body = request.body | {"model": target.model, "messages": self.write(draft, target)}
        if "stream_options" in target.refused:
            body.pop("stream_options", None)
        elif request.stream:
            body["stream_options"] = as_object(body.get("stream_options")) | {"include_usage": True}
        if allowance:
            body.pop("max_tokens", None)
            body.pop("max_completion_tokens", None)
            name = "max_completion_tokens" if "max_tokens" in target.refused else "max_tokens"
            body[name] = allowance
        return body

    def has_audio(self, body: Json, draft: Draft) -> bool:
        parts = (p for record in draft.records for p in objects_in(record.message.get("content")))
        return bool(body.get("audio")) or any(part.get("type") == "input_audio" for part in parts)

    def _written(self, records: list[Record], target: Target) -> list[Json]:
        return render(records, "chat", target.upstream)
