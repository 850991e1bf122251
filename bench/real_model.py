"""Holds conversations with a real llama-server through the gateway, and checks the counters.

    python -m bench.real_model http://127.0.0.1:8081

The server needs `--metrics`, `--chat-template-file bench/tools_template.jinja` and no other client.
A relay between the two notes what the server reports, so the comparison does not rest on the
gateway's own reading of it.
"""

import json
import re
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import click
import httpx

from tests.support.formats import FORMATS, LOOK_UP, PAIRS, Client
from tests.support.provider import NANO_IN, NANO_OUT, PRICE, text_of
from tests.support.servers import Gateway, RedisServer
from tests.support.tenant import A, S, T, Tenant, U, calls

NANO_CACHED = 200
BUDGET = 80
FACTS = ["My name is Mina.", "I live in Busan.", "My cat is Tofu."]
QUESTIONS = [*FACTS, "Name a fruit.", "Name a colour.", "Name a river.", "Name a bird.", "Bye."]


class Exchange(NamedTuple):
    sent: list[str]
    status: int
    reply: str

    def count(self, names: str) -> int:
        return int([0, *re.findall(rf'"(?:{names})":(\d+)', self.reply)][-1])

    @property
    def usage(self) -> tuple[int, int, int]:
        """Prompt, cached and written tokens. Messages leaves the cached ones out of its input."""
        apart = self.count("cache_read_input_tokens")
        prompt = self.count("prompt_tokens|input_tokens") + apart
        return (
            prompt,
            self.count("cached_tokens") + apart,
            self.count("(?:completion|output)_tokens"),
        )


