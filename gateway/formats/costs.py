"""Takes out what a provider says that a call cost. It would show a tenant the operator's markup."""

import re
from functools import lru_cache
from typing import Any

from gateway.core.text.jsontext import Json

_WORDS = "cost|pric|usd|credits|spend|discount"
_is_money = lru_cache(256)(re.compile(_WORDS, re.IGNORECASE).search)  # replies repeat their names
_MONEY_BYTES = _WORDS.encode().split(b"|")
_NESTED = (dict, list)
_ENVELOPES = ("response", "choices", "message", "delta")
_PROVIDERS_OWN = re.compile("x_|_|provider|openrouter|meta$").match


def may_state_cost(raw: bytes) -> bool:
    return any(map(raw.lower().__contains__, _MONEY_BYTES))  # many times as fast as a pattern


def without_cost(value: Any) -> Any:
    """For `usage`, and anything else in which no field is the client's or the model's."""
    if isinstance(value, list):
        return list(map(without_cost, value))
    if isinstance(value, dict):
        return {name: without_cost(v) for name, v in value.items() if not _is_money(name)}
    return value


def without_cost_beside_usage(document: Json) -> Json:
    """For a reply or an event. Its `usage` stays, since the call is priced from that."""
    return {
        name: _inner(name, value) if isinstance(value, _NESTED) else value
        for name, value in document.items()
        if not _is_money(name)
    }


def _inner(name: str, value: Any) -> Any:
    if name not in _ENVELOPES:
        return without_cost(value) if _PROVIDERS_OWN(name) else value
    if isinstance(value, list):
        return [_inner(name, entry) for entry in value]
    return without_cost_beside_usage(value) if isinstance(value, dict) else value
