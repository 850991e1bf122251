"""A provider that answers at once. Run as a process, with its port as the argument."""

import asyncio
import json
import sys
from typing import Any, cast

import uvloop

REPLY = "Certainly. The order left our warehouse this morning and should reach you within two days."
STREAM_CHUNKS, STREAM_GAP_S = 50, 0.5

_HEAD = {"id": "chatcmpl-1", "created": 1, "model": "gpt-4o-mini"}
_USAGE = {"usage": {"prompt_tokens": 500, "completion_tokens": 20, "total_tokens": 520}}


def _whole(document: dict[str, Any]) -> bytes:
    body = json.dumps(document).encode()
    head = b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n"
    return head % len(body) + body


def _message(kind: str, **fields: Any) -> dict[str, Any]:
    return {
        "type": "message",
        "role": "assistant",
        "content": [{"type": kind, "text": REPLY}],
    } | fields


PATHS = {"chat": "/v1/chat/completions", "responses": "/v1/responses", "messages": "/v1/messages"}
_CHOICE = {"index": 0, "message": {"role": "assistant", "content": REPLY}, "finish_reason": "stop"}
_COUNTED = _HEAD | {"usage": {"input_tokens": 500, "output_tokens": 20}}
_OUTPUT = [_message("output_text", id="msg_1", status="completed")]
_DOCUMENTS = {
    PATHS["chat"]: _HEAD | _USAGE | {"object": "chat.completion", "choices": [_CHOICE]},
    PATHS["responses"]: _COUNTED | {"object": "response", "status": "completed", "output": _OUTPUT},
    PATHS["messages"]: _COUNTED | _message("text", stop_reason="end_turn"),
}
WHOLE = {path.encode(): _whole(document) for path, document in _DOCUMENTS.items()}
MODELS = _whole({"object": "list", "data": [{"id": "gpt-4o-mini", "object": "model"}]})


def _http_chunk(data: bytes) -> bytes:
    return b"%x\r\ndata: %s\n\n\r\n" % (len(data) + 8, data)


def _event(delta: dict[str, str], finish: str | None) -> bytes:
    choice = {"index": 0, "delta": delta, "finish_reason": finish}
    fields = {"object": "chat.completion.chunk", "choices": [choice]} | (_USAGE if finish else {})
    return _http_chunk(json.dumps(_HEAD | fields).encode())


WORD = _event({"content": " word"}, None)
OPENING = (
    b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"
)
ENDING = _event({}, "stop") + _http_chunk(b"[DONE]") + b"0\r\n\r\n"


class Upstream(asyncio.Protocol):
    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport, self.buffer = cast(asyncio.Transport, transport), bytearray()

    def data_received(self, data: bytes) -> None:
        self.buffer += data
        end = self.buffer.find(b"\r\n\r\n")
        if end > 0 and len(self.buffer) >= end + 4 + content_length(bytes(self.buffer[:end])):
            body, self.buffer = self.buffer, bytearray()
            if b'"stream":true' in body:
                self.transport.write(OPENING)
                self.go_on(1 if b"probe" in body else STREAM_CHUNKS)
            else:
                self.transport.write(WHOLE.get(bytes(body[:64].split()[1]), MODELS))

    def go_on(self, left: int) -> None:
        if not self.transport.is_closing():
            self.transport.write(WORD if left else ENDING)
            if left:
                asyncio.get_running_loop().call_later(STREAM_GAP_S, self.go_on, left - 1)


def content_length(head: bytes) -> int:
    return int(head.lower().partition(b"content-length:")[2].partition(b"\r")[0] or 0)


async def serve(port: int) -> None:
    server = await asyncio.get_running_loop().create_server(
        Upstream, "127.0.0.1", port, backlog=4096
    )
    await server.serve_forever()


if __name__ == "__main__":
    uvloop.run(serve(int(sys.argv[1])))
