"""A cache write costs extra, so a prompt that the next turn will not repeat gets none."""

import pytest

from tests.support.caches import Caches
from tests.support.tenant import S, words


@pytest.mark.parametrize("cause", ["a clock", "a sliding cut"])
def test_a_prompt_that_will_not_repeat_is_not_written(new_tenant, provider, cause):
    provider.caches = Caches()
    tenant = new_tenant(history={"max_tokens": 3000, "low_water": 1.0})
    for number in range(6):
        pinned = S(f"It is 12:0{number * (cause == 'a clock')}.")
        size = 1200 if cause == "a sliding cut" or not number else 10
        tenant.chat(pinned, words(size), model="chat/gpt-6-sol")
    written = [use.written.total() for use in provider.uses]
    assert written[0] > 0 == sum(written[3:])
