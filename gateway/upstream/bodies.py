"""The body of an upstream call: the client's own, plus the few fields that the gateway needs."""

import re
from dataclasses import replace

from gateway.core.ask import Ask
from gateway.core.jsontext import Json, as_object, encode
from gateway.upstream.failures import ProviderError
from gateway.upstream.routes import Route

_ENCRYPTED_REASONING = "reasoning.encrypted_content"
_OUTPUT_CAP = re.compile(
    r"at most (\d+) (?:completion|output) tokens|> (\d+), which is the maximum"
)


def body_for(ask: Ask, route: Route, messages: list[Json], allowance: int | None) -> bytes:
    """`allowance` is set when a budget bounds a reply that the client left unbounded."""
    body = ask.body | {"model": route.upstream_model}
    refused = route.refused_fields
    if ask.endpoint == "chat":
        body["messages"] = messages
        if "stream_options" in refused or not route.provider.settings.stream_options:
            body.pop("stream_options", None)
        elif ask.stream:
            body["stream_options"] = as_object(body.get("stream_options")) | {"include_usage": True}
        if allowance:
            is_openai = (
                route.provider.catalogue_id in ("openai", "azure") or "max_tokens" in refused
            )
            body.pop("max_tokens", None)
            body.pop("max_completion_tokens", None)
            body["max_completion_tokens" if is_openai else "max_tokens"] = allowance
    elif ask.endpoint == "responses":
        # Nothing is kept upstream, so reasoning can only be replayed from its encrypted form.
        body |= {"input": messages, "store": False}
        include = body.get("include") or []
        if "include" not in refused and _ENCRYPTED_REASONING not in include:
            body["include"] = [*include, _ENCRYPTED_REASONING]
        if allowance:
            body["max_output_tokens"] = allowance
    return encode(body)


def lesson_in(error: ProviderError, ask: Ask, route: Route, allowance: int | None) -> Route | None:
    """If the provider refused a field that the gateway added, a copy of the route that omits it."""
    if ask.endpoint == "chat" and ask.stream and error.mentions("stream_options"):
        if as_object(ask.body.get("stream_options")) not in ({}, {"include_usage": True}):
            return None  # the fault may be in the client's own options
        refused = "stream_options"
    elif ask.endpoint == "responses" and not ask.body.get("include") and error.param == "include":
        refused = "include"
    elif allowance and (cap := _OUTPUT_CAP.search(error.message)):
        return replace(route, max_output_tokens=min(allowance, int(cap[1] or cap[2])))
    elif allowance and error.mentions("max_tokens") and error.mentions("max_completion_tokens"):
        refused = "max_tokens"
    else:
        return None
    is_news = refused not in route.refused_fields
    return replace(route, refused_fields=route.refused_fields | {refused}) if is_news else None
