"""Shares a worker's `max_in_flight` among tenants."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from msgspec import Struct

from gateway.core.errors import GatewayError

_HELD_PER_FREE = 9


class Slots:
    """A tenant may hold nine slots for each that it leaves free, and two in any case.

    One busy tenant therefore gets 90% of them, and a second 90% of what is left.
    """

    def __init__(self, most: int) -> None:
        self._most = most
        self._held: dict[str, int] = {}
        self._uploading: Counter[str] = Counter()  # bytes
        self.taken = 0

    def take(self, tenant: str, *, is_alone: bool) -> "Slot":
        left_free, held = self._most - self.taken - 1, self._held.get(tenant, 0)
        if left_free < 0:
            raise overloaded(f"The gateway has {self._most:,} requests in flight.")
        if not is_alone and held >= max(2, _HELD_PER_FREE * left_free):
            raise overloaded(f"This tenant has {held:,} requests in flight, which is its share.")
        self._held[tenant] = held + 1
        self.taken += 1
        return Slot(self, tenant)

    @contextmanager
    def on_disk(self, tenant: str, size: int, most: int) -> Iterator[None]:
        """Bounds what a tenant's uploads take of the data folder, which commits need too."""
        if self._uploading[tenant] and self._uploading[tenant] + size > most:
            raise overloaded(f"This tenant's uploads in progress would pass {most // 2**20:,} MB.")
        self._uploading[tenant] += size
        try:
            yield
        finally:
            self._uploading -= Counter({tenant: size})

    def release(self, tenant: str) -> None:
        self.taken -= 1
        if held := self._held.pop(tenant) - 1:
            self._held[tenant] = held


class Slot(Struct):
    """One that has been taken. It is released at the end of its `with` block."""

    slots: Slots
    tenant: str

    def __enter__(self) -> None:
        return

    def __exit__(self, *_: object) -> None:
        self.slots.release(self.tenant)


def overloaded(why: str) -> GatewayError:
    return GatewayError(503, f"{why} Try again.", "overloaded", headers={"retry-after": "1"})
