"""How a simulated client writes and reads each format."""

import json
from collections.abc import Callable
from typing import Any, NamedTuple

import aiohttp

Json = dict[str, Any]


class Piece(NamedTuple):
    """What one event of a stream adds."""

    text: str = ""
    id: str = ""
    is_last: bool = False


class Format(NamedTuple):
    path: str
    body: Callable[[list[Json]], Json]
    text_of: Callable[[Json], str]
    piece_of: Callable[[Json], Piece]


async def whole_reply(format_: Format, response: aiohttp.ClientResponse) -> tuple[str, str] | None:
    """Its text and id. A stream is whole from the event that finishes it, whatever follows."""
    if response.content_type == "application/json":
        reply = await response.json()
        return format_.text_of(reply), reply["id"]
    text = id_ = ""
    async for line in response.content:
        if line.startswith(b"data: {"):
            piece = format_.piece_of(json.loads(line[6:]))
            text, id_ = text + piece.text, id_ or piece.id
            if piece.is_last:
                return text, id_
    return None


def _chat_piece(event: Json) -> Piece:
    for choice in event.get("choices", ()):
        text = choice["delta"].get("content") or ""
        return Piece(text, event["id"], bool(choice.get("finish_reason")))
    return Piece()


def _responses_piece(event: Json) -> Piece:
    if event.get("type") == "response.completed":
        return Piece(id=event["response"]["id"], is_last=True)
    return Piece(event.get("delta", ""))


def _messages_piece(event: Json) -> Piece:
    delta, id_ = event.get("delta", {}), event.get("message", {}).get("id", "")
    return Piece(delta.get("text", ""), id_, bool(delta.get("stop_reason")))


FORMATS = {
    "chat": Format(
        "/v1/chat/completions",
        lambda messages: {"messages": messages},
        lambda reply: reply["choices"][0]["message"]["content"],
        _chat_piece,
    ),
    "responses": Format(
        "/v1/responses",
        lambda messages: {"input": messages},
        lambda reply: reply["output"][0]["content"][0]["text"],
        _responses_piece,
    ),
    "messages": Format(
        "/v1/messages",
        lambda messages: {"messages": messages, "max_tokens": 1000},
        lambda reply: reply["content"][0]["text"],
        _messages_piece,
    ),
}
