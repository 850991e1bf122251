"""Holds conversations with a real llama-server through the gateway, and checks the counters.

    python -m bench.real_model http://127.0.0.1:8081

The server needs `--metrics` and no other client. A relay between the two notes what the server
reports, so the comparison does not rest on the gateway's own reading of it.
"""

import json
import re
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, NamedTuple

import click
import httpx

from tests.support.provider import NANO_IN, NANO_OUT, PRICE, text_of
from tests.support.servers import Gateway, RedisServer
from tests.support.tenant import A, Tenant, U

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
    prompt, cached, written = (
        sum(exchange.count(names) for exchange in served)
        for names in ("prompt_tokens|input_tokens", "cached_tokens", "(?:completion|output)_tokens")
    )
    reported = {
        "requests": len(served),
        "failed_requests": len(seen) - len(served),
        "prompt_tokens": prompt,
        "cached_tokens": cached,
        "completion_tokens": written,
        "cost_nano_usd": (prompt - cached) * NANO_IN + cached * NANO_CACHED + written * NANO_OUT,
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
        config = {
            "redis": {"url": redis.url},
            "upstreams": {"llama": {"base_url": stack.enter_context(relay(server, seen))}},
            "models": {"m": {"upstream": "llama", "context_window": window, "price": PRICE}},
        }
        gateway = stack.enter_context(Gateway(folder, config))
        tenant = Tenant(gateway, redis.client, history={"max_tokens": BUDGET})
        before = metrics(server)
        for stream in (False, True):
            past_the_budget(tenant, seen, stream)
            chain(tenant, seen, stream)
        switch_api(tenant, seen)
        overflow(tenant, seen, window)
        after = metrics(server)
        compare(tenant, seen, after[0] - before[0], after[1] - before[1])


if __name__ == "__main__":
    main()
