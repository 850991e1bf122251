"""Usage and its cost. Money is an integer of nano-dollars, rounded once per call."""

from dataclasses import asdict, dataclass
from decimal import ROUND_HALF_UP, Decimal
from functools import cached_property
from typing import Any

from gateway.core.jsontext import Json, as_object
from gateway.core.settings import Price

NANO_PER_USD = 10**9
_ZERO = Decimal(0)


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

    @classmethod
    def from_price(cls, price: Price) -> "Rates":
        cached = price.input if price.cached_input is None else price.cached_input
        write = price.input if price.cache_write is None else price.cache_write
        output = price.output
        return cls(price.input, cached, write, output, output, price.input, output)

    @cached_property
    def described(self) -> str:
        """For the ledger. A rarer rate is left out where it adds nothing."""
        usual = {"reasoning": self.output, "audio_in": self.input, "audio_out": self.output}
        usual |= dict.fromkeys(("request", "web_search", "file_search"), _ZERO)
        return " ".join(f"{n}={rate:f}" for n, rate in asdict(self).items() if rate != usual.get(n))

    def cost(self, usage: Usage) -> int:
        fresh = usage.prompt - usage.cached - usage.cache_write - usage.audio_in
        written = usage.completion - usage.reasoning - usage.audio_out
        return _nano(
            fresh * self.input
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

    def worst_case(self, prompt_tokens: int, audio: bool) -> tuple[int, float]:
        """The most that the prompt can cost, and the most that each token of the reply can."""
        reading = max(self.input, self.cache_write, self.audio_in if audio else _ZERO)
        writing = max(self.output, self.reasoning, self.audio_out if audio else _ZERO)
        return _nano(prompt_tokens * reading + self.request), float(writing * 1000)


def read_usage(reported: Any) -> Usage | None:
    """A provider's `usage`, in the words of either API. None if it tells nothing."""
    usage = as_object(reported)
    prompt = _count(usage, "prompt_tokens") or _count(usage, "input_tokens")
    completion = _count(usage, "completion_tokens") or _count(usage, "output_tokens")
    total = _count(usage, "total_tokens")
    if not prompt:
        prompt, total = max(0, total - completion), 0
    if not prompt and not completion:
        return None
    # Some providers leave reasoning out of the completion count but not out of the total.
    completion = max(completion, total - prompt)
    read = as_object(usage.get("prompt_tokens_details") or usage.get("input_tokens_details"))
    wrote = as_object(usage.get("completion_tokens_details") or usage.get("output_tokens_details"))
    cached = min(prompt, _count(read, "cached_tokens") or _count(usage, "prompt_cache_hit_tokens"))
    cache_write = min(prompt - cached, _count(read, "cache_write_tokens"))
    reasoning = min(completion, _count(wrote, "reasoning_tokens"))
    audio_in = min(prompt - cached - cache_write, _count(read, "audio_tokens"))
    audio_out = min(completion - reasoning, _count(wrote, "audio_tokens"))
    return Usage(prompt, completion, cached, cache_write, reasoning, audio_in, audio_out)


def saving(rates: Rates, whole_rates: Rates, usage: Usage, whole: int, new: int) -> int:
    """What sending all `whole` tokens, with all but the `new` ones cached, would have added."""
    warm = Usage(prompt=whole, cached=max(0, whole - new))
    sent = Usage(usage.prompt, 0, usage.cached, usage.cache_write)
    return whole_rates.cost(warm) - rates.cost(sent)


def to_nano(usd: Decimal) -> int:
    return int(usd * NANO_PER_USD)


def to_usd(nano: int) -> str:
    whole, fraction = divmod(abs(nano), NANO_PER_USD)
    return f"{'-' * (nano < 0)}{whole}.{fraction:09d}"


def _nano(micro_usd: Decimal) -> int:
    return int((micro_usd * 1000).to_integral_value(ROUND_HALF_UP))


def _count(fields: Json, name: str) -> int:
    value = fields.get(name)
    return int(value) if isinstance(value, int | float) and 0 < value < 10**10 else 0
