"""When a provider refuses something that the gateway chose, the next call does without it."""

import re
from dataclasses import replace

from gateway.core.jsontext import as_object
from gateway.core.request import ModelRequest
from gateway.upstream.failures import ProviderError
from gateway.upstream.routes import Route

_OUTPUT_CAP = re.compile(
    r"at most (\d+) (?:completion|output) tokens|> (\d+), which is the maximum"
)


def adjusted_for(
    error: ProviderError, request: ModelRequest, route: Route, allowance: int | None
) -> Route | None:
    """A copy of the route that avoids the error, if the fault was the gateway's."""
    if request.stream and error.mentions("stream_options"):
        if as_object(request.body.get("stream_options")) not in ({}, {"include_usage": True}):
            return None  # the fault may be in the client's own options
        refused = "stream_options"
    elif not request.body.get("include") and error.param == "include":
        refused = "include"
    elif allowance and (cap := _OUTPUT_CAP.search(error.message)):
        return replace(route, max_output_tokens=min(allowance, int(cap[1] or cap[2])))
    elif allowance and error.mentions("max_tokens") and error.mentions("max_completion_tokens"):
        refused = "max_tokens"
    else:
        return None
    return None if refused in route.refused else replace(route, refused=route.refused | {refused})
