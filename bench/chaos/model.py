"""The provider's behaviour in a chaos run, and its bill.

Every call that it serves reports token counts of its own, so a ledger entry names its call.
"""

import random
import re
import threading
from collections import Counter
from typing import Any, NamedTuple

from tests.support.provider import NANO_IN, NANO_OUT, Plan, chat_usage, chunk, text_of

_MOODS = {"answers": 94, "429": 1.5, "500": 1.5, "drops": 1, "breaks off": 1.5, "stalls": 0.5}
_TURN = re.compile(r"turn (\d+) of (\w+)")


class Tokens(NamedTuple):
    prompt: int
    completion: int

    @property
    def nano_usd(self) -> int:
        return int(self.prompt * NANO_IN + self.completion * NANO_OUT)


def tokens_of(call: int) -> Tokens:
    return Tokens(50 + call % 1000, 1 + call // 1000)


class Model:
    def __init__(self, seed: int) -> None:
        self._seed = seed
        self._tries: Counter[tuple[str, str]] = Counter()
        self.moods: Counter[str] = Counter()
        self.bill: dict[Tokens, str] = {}  # the tenant of each call that it served

    def __call__(self, body: dict[str, Any]) -> Plan:
        asked = text_of((body.get("messages") or body["input"])[-1])
        turn, tenant = (_TURN.findall(asked) or _TURN.findall(str(body)))[-1]
        self._tries[key := (turn, body["model"])] += 1
        dice = random.Random(f"{self._seed} {key} {self._tries[key]}")
        (mood,) = dice.choices(list(_MOODS), list(_MOODS.values()))
        self.moods[mood] += 1
        is_chat, never = "messages" in body, threading.Event()
        if mood == "answers":
            return self._answer(f"turn {turn} of {tenant}", tenant, is_chat, dice)
        if mood.isdigit():
            return Plan(status=int(mood))
        if mood != "drops" and is_chat and body.get("stream"):
            opening = chunk({"role": "assistant", "content": "Well,"})
            return Plan(stream=[opening, never] if mood == "stalls" else [opening])
        return Plan(gate=never) if mood == "stalls" else Plan(drop=True)

    def _answer(self, topic: str, tenant: str, is_chat: bool, dice: random.Random) -> Plan:
        call = len(self.bill)
        self.bill[tokens := tokens_of(call)] = tenant
        usage = {"input_tokens": tokens.prompt, "output_tokens": tokens.completion}
        return Plan(
            f"Call {call} answers {topic}." + " Indeed." * dice.randrange(12),
            usage=chat_usage(*tokens) if is_chat else usage,
            delay_s=dice.uniform(0.01, 0.2),
        )
