"""What providers really answer: usage wherever they put it, odd streams, and errors by meaning."""

import json

import openai
import pytest

from tests.support.formats import Client
from tests.support.provider import Plan, chat_usage, chunk, output_message
from tests.support.tenant import U, words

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


def item_event(step, index, item):
    return {"type": f"response.output_item.{step}", "output_index": index, "item": item}


def delta_event(kind, index, text):
    return {"type": f"response.{kind}.delta", "output_index": index, "delta": text}


def completed(*output):
    return {"type": "response.completed", "response": {"status": "completed", "output": output}}


SAID = output_message("A", "msg_1")
CALLS = [
    {"type": "function_call", "call_id": f"c{n}", "name": "look_up", "arguments": f'{{"q":{n}}}'}
    for n in (1, 2)
]
STEPS = {"said": delta_event("output_text", 0, "A"), "end0": item_event("done", 0, SAID)}
for n, call in enumerate(CALLS, 1):
    STEPS[f"open{n}"] = item_event("added", n, call | {"arguments": ""})
    STEPS[f"head{n}"] = delta_event("function_call_arguments", n, call["arguments"][:3])
    STEPS[f"tail{n}"] = delta_event("function_call_arguments", n, call["arguments"][3:])
    STEPS[f"end{n}"] = item_event("done", n, call)
    STEPS[f"end{n}@0"] = item_event("done", 0, call)


@pytest.mark.parametrize("api", ["chat", "messages"])
@pytest.mark.parametrize(
    "steps",
    [
        "said end0 open1 open2 head1 head2 tail2 tail1 end2 end1",
        "said open1 open2 head2 tail2 end0 end1 end2",
        "open1 head1 said tail1 end1 end0 open2 end2",
        "said open1 head1 tail1 open2 head2 tail2 end0 end1 end2",
        "said end0 end1@0 end2@0",
        "said end1@0 end0 end2@0",
        "said end0 end1",
    ],
)
def test_a_responses_streams_calls_in_any_order(tenant, provider, api, steps):
    provider.then(Plan(stream=[*map(STEPS.get, steps.split()), completed(SAID, *CALLS)]))
    answer = Client(tenant, api, "responses", stream=True).say("U")
    assert answer[:2] == ("A", [(f"c{n}", "look_up", {"q": n}) for n in (1, 2)])


def test_the_parts_of_a_streamed_summary_stay_apart(tenant, provider):
    events = []
    for number, text in enumerate(["One.", "Two."]):
        part = {"type": "response.reasoning_summary_part.added", "summary_index": number}
        events += [part | {"output_index": 0}, delta_event("reasoning_summary_text", 0, text)]
    provider.then(Plan(stream=[*events, item_event("done", 1, SAID), completed(SAID)]))
    answer = Client(tenant, "chat", "responses", stream=True).say("U")
    assert answer.resend[0]["reasoning_content"] == "One.\n\nTwo."


def test_an_emoji_split_between_fragments_leaves_the_arguments_whole(tenant, provider):
    halves = [
        (X, {"name": "look_up", "arguments": '{"q":"\ud83d'}),
        (X, {"arguments": '\ude00"}'}),
    ]
    provider.then(Plan(stream=[*fragments(*halves), chunk(finish="tool_calls"), DONE]))
    body = {"model": "chat", "max_tokens": 9, "stream": True, "messages": [U()]}
    tenant.http.post("/v1/messages", json=body, headers={"x-conversation-id": "c"})
    assert tenant.messages()[1]["message"]["content"][0]["input"] == {"q": "😀"}


def test_a_free_call_costs_a_plain_zero(tenant):
    assert '"cost":0.0}' in tenant.post("U", model="free").text


def test_another_formats_length_field_is_the_clients_fault(new_tenant, provider):
    provider.then(error("Unknown parameter: 'max_output_tokens'."))
    response = new_tenant(limits={"usd_total": 5}).post("U", max_output_tokens="100")
    assert (response.status_code, len(provider.received)) == (400, 1)
