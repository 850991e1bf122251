"""Usage and its cost. Money is an integer of nano-dollars, rounded once per call."""

from dataclasses import asdict, astuple, dataclass, replace
from decimal import ROUND_HALF_UP, Decimal
from functools import cached_property
from typing import Any

from gateway.core.jsontext import Json
from gateway.core.settings import Price

NANO_PER_USD = 10**9
_ZERO = Decimal(0)
_USUAL_WEB_SEARCH, _USUAL_FILE_SEARCH = Decimal(10_000), Decimal(2500)
_WHEN_PAID = ("web_search", "file_search", "cache_write_1")
_LONGER_WRITES = {"1h": Decimal("1.6"), "12h": Decimal(2)}


@dataclass(slots=True)
class Usage:
    prompt: int = 0
    completion: int = 0
    cached: int = 0
    cache_write: int = 0
    reasoning: int = 0
    audio_in: int = 0
    audio_out: int = 0
    web_searches: int = 0
    file_searches: int = 0
    estimated: bool = False
    # The parts of `cache_write` that are kept for longer than usual
    cache_write_1h: int = 0
    cache_write_12h: int = 0

    def __add__(self, other: "Usage") -> "Usage":
        total = Usage(*(a + b for a, b in zip(astuple(self), astuple(other), strict=True)))
        return replace(total, estimated=self.estimated or other.estimated)


@dataclass(frozen=True)
class Rates:
    """USD per million of each unit."""

    input: Decimal
    cached_input: Decimal
    cache_write: Decimal
    output: Decimal
    reasoning: Decimal
    audio_in: Decimal
    audio_out: Decimal
    request: Decimal = _ZERO
    web_search: Decimal = _ZERO
    file_search: Decimal = _ZERO
    cache_write_1h: Decimal | None = None
    cache_write_12h: Decimal | None = None

    @classmethod
    def from_price(cls, price: Price) -> "Rates":
        cached = price.input if price.cached_input is None else price.cached_input
        write = price.input if price.cache_write is None else price.cache_write
        output = price.output
        rates = cls(price.input, cached, write, output, output, price.input, output)
        return replace(
            rates, cache_write_1h=price.cache_write_1h, cache_write_12h=price.cache_write_12h
        )

    def with_searches(self, listed: "Rates | None") -> "Rates":
        """A price for tokens does not make searches free. Unlisted ones cost what is usual."""
        web, file = (listed.web_search, listed.file_search) if listed else (_ZERO, _ZERO)
        return replace(
            self, web_search=web or _USUAL_WEB_SEARCH, file_search=file or _USUAL_FILE_SEARCH
        )

    def write_rate(self, lifetime: str) -> Decimal:
        """For `1h`, `12h` or empty. Where writes cost extra, longer ones cost more still."""
        stated = {"1h": self.cache_write_1h, "12h": self.cache_write_12h}.get(lifetime)
        factor = _LONGER_WRITES.get(lifetime, 1) if self.cache_write > self.input else 1
        return self.cache_write * factor if stated is None else stated

    @cached_property
    def described(self) -> str:
        """For the ledger. A rarer rate is left out where it adds nothing."""
        usual = {"reasoning": self.output, "audio_in": self.input, "audio_out": self.output}
        usual |= dict.fromkeys(("request", "web_search", "file_search"), _ZERO)
        return " ".join(
            f"{n}={rate:f}" for n, rate in asdict(self).items() if rate not in (None, usual.get(n))
        )

    def described_for(self, usage: Usage) -> str:
        """With the rates of searches and longer writes only where they were paid."""
        rates = [pair for pair in self.described.split() if not pair.startswith(_WHEN_PAID)]
        used = {"web_search": usage.web_searches, "file_search": usage.file_searches}
        rates += [f"{name}={getattr(self, name):f}" for name, count in used.items() if count]
        kept = {"1h": usage.cache_write_1h, "12h": usage.cache_write_12h}
        rates += [f"cache_write_{n}={self.write_rate(n):f}" for n, count in kept.items() if count]
        return " ".join(rates)

    def cost(self, usage: Usage) -> int:
        fresh = usage.prompt - usage.cached - usage.cache_write - usage.audio_in
        written = usage.completion - usage.reasoning - usage.audio_out
        longer = _ZERO
        if usage.cache_write_1h or usage.cache_write_12h:
            longer = usage.cache_write_1h * (self.write_rate("1h") - self.cache_write)
            longer += usage.cache_write_12h * (self.write_rate("12h") - self.cache_write)
        return _nano(
            longer
            + fresh * self.input
            + usage.cached * self.cached_input
            + usage.cache_write * self.cache_write
            + usage.audio_in * self.audio_in
            + written * self.output
            + usage.reasoning * self.reasoning
            + usage.audio_out * self.audio_out
            + usage.web_searches * self.web_search
            + usage.file_searches * self.file_search
            + self.request
        )

    def worst_case(self, prompt_tokens: int, audio: bool, lifetime: str = "") -> tuple[int, float]:
        """The most that the prompt can cost, and the most that each token of the reply can."""
        reading = max(self.input, self.write_rate(lifetime), self.audio_in if audio else _ZERO)
        writing = max(self.output, self.reasoning, self.audio_out if audio else _ZERO)
        return _nano(prompt_tokens * reading + self.request), float(writing * 1000)


def saving(rates: Rates, whole_rates: Rates, usage: Usage, whole: int, new: int) -> int:
    """What sending all `whole` tokens, with all but the `new` ones cached, would have added."""
    # A cache that charges for writes would have charged for the new tokens there too.
    written = min(whole, new) if usage.cache_write else 0
    warm = Usage(prompt=whole, cached=max(0, whole - new), cache_write=written)
    sent = Usage(usage.prompt, 0, usage.cached, usage.cache_write)
    for name in ("cache_write_1h", "cache_write_12h"):
        setattr(sent, name, getattr(usage, name))
        setattr(warm, name, written * getattr(usage, name) // max(1, usage.cache_write))
    return whole_rates.cost(warm) - rates.cost(sent)


def to_nano(usd: Decimal) -> int:
    return int(usd * NANO_PER_USD)


def to_usd(nano: int) -> str:
    whole, fraction = divmod(abs(nano), NANO_PER_USD)
    return f"{'-' * (nano < 0)}{whole}.{fraction:09d}"


def _nano(micro_usd: Decimal) -> int:
    return int((micro_usd * 1000).to_integral_value(ROUND_HALF_UP))


def count_in(fields: Json, *paths: str) -> int:
    """The first plausible count at any of these dotted paths."""
    for path in paths:
        value: Any = fields
        for name in path.split("."):
            value = value.get(name) if isinstance(value, dict) else None
        if isinstance(value, int | float) and 0 < value < 10**10:
            return int(value)
    return 0
