"""The provider's ids that a tenant was given in replies, as hashes. Commits add to them.

`FileRecords.find` looks an id up here if it is no file of the tenant's.
"""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from gateway.core.conversation import handle_of
from gateway.store.conversations.pages import PAGE_ENTRIES

# Replies are many and soon forgotten, so they are kept where they cannot crowd out a file.
Kind = Literal["objects", "replies"]
_DAYS: dict[Kind, int] = {"objects": 400, "replies": 30}
MOST_KEPT = 100_000  # of each kind: the newest
MOST_AT_ONCE = PAGE_ENTRIES


class Given(NamedTuple):
    """Part of a commit."""

    kind: Kind
    ttl_ms: int
    most_kept: int
    hashes: list[str]


def given(kind: Kind, ids: Iterable[str]) -> list[Given]:
    hashes = list(map(handle_of, filter(None, ids)))[:MOST_AT_ONCE]
    return [Given(kind, _DAYS[kind] * 86_400_000, MOST_KEPT, hashes)] if hashes else []
