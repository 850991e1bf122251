"""What every source of the two tables gives: rows that know where they came from."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import click

REQUIRED = {"conversations": ("id",), "messages": ("id", "conversation_id", "role", "content")}


class BadInput(click.ClickException):
    def __init__(self, place: str, problem: str) -> None:
        super().__init__(f"{place}: {problem.rstrip('.')}. Nothing was imported.")


class Row(NamedTuple):
    place: str  # "messages.csv, line 7"
    cells: dict[str, Any]  # None where the table has NULL
    decimal_mark: str = ""  # if the file's form tells it


Table = Callable[[], Iterator[Row]]  # each call reads it from the start


def column_name(heading: str) -> str:
    """`Conversation ID`, `conversationId` and `conversation_id` are one column."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z][a-z]|ID\b)", " ", heading)
    return "_".join(re.findall(r"[^\W_]+", words.lower()))


def column_names(headings: Sequence[str], table: str, place: str) -> list[str]:
    names = [column_name(heading) for heading in headings]
    if missing := [name for name in REQUIRED[table] if name not in names]:
        raise BadInput(place, f"the {table} table has no column {', '.join(missing)}")
    if twice := [name for name in names if name and names.count(name) > 1]:
        raise BadInput(place, f"the column {twice[0]} is there twice")
    if table == "conversations" and "conversation_id" in names and "role" in names:
        raise BadInput(place, "these are messages, where conversations were expected")
    return names
