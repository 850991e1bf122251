"""Prices and context windows from genai-prices, which works offline."""

import re
import time
from datetime import UTC, datetime
from decimal import Decimal
from functools import lru_cache, partial

from genai_prices import UpdatePrices
from genai_prices.data_snapshot import find_provider_by_id, get_snapshot
from genai_prices.types import ModelInfo, ModelPrice, TieredPrices

from gateway.core.errors import StartupError
from gateway.core.money import Rates
from gateway.core.settings import Prices, Upstream

Tiers = list[tuple[int, Rates]]  # highest first; each applies to prompts past its token count
# No provider claims these names, as OpenAI does those of its other models.
_ALSO_OPENAI = ("text-embedding", "omni-moderation", "text-moderation", "chatgpt-image")


class Catalogue:
    def __init__(self, settings: Prices) -> None:
        self._updater = None
        if settings.refresh_hours:
            self._updater = UpdatePrices(settings.refresh_hours * 3600)
            self._updater.url = settings.url or self._updater.url
        # Clients choose the names, and the library's own caches have no bound.
        self._entry = lru_cache(4096)(partial(_look_up, 0))
        self._checked_s, self._edition = 0, (0, 0)
        get_snapshot()

    def start(self) -> None:
        if self._updater:
            self._updater.start()

    def stop(self) -> None:
        if self._updater:
            self._updater.stop()  # type: ignore[no-untyped-call]

    def context_window(self, provider: str | None, model: str) -> int | None:
        return self._current(provider, model, "")[0]

    def rates(
        self,
        provider: str | None,
        model: str,
        service_tier: str,
        prompt_tokens: int,
        unit: str = "",
    ) -> Rates | None:
        """None too if the model is priced by a unit that the call does not have."""
        for start, rates in self._current(provider, model, service_tier)[1]:
            if prompt_tokens > start:
                return rates if rates.covers(unit) else None
        return None

    def _current(
        self, provider: str | None, model: str, service_tier: str
    ) -> tuple[int | None, Tiers]:
        # Prices change with the time of day and with a refresh, so an entry serves for one minute.
        if not self._checked_s <= (now := time.time()) < self._checked_s + 1:
            self._checked_s = int(now)
            if (edition := (int(now // 60), id(get_snapshot()))) != self._edition:
                self._edition = edition
                self._entry = lru_cache(4096)(partial(_look_up, edition[0]))
        return self._entry(provider, model, service_tier)


def provider_id(name: str, upstream: Upstream) -> str | None:
    """Whose prices apply. None for an unknown address, whose models are then priced by name."""
    providers = get_snapshot().providers
    if not upstream.provider:
        # A regional host, such as eu.api.openai.com, is its provider's too.
        urls = upstream.base_url, re.sub(r"(?<=//)[\w-]+\.(?=api\.)", "", upstream.base_url)
        return next((p.id for url in urls for p in providers if re.match(p.api_pattern, url)), None)
    if named := find_provider_by_id(providers, upstream.provider):
        return named.id
    known = ", ".join(provider.id for provider in providers)
    raise StartupError(f"upstreams.{name}.provider: must be one of {known}")


def _look_up(
    minute: int, provider: str | None, model: str, service_tier: str
) -> tuple[int | None, Tiers]:
    model = model.lower()
    # Google's own prefix, and OpenRouter's suffixes that choose a host, are no part of the name.
    bare = re.sub(r"^models/|:(nitro|floor|online|exacto)$", "", model)
    info = _find(provider, model) or _find(provider, bare)
    if info is None:
        return None, []
    context = {"service_tier": service_tier} if service_tier else None
    prices = info.get_prices(datetime.fromtimestamp(minute * 60, UTC), context)
    units = [price for price in vars(prices).values() if price is not None]
    starts = {-1} | {tier.start for p in units if isinstance(p, TieredPrices) for tier in p.tiers}
    return info.context_window, [(s, _rates_past(prices, s)) for s in sorted(starts, reverse=True)]


def _find(wanted: str | None, model: str) -> ModelInfo | None:
    providers = get_snapshot().providers
    for provider in providers:
        by_name = provider.model_match is not None and provider.model_match.is_match(model)
        if provider.id == wanted or (wanted is None and by_name):
            return provider.find_model(model, all_providers=providers)
    return _find("openai", model) if wanted is None and model.startswith(_ALSO_OPENAI) else None


def _rates_past(prices: ModelPrice, start: int) -> Rates:
    def rate(name: str, otherwise: Decimal = Decimal(0)) -> Decimal:
        price = getattr(prices, name)
        if isinstance(price, TieredPrices):
            return next((t.price for t in reversed(price.tiers) if t.start <= start), price.base)
        return otherwise if price is None else price

    reading, writing = rate("input_mtok"), rate("output_mtok")
    is_free = all(price is None for price in vars(prices).values())
    return Rates(
        input=reading,
        cached_input=rate("cache_read_mtok", reading),
        cache_write=rate("cache_write_mtok", reading),
        output=writing,
        reasoning=rate("output_reasoning_mtok", writing),
        audio_in=rate("input_audio_mtok", reading),
        audio_out=rate("output_audio_mtok", writing),
        request=rate("requests_kcount") * 1000,
        web_search=rate("web_searches_kcount") * 1000,
        file_search=rate("storage_searches_kcount") * 1000,
        cache_write_1h=rate("cache_write_1h_mtok") or None,
        image_in=rate("input_image_mtok") or None,
        image_out=rate("output_image_mtok") or None,
        audio_hour=rate("input_audio_hours", rate("audio_hours")) * 10**6 or None,
        character=rate("input_mchars") or None,
        prices_any_call=is_free or (prices.input_mtok, prices.requests_kcount) != (None, None),
    )
