"""What counts towards a message's tokens, by OpenAI's recipe. The tokenizer is passed in."""

import math
import re
from collections.abc import Callable, Iterator

from gateway.core.jsontext import Json, as_object, encode, objects_in
from gateway.core.messages import (
    CALL_ITEMS,
    RESULT_ITEMS,
    calls_of,
    content_of,
    is_message,
    part_text,
    text_of,
)

CountText = Callable[[str], int]

PER_MESSAGE = 3
PER_REPLY = 3
_IMAGE_TOKENS = 1105  # a high-detail picture of six tiles
_LOW_DETAIL_TOKENS = 85
_MAX_MEDIA_TOKENS = 8000
_SLICE = 2000
_HANGUL = re.compile("[\uac00-\ud7a3]+")


def estimate(text: str) -> int:
    """For when there is no vocabulary."""
    others = len(text) if text.isascii() else len(_HANGUL.sub("", text))
    return math.ceil((17 * (len(text) - others) + 4 * others) / 10)


def slices(text: str) -> Iterator[str]:
    """Bounded pieces, cut before a space where there is one: a long run can panic tiktoken."""
    start = 0
    while len(text) - start > _SLICE:
        space = text.rfind(" ", start + _SLICE // 2, start + _SLICE)
        end = space if space > 0 else start + _SLICE
        yield text[start:end]
        start = end
    yield text[start:]


def countable(message: Json) -> tuple[int, list[str]]:
    """A message's fixed tokens, and the texts to be counted on top of them."""
    fixed = PER_MESSAGE + 1  # every role is one token
    if not is_message(message) and message.get("type") not in CALL_ITEMS + RESULT_ITEMS:
        return _countable_item(message)
    texts = [text_of(message)]
    fixed += sum(
        _media(part) for part in objects_in(content_of(message)) if part_text(part) is None
    )
    for _, name, arguments in calls_of(message):
        texts += (name, arguments)
    if is_message(message) and isinstance(name := message.get("name"), str):  # type: ignore[assignment]
        fixed += 1
        texts.append(name)
    return fixed, texts + _reasoning(message) if len(message) > 2 else texts


def _reasoning(message: Json) -> list[str]:
    """Providers name it differently, and some send the same text under two names."""
    for name in ("reasoning_content", "reasoning"):
        if message.get(name) and isinstance(message[name], str):
            return [message[name]]
    details = objects_in(message.get("reasoning_details"))
    return [str(text) for part in details if (text := part.get("text") or part.get("summary"))]


def count_message(message: Json, count: CountText) -> int:
    fixed, texts = countable(message)
    return fixed + sum(map(count, texts))


def _countable_item(item: Json) -> tuple[int, list[str]]:
    """Reasoning and built-in tools: opaque payloads are estimated, the rest is read as JSON."""
    opaque = len(str(item.get("encrypted_content") or "")) // 8
    if item.get("type") in ("image_generation_call", "computer_call_output"):
        return PER_MESSAGE + _IMAGE_TOKENS, []
    readable = {k: v for k, v in item.items() if k not in ("encrypted_content", "id", "status")}
    return PER_MESSAGE + opaque, [encode(readable).decode()]


def _media(part: Json) -> int:
    kind = str(part.get("type"))
    if "image" in kind:
        detail = as_object(part.get("image_url")).get("detail") or part.get("detail")
        return _LOW_DETAIL_TOKENS if detail == "low" else _IMAGE_TOKENS
    # Compressed speech runs at about 10 tokens a second; a document is denser.
    bytes_per_token = 500 if "audio" in kind else 100
    return min(_MAX_MEDIA_TOKENS, 250 + len(encode(part)) // bytes_per_token)


def definitions(body: Json) -> str:
    """What the provider puts in the prompt besides the messages."""
    names = ("instructions", "tools", "functions", "response_format", "text")
    parts = [body[name] for name in names if body.get(name)]
    return "".join(part if isinstance(part, str) else encode(part).decode() for part in parts)


def clip(text: str, tokens: int, count: CountText) -> str:
    """The longest opening of `text`, roughly, that stays within `tokens`."""
    text = text[: max(0, tokens) * 16]
    while text and (size := count(text)) > tokens:
        text = text[: min(len(text) - 1, len(text) * tokens // size)]
    return text
