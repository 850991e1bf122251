"""Passes on most of a stream without reading it event by event.

A streak is a series of deltas that differ only in their text. Its first is read like any event.
The bytes of the others are only compared with it, and go to the client at once. When the streak
ends, they are read as a single delta that has all of their text.

So a reply has one way to be read. Whatever else an event says, such as an error or a cost, makes
it differ, which ends the streak.

Between two chunks, a stream's objects leave the processor's caches. So the classes that a delta
passes through have `__slots__`, and keep few objects of their own.
"""

import re
from functools import lru_cache
from typing import NamedTuple

from msgspec import Struct
from msgspec.json import decode

from gateway.core.text import sse
from gateway.core.text.jsontext import decode_halves
from gateway.formats.reply import Reply

_STRING = rb'"[^"\\]*(?:\\.[^"\\]*)*"'
_TEXT, _NUMBER, _PADDING = rb"(?P<text>%b)" % _STRING, rb"[1-9]\d*", rb'"\w*"'
# What differs beside the text: the event's number, and the random padding of OpenAI and Mistral.
_VARYING = {b"sequence_number": _NUMBER, b"obfuscation": _PADDING, b"p": _PADDING}
_END = rb" *\} *\n\n"  # Anthropic pads with spaces
_LONGEST_BYTES = 2048  # a longer event is hardly a delta, and not worth decoding twice


class _Delta(NamedTuple):
    """An event that only adds to one text, cut around the values that vary."""

    fixed: tuple[bytes, ...]
    kinds: tuple[bytes, ...]  # the pattern of each value between those
    values: tuple[bytes, ...]

    @classmethod
    def of(cls, event: sse.Event, reply: Reply) -> "_Delta | None":
        if not 0 < len(event.data) < _LONGEST_BYTES or event.data.strip() == sse.DONE:
            return None
        if not (field := reply.text_field(decode_halves(event.data)).encode()):
            return None
        kinds, raw = _VARYING | {field: _TEXT}, sse.frame(*event).rstrip()[:-1].rstrip(b" ")
        # Text, then the name of a value with its colon, the name alone, the value, text again...
        parts = re.split(rb'("(%b)": ?)(%b|\d+)' % (b"|".join(kinds), _STRING), raw)
        if parts[2::4].count(field) != 1:
            return None
        fixed = (*map(bytes.__add__, parts[::4], parts[1::4]), parts[-1])
        return cls(fixed, tuple(kinds[name] for name in parts[2::4]), tuple(parts[3::4]))

    def value(self, kind: bytes) -> bytes:
        return self.values[self.kinds.index(kind)] if kind in self.kinds else b""

    def template(self) -> bytes:
        """For `%`, with a `text` and a `number`."""
        holes = {_TEXT: b"%(text)b", _NUMBER: b"%(number)d"}
        values = [*map(holes.get, self.kinds, self.values), b"}\n\n"]
        return b"".join(f.replace(b"%", b"%%") + v for f, v in zip(self.fixed, values, strict=True))


class _Shape(Struct, frozen=True):
    """It knows only how long the fixed parts are, so that streams can share it."""

    pattern: re.Pattern[bytes]
    fixed_groups: tuple[int, ...]
    text_group: int


@lru_cache(256)
def _shape(lengths: tuple[int, ...], kinds: tuple[bytes, ...]) -> _Shape:
    parts = (b"(.{%d})%b" % pair for pair in zip(lengths, (*kinds, _END), strict=True))
    pattern = re.compile(b"".join(parts), re.DOTALL)
    text = pattern.groupindex["text"]
    return _Shape(pattern, tuple(n for n in range(1, pattern.groups + 1) if n != text), text)


class Streak:
    __slots__ = ("_fixed", "_last", "_number", "_shape", "_template", "_text", "length")

    def __init__(self, first: _Delta, translated: _Delta | None) -> None:
        self.length = 0  # in deltas that the reply has not read yet
        self._text = bytearray()  # theirs, still escaped
        self._fixed = b"".join(first.fixed)
        self._shape = _shape(tuple(map(len, first.fixed)), first.kinds)
        self._template = translated.template() if translated else b""
        self._number = int(translated.value(_NUMBER) or 0) if translated else 0
        self._last = b""

    @classmethod
    def after(cls, event: sse.Event, shown: bytes, source: Reply, reply: Reply) -> "Streak | None":
        """If `event` is a delta, and the client was `shown` that delta and nothing else."""
        if shown.count(b"\n\n") != 1 or not (first := _Delta.of(event, source)):
            return None
        if reply is source:
            return cls(first, None) if shown == sse.frame(*event) else None
        if not (translated := _Delta.of(sse.EventReader().feed(shown)[0], reply)):
            return None
        is_same = decode_halves(translated.value(_TEXT)) == decode_halves(first.value(_TEXT))
        return cls(first, translated) if is_same else None

    def take(self, event: bytes) -> bytes:
        """Returns the event for the client, or nothing if these bytes are not the next delta."""
        shape = self._shape
        found = shape.pattern.fullmatch(event)
        if not found or b"".join(found.group(*shape.fixed_groups)) != self._fixed:
            return b""
        try:
            if not decode(text := found[shape.text_group]):
                return b""
        except ValueError:
            return b""
        self.length += 1
        self._text += text[1:-1]
        self._last = event
        if not self._template:
            return event
        self._number += 1
        return self._template % {b"text": text, b"number": self._number}

    def as_one_event(self) -> sse.Event:
        found = self._shape.pattern.fullmatch(last := self._last)
        assert found
        start, end = found.span("text")
        joined = b'%b"%b"%b' % (last[:start], bytes(self._text), last[end:])
        return sse.EventReader().feed(joined)[0]
