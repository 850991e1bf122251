"""Marks for the caches that work only at breakpoints, against a stand-in that has both kinds."""

import json

import pytest

from tests.support.caches import Caches
from tests.support.formats import FORMATS, Client
from tests.support.provider import Plan
from tests.support.refusals import marks_of
from tests.support.tenant import S, U, calls, words

MODELS = ["chat/gpt-6-sol", "responses/gpt-6-sol", "messages"]
PINNED = S(words(1200, "rule"))


@pytest.fixture(autouse=True)
def caching(provider):
    provider.caches = Caches()


def marked(text, **mark):
    return [{"type": "text", "text": text, "cache_control": {"type": "ephemeral", **mark}}]


@pytest.mark.parametrize("model", [*MODELS, "forced"])
@pytest.mark.parametrize("api", FORMATS)
def test_each_call_reads_all_that_the_one_before_sent(tenant, provider, api, model):
    client = Client(tenant, api, model, stream=True)
    provider.then("A", Plan(message=calls(*"abcdefghijkl")), Plan(message=calls("x")), "A")
    client.say(PINNED, "U1"), client.say(PINNED, "U2")
    client.say(*client.results(*[(id_, "T") for id_ in "abcdefghijkl"]))
    client.say(client.result("x", "T")), client.say(PINNED, "U3")
    assert [use.cached for use in provider.uses[1:]] == [use.prompt for use in provider.uses[:-1]]
    assert tenant.counters()["cost_nano_usd"] == provider.billed_nano
    assert marks_of([message["message"] for message in tenant.messages()]) == []


@pytest.mark.parametrize("model", MODELS)
def test_the_pinned_prompt_outlasts_jumps_summaries_and_conversations(new_tenant, provider, model):
    tenant, other = (new_tenant(history={"strategy": "summary", "max_tokens": 400}) for _ in "12")
    for number in range(8):
        Client(tenant, "chat", model, id=f"c{number // 7}").say(PINNED, words(80))
        tenant.settle()
    turns = [use for use in provider.uses if use.prompt > 1500]
    assert [use.cached > 1500 for use in turns] == [False] + [True] * 7
    assert len(turns) < len(provider.uses)
    key = provider.last.body.get("prompt_cache_key")
    Client(other, "chat", model).say(PINNED, "U")
    assert model == "messages" or provider.last.body["prompt_cache_key"] != key


def test_instructions_stay_cached_too(tenant, provider):
    for id_ in "ab":
        reply = tenant.sdk.responses.create(
            model=MODELS[1], instructions=PINNED["content"], input=id_, conversation=id_
        )
    assert (provider.uses[1].cached > 1500, reply.instructions) == (True, PINNED["content"])


@pytest.mark.parametrize("model", MODELS)
def test_a_quotation_is_written_only_within_a_tool_loop(new_tenant, provider, model):
    tenant = new_tenant(history={"max_tokens": 3000, "recall_tokens": 400})
    client = Client(tenant, "chat", model)
    for number in range(9):
        client.say(PINNED, f"My parrot number {number} is called Kiwi. {words(300)}")
    tenant.settle()
    del provider.uses[:]
    provider.then("A", "A", Plan(message=calls("x")), Plan(message=calls("y")))
    for _ in range(3):
        client.say("What is my parrot called?")
        assert "<recalled>" in json.dumps(provider.last.body)
    (
        client.say(client.result("x", "T")),
        client.say(client.result("y", "T")),
        client.say("And my parrot?"),
    )
    _, second, third, _, round_two, after = provider.uses
    assert third.cached == second.cached + second.written.total() > 1500
    assert third.written.total() < 40
    assert round_two.prompt - round_two.cached < 60
    assert after.cached >= third.cached


@pytest.mark.parametrize("model", MODELS)
def test_a_one_off_call_writes_only_what_has_repeated(tenant, provider, model):
    client = Client(tenant, "chat", model, id="")
    for word in ("one", "two"):
        client.say(S(words(1500, word)), words(1500, word))
    assert [use.written.total() for use in provider.uses] == [0, 0]
    for word in ("one", "two", "six"):
        client.say(PINNED, words(1500, word))
    assert 1500 < provider.uses[-1].cached == provider.uses[-2].written.total() < 1600
    assert provider.uses[-1].written.total() == 0


def test_only_this_requests_marks_go_up(tenant, provider):
    for number in range(7):
        tenant.chat(U(marked(f"U{number}")))
    assert [bool(marks_of(message)) for message in provider.last.body["messages"]] == [
        False
    ] * 12 + [True]


def test_a_clients_marks_are_honoured_and_priced_by_their_lifetime(new_tenant, provider):
    tenant = new_tenant()
    client = Client(tenant, "messages", "messages")
    first = client.say(S(marked(PINNED["content"], ttl="1h")), U(marked("U1", ttl="1h")))
    client.say(S(PINNED["content"]), "U1", *first.resend, U(marked(words(50), ttl="1h")))
    assert marks_of(provider.last.body["messages"][-1])[0][1]["ttl"] == "1h"
    assert "cache_write_1h=4" in tenant.ledger()[0]["rates_usd_per_million"]
    options = {"prompt_cache_options": {"ttl": "12h"}, "prompt_cache_key": "mine"}
    reply = tenant.sdk.responses.create(
        model=MODELS[1], input=[PINNED, U()], conversation="r", **options
    )
    assert (provider.uses[-1].written["12h"] > 0, reply.prompt_cache_key) == (True, "mine")
    assert provider.last.body["prompt_cache_key"] != "mine"
    assert tenant.counters()["cost_nano_usd"] == provider.billed_nano
    # 1,200 tokens can be written for five minutes within this, but not for an hour.
    client = Client(new_tenant(limits={"usd_total": "0.004"}), "messages", "messages", tools=())
    with pytest.raises(Exception, match="cannot pay"):
        client.say(U(marked(PINNED["content"], ttl="1h")), max_tokens=16)
    client.say(U(marked(PINNED["content"])), max_tokens=16)


@pytest.mark.parametrize("model", ["chat/gpt-5", "chat", "responses"])
def test_other_models_get_no_cache_fields(tenant, provider, model):
    Client(tenant, "messages", model).say(S(marked("S")), U(marked("U")))
    assert "cache" not in json.dumps(provider.last.body)


def test_a_host_that_refuses_the_fields_gets_them_once(tenant, provider):
    tenant.chat("U1", model="mistaken"), tenant.chat("U2", model="mistaken")
    assert (len(provider.received), len(provider.refused)) == (3, 1)
    provider.refused.clear()


def test_an_expired_cache_is_written_again(tenant, provider):
    client = Client(tenant, "chat", "messages")
    client.say(PINNED, "U1")
    provider.caches.now_s += 301
    client.say("U2")
    assert (provider.uses[1].cached, provider.uses[1].written["5m"]) == (0, provider.uses[1].prompt)