@contextmanager
def relay(server: httpx.Client, seen: list[Exchange]) -> Iterator[str]:
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            body = json.loads(self.rfile.read(int(self.headers["content-length"])))
            reply = server.post(self.path, json=body)
            sent = [text_of(message) for message in body.get("messages") or body["input"]]
            seen.append(Exchange(sent, reply.status_code, reply.text))
            self.send_response(reply.status_code)
            self.send_header("content-type", reply.headers["content-type"])
            self.end_headers()
            self.wfile.write(reply.content)

        def log_message(self, *_: Any) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as listener:
        threading.Thread(target=listener.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{listener.server_port}/v1"
        listener.shutdown()


def check(holds: bool, claim: str) -> None:
    print("ok  " if holds else "FAIL", claim, flush=True)
    if not holds:
        raise SystemExit(1)


def chat(tenant: Tenant, text: str, id_: str, stream: bool = False) -> str:
    reply = tenant.chat(text, id=id_, stream=stream, max_tokens=8, temperature=0)
    if stream:
        return "".join(c.delta.content or "" for chunk in reply for c in chunk.choices)
    return str(reply.choices[0].message.content)


def respond(tenant: Tenant, text: str, stream: bool = False, **state: str) -> Any:
    body = {"model": "m", "input": text, "max_output_tokens": 8, "temperature": 0, **state}
    if not stream:
        return tenant.sdk.responses.create(**body)
    with tenant.sdk.responses.stream(**body) as events:
        return events.get_final_response()


def past_the_budget(tenant: Tenant, seen: list[Exchange], stream: bool) -> None:
    id_, said = f"chat {stream}", []
    for question in QUESTIONS:
        said += [question, chat(tenant, question, id_, stream)]
    sizes = [len(exchange.sent) for exchange in seen[-len(QUESTIONS) :]]
    check(
        tenant.texts(id_) == said and seen[-1].sent == said[-1 - sizes[-1] : -1] != said[:-1],
        f"chat, {stream=}: {len(said)} messages stored; the prompts held {sizes}",
    )


def chain(tenant: Tenant, seen: list[Exchange], stream: bool) -> None:
    state, said = {}, []
    for question in [*FACTS[:2], "What is my name?"]:
        response = respond(tenant, question, stream, **state)
        state = {"previous_response_id": response.id}
        said += [question, response.output_text]
    check(seen[-1].sent == said[:-1], f"three-turn chain, {stream=}: {said[-2:]}")


def switch_api(tenant: Tenant, seen: list[Exchange]) -> None:
    said = [FACTS[0], chat(tenant, FACTS[0], "both")]
    said += [FACTS[1], respond(tenant, FACTS[1], conversation="both").output_text]
    check(seen[-1].sent == said[:-1], "chat goes on in Responses")
    chat(tenant, FACTS[2], "both")
    check(seen[-1].sent == [*said, FACTS[2]], "and in chat again")


def translated(
    tenant: Tenant, server: httpx.Client, seen: list[Exchange], api: str, model: str, stream: bool
) -> None:
    """A tool loop and a further turn. Each prompt must be as long as the same one sent as chat."""
    system = S("Be brief.")
    said = [system, U("Look up 1."), calls("a"), T("a"), A("Done.")]
    example = {"type": "function_call", "call_id": "a", **said[2]["tool_calls"][0]["function"]}
    result = {"type": "function_call_output", "call_id": "a", "output": said[3]["content"]}
    items = [said[1], example, result, said[4]]
    client = Client(tenant, api, model, stream, tenant.sdk.conversations.create(items=items).id)
    length = "max_output_tokens" if api == "responses" else "max_tokens"
    sizes, costs = [], []

    def say(message: Any, as_chat: Any, most: int) -> Any:
        said.append(as_chat)
        answer = client.say(system, message, extra_body={"temperature": 0}, **{length: most})
        prompt, cached, written = seen[-1].usage
        sizes.append((prompt, _tokens_as_chat(server, said)))
        costs.append((round(answer.cost * 1e9), cost_of(prompt, cached, written)))
        return answer

    first = say("Look up 2.", U("Look up 2."), 60)
    ((call_id, name, arguments),) = first.calls
    said.append(calls(call_id) | {"content": first.text})
    said[-1]["tool_calls"][0]["function"] = {"name": name, "arguments": json.dumps(arguments)}
    second = say(client.result(call_id, "two"), T(call_id, "two"), 16)
    said.append(A(second.text))
    say("Bye.", U("Bye."), 16)
    check(
        (name, arguments) == ("look_up", {"q": 2}) and all(a == b for a, b in sizes + costs),
        f"{api} on {model}, {stream=}: {name}({arguments}), {second.text!r}; prompts {sizes}",
    )


def _tokens_as_chat(server: httpx.Client, messages: list[Any]) -> int:
    body = {"messages": messages, "tools": [{"type": "function", "function": LOOK_UP}]}
    prompt = server.post("/apply-template", json=body).raise_for_status().json()["prompt"]
    return len(server.post("/tokenize", json={"content": prompt}).json()["tokens"])


def cost_of(prompt: int, cached: int, written: int) -> int:
    return (prompt - cached) * NANO_IN + cached * NANO_CACHED + written * NANO_OUT


def overflow(tenant: Tenant, seen: list[Exchange], window: int) -> None:
    """The model reads a token a digit, and tiktoken one for three: the gateway thinks it fits."""
    tenant.change(history={"max_tokens": window})
    items = [U("1234567890" * (window // 8)), A("Noted."), U(FACTS[0]), A("Hello, Mina.")]
    for api, go_on in {
        "chat": lambda id_: chat(tenant, "Bye.", id_),
        "Responses": lambda id_: respond(tenant, "Bye.", stream=True, conversation=id_),
    }.items():
        id_ = tenant.sdk.conversations.create(items=items).id
        go_on(id_)
        refused, served = seen[-2:]
        check(
            (refused.status, served.status, len(served.sent), len(tenant.texts(id_)))
            == (400, 200, 3, 6),
            f"overflow, {api}: {refused.count('n_prompt_tokens')} tokens refused, "
            f"{served.count('prompt_tokens|input_tokens')} served on the retry",
        )


def metrics(server: httpx.Client) -> tuple[int, int]:
    """Tokens that the server has evaluated and written. Cached ones are not evaluated."""
    lines = server.get("/metrics").raise_for_status().text.splitlines()
    values = dict(line.removeprefix("llamacpp:").split() for line in lines if line[0] != "#")
    return int(values["prompt_tokens_total"]), int(values["tokens_predicted_total"])


def compare(tenant: Tenant, seen: list[Exchange], evaluated: int, predicted: int) -> None:
    served = [exchange for exchange in seen if exchange.status == 200]
    prompt, cached, written = map(sum, zip(*(e.usage for e in served), strict=True))
    reported = {
        "requests": len(served),
        "failed_requests": len(seen) - len(served),
        "prompt_tokens": prompt,
        "cached_tokens": cached,
        "completion_tokens": written,
        "cost_nano_usd": cost_of(prompt, cached, written),
    }
    counters = tenant.counters()
    for name, value in reported.items():
        check(counters.get(name, 0) == value, f"{name}: Redis {counters.get(name)}, server {value}")
    check(
        (evaluated, predicted) == (prompt - cached, written),
        f"the server's /metrics: {evaluated} tokens evaluated, {predicted} written",
    )


@click.command(help=__doc__)
@click.argument("url")
def main(url: str) -> None:
    with ExitStack() as stack:
        server = stack.enter_context(httpx.Client(base_url=url, timeout=300, trust_env=False))
        window = server.get("/props").json()["default_generation_settings"]["n_ctx"]
        direct = server.post("/v1/responses", json={"input": "Hi", "previous_response_id": "r"})
        check(
            direct.status_code == 400 and "previous_response_id" in direct.text,
            f"the server alone: {direct.text}",
        )
        seen: list[Exchange] = []
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        redis = stack.enter_context(RedisServer(folder / "redis"))
        upstream = {"base_url": stack.enter_context(relay(server, seen))}
        upstreams = {"m": upstream} | {api: upstream | {"apis": [api]} for api in FORMATS}
        models = {n: {"upstream": n, "context_window": window, "price": PRICE} for n in upstreams}
        config = {"redis": {"url": redis.url}, "upstreams": upstreams, "models": models}
        gateway = stack.enter_context(Gateway(folder, config))
        tenant = Tenant(gateway, redis.client, history={"max_tokens": BUDGET})
        before = metrics(server)
        for stream in (False, True):
            past_the_budget(tenant, seen, stream)
            chain(tenant, seen, stream)
        switch_api(tenant, seen)
        overflow(tenant, seen, window)
        for (api, model), stream in product(PAIRS, (False, True)):
            translated(tenant, server, seen, api, model, stream)
        after = metrics(server)
        compare(tenant, seen, after[0] - before[0], after[1] - before[1])


if __name__ == "__main__":
    main()
