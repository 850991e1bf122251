"""Clients that send too much, send too slowly, or stop reading."""

import http.client
import json
import select
import socket
import time
from contextlib import suppress

import pytest

from gateway.api.connection import MAX_HEAD_BYTES, MAX_HEADERS
from gateway.api.slots import Slots
from gateway.core.errors import GatewayError
from tests.support.provider import Plan, chunk
from tests.support.servers import ADMIN_KEY, Gateway, eventually
from tests.support.tenant import Tenant, U, base_config

HEALTH = b"GET /healthz HTTP/1.1\r\n"
SLOW_S = 0.8


@pytest.fixture(scope="module")
def gateway(tmp_path_factory, redis_server, provider_server):
    config = base_config(redis_server.url, provider_server)
    config["server"] = {"slow_client_s": SLOW_S, "max_in_flight": 1}
    with Gateway(tmp_path_factory.mktemp("gateway"), config) as server:
        yield server
    assert '"level":"error"' not in server.log


@pytest.fixture
def connect(gateway, stack):
    def opened(sent):
        connection = stack.enter_context(socket.socket())
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        connection.settimeout(20)
        connection.connect(("127.0.0.1", gateway.port))
        connection.sendall(sent)
        return connection

    return opened


def answer(connection):
    """The status, and the error's code."""
    with http.client.HTTPResponse(connection) as reply:
        reply.begin()
        return reply.status, (json.loads(reply.read()).get("error") or {}).get("code")


def is_reset(connection):
    watcher = select.poll()
    watcher.register(connection, select.POLLHUP)
    return bool(watcher.poll(0))


def head(route, key, *lines):
    lines = (f"{route} HTTP/1.1", f"Authorization: Bearer {key}", *lines, "", "")
    return "\r\n".join(lines).encode()


def chat(key, **fields):
    body = json.dumps({"model": "m", "messages": [U()]} | fields).encode()
    return head("POST /v1/chat/completions", key, f"Content-Length: {len(body)}") + body


def of_size(size):
    return (HEALTH + b"a: ").ljust(size - 4, b"x") + b"\r\n\r\n"


TOO_LARGE = {
    "one byte too many": of_size(MAX_HEAD_BYTES + 1),
    "one header too many": HEALTH + b"a: b\r\n" * (MAX_HEADERS + 1) + b"\r\n",
    "a header that never ends": HEALTH + b"a: " + b"x" * 2**20,
    "headers that never end": HEALTH + b"a: b\r\n" * 200_000,
    "a URL that never ends": b"GET /" + b"x" * 2**20,
    "empty lines": b"\r\n" * 100_000,
}


@pytest.mark.parametrize("case", TOO_LARGE)
@pytest.mark.parametrize("is_first", [True, False])
def test_headers_past_the_limit_are_refused_with_no_key(connect, case, is_first):
    connection = connect(b"" if is_first else HEALTH + b"\r\n")
    assert is_first or answer(connection) == (200, None)
    connection.sendall(TOO_LARGE[case])
    assert answer(connection) == (431, "headers_too_large")


def test_headers_at_the_limit_pass_on_every_request_of_a_connection(connect):
    connection = connect(b"")
    for request in [of_size(MAX_HEAD_BYTES), HEALTH + b"a: b\r\n" * MAX_HEADERS + b"\r\n"] * 2:
        connection.sendall(request)
        assert answer(connection) == (200, None)


def test_trailers_have_the_same_limit_and_are_not_headers(connect, tenant):
    lines = ("X-User-Id: bob", "Transfer-Encoding: chunked")
    opening = head("POST /v1/conversations", tenant.key, *lines) + b'a\r\n{"id":"c"}\r\n0\r\n'
    assert answer(connect(opening + b"a: b\r\n" * 50_000)) == (431, "headers_too_large")
    assert answer(connect(opening + b"X-User-Id: ann\r\n\r\n")) == (200, None)
    assert tenant.conversation()["user"] == "bob"


def test_a_few_requests_may_be_pipelined_but_not_thousands(connect):
    few = connect((HEALTH + b"\r\n") * 4 + HEALTH + b"Connection: close\r\n\r\n")
    assert b"".join(iter(lambda: few.recv(65536), b"")).count(b"200 OK") == 5
    many = connect((HEALTH + b"\r\n") * 2000)
    eventually(lambda: is_reset(many))


