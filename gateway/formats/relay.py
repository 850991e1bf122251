"""Joins the provider's reply to the client's. Without a translation they are one and the same."""

from collections.abc import Callable

from gateway.core.request import ModelRequest
from gateway.core.text import sse
from gateway.formats.outgoing import TranslatedRequest
from gateway.formats.reply import FindRates
from gateway.formats.restoring import Restorer
from gateway.formats.streaks import Streak
from gateway.formats.table import FORMATS
from gateway.formats.target import Target
from gateway.formats.translation import Translation


class Relay:
    __slots__ = ("_looks_for_stops", "_reader", "_streak", "_translation", "open_streak", "reply",
                 "source")  # fmt: skip

    def __init__(
        self,
        request: ModelRequest,
        translated: TranslatedRequest,
        target: Target,
        rates: FindRates,
        show_cost: bool,
        charge_of: Callable[[int], int] = int,
    ) -> None:
        self.reply = self.source = FORMATS[request.endpoint].reply(request, rates, show_cost)
        self.reply.charge_of = charge_of
        self._translation: Translation | None = None
        self._reader = sse.EventReader()
        self._streak: Streak | None = None
        # The same, while the next chunk may be its next delta. If it is not, it is for `take`.
        self.open_streak: Streak | None = None
        self._looks_for_stops = bool(translated.stops)  # in every delta
        if translated.options:
            self.source = FORMATS[target.api].reply(translated.request, rates, show_cost)
            self.source.translate_for(target)
            restorer = Restorer(translated.options, target.api)
            self._translation = Translation(self.reply, translated.stops, restorer)
        elif translated.stops:
            self.reply.stop_at(translated.stops)

    def take_whole(self, document: object) -> None:
        self.source.take_whole(document)
        self.end()

    def take(self, chunk: bytes, ready: list[bytes]) -> None:
        """Adds to `ready` what the client can have now, even if an error follows it.

        An empty chunk ends the stream.
        """
        events = self._reader.feed(chunk) if chunk else self._reader.close()
        # The first token should not wait while a streak is set up.
        may_streak = self.source.has_output and not self._looks_for_stops
        for event in events:
            if self._streak and (shown := self._streak.take(sse.frame(*event))):
                ready.append(shown)
                continue
            ready.append(self._end_streak())
            ready.append(shown := self._read(event))
            if may_streak:
                self._streak = Streak.after(event, shown, self.source, self.reply)
        # The provider may be at work on something that the client is not shown.
        if self._translation and events and not any(ready) and not self.source.finished:
            ready.append(self.reply.keep_alive)
        self.open_streak = None if self._reader.is_midway else self._streak

    def end(self) -> bytes:
        """After a finished reply: all that the client may have before the commit."""
        ready = self._end_streak()
        if self._translation is None:
            return ready
        ready += self._translated()
        pieces, stop = self.source.last_pieces()
        ready += self._translation.add(pieces, self.source.document.get("model"))
        return ready + self._translation.end(stop, self.source.matched_stop)

    def assemble(self, *, streamed: bool) -> None:
        self._end_streak()
        if streamed:
            self.source.assemble()
        if self._translation:
            self.reply.assemble()

    def _read(self, event: sse.Event) -> bytes:
        shown = self.source.take_event(event)
        return self._translated() if self._translation else shown

    def _end_streak(self) -> bytes:
        """Returns what its text has set free, such as a tool call that waited for another."""
        streak, self._streak, self.open_streak = self._streak, None, None
        if not (streak and streak.length):
            return b""
        if self._translation:
            self._translation.skip(streak.length - 1)
        return self._read(streak.as_one_event()).partition(b"\n\n")[2]

    def _translated(self) -> bytes:
        pieces, self.source.pieces = self.source.pieces, []
        if not (self._translation and pieces):
            return b""
        return self._translation.add(pieces, self.source.document.get("model"))
