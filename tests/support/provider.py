"""A stand-in for a model provider, as strict as OpenAI about tool pairing. It keeps its own bill.

A call is answered by the next `Plan` given to `then`, or else with the text "A<number>".
"""

import asyncio
import json
import threading
from collections import deque
from dataclasses import dataclass, field

from aiohttp import web

from tests.support.servers import free_port

PROVIDER_KEY = "sk-provider-secret-0123456789"
PRICE = {"input": 2, "cached_input": 0.2, "cache_write": 2.5, "output": 10}
DROP = object()  # in a stream: close the connection without ending the body
NANO_IN, NANO_OUT = 2000, 10_000


@dataclass
class Plan:
    text: str | None = None
    message: dict | None = None  # a whole chat message
    output: list | None = None  # Responses items
    usage: dict | bool = True  # False leaves it out
    extra: dict = field(default_factory=dict)  # further fields of the reply
    status: int = 200
    body: object = None  # sent instead of a reply: JSON, or bytes
    headers: dict = field(default_factory=dict)
    # Sent instead of the usual stream: chunks, raw bytes, or an Event to wait for.
    stream: list | None = None
    gate: threading.Event | None = None  # waited for before the headers
    delay_s: float = 0
    drop: bool = False  # close the connection instead of answering


@dataclass
class Received:
    path: str
    headers: dict
    body: dict
    left: bool = False  # the gateway hung up before the end

    @property
    def texts(self):
        return [text_of(m) for m in self.body.get("messages") or self.body["input"]]


def text_of(message):
    content = message.get("content")
    return "".join(p.get("text", "") for p in content) if isinstance(content, list) else content


def chunk(delta=None, finish=None, index=0, **fields):
    choice = {"index": index, "delta": delta or {}, "finish_reason": finish}
    head = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1, "model": "m"}
    return head | {"choices": [choice]} | fields


def usage_chunk(prompt, completion):
    return chunk(choices=[], usage=chat_usage(prompt, completion))


def chat_usage(prompt, completion, **details):
    total = prompt + completion
    return {
        "prompt_tokens": prompt,
        "completion_tokens": completion,
        "total_tokens": total,
    } | details


def pairing_fault(messages):
    waiting = []
    for message in messages:
        kind, role = message.get("type"), message.get("role")
        if role == "tool" or kind == "function_call_output":
            id_ = message.get("tool_call_id", message.get("call_id"))
            if id_ not in waiting:
                return f"result {id_} answers no call"
            waiting.remove(id_)
        elif kind == "function_call":
            waiting.append(message["call_id"])
        elif waiting and (role == "user" or not kind):
            break
        elif message.get("tool_calls") is not None:
            waiting = [call["id"] for call in message["tool_calls"]]
            if not waiting:
                return "tool_calls is empty"
        elif role == "assistant" and message.get("content") is None:
            return "an assistant message has neither content nor calls"
    return f"calls {waiting} have no result" if waiting else None


class Provider:
    def __init__(self, ssl_context=None):
        self.port = free_port()
        self.url = f"{'https' if ssl_context else 'http'}://127.0.0.1:{self.port}/v1"
        self.reset()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        asyncio.run_coroutine_threadsafe(self._start(ssl_context), self._loop).result()

    def reset(self):
        self.received, self.refused, self.bill = [], [], []
        self.plans = deque()
        self.documents, self.fetched = {}, []  # for other paths: webhooks and price lists
        self.rule = lambda body: None  # may return a Plan for a request; it comes before `plans`

    def then(self, *plans):
        self.plans.extend(Plan(plan) if isinstance(plan, str) else plan for plan in plans)

    @property
    def last(self):
        return self.received[-1]

    @property
    def billed_nano(self):
        return sum(prompt * NANO_IN + completion * NANO_OUT for prompt, completion in self.bill)

    async def _start(self, ssl_context):
        app = web.Application(client_max_size=2**28)
        app.router.add_route("*", "/{path:.*}", self._handle)
        self._runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.1)
        await self._runner.setup()
        site = web.TCPSite(
            self._runner, "127.0.0.1", self.port, ssl_context=ssl_context, backlog=1024
        )
        await site.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _handle(self, request):
        if request.path.endswith("/models"):
            names = ["gpt-4o-mini", "gpt-6-sol", "other"]
            return web.json_response({"data": [{"id": name} for name in names]})
        headers = {name.lower(): value for name, value in request.headers.items()}
        if request.path in self.documents:
            self.fetched.append((headers, await request.read()))
            return web.json_response(self.documents[request.path])
        received = Received(request.path_qs, headers, await request.json())
        self.received.append(received)
        try:
            return await self._answer(request, received.body)
        except (asyncio.CancelledError, ConnectionError):
            received.left = True
            raise

    async def _answer(self, request, body):
        messages = body.get("messages") or body.get("input") or []
        is_embedding = request.path.endswith("/embeddings")
        if fault := None if is_embedding else pairing_fault(messages):
            self.refused.append(fault)
            return web.json_response({"error": {"message": fault}}, status=400)
        plan = self.rule(body) or (self.plans.popleft() if self.plans else Plan())
        text = f"A{len(self.received)}" if plan.text is None else plan.text
        await _wait(plan.gate)
        await asyncio.sleep(plan.delay_s)
        if plan.drop:
            request.transport.abort()
            return web.Response()
        if plan.body is not None or plan.status != 200:
            content = {"error": {"message": "It failed."}} if plan.body is None else plan.body
            raw = content if isinstance(content, bytes) else json.dumps(content).encode()
            return web.Response(body=raw, status=plan.status, headers=plan.headers)

        prompt = len(json.dumps(messages, ensure_ascii=False)) // 8 + 1
        if is_embedding:
            data = [{"object": "embedding", "index": 0, "embedding": [0.5, 0.25]}]
            reply, events = {"object": "list", "data": data, "usage": chat_usage(prompt, 0)}, []
        elif request.path.endswith("/responses"):
            reply, events = _response(plan, text, prompt, len(self.received))
        else:
            reply, events = _completion(plan, text, prompt, body)
        if plan.usage is True and plan.stream is None:
            self.bill.append((prompt, reply["usage"]["total_tokens"] - prompt))
        if not body.get("stream") and plan.stream is None:
            return web.json_response(reply, headers=plan.headers)
        response = web.StreamResponse(headers={"content-type": "text/event-stream"} | plan.headers)
        await response.prepare(request)
        for event in events if plan.stream is None else plan.stream:
            if isinstance(event, threading.Event):
                await _wait(event)
            elif event is DROP:
                await asyncio.sleep(0.1)
                request.transport.abort()
            elif isinstance(event, bytes):
                await response.write(event)
            else:
                name = f"event: {event['type']}\n" if "type" in event else ""
                await response.write(f"{name}data: {json.dumps(event)}\n\n".encode())
        return response


