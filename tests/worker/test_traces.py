"""Spans, as a real OTLP receiver on loopback gets them."""

import socket

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.support.provider import Plan
from tests.support.servers import eventually
from tests.support.tenant import Tenant

TRACE, CALLER = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"


def spans_at(provider):
    batches = [ExportTraceServiceRequest.FromString(body) for _, body in provider.fetched]
    scopes = (
        scope for batch in batches for each in batch.resource_spans for scope in each.scope_spans
    )
    return [span for scope in scopes for span in scope.spans if span.trace_id.hex() == TRACE]


def attributes(span):
    return {pair.key: pair.value.string_value or pair.value.int_value for pair in span.attributes}


def test_a_span_for_the_request_and_one_for_each_call(new_gateway, own_redis, provider):
    provider.documents["/v1/traces"] = {}
    env = {
        "OTEL_EXPORTER_OTLP_ENDPOINT": provider.url.removesuffix("/v1"),
        "OTEL_BSP_SCHEDULE_DELAY": 50,
    }
    gateway = new_gateway(env=env, models={"backed": {"upstream": "main", "fallbacks": ["m"]}})
    provider.then(Plan(status=500), "classified answer")
    headers = {"traceparent": f"00-{TRACE}-{CALLER}-01"}
    usage = (
        Tenant(gateway, own_redis.client).chat("classified", model="backed", headers=headers).usage
    )
    failed, served, request = eventually(lambda: len(spans := spans_at(provider)) == 3 and spans)
    assert (request.name, request.parent_span_id.hex()) == ("POST /v1/chat/completions", CALLER)
    assert failed.parent_span_id == served.parent_span_id == request.span_id
    assert (attributes(failed)["error.type"], served.name) == ("500", "chat m")
    assert attributes(served).items() >= {
        ("gen_ai.conversation.id", "c"),
        ("gen_ai.provider.name", "main"),
        ("gen_ai.response.model", "m"),
        ("gen_ai.usage.input_tokens", usage.prompt_tokens),
    }
    assert not any(b"classified" in body for _, body in provider.fetched)


def test_a_collector_that_hangs_holds_up_no_turn_and_no_stop(new_gateway, own_redis):
    with socket.create_server(("127.0.0.1", 0)) as silent:  # accepts, and never answers
        url = f"http://127.0.0.1:{silent.getsockname()[1]}"
        env = {"OTEL_EXPORTER_OTLP_ENDPOINT": url, "OTEL_EXPORTER_OTLP_TIMEOUT": 600}
        gateway = new_gateway(env=env | {"OTEL_BSP_SCHEDULE_DELAY": 10})
        tenant = Tenant(gateway, own_redis.client)
        assert all(tenant.post("U").is_success for _ in range(20))
        assert gateway.stop() == 0
