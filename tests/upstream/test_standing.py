"""What one tenant's calls show of a model changes nothing for the others."""

import pytest

from tests.support.formats import with_formats
from tests.support.provider import Plan
from tests.support.refusals import marks_of
from tests.support.servers import Gateway
from tests.support.tenant import U, base_config


@pytest.fixture(scope="module")
def gateway(tmp_path_factory, redis_server, provider_server):
    config = with_formats(base_config(redis_server.url, provider_server), provider_server)
    plain = config["models"]["m"]
    config["models"] |= {"new-*": plain, "backed-*": plain | {"fallbacks": ["elsewhere"]}}
    with Gateway(tmp_path_factory.mktemp("gateway"), config) as server:
        yield server


def refusal(message, status=400, **fields):
    return Plan(status=status, body={"error": {"message": message, **fields}})


def test_too_many_marks_are_the_clients_to_mend(tenant, provider):
    part = {"type": "text", "text": "U", "cache_control": {"type": "ephemeral"}}
    assert tenant.post(U([part] * 5), id=None, model="messages").status_code == 400
    provider.refused.clear()
    tenant.chat("U", model="messages")
    assert marks_of(provider.last.body)


def test_a_quoted_word_teaches_nothing_about_other_tenants(new_tenant, provider):
    odd, other = new_tenant(), new_tenant()
    provider.then(refusal("Unrecognized request argument supplied: not a chat model"))
    odd.chat("U", model="new-1")
    odd.chat("U", model="new-1")
    other.chat("U", model="new-1")
    paths = [call.path.rpartition("/")[2] for call in provider.received]
    assert paths == ["completions", "responses", "responses", "completions"]


def test_a_cap_that_one_prompt_caused_is_not_kept(tenant, provider):
    provider.then(refusal("max_tokens (2000) exceeds the 96 tokens that remain after the prompt."))
    for _ in range(2):
        body = {"model": "new-2", "max_tokens": 2000, "messages": [U()]}
        tenant.http.post("/v1/messages", json=body).raise_for_status()
    assert [call.body["max_tokens"] for call in provider.received] == [2000, 96, 2000]


def test_an_outage_holds_for_all_once_two_tenants_have_met_it(new_tenant, provider):
    provider.rule = lambda _: None if "second" in provider.last.path else Plan(status=500)

    def calls_made(tenant):
        before = len(provider.received)
        tenant.chat("U", model="backed-1")
        return len(provider.received) - before

    first = new_tenant()
    assert [calls_made(first) for _ in range(6)] == [2, 2, 2, 2, 2, 1]
    assert [calls_made(new_tenant()) for _ in range(2)] == [2, 1]


@pytest.mark.parametrize(
    ("plan", "falls_back"),
    [
        (refusal("Tokens per minute limit exceeded - too many tokens processed.", 429), True),
        (refusal("invalid_api_key: Extra inputs are not permitted"), False),
        (refusal("No access to the tier 'scale'.", 403, param="service_tier"), False),
        (refusal("Failed to load image", 500), False),
    ],
)
def test_whose_fault_it_is(tenant, provider, plan, falls_back):
    provider.then(plan)
    assert tenant.post("U", model="backed-2").is_success == falls_back
    assert ("second" in provider.last.path) == falls_back


def test_an_account_id_after_a_line_break_is_taken_out(tenant, provider):
    provider.then(refusal("Limit reached for:\norg-AbC123xyz789", 429))
    assert tenant.post("U").json()["error"]["message"] == "Limit reached for:\n[redacted]"
