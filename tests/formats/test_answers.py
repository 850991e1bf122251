"""What providers really answer: usage wherever they put it, odd streams, and errors by meaning."""

import json

import openai
import pytest

from tests.support.formats import Client
from tests.support.provider import Plan, chat_usage, chunk, output_message
from tests.support.tenant import words

DONE = b"data: [DONE]\n\n"


def error(message, status=400, **fields):
    return Plan(status=status, body={"error": {"message": message, **fields}})


def inside(stream, **fields):
    return (
        Plan(stream=[chunk({"role": "assistant"}), {"error": fields}])
        if stream
        else Plan(body={"error": fields})
    )


@pytest.mark.parametrize(
    ("details", "expected"),
    [
        ({"num_cached_tokens": 60}, (100, 60, 0)),
        ({"cached_tokens": 60}, (100, 60, 0)),
        ({"prompt_cache_hit_tokens": 60}, (100, 60, 0)),
        ({"cache_read_input_tokens": 60, "cache_creation_input_tokens": 30}, (100, 60, 30)),
        ({"cache_read_input_tokens": 600, "cache_creation_input_tokens": 30}, (730, 600, 30)),
    ],
)
def test_cached_tokens(tenant, provider, details, expected):
    provider.then(Plan(usage=chat_usage(100, 5, **details)))
    tenant.chat("U")
    entry = tenant.ledger()[0]
    assert (
        tuple(int(entry[f"{name}_tokens"]) for name in ("prompt", "cached", "cache_write"))
        == expected
    )


def test_groqs_streamed_usage(tenant, provider):
    last = chunk(finish="stop", x_groq={"usage": chat_usage(77, 9)})
    provider.then(Plan(stream=[chunk({"content": "A"}), last, DONE]))
    assert Client(tenant, "chat", "m", stream=True).say("U").cost == 244e-6
    assert (tenant.ledger()[0]["estimated"], tenant.counters()["prompt_tokens"]) == ("0", 77)


def fragments(*given):
    return [chunk({"tool_calls": [{**ids, "function": function}]}) for ids, function in given]


X, TIME = {"index": 0, "id": "x"}, [("get_time", "{}")]


@pytest.mark.parametrize(
    ("stream", "expected"),
    [
        ([(X, {"name": "get_"}), ({"index": 0}, {"name": "time", "arguments": "{}"})], TIME),
        (
            [
                (X, {"name": "get_time", "arguments": "{"}),
                (X, {"name": "get_time", "arguments": "}"}),
            ],
            TIME,
        ),
        ([(X, {"name": "get_"}), (X, {"name": "get_time", "arguments": "{}"})], TIME),
        (
            [(X, {"name": "get_time", "arguments": "{"}), ({"id": "other"}, {"arguments": "}"})],
            TIME,
        ),
        ([(X, {"name": "get_time", "arguments": {"a": 1}})], [("get_time", '{"a":1}')]),
        ([({}, {"name": "get_time", "arguments": "{}"})] * 2, TIME * 2),
    ],
    ids=["split name", "repeated name", "growing name", "changing id", "object", "no ids"],
)
def test_calls_however_they_are_fragmented(tenant, provider, stream, expected):
    provider.rule = lambda _: Plan(stream=[*fragments(*stream), chunk(finish="tool_calls"), DONE])
    tenant.post("U", stream=True)
    stored = tenant.messages()[1]["message"]["tool_calls"]
    assert [
        (call["function"]["name"], call["function"]["arguments"]) for call in stored
    ] == expected
    translated = Client(tenant, "messages", "m", stream=True, id="").say("U").calls
    assert [call[1:] for call in translated] == [
        (name, json.loads(text)) for name, text in expected
    ]


def test_done_ends_a_reply_that_has_no_finish_reason(tenant, provider):
    provider.then(
        Plan(stream=[chunk({"content": "A"}), DONE]), Plan(stream=[chunk({"content": "B"})])
    )
    client = Client(tenant, "chat", "m", stream=True)
    assert client.say("U1")[:3] == ("A", [], "stop")
    with pytest.raises(openai.APIError, match="before the reply was complete"):
        client.say("U2")
    assert tenant.texts() == ["U1", "A"]


TOO_LARGE = "Request too large in organization org-AbC123xyz (TPM): Limit 300, Requested 900."
FAILED = {
    "status": "failed",
    "output": [],
    "error": {"code": "context_length_exceeded", "message": "Too long"},
}


@pytest.mark.parametrize(
    ("api", "stream", "plan"),
    [
        ("chat", False, error("The prompt is longer than the maximum model length of 300.")),
        ("chat", False, error("This model's maximum prompt length is 300")),
        ("chat", False, error(TOO_LARGE, 429, code="rate_limit_exceeded")),
        ("chat", False, error(TOO_LARGE, 413)),
        ("chat", False, Plan(status=413, body=b"<html>413</html>")),
        ("chat", False, inside(False, message="the request exceeds the available context size")),
        ("chat", True, inside(True, message="the request exceeds the available context size")),
        ("responses", True, Plan(stream=[
            {"type": "response.created", "response": {"status": "in_progress"}},
            {"type": "response.failed", "response": FAILED},
        ])),
    ],
)  # fmt: skip
def test_too_long_in_any_words_cuts_further(tenant, provider, api, stream, plan):
    client = Client(tenant, api, "m", stream)
    for _ in range(4):
        client.say(words(100))
    provider.then(plan, "Served")
    assert client.say("U").text == "Served"
    assert len(provider.last.texts) < len(provider.received[-2].texts)
    assert tenant.counters()["cost_nano_usd"] == provider.billed_nano


