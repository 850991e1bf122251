"""Simulated clients. Each holds a conversation, retries as an SDK would, and sometimes leaves."""

import asyncio
import json
import random
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import aiohttp

# newest: names its conversation and sends one message. transcript: names it and resends all.
STYLES = {"newest": 4, "transcript": 2, "unnamed": 2, "responses": 2, "off": 1}
_MOST_TRIES = 12
_LEAVING = 0.03


@dataclass
class Reply:
    """One that a client received in full."""

    tenant: str
    style: str
    question: str
    text: str
    conversation: str
    request_id: str
    response_id: str


@dataclass
class Journal:
    replies: list[Reply] = field(default_factory=list)
    turns: Counter[str] = field(default_factory=Counter)  # by how they ended
    tries: Counter[str] = field(default_factory=Counter)


class Person:
    def __init__(self, seed: int, number: int, keys: dict[str, str], journal: Journal) -> None:
        self._seed, self._number, self._journal = seed, number, journal
        dice = random.Random(f"{seed} person {number}")
        self._tenant = dice.choice(list(keys))
        (self._style,) = dice.choices(list(STYLES), list(STYLES.values()))
        self._model = dice.choice(["m", "backed"])
        self._sends_key = dice.random() < 0.5
        self._headers = {"authorization": f"Bearer {keys[self._tenant]}"}
        self._headers["x-user-id"] = f"user-{number % 50}"
        if self._style in ("newest", "transcript"):
            self._headers["x-conversation-id"] = f"chat-{number}"
        if self._style == "off":
            self._headers["x-history-mode"] = "off"
        self._heard: list[Reply] = []

    async def take_turn(self, turn: int, session: aiohttp.ClientSession, urls: list[str]) -> None:
        dice = random.Random(f"{self._seed} turn {turn}")
        question = f"This is turn {turn} of {self._tenant}." + " Go on." * dice.randrange(20)
        path, body = self._request(question, stream=dice.random() < 0.5)
        headers = self._headers | ({"idempotency-key": str(turn)} if self._sends_key else {})
        leaves, ending = dice.random() < _LEAVING, "gave up"
        for retry in range(_MOST_TRIES):
            headers["x-stainless-retry-count"] = str(retry)
            try:
                async with (
                    asyncio.timeout(dice.uniform(0.005, 0.15) if leaves else 30),
                    session.post(dice.choice(urls) + path, json=body, headers=headers) as response,
                ):
                    outcome = await self._read(question, response)
            except TimeoutError:
                outcome = "left" if leaves else "timed out"
            except aiohttp.ClientError:
                outcome = "connection lost"
            self._journal.tries[outcome] += 1
            if outcome in ("answered", "replayed"):
                ending = "answered"
                break
            if leaves and dice.random() < 0.5:
                ending = "abandoned"
                break
            leaves = False
            await asyncio.sleep(min(2, 0.05 * 2**retry))
        self._journal.turns[ending] += 1

    def _request(self, question: str, stream: bool) -> tuple[str, dict[str, Any]]:
        body: dict[str, Any] = {"model": self._model, "stream": stream}
        if self._style == "responses":
            previous = self._heard[-1].response_id if self._heard else None
            return "/v1/responses", body | {"input": question, "previous_response_id": previous}
        said = []
        for reply in self._heard if self._style in ("transcript", "unnamed") else ():
            said += [("user", reply.question), ("assistant", reply.text)]
        messages = [{"role": role, "content": text} for role, text in [*said, ("user", question)]]
        return "/v1/chat/completions", body | {"messages": messages}

    async def _read(self, question: str, response: aiohttp.ClientResponse) -> str:
        if response.status != 200:
            return f"HTTP {response.status} {(await response.json())['error']['code']}"
        whole = await _whole_reply(response)
        if whole is None:
            return "stream broke"
        (text, id_), headers = whole, response.headers
        conversation = headers.get("x-conversation-id", "")
        request_id = headers.get("x-gateway-replay-of") or headers["x-request-id"]
        reply = Reply(self._tenant, self._style, question, text, conversation, request_id, id_)
        self._heard.append(reply)
        self._journal.replies.append(reply)
        return "replayed" if "x-gateway-replay-of" in headers else "answered"


async def _whole_reply(response: aiohttp.ClientResponse) -> tuple[str, str] | None:
    """Its text and id. A stream is whole from the chunk that finishes it, whatever follows."""
    if response.content_type == "application/json":
        return _text_and_id(await response.json())
    text = ""
    async for line in response.content:
        event = json.loads(line[6:]) if line.startswith(b"data: {") else {}
        if event.get("type") == "response.completed":
            return _text_and_id(event["response"])
        for choice in event.get("choices", ()):
            text += choice["delta"].get("content") or ""
            if choice.get("finish_reason"):
                return text, event["id"]
    return None


def _text_and_id(reply: dict[str, Any]) -> tuple[str, str]:
    if "choices" in reply:
        return reply["choices"][0]["message"]["content"], reply["id"]
    return reply["output"][0]["content"][0]["text"], reply["id"]
