"""Timeouts, fallbacks, and what each provider needs."""

import threading

import openai
import pytest

from tests.support.provider import PRICE, Plan, chunk
from tests.support.servers import Gateway, free_port
from tests.support.tenant import base_config, words

NEVER = threading.Event()


@pytest.fixture(scope="module")
def gateway(tmp_path_factory, redis_server, provider_server):
    config = base_config(redis_server.url, provider_server)
    main, spare = config["upstreams"]["main"], {"fallbacks": ["spare"], "price": PRICE}
    patient = main | {"skip_after_failures": 999}
    config["upstreams"] |= {
        "main": patient,
        # Only calls that are never answered meet a short timeout, so a slow machine fails none.
        "silent": patient | {"timeouts": {"first_byte_s": 1}},
        "stalling": patient | {"timeouts": {"stall_s": 0.3}},
        "flaky": main | {"skip_after_failures": 2},
        "down": {"base_url": f"http://127.0.0.1:{free_port()}/v1"},
        "azure": {
            "base_url": provider_server.url.replace("/v1", "/openai/deployments/d/"),
            "api_key": "azure-key",
            "auth_header": "api-key",
            "query": {"api-version": "2026-01-01"},
            "headers": {"x-team": "blue"},
            "provider": "azure",
        },
    }
    with_spare = ("main", "silent", "stalling", "flaky", "down")
    config["models"] |= {name: spare | {"upstream": name} for name in with_spare}
    config["models"] |= {
        "spare": {"upstream": "second", "context_window": 400, "price": {"input": 1, "output": 1}},
        "free": config["models"]["free"] | {"fallbacks": ["spare"]},
        "alone": {"upstream": "silent", "price": PRICE},
        "deployment": {"upstream": "azure"},
    }
    with Gateway(tmp_path_factory.mktemp("gateway"), config) as server:
        yield server


def outcomes(tenant):
    return [(entry["model"], entry["outcome"]) for entry in tenant.ledger()]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("model", "failure"),
    [
        ("main", Plan(status=429)),
        ("main", Plan(status=503)),
        ("main", Plan(drop=True)),
        ("silent", Plan(gate=NEVER)),
    ],
)
def test_a_fallback_is_priced_at_its_own_rates(tenant, provider, model, failure, stream):
    provider.rule = lambda body: failure if body["model"] == model else Plan("rescued")
    assert "rescued" in tenant.post("U", model=model, stream=stream).text
    assert outcomes(tenant) == [(model, "failed"), ("spare", "ok")]
    assert tenant.counters()["cost_nano_usd"] == sum(provider.bill[-1]) * 1000
    assert tenant.texts() == ["U", "rescued"]


def test_a_stream_falls_back_until_its_first_byte_only(tenant, provider):
    plans = {
        "silent": Plan(stream=[NEVER]),
        "spare": Plan("rescued"),
        "stalling": Plan(stream=[chunk({"content": "a"}), NEVER]),
    }
    provider.rule = lambda body: plans[body["model"]]
    assert "rescued" in tenant.post("U", model="silent", stream=True).text
    with pytest.raises(openai.APIError, match="stalled"):
        list(tenant.chat("U2", model="stalling", stream=True))
    assert outcomes(tenant) == [("silent", "failed"), ("spare", "ok"), ("stalling", "broken")]


def test_a_refused_connection_falls_back_and_a_bad_request_does_not(tenant, provider):
    assert tenant.post("U", model="down").status_code == 200
    provider.then(Plan(status=400))
    assert tenant.post("U", model="main").status_code == 400


def test_a_timeout_without_a_fallback_is_504(tenant, provider):
    provider.rule = lambda _: Plan(gate=NEVER)
    assert tenant.post("U", model="alone").status_code == 504


def test_history_is_refitted_for_the_fallback_alone(tenant, provider):
    for _ in range(10):
        tenant.post(words(40), model="main")
    provider.then(Plan(status=500))
    kept = [tenant.post(words(40), model="main").headers["x-gateway-history-tokens"] for _ in "12"]
    assert kept == ["250", "550"]


@pytest.mark.parametrize("settings", [{"models": ["free"]}, {"limits": {"usd_total": 0}}])
def test_a_fallback_obeys_the_model_list_and_the_budget(new_tenant, provider, settings):
    provider.then(Plan(status=503))
    assert new_tenant(**settings).post("U", model="free").status_code == 503
    assert len(provider.received) == 1


def test_an_upstream_that_keeps_failing_is_skipped(tenant, provider):
    provider.rule = lambda body: Plan(status=500) if body["model"] == "flaky" else None
    for _ in range(4):
        tenant.chat("U", model="flaky")
    assert [r.body["model"] for r in provider.received] == ["flaky", "spare"] * 2 + ["spare"] * 2


def test_azure(tenant, provider):
    usage = {"prompt_tokens": 1000, "completion_tokens": 0}
    choice = {"index": 0, "message": {"role": "assistant", "content": "A"}, "finish_reason": "stop"}
    provider.then(
        Plan(body={"model": "gpt-4o-mini-2024-07-18", "choices": [choice], "usage": usage})
    )
    assert tenant.chat("U", model="deployment").usage.cost > 0  # priced by the model that served it
    assert provider.last.path == "/openai/deployments/d/chat/completions?api-version=2026-01-01"
    assert provider.last.headers.items() >= {"api-key": "azure-key", "x-team": "blue"}.items()
    assert "authorization" not in provider.last.headers


def test_the_model_list_expands_globs_for_the_tenant(new_tenant):
    tenant = new_tenant(models=["gpt-4*", "m"])
    assert [model.id for model in tenant.sdk.models.list()] == ["gpt-4o-mini", "m"]
    assert tenant.post("U", model="gpt-6-sol").status_code == 404