@pytest.mark.parametrize(
    ("plan", "stream", "status"),
    [
        (error(TOO_LARGE, 429), False, 400),
        (error("Your input was flagged by moderation.", 403), False, 403),
        (error("Jinja Exception: unknown role", 500), False, 400),
        (inside(False, message="Bad image.", code=400), False, 400),
        (inside(True, message="Bad tool.", type="invalid_request_error"), True, 400),
        (inside(True, message="Refused.", code="invalid_prompt"), True, 400),
    ],
)
def test_a_clients_fault_moves_nobody_to_the_fallback(new_tenant, provider, plan, stream, status):
    tenant, other = new_tenant(), new_tenant()
    provider.then(*[plan] * 6)
    for _ in range(6):
        response = tenant.post("U", model="guarded", stream=stream)
        assert (response.status_code, "org-AbC" in response.text) == (status, False)
    other.chat("U", model="guarded")
    assert {received.path for received in provider.received} == {"/v1/chat/completions"}
    assert tenant.counters() == {"failed_requests": 6}


@pytest.mark.parametrize(
    "plan",
    [
        error("Insufficient credits: 0.12 left.", 402),
        error("Your credit balance is too low: 0.12 left."),
        error("Key limit exceeded: 0.12 left.", 403),
    ],
)
def test_the_operators_empty_account(tenant, provider, plan):
    provider.then(plan, "A", plan)
    tenant.chat("U", model="guarded")
    assert provider.last.path.startswith("/second")
    response = tenant.post("U")
    assert (response.status_code, "0.12" in response.text) == (502, False)
    tenant.chat("U", model="guarded")


@pytest.mark.parametrize(
    "wording",
    [
        "Invalid max_tokens value, the valid range of max_tokens is [1, 8192]",
        "<400> InvalidParameter: Range of max_tokens should be [1, 8192]",
        "max_tokens is too large: 16384. This model supports at most 8192 completion tokens.",
        "max_tokens: 16384 > 8192, which is the maximum allowed for claude-3-5-haiku-20241022",
        "`max_tokens` must be less than or equal to `8192`, less than the `context_window`",
        "maxOutputTokens value of 16384 but the supported range is from 1 to 8193 (exclusive)",
        "max_tokens exceeds what this model allows",
    ],
)
def test_the_gateways_own_max_tokens_fits_the_models_cap(new_tenant, provider, wording):
    tenant, model = new_tenant(limits={"usd_total": 5}), f"unknown-{hash(wording)}"
    provider.rule = lambda body: error(wording) if body["max_tokens"] > 8192 else None
    tenant.chat("U", model=model), tenant.chat("U", model=model)
    assert [received.body["max_tokens"] for received in provider.received] == [16_384, 8192, 8192]
    assert tenant.post("U", model=model, max_tokens=9000).status_code == 400
    Client(tenant, "messages", model).say("U", max_tokens=20_000, timeout=60)
    assert provider.last.body["max_tokens"] == 8192


def test_a_kept_alive_connection_that_closes_is_replaced(tenant, provider):
    tenant.chat("U1")
    provider.then(Plan(drop=True), "Served")
    assert tenant.chat("U2").choices[0].message.content == "Served"
    assert [entry["outcome"] for entry in tenant.ledger()] == ["ok", "ok"]


@pytest.mark.parametrize("counted", [{}, {"tool_usage": {"web_search": {"num_requests": 2}}}])
def test_searches_are_charged_and_their_steps_are_not(tenant, provider, counted):
    steps = ["search", "open_page", "find_in_page", "open_page", "open_page"]
    items = [
        {"type": "web_search_call", "id": f"ws_{i}", "action": {"type": s}}
        for i, s in enumerate(steps)
    ]
    provider.then(Plan(output=[*items, output_message("A", "msg_1")], extra=counted))
    tenant.sdk.responses.create(model="m", input="U")
    assert tenant.counters()["cost_nano_usd"] == provider.billed_nano + (1 + bool(counted)) * 10**7


def test_compaction_is_billed_beside_the_reply(tenant, provider):
    steps = [
        {"type": "compaction", "input_tokens": 5000, "output_tokens": 100},
        {"type": "message", "input_tokens": 20},
    ]
    provider.then(Plan(usage={"input_tokens": 20, "output_tokens": 5, "iterations": steps}))
    assert Client(tenant, "chat", "messages").say("U").cost == (5020 * 2 + 105 * 10) / 1e6


def test_a_catalogue_window_rules_out_no_max_tokens(tenant, provider):
    tenant.chat("hi", model="gpt-4", max_tokens=64_000)
    assert provider.last.body["max_tokens"] == 64_000
