"""Finds conversations by a phrase, in the order of the listings."""

from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, Select, func, literal, select, text
from sqlalchemy.ext.asyncio import AsyncConnection

from gateway.archive.schema import conversations, passages, shelves
from gateway.archive.terms import joined, label_of

_MOST_TERMS = 6  # asked of the index; the whole phrase is checked on what it finds
_MOST_SHELVES = 64  # in one query

_c = conversations.c


@dataclass(frozen=True)
class Query:
    tenant: str
    terms: list[str]
    user_handle: str
    status: str | None
    order: str  # created_us or updated_us


async def matches(
    connection: AsyncConnection, query: Query, before: tuple[int, str] | None, most: int
) -> list[Any]:
    """Rows of `at_us`, `handle`, `life` and the first `position` that has the phrase."""
    newest = shelves.c[query.order]
    wanted = select(shelves.c.id, newest).where(shelves.c.tenant_id == query.tenant)
    if before:
        wanted = wanted.where(shelves.c.oldest_us <= before[0])
    if query.user_handle:
        theirs = (_c.tenant_id == query.tenant, _c.user_handle == query.user_handle)
        wanted = wanted.where(shelves.c.id.in_(select(_c.shelf_id).where(*theirs)))
    waiting = list(await connection.execute(wanted.order_by(newest.desc())))
    if connection.dialect.name == "postgresql":
        # It has no statistics to tell that a shelf's term is rare, and would read the table.
        settings = "set_config('enable_seqscan', 'off', true), set_config('jit', 'off', true)"
        await connection.exec_driver_sql(f"SELECT {settings}")

    found: list[Any] = []
    step = 1
    while waiting and (len(found) < most or waiting[0][1] >= found[-1].at_us):
        labels, waiting = [label_of(id_) for id_, _ in waiting[:step]], waiting[step:]
        statement = _matches_on(connection.dialect.name, labels, query, before)
        found += await connection.execute(statement.limit(most))
        found = sorted(found, key=lambda row: (row.at_us, row.handle), reverse=True)[:most]
        # As many shelves as seem needed to fill the page, at the rate so far.
        step = min(
            _MOST_SHELVES,
            max(step, step * (most - len(found)) // len(found)) if found else _MOST_SHELVES,
        )
    return found


def _matches_on(
    dialect: str, labels: list[str], query: Query, before: tuple[int, str] | None
) -> Select[Any, Any, Any, Any]:
    phrase = func.replace(joined(query.terms), " ", literal(" ") + passages.c.label)
    offset = func.strpos if dialect == "postgresql" else func.instr
    hits = (
        select(passages.c.conversation_id, func.min(passages.c.position).label("position"))
        .where(_in_index(dialect, labels, query.terms), offset(passages.c.terms, phrase) > 0)
        .group_by(passages.c.conversation_id)
        .cte("hits")
        .prefix_with("MATERIALIZED", dialect="postgresql")
    )
    at_us = _c[query.order]
    statement = (
        select(at_us.label("at_us"), _c.handle, _c.life, hits.c.position)
        .join_from(hits, conversations, _c.id == hits.c.conversation_id)
        .order_by(at_us.desc(), _c.handle.desc())
    )
    if query.user_handle:
        statement = statement.where(_c.user_handle == query.user_handle)
    if query.status:
        statement = statement.where(_c.status == query.status)
    if before:
        statement = statement.where(
            (at_us < before[0]) | (at_us == before[0]) & (_c.handle < before[1])
        )
    return statement


def _in_index(dialect: str, labels: list[str], terms: list[str]) -> ColumnElement[bool]:
    """Terms are letters and digits alone, so they need no escaping here."""
    *whole, last = terms
    longest = sorted(set(whole), key=lambda term: (term.startswith("X0002"), -len(term), term))
    asked = [(term, False) for term in longest[:_MOST_TERMS]]
    if len(last) > 1 or not asked:  # a single character starts too many terms to be of use
        asked.append((last, True))
    term_form, start_form, both, either, condition = _SYNTAX[dialect]
    each_shelf = (
        both.join(
            (start_form if is_start else term_form) % (label + term) for term, is_start in asked
        )
        for label in labels
    )
    clause: Any = text(condition).bindparams(wanted=either.join(f"({one})" for one in each_shelf))
    return clause  # type: ignore[no-any-return]


# A whole term, the start of one, "and", "or", and the condition that uses the index
_SYNTAX = {
    "postgresql": (
        "'%s'", "'%s':*", " & ", " | ",
        "array_to_tsvector(string_to_array(ltrim(terms), ' ')) "
        "@@ CAST(CAST(:wanted AS text) AS tsquery)",
    ),
    "mysql": ("+%s", "+%s*", " ", " ", "MATCH (terms) AGAINST (:wanted IN BOOLEAN MODE)"),
    "sqlite": (
        '"%s"', '"%s"*', " AND ", " OR ",
        "id IN (SELECT rowid FROM archive_passages_terms "
        "WHERE archive_passages_terms MATCH :wanted)",
    ),
}  # fmt: skip
