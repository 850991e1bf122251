"""Replays recorded tool-using conversations through every pair of formats, and audits the result.

    python -m bench.replay tau-airline.json functionchat-ko.json

Each file is a JSON list of chat transcripts. The provider stand-in gives the recorded replies.
"""

import argparse
import json
import sys
import tempfile
from itertools import groupby
from pathlib import Path
from typing import Any

from tests.support.formats import PAIRS, with_formats
from tests.support.provider import Plan, Provider
from tests.support.servers import Gateway, RedisServer
from tests.support.tenant import Tenant, base_config

Transcript = list[dict[str, Any]]

BUDGETS = (0, 100, 500)
CLIENTS = ("new messages", "whole transcript", "whole, unnamed")
PATHS = {"chat": "chat/completions"}


def as_items(messages: Transcript) -> dict[str, Any]:
    items = []
    for message in messages:
        if message["role"] == "tool":
            result = {"call_id": message["tool_call_id"], "output": message["content"]}
            items.append({"type": "function_call_output", **result})
        elif message.get("content") is not None:
            items.append({"role": message["role"], "content": message["content"]})
        for call in message.get("tool_calls") or ():
            items.append({"type": "function_call", "call_id": call["id"], **call["function"]})
    return {"input": items}


def as_anthropics(messages: Transcript) -> dict[str, Any]:
    def blocks(message: dict[str, Any]) -> Transcript:
        text = message.get("content")
        if message["role"] == "tool":
            return [
                {"type": "tool_result", "tool_use_id": message["tool_call_id"], "content": text}
            ]
        return [{"type": "text", "text": text}] * bool(text) + [
            {"type": "tool_use", "id": call["id"], "name": name, "input": json.loads(arguments)}
            for call in message.get("tool_calls") or ()
            for name, arguments in [(call["function"]["name"], call["function"]["arguments"])]
        ]

    body: dict[str, Any] = {"max_tokens": 1000, "messages": []}
    for role, run in groupby(messages, lambda message: message["role"]):
        content = [block for message in run for block in blocks(message)]
        if role == "system":
            body["system"] = content
        else:
            body["messages"].append({"role": role.replace("tool", "user"), "content": content})
    return body


BODIES = {"chat": lambda m: {"messages": m}, "responses": as_items, "messages": as_anthropics}


def replay(
    tenant: Tenant, provider: Provider, name: str, transcript: Transcript, client: str, pair: tuple
) -> bool:
    """Whether the gateway ends up holding exactly the transcript."""
    (api, model), sent, stored_as = pair, 0, None
    for index, message in enumerate(transcript):
        if message["role"] != "assistant":
            continue
        provider.then(Plan(message=message))
        body = BODIES[api](transcript[sent if client == "new messages" else 0 : index])
        reply = tenant.http.post(
            f"/v1/{PATHS.get(api, api)}",
            json=body | {"model": model, "stream": index % 4 < 2},
            headers={} if client == "whole, unnamed" else {"x-conversation-id": name},
        )
        sent, stored_as = index + 1, reply.raise_for_status().headers.get("x-conversation-id")
    expected = [message for message in transcript[:sent] if message["role"] != "system"]
    if stored_as is None:
        return sum(m["role"] == "assistant" for m in expected) == 1  # a one-off is not stored
    items = tenant.get(f"conversations/{stored_as}/items", limit=1000, order="asc")["data"]
    stored = [gist(item) for item in items if item.get("role") != "system"]
    return stored == [gist(item) for item in as_items(expected)["input"]]


def gist(item: dict[str, Any]) -> tuple:
    content = item.get("content") or item.get("output") or ""
    text = content if isinstance(content, str) else "".join(part["text"] for part in content)
    return item.get("role"), text, item.get("call_id"), json.loads(item.get("arguments", "{}"))


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    files, sound = parser.parse_args().files, True
    print("file | client | provider | calls | trimmed | invalid prompts | wrong transcripts | off")
    with (
        tempfile.TemporaryDirectory() as folder,
        RedisServer(Path(folder, "redis")) as redis,
        Provider() as provider,
        Gateway(folder, with_formats(base_config(redis.url, provider), provider)) as gateway,
    ):
        for file in files:
            for turn, pair in enumerate(PAIRS):
                provider.reset()
                tenants = [
                    Tenant(gateway, redis.client, history={"max_tokens": b}) for b in BUDGETS
                ]
                # Over the nine pairs, each transcript meets each client under each budget.
                wrong = sum(
                    not replay(
                        tenants[n % 3], provider, str(n), transcript, CLIENTS[n // 3 % 3], pair
                    )
                    for n, transcript in enumerate(json.loads(file.read_bytes()), turn)
                )
                off = sum(t.counters()["cost_nano_usd"] for t in tenants) - provider.billed_nano
                trimmed = sum(t.counters().get("trimmed_tokens", 0) for t in tenants)
                faults = (len(provider.refused), wrong, off)
                print(file.name, *pair, len(provider.bill), trimmed, *faults, sep=" | ", flush=True)
                sound &= not any(faults)
    return sound


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