async def _wait(gate):
    while gate and not gate.is_set():
        await asyncio.sleep(0.005)


def _completion(plan, text, prompt, body):
    message = plan.message or {
        "role": "assistant",
        "content": text,
        "refusal": None,
        "annotations": [],
    }
    finish = "tool_calls" if message.get("tool_calls") else "stop"
    indexes = range(body.get("n") or 1)
    usage = (
        chat_usage(prompt, (len(text) // 4 + 1) * len(indexes))
        if plan.usage is True
        else plan.usage
    )
    choices = [{"index": i, "message": message, "finish_reason": finish} for i in indexes]
    reply = chunk(choices=choices, object="chat.completion", model=body["model"], **plan.extra)
    content = message.get("content") or ""
    deltas = [{k: v for k, v in message.items() if k not in ("content", "tool_calls")}]
    deltas += [{"content": content[i : i + 20]} for i in range(0, len(content), 20)]
    for number, call in enumerate(message.get("tool_calls") or ()):
        arguments = call["function"]["arguments"]
        opening = call | {
            "index": number,
            "function": call["function"] | {"arguments": arguments[:3]},
        }
        deltas += [{"tool_calls": [opening]}]
        deltas += [{"tool_calls": [{"index": number, "function": {"arguments": arguments[3:]}}]}]
    events = [chunk(delta, index=i, **plan.extra) for delta in deltas for i in indexes]
    events += [chunk(finish=finish, index=i) for i in indexes]
    if usage:
        reply["usage"] = usage
        if (body.get("stream_options") or {}).get("include_usage"):
            events.append(chunk(choices=[], usage=usage))
    return reply, [*events, b"data: [DONE]\n\n"]


def output_message(text, id_):
    part = {"type": "output_text", "text": text, "annotations": []}
    return {
        "id": id_,
        "type": "message",
        "role": "assistant",
        "status": "completed",
        "content": [part],
    }


def _response(plan, text, prompt, number):
    output = plan.output or [output_message(text, f"msg_{number}")]
    written = len(text) // 4 + 1
    usage = {"input_tokens": prompt, "output_tokens": written, "total_tokens": prompt + written}
    reply = {"id": "resp_upstream", "object": "response", "created_at": 1, "model": "m"}
    begun = reply | {"status": "in_progress", "output": []}
    reply |= {
        "status": "completed",
        "output": output,
        "usage": usage if plan.usage is True else plan.usage,
    }
    events = [{"type": "response.created", "response": begun}]
    for index, item in enumerate(output):
        at = {"output_index": index}
        parts = item["content"] if item["type"] == "message" else []
        events.append({"type": "response.output_item.added", **at, "item": item | {"content": []}})
        for part in parts:
            here = at | {"item_id": item["id"], "content_index": 0}
            events.append(
                {"type": "response.content_part.added", **here, "part": part | {"text": ""}}
            )
            events.append(
                {
                    "type": "response.output_text.delta",
                    **here,
                    "delta": part["text"],
                    "logprobs": [],
                }
            )
        events.append({"type": "response.output_item.done", **at, "item": item})
    events.append({"type": "response.completed", "response": reply})
    return reply, [event | {"sequence_number": i} for i, event in enumerate(events)]
