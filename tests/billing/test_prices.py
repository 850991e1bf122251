"""The gateway's own arithmetic, against genai-prices on its whole catalogue."""

import random
from decimal import ROUND_HALF_UP

import genai_prices
from genai_prices.data_snapshot import get_snapshot

from gateway.core.money import Usage, to_usd
from gateway.core.settings import Prices
from gateway.upstream.catalogue import Catalogue


def test_costs_equal_the_librarys():
    catalogue, draw, compared = Catalogue(Prices()), random.Random(1), 0
    for provider in get_snapshot().providers:
        for model in provider.models:
            prompt = draw.choice([1000, 128_000, 200_000, 200_001, 272_000, 272_001])
            usage = Usage(
                prompt, 700, draw.randrange(500), draw.randrange(500), draw.randrange(700)
            )
            tier = draw.choice(["default", "flex", "priority"])
            rates = catalogue.rates(provider.id, model.id, tier, prompt)
            if rates is None or provider.find_model(model.id.lower()) is not model:
                continue
            theirs = genai_prices.Usage(
                input_tokens=prompt,
                output_tokens=usage.completion,
                cache_read_tokens=usage.cached,
                cache_write_tokens=usage.cache_write,
                output_reasoning_tokens=usage.reasoning,
            )
            usd = model.calc_price(
                theirs, provider, price_context={"service_tier": tier}
            ).total_price
            assert rates.cost(usage) == (usd * 10**9).to_integral_value(ROUND_HALF_UP), model.id
            compared += 1
    assert compared > 1000


def test_dollars_are_written_from_the_integer():
    assert list(map(to_usd, [0, 1, -1500, 2**62])) == [
        "0.000000000", "0.000000001", "-0.000001500", "4611686018.427387904",
    ]  # fmt: skip
