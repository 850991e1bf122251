"""Clients that changed only their base URL, and resend their whole transcript."""

import threading
from concurrent.futures import ThreadPoolExecutor

from tests.support.provider import Plan
from tests.support.servers import eventually
from tests.support.tenant import A, S, words


class Chat:
    def __init__(self, tenant, transcript=(), **options):
        self.tenant, self.transcript, self.options = tenant, list(transcript), options

    def say(self, text, pinned=()):
        reply = self.tenant.post(*pinned, *self.transcript, text, id=None, **self.options)
        self.transcript += [text, reply.raise_for_status().json()["choices"][0]["message"]]
        self.id = reply.headers.get("x-conversation-id")
        return reply


def test_a_chat_is_recognised_stored_once_and_cut(new_tenant, provider):
    tenant = new_tenant(history={"max_tokens": 200})
    chat = Chat(tenant)
    replies = [chat.say(words(40), [S(f"It is 12:0{minute}.")]) for minute in range(7)]
    assert [r.headers["x-gateway-history-tokens"] for r in replies] == [
        "0",
        "50",
        "100",
        "150",
        "200",
        "100",
        "150",
    ]
    assert provider.last.texts[0] == "It is 12:06."
    (stored,) = tenant.get("conversations")["data"]
    assert (stored["id"], stored["message_count"]) == (chat.id, 14)
    assert stored["cost_nano_usd"] == provider.billed_nano
    chat.say("no system message this time")
    assert provider.last.body["messages"][0]["role"] == "user"


def test_a_one_off_is_sent_whole_and_kept_only_as_a_hash(new_tenant, provider, redis_server):
    tenant = new_tenant(history={"max_tokens": 4000, "strategy": "summary"})
    shots = [m for n in range(30) for m in (f"fewshot {n} {words(200)}", A("label"))]
    for text in ("first", "second"):
        assert "x-conversation-id" not in Chat(tenant, shots).say(text).headers
    assert [len(received.texts) for received in provider.received] == [61, 61]
    assert "fewshot" not in redis_server.dump()
    assert [
        0 < tenant.redis.ttl(name) <= 3600 for name in tenant.data_keys() if ":seen:" in name
    ] == [True] * 2


def test_chats_that_open_alike_stay_apart(tenant, provider):
    provider.rule = lambda body: Plan("OK")
    ann, bob = Chat(tenant), Chat(tenant)
    for text in ("hi", "hello again"):
        ann.say(text), bob.say(text)
    ann.say("ann's secret"), bob.say("bob's secret"), ann.say("more")
    assert "bob's secret" not in provider.last.texts
    assert tenant.texts(ann.id)[::2] == ["hi", "hello again", "ann's secret", "more"]
    assert tenant.texts(bob.id)[::2] == ["hi", "hello again", "bob's secret"]


def test_an_edit_and_a_regeneration_fork(tenant):
    chat = Chat(tenant)
    for text in ("U1", "U2", "U3"):
        chat.say(text)
    edit, again = Chat(tenant, chat.transcript[:4]), Chat(tenant, chat.transcript[:4])
    edit.say("edited"), again.say("U3"), again.say("U4")
    assert tenant.texts(chat.id) == ["U1", "A1", "U2", "A2", "U3", "A3"]
    assert tenant.texts(edit.id) == ["U1", "A1", "U2", "A2", "edited", "A4"]
    assert tenant.texts(again.id) == ["U1", "A1", "U2", "A2", "U3", "A5", "U4", "A6"]


def test_simultaneous_continuations_fork(tenant, provider):
    chat, gate = Chat(tenant), threading.Event()
    chat.say("U1"), chat.say("U2")
    provider.rule = lambda body: Plan("OK", gate=gate)
    twins = [Chat(tenant, chat.transcript) for _ in range(3)]
    with ThreadPoolExecutor() as pool:
        replies = pool.map(Chat.say, twins, "abc")
        eventually(lambda: len(provider.received) == 5)
        gate.set()
        list(replies)
    assert [tenant.texts(twin.id)[4:] for twin in twins] == [[text, "OK"] for text in "abc"]


def test_a_failed_turn_does_not_fork(tenant, provider):
    chat = Chat(tenant)
    chat.say("U1"), chat.say("U2")
    provider.then(Plan(status=500))
    assert tenant.post(*chat.transcript, "U3", id=None).status_code == 500
    chat.say("U3")
    assert tenant.get("conversations")["total"] == 1


def test_another_end_user_continues_nothing(tenant):
    ann = Chat(tenant, user="ann")
    ann.say("U1"), ann.say("U2")
    assert "x-conversation-id" not in Chat(tenant, ann.transcript, user="bob").say("U3").headers


def test_sending_the_id_back_names_it(tenant, provider):
    chat = Chat(tenant)
    chat.say("U1"), chat.say("U2")
    tenant.chat("U3", id=chat.id)
    assert provider.last.texts == ["U1", "A1", "U2", "A2", "U3"]
    assert {tenant.redis.ttl(name) for name in tenant.data_keys() if ":c:" in name} == {-1}


def test_zero_hours_stores_none(new_tenant):
    chat = Chat(new_tenant(history={"unnamed_ttl_hours": 0}))
    chat.say("U1"), chat.say("U2")
    eventually(lambda: chat.tenant.data_keys() == [])


def test_idle_conversations_expire_with_all_their_keys(new_tenant):
    history = {"unnamed_ttl_hours": 2 / 3600, "ttl_days": 2 / 86_400, "recall_tokens": 50}
    tenant = new_tenant(history=history)
    chat = Chat(tenant, user="ann")
    chat.say("U1"), chat.say("U2")
    tenant.chat("named", user="ann"), tenant.chat("named", user="ann", mode="replace")
    assert tenant.get("conversations")["total"] == 2
    eventually(lambda: tenant.data_keys() == [], 30)
