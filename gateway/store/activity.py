"""Conversations by their last activity.

A tenant has a listing in that order. An end user's conversations are sorted when asked for.
"""

from collections.abc import AsyncIterator
from heapq import nlargest
from typing import NamedTuple

from gateway.core.conversation import Status, handle_of
from gateway.core.errors import invalid
from gateway.store.codec import user_handle
from gateway.store.link import Link

_STATUSES: list[Status] = ["active", "archived"]


class Listed(NamedTuple):
    updated_us: int
    place: str  # in the listings: its created_us and its handle

    @property
    def handle(self) -> str:
        return self.place.partition(":")[2]

    @property
    def created_us(self) -> int:
        return int(self.place.partition(":")[0])


FIRST = Listed(2**53, "")


class Activity:
    def __init__(self, link: Link) -> None:
        self._link = link

    async def cursor(self, tenant: str, after: str) -> Listed:
        if not (found := await self._link.run("times_of", tenant, handle_of(after))):
            raise invalid("after", f"no conversation {after!r} was found")
        return Listed(int(found[1]), found[0].decode())

    async def latest(
        self, tenant: str, most: int, before: Listed, user: str, status: Status | None
    ) -> list[Listed]:
        found: list[Listed] = []
        if user:
            async for page in self.pages(tenant, user, status):
                found = nlargest(most, [*found, *(each for each in page if each < before)])
            return found
        for each in [status] if status else _STATUSES:
            while (flat := await self._link.run("recent", tenant, each, most, *before)) is None:
                async for _ in self.pages(tenant, "", each):
                    pass  # once, for conversations of format 1
            found += _listed(flat)
        return nlargest(most, found)

    async def pages(
        self, tenant: str, user: str, status: Status | None = None
    ) -> AsyncIterator[list[Listed]]:
        """All of them, in no useful order."""
        for each in [status] if status else _STATUSES:
            after = b""
            while flat := await self._link.run(
                "activity", tenant, user_handle(user) or "all", each, after
            ):
                after = flat[-2]
                yield _listed(flat)


def _listed(flat: list[bytes]) -> list[Listed]:
    pairs = zip(flat[::2], flat[1::2], strict=True)
    return [Listed(int(float(at)), place.decode()) for place, at in pairs if at != b"-1"]