def test_half_sent_requests_time_out_and_free_their_slots(connect, tenant):
    halves = [
        connect(chat(tenant.key)[:-5]),
        connect(head("POST /v1/conversations", tenant.key, "Content-Length: 9") + b"{"),
        connect(HEALTH + b"a: b"),
    ]
    assert [answer(half) for half in halves] == [(408, "request_timeout")] * 3
    assert tenant.post("U").status_code == 200


def test_a_trickle_does_not_put_the_deadline_off(connect, tenant):
    connection = connect(head("POST /v1/chat/completions", tenant.key, "Content-Length: 1000"))
    eventually(lambda: connection.send(b" ") and select.select([connection], [], [], 0.05)[0])
    assert answer(connection) == (408, "request_timeout")


def test_the_rest_of_a_refused_body_has_the_deadline_too(connect):
    connection = connect(head("POST /v1/chat/completions", "wrong", "Content-Length: 1000"))
    assert answer(connection) == (401, "invalid_api_key")
    connection.sendall(b" ")
    with suppress(ConnectionResetError):
        assert connection.recv(1) == b""


def test_a_large_body_and_a_slow_reply_may_take_longer(connect, tenant, provider):
    request = chat(tenant.key, padding="x" * 12 * 2**20)
    connection = connect(b"")
    for start in range(0, len(request), 2**20):
        connection.sendall(request[start : start + 2**20])
        time.sleep(SLOW_S / 8)
    assert answer(connection) == (200, None)
    provider.rule = lambda _: time.sleep(SLOW_S * 1.5)
    connection.sendall(chat(tenant.key))
    assert answer(connection) == (200, None)


@pytest.mark.parametrize("kind", ["stream", "plain", "export"])
def test_a_reader_that_takes_nothing_loses_its_socket(connect, tenant, provider, kind):
    padding = "x" * 2**20
    if kind == "stream":
        provider.then(Plan(stream=[chunk({"content": "a"}, padding=padding)] * 100))
        request = chat(tenant.key, stream=True)
    elif kind == "plain":
        choice = {"index": 0, "message": {"role": "assistant", "content": "A"}}
        provider.then(Plan(body={"choices": [choice], "padding": padding * 12}))
        request = chat(tenant.key)
    else:
        for _ in range(12):
            tenant.sdk.conversations.create(items=[U("word " * 200_000)])
        request = head(f"GET {tenant.admin_path}/export", ADMIN_KEY)
    connection = connect(request)
    eventually(lambda: is_reset(connection))
    eventually(lambda: tenant.post("U").status_code == 200)


def test_one_tenant_cannot_take_every_slot(new_gateway, own_redis, stack):
    gateway = new_gateway(server={"max_in_flight": 20})
    greedy, other = (Tenant(gateway, own_redis.client) for _ in "12")
    gateway.admin.get("/readyz")  # which makes the worker count its tenants now
    halves = [stack.enter_context(greedy.raw_request(b"{", announced=9)) for _ in range(20)]
    refused = eventually(lambda: len(ready := select.select(halves, [], [], 0)[0]) == 2 and ready)
    assert [answer(half) for half in refused] == [(503, "overloaded")] * 2
    assert other.post("U").status_code == 200


def fill(slots, tenant, is_alone=False):
    before = slots.taken
    with suppress(GatewayError):
        while True:
            slots.take(tenant, is_alone=is_alone)
    return slots.taken - before


def test_shares_of_the_slots():
    slots = Slots(1000)
    assert [fill(slots, tenant) for tenant in "abcde"] == [900, 90, 9, 1, 0]
    for _ in range(900):
        slots.release("a")
    assert fill(slots, "e") == 810
    assert fill(Slots(1000), "a", is_alone=True) == 1000
    assert [fill(Slots(most), "a") for most in (1, 2, 3, 4)] == [1, 2, 2, 3]


def test_a_gateways_only_tenant_has_every_slot(new_gateway, own_redis, stack):
    gateway = new_gateway(server={"max_in_flight": 20}, tenants={"solo": {"keys": ["solo"]}})
    tenant = Tenant.existing(gateway, own_redis.client, "solo", "solo")
    body = json.dumps({"model": "m", "messages": [U()]}).encode()
    halves = [stack.enter_context(tenant.raw_request(body[:1], len(body))) for _ in range(21)]
    (refused,) = select.select(halves, [], [], 20)[0]
    assert answer(refused) == (503, "overloaded")
    halves.remove(refused)
    for half in halves:
        half.sendall(body[1:])
    assert [answer(half) for half in halves] == [(200, None)] * 20
