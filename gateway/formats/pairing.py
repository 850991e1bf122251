"""Finds the tool call that a result answers, in constant time however many are waiting."""

from collections import deque
from typing import Generic, TypeVar

T = TypeVar("T")


class OpenCalls(Generic[T]):
    """Real transcripts reuse ids, so a result answers the oldest open call with its id."""

    def __init__(self) -> None:
        self._calls: list[T | None] = []
        self._places: dict[str, deque[int]] = {}

    def add(self, id_: object, call: T) -> None:
        self._places.setdefault(str(id_), deque()).append(len(self._calls))
        self._calls.append(call)

    def answer(self, id_: object) -> T | None:
        if not (places := self._places.get(str(id_))):
            return None
        at = places.popleft()
        call, self._calls[at] = self._calls[at], None
        return call

    def give_up(self) -> list[T]:
        """Those that were never answered, oldest first. None is open afterwards."""
        calls, self._calls, self._places = self._calls, [], {}
        return [call for call in calls if call is not None] if calls else []
