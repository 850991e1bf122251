"""What a call costs, and where that is recorded."""

import json
import socket
import threading
from datetime import UTC, date, datetime
from zoneinfo import ZoneInfo

import pytest

from tests.support.provider import DROP, Plan, chat_usage, chunk, usage_chunk
from tests.support.servers import eventually
from tests.support.tenant import Tenant, U, words


def details(cached=0, written=0):
    return {"prompt_tokens_details": {"cached_tokens": cached, "cache_write_tokens": written}}


REASONED = {"total_tokens": 530, "completion_tokens_details": {"reasoning_tokens": 500}}


@pytest.mark.parametrize(
    ("model", "usage", "extra", "nano"),
    [
        ("m", chat_usage(10_000, 0, **details(8000)), {}, 2000 * 2000 + 8000 * 200),
        ("m", chat_usage(1000, 0, **details(100, 400)), {}, 500 * 2000 + 100 * 200 + 400 * 2500),
        ("m", chat_usage(20, 510) | REASONED, {}, 20 * 2000 + 510 * 10_000),
        ("m", chat_usage(20, 10) | REASONED, {}, 20 * 2000 + 510 * 10_000),
        ("gpt-6-sol", chat_usage(272_000, 10), {}, 272_000 * 2000 + 10 * 10_000),
        ("gpt-6-sol", chat_usage(272_001, 10), {}, 272_001 * 4000 + 10 * 15_000),
        ("gpt-5", chat_usage(1000, 10), {"service_tier": "flex"}, 1000 * 625 + 10 * 5000),
        ("gpt-5", chat_usage(1000, 10), {"service_tier": "default"}, 1000 * 1250 + 10 * 10_000),
    ],
)
@pytest.mark.parametrize("stream", [False, True])
def test_cost(tenant, provider, model, usage, extra, nano, stream):
    provider.then(Plan(usage=usage, extra=extra))
    options = {"stream": True, "stream_options": {"include_usage": True}} if stream else {}
    reply = tenant.chat(
        "U", model=model, **options, **({"service_tier": "priority"} if extra else {})
    )
    assert (list(reply)[-1] if stream else reply).usage.cost == nano / 1e9
    assert tenant.counters()["cost_nano_usd"] == nano


def test_counters_and_ledger(tenant, provider):
    provider.then(
        Plan(
            usage=chat_usage(
                10_000, 510, **details(8000), completion_tokens_details={"reasoning_tokens": 500}
            )
        )
    )
    began = datetime.now(UTC).date()
    reply = tenant.post("U", user="ann")
    expected = {
        "requests": 1,
        "prompt_tokens": 10_000,
        "completion_tokens": 510,
        "cached_tokens": 8000,
        "reasoning_tokens": 500,
        "cost_nano_usd": 10_700_000,
        "cost_usd": "0.010700000",
        "charge_nano_usd": 10_700_000,
    }
    today = date.fromisoformat(tenant.ledger()[0]["day"])  # midnight may have passed since
    assert began <= today <= datetime.now(UTC).date()
    for period in ("total", f"month:{today:%Y-%m}", f"day:{today:%Y-%m-%d}"):
        assert tenant.counters(period) == expected
    assert tenant.redis.sismember("gw:usage:tenants", tenant.id)
    assert reply.headers["x-gateway-cost-usd"] == "0.010700000"
    (entry,) = tenant.ledger()
    assert (
        entry.items()
        >= {
            "request_id": reply.headers["x-request-id"],
            "user": "ann",
            "conversation": "c",
            "model": "m",
            "kind": "chat",
            "outcome": "ok",
            "cost_nano_usd": "10700000",
            "rates_usd_per_million": "input=2 cached_input=0.2 cache_write=2.5 output=10",
        }.items()
    )


