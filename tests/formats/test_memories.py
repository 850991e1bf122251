"""Memories from every client to every provider: written in its format, and read from its cache."""

import json

import pytest

from tests.support.caches import Caches
from tests.support.formats import FORMATS, Client
from tests.support.provider import Plan
from tests.support.tenant import S, words

ANSWER = json.dumps({"memories": [{"text": "Keeps bees.", "sources": [1], "replaces": 0}]})


@pytest.mark.parametrize("model", ["chat/gpt-6-sol", "responses/gpt-6-sol", "messages"])
@pytest.mark.parametrize("api", FORMATS)
def test_they_are_written_and_then_lie_in_the_cached_part(new_tenant, provider, api, model):
    tenant = new_tenant(history={"memory_tokens": 100, "memory_idle_s": 0.001})
    for id_ in ("first", "c"):
        tenant.http.post("/v1/conversations", json={"id": id_, "user": "ann"}).raise_for_status()
    provider.rule = lambda body: "long-term memories" in json.dumps(body) and Plan(ANSWER)
    Client(tenant, api, model, id="first").say("I keep bees.")
    tenant.settle()
    assert [entry["outcome"] for entry in tenant.ledger() if entry["kind"] == "memory"] == ["ok"]

    provider.reset()
    provider.caches, client = Caches(), Client(tenant, api, model)
    client.say(S(words(1200, "rule")), "Hello"), client.say(S(words(1200, "rule")), "Thanks")
    assert ["Keeps bees." in json.dumps(call.body) for call in provider.received] == [True] * 2
    assert provider.uses[1].cached == provider.uses[0].prompt
