"""Searches and lists in a small archive and in one ten times larger, asked in turn."""

import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import click

from bench.archive.site import Talk, archived_tenant, database_option
from tests.archive.archived import Archived

_LENGTH = 20  # messages in a conversation
_NEEDLE = "only here and nowhere else"


@click.command()
@database_option
@click.option("--messages", default=1_000_000, type=click.IntRange(10_000, 10_000_000))
@click.option("--rounds", default=21, type=click.IntRange(1, 1000))
def search(database: str, messages: int, rounds: int) -> None:
    """Time to search and list, against a tenth of the messages."""
    talk = Talk()
    english, korean = talk.english, talk.korean
    asked = {
        "the commonest word": {"q": english[0]},
        "the 100th word": {"q": english[100]},
        "the 5,000th word": {"q": english[5000]},
        "the 40,000th word": {"q": english[40_000]},
        "two common words": {"q": f"{english[3]} {english[7]}"},
        "six common words, never in that order": {"q": " ".join(english[5::-1])},
        "a phrase of the oldest conversation": {"q": _NEEDLE},
        "a word that nobody said": {"q": "qqqq"},
        "two syllables inside a Korean word": {"q": korean[50][1:]},
        "a word, for one end user": {"q": english[100], "user": "user 7"},
        "a word, by last activity": {"q": english[100], "sort": "updated"},
        "list": {},
        "list by last activity": {"sort": "updated"},
        "list for one end user": {"user": "user 7"},
    }
    with ExitStack() as stack:
        tenants = [stack.enter_context(archived_tenant(database, 0)) for _ in range(2)]
        for tenant, size in zip(tenants, (messages // 10, messages), strict=True):
            began = time.monotonic()
            _fill(tenant, talk, size // _LENGTH)
            ((rows,),) = tenant.sql("SELECT COUNT(*) FROM messages")
            print(
                f"{rows:,} messages imported, archived and cold in {time.monotonic() - began:.0f} s"
            )
        for name, params in asked.items():
            timed = [[_time(tenant, params) for tenant in tenants] for _ in range(rounds + 1)][1:]
            small, large = (statistics.median(each[n][0] for each in timed) for n in range(2))
            found = " and ".join(str(count) for _, count in timed[0])
            print(
                f"{name}: {small:.1f} ms, {large:.1f} ms; ratio {large / small:.2f} ({found} found)"
            )


def _fill(tenant: Archived, talk: Talk, conversations: int) -> None:
    def put(number: int) -> None:
        texts = [talk.message(20) for _ in range(_LENGTH - 1)]
        texts.append(talk.message(20) if number else _NEEDLE)
        tenant.put(str(number), texts, user=f"user {number % (conversations // 25)}")

    with ThreadPoolExecutor(2) as pool:
        for start in range(0, conversations, 1000):
            list(pool.map(put, range(conversations)[start : start + 1000]))
            tenant.saved(300)
    tenant.chill(300)


def _time(tenant: Archived, params: dict[str, str]) -> tuple[float, int]:
    began = time.perf_counter()
    page = tenant.get("conversations", **params)
    return 1000 * (time.perf_counter() - began), len(page["data"])
