"""Replays recorded tool-using conversations under tight budgets, and audits the result.

    python -m bench.replay tau-airline.json functionchat-ko.json

Each file is a JSON list of chat transcripts. The provider stand-in gives the recorded replies.
"""

import json
import sys
import tempfile
from pathlib import Path
from typing import Any

from tests.support.provider import Plan, Provider
from tests.support.servers import Gateway, RedisServer
from tests.support.tenant import Tenant, base_config

Transcript = list[dict[str, Any]]

BUDGETS = (0, 100, 500)
CLIENTS = ("new messages", "whole transcript", "whole, unnamed")


def replay(
    tenant: Tenant, provider: Provider, name: str, transcript: Transcript, client: str
) -> bool:
    """Whether the gateway ends up holding exactly the transcript."""
    sent, stored_as = 0, None
    for index, message in enumerate(transcript):
        if message["role"] != "assistant":
            continue
        provider.then(Plan(message=message))
        messages = transcript[sent if client == "new messages" else 0 : index]
        id_ = None if client == "whole, unnamed" else name
        reply = tenant.post(*messages, id=id_, stream=index % 4 < 2).raise_for_status()
        sent, stored_as = index + 1, reply.headers.get("x-conversation-id")
    expected = [gist(message) for message in transcript[:sent] if message["role"] != "system"]
    if stored_as is None:
        return sum(role == "assistant" for role, _, _ in expected) == 1  # a one-off is not stored
    return [gist(stored["message"]) for stored in tenant.messages(stored_as)] == expected


def gist(message: dict[str, Any]) -> tuple[str, str, object]:
    return message["role"], message.get("content") or "", message.get("tool_calls")


def main(files: list[str]) -> bool:
    sound = True
    print(
        "file | client | calls | trimmed | invalid prompts | wrong transcripts | nano-dollars off"
    )
    with (
        tempfile.TemporaryDirectory() as folder,
        RedisServer(Path(folder, "redis")) as redis,
        Provider() as provider,
        Gateway(folder, base_config(redis.url, provider)) as gateway,
    ):
        for file in map(Path, files):
            for client in CLIENTS:
                provider.reset()
                tenants = [
                    Tenant(gateway, redis.client, history={"max_tokens": b}) for b in BUDGETS
                ]
                wrong = sum(
                    not replay(tenant, provider, str(number), transcript, client)
                    for tenant in tenants
                    for number, transcript in enumerate(json.loads(file.read_bytes()))
                )
                off = sum(t.counters()["cost_nano_usd"] for t in tenants) - provider.billed_nano
                trimmed = sum(t.counters().get("trimmed_tokens", 0) for t in tenants)
                faults = (len(provider.refused), wrong, off)
                print(
                    file.name, client, len(provider.bill), trimmed, *faults, sep=" | ", flush=True
                )
                sound &= not any(faults)
    return sound


if __name__ == "__main__":
    sys.exit(0 if sys.argv[1:] and main(sys.argv[1:]) else 1)
