"""What makes two messages the same: their meaning, in words that every format shares.

A reply that an SDK dumps and resends still matches. Digests are part of the stored format.
"""

from hashlib import blake2b
from typing import Any

import msgspec


def digest(role: str, text: str, rest: list[Any]) -> str:
    if role == "assistant":
        text = text.strip()  # front ends trim what they show, and resend that
    meaning = f"{role} {len(text)} {text}".encode()
    if rest:
        meaning += msgspec.json.encode(rest, order="sorted")
    return blake2b(meaning, digest_size=16).hexdigest()


def call_meanings(calls: list[tuple[str, str, str]]) -> list[Any]:
    return [[id_, name, _parsed(arguments)] for id_, name, arguments in calls]


def _parsed(arguments: str) -> Any:
    """Frameworks parse a call's arguments and write them again with other spacing."""
    if arguments.count("[") + arguments.count("{") > 200:
        return "".join(arguments.split())
    try:
        return msgspec.json.decode(arguments or "{}")
    except msgspec.DecodeError:
        return arguments
