"""The words that recall matches on, for text with and without spaces.

Terms are part of the stored format: the recall index holds their hashes.
"""

import re
import unicodedata
from collections import Counter
from hashlib import blake2b

import Stemmer

MAX_INDEXED_CHARACTERS = 20_000

_HANGUL = "\uac00-\ud7a3"
_HAN = "\u3400-\u9fff"
_UNSPACED = _HAN + "\u3041-\u30ff\u0e00-\u0eff"  # Han, kana, Thai and Lao
_MARKS = "\u0300-\u036f\u0900-\u0963\u0966-\u0dff"  # vowel signs are not word characters to `re`
_RUNS = re.compile(f"([{_HANGUL}]+)|([{_UNSPACED}]+)|((?:[^\\W_{_HANGUL}{_UNSPACED}]|[{_MARKS}])+)")
_HAN_CHARACTER = re.compile(f"[{_HAN}]")
_STOP_WORDS = frozenset(
    """a about an and any are as at be been but by can could d did do does for from had has have he
    her him his how i if in is it its ll m me my of on or our re s she so t than that the their them
    they this to us ve was we were what when where which who why will with would you your""".split()  # noqa: SIM905
)


def terms_of(text: str) -> Counter[str]:
    """Each term's hash, and how often it occurs."""
    folded = unicodedata.normalize("NFKC", text[:MAX_INDEXED_CHARACTERS]).casefold()
    terms: list[str] = []
    words: list[str] = []
    for korean, unspaced, word in _RUNS.findall(folded):
        if korean:
            # A word's stem comes first and its particles last, so its first syllable matters.
            terms += [korean[0], *_pairs(korean)]
        elif unspaced:
            terms += [*_HAN_CHARACTER.findall(unspaced), *_pairs(unspaced)]
        elif word not in _STOP_WORDS:
            words.append(word)
    terms += Stemmer.Stemmer("english", 0).stemWords(words)
    return Counter({_hashed(term): count for term, count in Counter(terms).items()})


def _pairs(run: str) -> list[str]:
    return [run[index : index + 2] for index in range(len(run) - 1)]


def _hashed(term: str) -> str:
    return blake2b(term.encode(), digest_size=6).hexdigest()
