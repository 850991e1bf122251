"""Ranks earlier messages against a question, by their postings."""

import heapq
import math
import struct
from collections import defaultdict

from gateway.core.terms import terms_of

Place = tuple[str, int]  # a conversation's handle, and a position in it
Postings = dict[str, dict[str, bytes]]  # term, then handle

POSTING = struct.Struct(">IBB")  # position, occurrences, the message's length in terms
MAX_QUERY_TERMS = 64

_K1, _B = 1.2, 0.5
# An answer often shares no word with the question, but stands next to a message that does.
_NEIGHBOURS = {-2: 0.2, -1: 0.3, 1: 0.5, 2: 0.2}
# A topic lasts for some turns, and fades with distance.
_TOPIC_REACH = 10
_TOPIC = {d: 0.5 * (1 - abs(d) / _TOPIC_REACH) for d in range(1 - _TOPIC_REACH, _TOPIC_REACH)}
_MOST_SPREAD = 200  # only the strongest matches lend to the messages around them


def query_of(question: str) -> list[str]:
    """A long message usually asks its question at one end or the other."""
    terms = list(terms_of(question if len(question) < 4000 else question[:2000] + question[-2000:]))
    half = MAX_QUERY_TERMS // 2
    return terms if len(terms) <= MAX_QUERY_TERMS else terms[:half] + terms[-half:]


def rank(postings: Postings, messages: int, ends: dict[str, int], most: int) -> dict[Place, float]:
    """The `most` best places and their scores. Only those before a handle's `ends` are eligible."""
    matches = _matches(postings, messages)
    scores: defaultdict[Place, float] = defaultdict(float)
    for weight, _, handle, position in matches:
        scores[handle, position] += weight
    # A term counts once towards a passage's topic, so several terms beat one that is repeated.
    topics: defaultdict[tuple[str, str], dict[int, float]] = defaultdict(dict)
    # Messages that the prompt holds already must not use up the places of those behind the cut.
    near = (match for match in matches if match[3] < ends.get(match[2], 0) + _TOPIC_REACH)
    for weight, term, handle, position in heapq.nlargest(_MOST_SPREAD, near):
        for distance, share in _NEIGHBOURS.items():
            scores[handle, position + distance] += share * weight
        topic = topics[term, handle]
        for distance, share in _TOPIC.items():
            if share * weight > topic.get(position + distance, 0):
                topic[position + distance] = share * weight
    for (_, handle), topic in topics.items():
        for position, weight in topic.items():
            scores[handle, position] += weight
    eligible = (place for place in scores if 0 <= place[1] < ends.get(place[0], 0))
    best = heapq.nlargest(most, eligible, key=lambda place: (scores[place], place[1]))
    return {place: scores[place] for place in best}


def _matches(postings: Postings, messages: int) -> list[tuple[float, str, str, int]]:
    """Each posting as its BM25 weight, term, handle and position."""
    found = {
        term: [
            (handle, position, count, length)
            for handle, packed in lists.items()
            for position, count, length in POSTING.iter_unpack(packed)
        ]
        for term, lists in postings.items()
    }
    lengths = [entry[3] for entries in found.values() for entry in entries]
    usual_length = sum(lengths) / max(1, len(lengths))
    matches = []
    for term, entries in found.items():
        rarity = math.log(1 + (max(0, messages - len(entries)) + 0.5) / (len(entries) + 0.5))
        for handle, position, count, length in entries:
            damping = _K1 * (1 - _B + _B * length / usual_length)
            matches.append((rarity * count * (_K1 + 1) / (count + damping), term, handle, position))
    return matches
