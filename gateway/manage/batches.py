"""Reads many things a few at a time, so that Redis serves turns in between."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

_AT_ONCE = 32


async def each(read: Callable[[T], Awaitable[R]], things: Sequence[T]) -> list[R]:
    found: list[R] = []
    for start in range(0, len(things), _AT_ONCE):
        found += await asyncio.gather(*map(read, things[start : start + _AT_ONCE]))
    return found
