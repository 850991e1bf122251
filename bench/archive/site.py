"""A gateway with an archive, and text to fill it with."""

import random
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import accumulate
from pathlib import Path
from typing import Any

import click

from tests.archive.archived import Archived
from tests.support.databases import SERVERS
from tests.support.provider import Provider
from tests.support.servers import Gateway, RedisServer
from tests.support.tenant import base_config

database_option = click.option("--database", type=click.Choice(list(SERVERS)), default="postgresql")


@contextmanager
def archived_tenant(database: str, cold_after_s: float, **settings: Any) -> Iterator[Archived]:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        url = stack.enter_context(SERVERS[database]()).new_database()
        redis = stack.enter_context(RedisServer(folder / "redis"))
        config = base_config(redis.url, stack.enter_context(Provider()))
        config["archive"] = {"url": url, "cold_after_s": cold_after_s}
        yield Archived(stack.enter_context(Gateway(folder, config)), redis.client, url, **settings)


class Talk:
    """Made-up words, as common as their rank says by Zipf's law. One message in five is Korean."""

    def __init__(self) -> None:
        self._dice = dice = random.Random(1)
        self.english = [
            "".join(dice.choices("abcdefghiklmnoprstuvwy", k=dice.randint(4, 8)))
            for _ in range(50_000)
        ]
        syllables = [chr(code) for code in range(0xAC00, 0xD7A4, 7)]
        self.korean = ["".join(dice.choices(syllables, k=3)) for _ in self.english]
        self._weights = list(accumulate(1 / rank for rank in range(1, 50_001)))

    def message(self, words: int) -> str:
        vocabulary = self.korean if self._dice.random() < 0.2 else self.english
        return " ".join(self._dice.choices(vocabulary, cum_weights=self._weights, k=words))
