"""Errors in plain words, which rest on msgspec's wording."""

from decimal import Decimal

import pytest

from gateway.core.errors import GatewayError
from gateway.core.settings import Count, Mode, Price, Redis
from gateway.core.validation import convert


@pytest.mark.parametrize(
    ("value", "kind", "problem"),
    [
        ("a", int, "must be a whole number"),
        ("a", int | None, "must be a whole number"),
        (-1, Count, "must be a whole number >= 0"),
        ("a", float, "must be a number"),
        ([], Decimal, "must be an amount"),
        ("$2", Decimal, "must be an amount such as 2.50, with no currency sign or separators"),
        (1, str, "must be text"),
        ("a", bool, "must be true or false"),
        ("a", list[str], "must be a list"),
        ("a", Price, "must be an object of names and values"),
        ("a", Mode, "must be one of auto, append, replace, read, off"),
        ({"input": 1}, Price, "Object missing required field output"),
        ({"cluster": True}, Redis, "cluster needs the url of one node"),
    ],
)
def test_wording(value, kind, problem):
    with pytest.raises(GatewayError) as raised:
        convert(value, kind, "x")
    assert raised.value.message == f"x: {problem}"
