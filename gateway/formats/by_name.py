"""Prompts and translations for a caller that has only the formats' names. These were released."""

from gateway.core.jsontext import Json
from gateway.core.messages import Api, Record
from gateway.core.turn import Draft
from gateway.formats import writing
from gateway.formats.neutral import Reasoning
from gateway.formats.table import CONVERSING
from gateway.formats.target import Target


def render(records: list[Record], api: Api, upstream: str) -> list[Json]:
    return writing.write_prompt(CONVERSING[api], Draft([], records), Target(upstream or "none"))


def replayed_items(records: list[Record], upstream: str) -> list[Json]:
    return render(records, "responses", upstream)


def ends_in_stray_result(records: list[Record], api: Api) -> bool:
    return writing.ends_in_stray_result(CONVERSING[api], records)


def with_text_before(message: Json, text: str, api: Api) -> Json:
    return writing.with_text(CONVERSING[api], message, before=text)


def converted(message: Json, source: Api, wanted: Api) -> list[Json]:
    if source == wanted:
        return [message]
    return [
        written
        for neutral in CONVERSING[source].to_neutral(message)
        if not neutral.parts or not all(isinstance(part, Reasoning) for part in neutral.parts)
        for written in CONVERSING[wanted].from_neutral(neutral, Target())
    ]


def to_chat(item: Json) -> Json | None:
    """None for what chat cannot say, such as reasoning or a built-in tool's call."""
    return next(iter(converted(item, "responses", "chat")), None)


def to_items(message: Json) -> list[Json]:
    return converted(message, "chat", "responses") or [
        {"type": "message", "role": message.get("role"), "content": []}
    ]
