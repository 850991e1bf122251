"""A provider in each format, and one client for all three that speaks in chat's terms."""

import json
from typing import NamedTuple

import anthropic
from openai.lib.streaming.chat import ChatCompletionStreamState

from tests.support.provider import PRICE, PROVIDER_KEY

FORMATS = ("chat", "responses", "messages")
PAIRS = [(client, upstream) for client in FORMATS for upstream in FORMATS]
LOOK_UP = {
    "name": "look_up",
    "parameters": {"type": "object", "properties": {"q": {"type": "integer"}}},
}
MODEL_OF = {"chat": "only-chat", "responses": "only-responses", "messages": "claude-opus-5-5"}


def with_formats(config, provider):
    """`<format>/<name>` is the model `<name>` at an upstream that has only that format."""
    names = {
        "chat": "only-chat other qwen3 gemma-3 picky mistral-small magistral gpt-6-sol gpt-5",
        "responses": "only-responses other gpt-6-sol",
        "messages": "claude-opus-5-5 claude-sonnet-5-5 claude-sonnet-4-5",
    }
    for api in FORMATS:
        upstream = {"base_url": provider.url, "api_key": PROVIDER_KEY, "apis": [api]}
        config["upstreams"][f"{api}-api"] = upstream
        for name in names[api].split():
            model = {"upstream": f"{api}-api", "upstream_model": name, "price": PRICE}
            config["models"][f"{api}/{name}"] = model
        config["models"][api] = config["models"][f"{api}/{MODEL_OF[api]}"]
    return config


def claude_sdk(tenant):
    http = anthropic.DefaultHttpxClient(trust_env=False)
    client = anthropic.Anthropic(
        base_url=tenant.gateway.url, api_key=tenant.key, max_retries=0, http_client=http
    )
    tenant.gateway._clients.append(client)
    return client


class Answer(NamedTuple):
    text: str
    calls: list  # of id, name and parsed arguments
    stop: str  # in the client's format
    cost: float
    resend: list  # as the client would add it to its transcript


class Client:
    """Uses each format's real SDK, and its stream helper. `say` takes that format's messages."""

    def __init__(self, tenant, api, model, stream=False, id="c", tools=(LOOK_UP,)):
        self.api, self._stream, self._tools = api, stream, tools
        self._sdk = claude_sdk(tenant) if api == "messages" else tenant.sdk
        self._options = {"model": model, "extra_headers": {"x-conversation-id": id} if id else {}}

    def result(self, id_, text):
        if self.api == "messages":
            block = {"type": "tool_result", "tool_use_id": id_, "content": text}
            return {"role": "user", "content": [block]}
        if self.api == "responses":
            return {"type": "function_call_output", "call_id": id_, "output": text}
        return {"role": "tool", "tool_call_id": id_, "content": text}

    def results(self, *pairs):
        each = [self.result(*pair) for pair in pairs]
        if self.api == "messages":
            return [{"role": "user", "content": [m["content"][0] for m in each]}]
        return each

    def say(self, *messages, **options):
        messages = [{"role": "user", "content": m} if isinstance(m, str) else m for m in messages]
        return getattr(self, f"_{self.api}")(messages, self._options | options)

    def _chat(self, messages, options):
        tools = [{"type": "function", "function": tool} for tool in self._tools]
        options = {"messages": messages, **({"tools": tools} if tools else {}), **options}
        if self._stream:
            state, usage = ChatCompletionStreamState(), {"include_usage": True}
            for chunk in self._sdk.chat.completions.create(
                stream=True, stream_options=usage, **options
            ):
                state.handle_chunk(chunk)
            reply = state.current_completion_snapshot
        else:
            reply = self._sdk.chat.completions.create(**options)
        message = reply.choices[0].message.to_dict(exclude_none=True, warnings=False)
        calls = [
            (call["id"], call["function"]["name"], json.loads(call["function"]["arguments"]))
            for call in message.get("tool_calls") or ()
        ]
        stop = reply.choices[0].finish_reason
        return Answer(message.get("content") or "", calls, stop, reply.usage.cost, [message])

    def _responses(self, messages, options):
        tools = [{"type": "function", "strict": False, **tool} for tool in self._tools]
        options = {"input": messages, "tools": tools, **options}
        if self._stream:
            with self._sdk.responses.stream(**options) as events:
                reply = list(events)[-1].response
        else:
            reply = self._sdk.responses.create(**options)
        items = [item.to_dict(exclude_none=True, warnings=False) for item in reply.output]
        calls = [
            (i["call_id"], i["name"], json.loads(i["arguments"])) for i in items if "call_id" in i
        ]
        return Answer(reply.output_text, calls, reply.status, reply.usage.cost, items)

    def _messages(self, messages, options):
        tools = [{"name": tool["name"], "input_schema": tool["parameters"]} for tool in self._tools]
        system = [message["content"] for message in messages if message["role"] == "system"]
        options = {"max_tokens": 2000, "messages": messages[len(system) :], **options}
        options |= ({"system": system[0]} if system else {}) | ({"tools": tools} if tools else {})
        if self._stream:
            with self._sdk.messages.stream(**options) as events:
                cost = [e.usage.cost for e in events if e.type == "message_delta"][-1]
                reply = events.get_final_message()
        else:
            reply = self._sdk.messages.create(**options)
            cost = reply.usage.cost
        blocks = [block.to_dict(exclude_none=True, warnings=False) for block in reply.content]
        text = "".join(block.get("text", "") for block in blocks)
        calls = [(b["id"], b["name"], b["input"]) for b in blocks if b["type"] == "tool_use"]
        resend = [{"role": "assistant", "content": blocks}]
        return Answer(text, calls, reply.stop_reason, cost, resend)
