"""Refusals that are not the client's fault: the gateway's own reply length, and usage limits."""

import pytest

from tests.support.provider import Plan
from tests.support.tenant import words

WINDOW = 3000
CONTEXT = f"This model's maximum context length is {WINDOW} tokens"
TOO_MUCH = [
    "'max_tokens' or 'max_completion_tokens' is too large: {asked}. " + CONTEXT + " and your "
    "request has {prompt} input tokens ({asked} > 3000 - {prompt}).",
    CONTEXT + ". However, you requested {total} tokens ({prompt} in the messages, {asked} in the "
    "completion). Please reduce the length of the messages or completion.",
    CONTEXT + ". However, you requested {asked} output tokens and your prompt contains {prompt} "
    "input tokens, for a total of {total} tokens.",
    CONTEXT + ". However, you requested {asked} output tokens and your prompt contains at least "
    "{least} input tokens, for a total of at least 3001 tokens.",
    CONTEXT + ". However, you requested about {total} tokens ({prompt} of text input, {asked} in "
    "the output).",
    "input length and `max_tokens` exceed context limit: {prompt} + {asked} > 3000, decrease input "
    "length or `max_tokens` and try again",
    "`inputs` tokens + `max_new_tokens` must be <= 3000. Given: {prompt} `inputs` tokens and "
    "{asked} `max_new_tokens`",
]


def with_window(wording, size_of):
    def rule(body):
        asked, prompt = body.get("max_tokens", 0), size_of(body)
        least = max(1, WINDOW - asked + 1)
        message = wording.format(asked=asked, prompt=prompt, total=asked + prompt, least=least)
        refusal = Plan(status=400, body={"error": {"message": message, "code": 400}})
        return refusal if asked + prompt > WINDOW else None

    return rule


@pytest.mark.parametrize("wording", TOO_MUCH)
def test_the_gateways_own_length_is_lowered_to_what_is_left(new_tenant, provider, wording):
    tenant = new_tenant(limits={"usd_total": 10})
    provider.rule = with_window(wording, lambda _: 2000)
    assert tenant.post("U").status_code == 200
    sent = provider.last.body["max_tokens"]
    assert 500 <= sent <= 1000 if "least" in wording else sent == 1000
    provider.rule = lambda _: None
    tenant.post("U")
    assert provider.last.body["max_tokens"] > WINDOW  # it was that prompt's room, not a cap
    provider.rule = with_window(wording, lambda _: 3500)
    assert tenant.post("U", id="long").json()["error"]["code"] == "context_length_exceeded"


def test_a_clients_own_length_is_not_lowered(tenant, provider):
    provider.rule = with_window(TOO_MUCH[0], lambda _: 2000)
    assert tenant.post("U", max_tokens=2500).status_code == 400
    assert len(provider.received) == 1


def test_history_gives_way_before_the_reply_is_left_no_room(new_tenant, provider):
    tenant = new_tenant(limits={"usd_total": 10})
    for _ in range(9):
        tenant.post(words(300))
    provider.rule = with_window(TOO_MUCH[0], lambda body: 155 * len(body["messages"]))
    assert tenant.post(words(300)).status_code == 200
    assert len(provider.last.body["messages"]) < 19 and provider.last.body["max_tokens"] > 500


@pytest.mark.parametrize(
    "wording",
    [
        "You have reached your specified API usage limits. You will regain access on 2027-01-01.",
        "You have reached your specified workspace API usage limits.",
        "This organization has been disabled.",
    ],
)
def test_a_usage_limit_is_the_operators_account(tenant, provider, wording):
    error = {"type": "invalid_request_error", "message": wording}
    provider.then(Plan(status=400, body={"type": "error", "error": error}))
    reply = tenant.post("U")
    assert (reply.status_code, reply.json()["error"]["code"]) == (502, "upstream_account_unpaid")
    assert wording not in reply.text


QUOTA = "You exceeded your current quota, please check your plan and billing details."


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    "error",
    [
        {"message": QUOTA, "type": "insufficient_quota", "code": "insufficient_quota"},
        {"message": "Your account is not active. See your plan.", "code": "billing_not_active"},
        {"message": "Insufficient balance on your plan: -3.12.", "code": "1113"},
    ],
)
def test_an_empty_account_is_not_the_tenants_429(tenant, provider, error, stream):
    provider.then(Plan(status=429, body={"error": error}))
    reply = tenant.post("U", stream=stream)
    assert (reply.status_code, reply.json()["error"]["code"]) == (502, "upstream_account_unpaid")
    assert reply.headers["x-should-retry"] == "false" and "your plan" not in reply.text


def test_a_limit_per_minute_in_the_same_words_stays_a_429(tenant, provider):
    error = {"code": 429, "message": QUOTA, "status": "RESOURCE_EXHAUSTED"}
    provider.then(Plan(status=429, body=[{"error": error}], headers={"retry-after": "26"}))
    reply = tenant.post("U")
    assert (reply.status_code, reply.headers["retry-after"]) == (429, "26")