def test_days_begin_in_the_billing_timezone(new_gateway, own_redis):
    # Both are on another date than UTC from 10:00 to 11:00, so the choice leaves half an hour.
    is_late = f"{datetime.now(UTC):%H:%M}" >= "10:30"
    zone = "Pacific/Kiritimati" if is_late else "Pacific/Pago_Pago"
    tenant = Tenant(new_gateway(billing_timezone=zone), own_redis.client)
    began = datetime.now(UTC)
    tenant.chat("U")
    day = tenant.ledger()[0]["day"]
    assert day in {f"{at.astimezone(ZoneInfo(zone)):%Y-%m-%d}" for at in (began, datetime.now(UTC))}
    assert tenant.counters(f"day:{day}")["requests"] == 1
    assert list(tenant.redis.scan_iter(f"gw:usage:{{{tenant.id}}}:day:??????????")) == [
        f"gw:usage:{{{tenant.id}}}:day:{day}"
    ]


def test_totals_stay_exact_past_what_a_double_holds(tenant, provider):
    tenant.redis.hset(f"gw:usage:{{{tenant.id}}}:total", "cost_nano_usd", 2**60 + 1)
    tenant.chat("U")
    total = 2**60 + 1 + provider.billed_nano
    assert tenant.counters()["cost_nano_usd"] == total
    assert tenant.counters()["cost_usd"] == f"{total // 10**9}.{total % 10**9:09d}"


def test_the_last_usage_counts(tenant, provider):
    provider.then(
        Plan(
            stream=[
                chunk({"content": "a"}, usage=chat_usage(5, 1)),
                chunk(finish="stop"),
                usage_chunk(5, 9),
            ]
        )
    )
    assert all(part.usage is None for part in tenant.chat("U", stream=True))
    assert tenant.counters()["completion_tokens"] == 9


@pytest.mark.parametrize("stream", [False, True])
def test_without_usage_the_call_is_counted_locally(tenant, provider, stream):
    provider.then(Plan("one two three", usage=False))
    tenant.post(
        {"role": "developer", "content": "You are a helpful assistant."}, "Hello!", stream=stream
    )
    counters = tenant.counters()
    assert (counters["prompt_tokens"], counters["completion_tokens"]) == (19, 3)
    assert counters["estimated_requests"] == 1


@pytest.mark.parametrize(
    "delta",
    [
        {"content": words(500)},
        {"reasoning": words(500)},
        {"reasoning_details": [{"type": "reasoning.text", "text": words(500)}]},
    ],
)
@pytest.mark.parametrize("opening", [[], [chunk(usage=chat_usage(8, 1))]])
def test_a_cut_stream_is_billed_for_all_that_it_sent(tenant, provider, delta, opening):
    provider.then(Plan(stream=[*opening, chunk(delta)]))
    tenant.post("U", stream=True)
    assert tenant.counters().items() >= {"completion_tokens": 500, "estimated_requests": 1}.items()


def test_a_cut_response_is_billed_for_its_unfinished_item(tenant, provider):
    provider.then(
        Plan(stream=[{"type": "response.function_call_arguments.delta", "delta": words(500)}])
    )
    tenant.http.post("/v1/responses", json={"model": "m", "input": "U", "stream": True})
    assert tenant.counters()["completion_tokens"] == 500


def test_a_plain_reply_that_breaks_off_is_billed(tenant, provider):
    provider.then(Plan(stream=[b'{"choices": [', DROP]))
    assert tenant.post("U").status_code == 502
    assert tenant.counters().items() >= {"prompt_tokens": 8, "estimated_requests": 1}.items()


def test_unknown_is_not_free(tenant):
    assert tenant.chat("U", model="unpriced").usage.cost is None
    assert tenant.chat("U", model="free").usage.cost == 0
    assert (tenant.counters()["requests"], tenant.counters()["unpriced_requests"]) == (2, 1)


HALF_A_CALL = {
    "tool_calls": [{"index": 0, "id": "x", "function": {"name": "f", "arguments": '{"a'}}]
}


