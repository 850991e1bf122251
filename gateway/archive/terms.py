"""Text as every database's own index can take it, with the same matches on each.

A term is a word, a number, one other character, or for scripts that are written without spaces (and
Korean, whose words take endings) a character with the next. A phrase is in a text if its terms are
there in order, the last one perhaps as the start of a longer one. Terms hold only letters and
digits, so no parser splits them and none reads them as syntax. They are part of the stored format.
"""

import re
import unicodedata
from bisect import bisect_left

MOST_IN_PHRASE = 256

_PASSAGE = 10_000  # terms; PostgreSQL indexes at most 1 MB of them in a row
_PAIRED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7a3"
# Ten letters at most, since MySQL drops a word of over 84 characters.
_TERM = re.compile(
    rf"(?=([{_PAIRED}]{{1,2}}|[^\W\d_{_PAIRED}]{{1,10}}|\d{{1,10}}|\S))(?:[{_PAIRED}]|\1)"
)
_ASCII_TERM = re.compile(r"[a-z]{1,10}|[0-9]{1,10}|\S")
_ASCII_CODES = {chr(code): f"X{code:05x}" for code in range(128) if not chr(code).isalnum()}
_UNSAFE = re.compile("[^ a-z0-9\u4e00-\u9fa5\uac00-\ud7a3]")
_SNIPPET_SIDE = 80


def terms_of(text: str) -> list[str]:
    folded = _folded(text)
    if folded.isascii():  # the same, in a third of the time
        found = _ASCII_TERM.findall(folded)
        return list(map(_ASCII_CODES.get, found, found))
    return _UNSAFE.sub(
        lambda match: f"X{ord(match[0]):05x}", " ".join(_TERM.findall(folded))
    ).split()


def label_of(shelf_id: int) -> str:
    """Opens each term. It also keeps short words, and stop words, in MySQL's index."""
    return f"{shelf_id}x"


def joined(terms: list[str], label: str = "") -> str:
    return f" {label}" + f" {label}".join(terms)


def passages_of(text: str, label: str) -> list[str]:
    """They overlap, so that any phrase lies whole in one."""
    terms = terms_of(text)
    if len(terms) <= _PASSAGE:
        return [joined(terms, label)] if terms else []
    starts = range(0, len(terms), _PASSAGE - MOST_IN_PHRASE)
    return [joined(terms[start : start + _PASSAGE], label) for start in starts]


def snippet_of(text: str, phrase: str) -> tuple[str, tuple[int, int]] | None:
    """The phrase with what surrounds it, and where in that it lies. None if it is not there."""
    if joined(terms_of(phrase)) not in joined(terms_of(text)):
        return None
    folded, letters = _folded(text), "".join(_folded(phrase).split())
    pattern = r"\s*".join(map(re.escape, letters))
    match = re.search(rf"(?<![a-z]){pattern}", folded) or re.search(pattern, folded)
    start, stop = match.span() if match else (0, 0)
    if len(folded) != len(text):
        start, stop = (
            bisect_left(range(len(text)), at, key=lambda end: len(_folded(text[:end])))
            for at in (start, stop)
        )
    first, last = max(0, start - _SNIPPET_SIDE), stop + _SNIPPET_SIDE
    spans = (text[first:start].lstrip(), text[start:stop], text[stop:last].rstrip())
    before, found, after = (re.sub(r"\s+", " ", span) for span in spans)
    before, after = "…" * (first > 0) + before, after + "…" * (last < len(text))
    return before + found + after, (len(before), len(before) + len(found))


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()