@pytest.mark.parametrize(
    ("before", "stored"),
    [
        ([], None),
        (
            [chunk({"content": "so far"}), chunk(HALF_A_CALL)],
            {"role": "assistant", "content": "so far"},
        ),
    ],
)
def test_a_client_that_leaves_a_stream_is_charged_once(tenant, provider, before, stored):
    provider.then(Plan(stream=[*before, threading.Event()]))
    with tenant.chat("U", stream=True) as stream:
        for _ in before:
            next(stream)
    eventually(lambda: provider.last.left and tenant.ledger())
    assert [entry["outcome"] for entry in tenant.ledger()] == ["cancelled"]
    assert tenant.counters()["cost_nano_usd"] > 0
    if stored:
        assert [(m["message"], m["status"]) for m in tenant.messages()] == [
            (U(), "completed"),
            (stored, "incomplete"),
        ]
        tenant.chat("U", stored | {"content": "so"}, "U2")  # the client saw less than was stored
        assert provider.last.texts == ["U", "so", "U2"]
    else:
        assert tenant.http.get("/v1/conversations/c").status_code == 404


def test_a_client_that_leaves_before_the_headers(tenant, provider):
    provider.then(Plan(gate=threading.Event()))
    with _open_request(tenant, stream=True):
        eventually(lambda: provider.received)
    eventually(lambda: provider.last.left and tenant.ledger())
    assert (tenant.counters()["requests"], tenant.counters()["estimated_requests"]) == (1, 1)


def test_a_client_that_leaves_just_before_the_usage(tenant, provider):
    gate = threading.Event()
    together = "".join(
        f"data: {json.dumps(c)}\n\n" for c in (chunk({"content": "all"}), chunk(finish="stop"))
    )
    provider.then(Plan(stream=[together.encode(), gate, usage_chunk(70, 7)]))
    with _open_request(tenant, stream=True) as connection:
        seen = b""
        while b'"all"' not in seen:
            seen += connection.recv(65536) or pytest.fail("The stream ended early.")
        _leave(connection)
    gate.set()
    eventually(tenant.ledger)
    assert tenant.counters()["cost_nano_usd"] == 70 * 2000 + 7 * 10_000
    assert tenant.messages()[1]["status"] == "completed"


def test_a_plain_call_runs_to_its_end_without_its_client(tenant, provider):
    gate = threading.Event()
    provider.then(Plan(gate=gate))
    with _open_request(tenant, stream=False) as connection:
        eventually(lambda: provider.received)
        _leave(connection)
    gate.set()
    eventually(tenant.ledger)
    assert (tenant.texts(), tenant.counters()["cost_nano_usd"]) == (
        ["U", "A1"],
        provider.billed_nano,
    )


def _leave(connection):
    """Returns once the gateway has noticed, and closed its own end."""
    connection.shutdown(socket.SHUT_WR)
    while connection.recv(65536):
        pass


def _open_request(tenant, stream):
    return tenant.raw_request(
        json.dumps({"model": "m", "messages": [U()], "stream": stream}).encode()
    )


def test_the_catalogue_is_refreshed_when_asked(new_gateway, own_redis, provider):
    model = {
        "id": "gpt-new",
        "match": {"equals": "gpt-new"},
        "prices": {"input_mtok": 7, "output_mtok": 9},
    }
    provider.documents["/v1/prices"] = [
        {
            "id": "openai",
            "name": "OpenAI",
            "api_pattern": "x",
            "model_match": {"starts_with": "gpt-"},
            "models": [model],
        }
    ]
    gateway = new_gateway(prices={"refresh_hours": 1, "url": f"{provider.url}/prices"})
    tenant = Tenant(gateway, own_redis.client)
    provider.rule = lambda body: Plan(usage=chat_usage(1000, 1000))
    assert eventually(lambda: tenant.chat("U", model="gpt-new").usage.cost) == 0.016
