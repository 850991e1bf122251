"""Recall by meaning through the gateway, with a stand-in that knows a few subjects."""

import random
import threading

import pytest

from gateway.core.conversation import handle_of
from gateway.store.keys import key
from tests.support.provider import Plan
from tests.support.tenant import A, T, U, calls

ON = {"max_tokens": 400, "recall_tokens": 200, "recall_model": "summariser"}
FACT, QUESTION = "I got a Nikon last spring.", "Which camera do I own?"
LEXICAL = "I own a kayak."
SUBJECTS = {"nikon": "camera", "camera": "camera", "leica": "camera"}


class Embedder:
    def __init__(self):
        self.batches, self.size, self.plan = [], 96, None

    def __call__(self, body):
        if "messages" in body:
            return None
        self.batches.append(body["input"])
        data = [
            {"index": index, "embedding": self.vector(body["model"], text)}
            for index, text in enumerate(body["input"])
        ]
        usage = {"prompt_tokens": 10, "total_tokens": 10}
        return self.plan or Plan(body={"data": data[::-1], "usage": usage})

    def vector(self, model, text):
        subject = next((s for word, s in SUBJECTS.items() if word in text.lower()), text)
        shared, own = random.Random(model + subject), random.Random(text)
        return [shared.gauss(0.5, 1) + own.gauss(0, 0.7) for _ in range(self.size)]


@pytest.fixture
def embedder(provider):
    provider.rule = Embedder()
    return provider.rule


@pytest.fixture
def tenant(new_tenant, embedder):
    return new_tenant(history=ON)


def small_talk(turns=40, word="chatter"):
    return [m for n in range(turns) for m in (U(f"{word} {n}"), A(f"banter {word} {n}"))]


def tell(tenant, *messages, **options):
    tenant.chat(*messages, *small_talk(), "Thanks", **options)
    tenant.settle()


def recalled(tenant, provider, question=QUESTION, **options):
    tenant.chat(question, mode="read", **options)
    return provider.last.texts[-1].removesuffix(question)


def test_a_paraphrase_is_found_and_each_message_is_embedded_once(tenant, provider, embedder):
    tell(tenant, *small_talk(150, "early"), FACT)
    texts = [text for batch in embedder.batches for text in batch]
    assert texts == tenant.texts()
    assert len(embedder.batches) == 6
    assert FACT in recalled(tenant, provider)
    assert embedder.batches[6:] == [[QUESTION]]
    own = [entry for entry in tenant.ledger() if entry["kind"] == "recall"]
    assert [(e["conversation"], e["cost_nano_usd"]) for e in own] == [("c", "20000")] * 7


def test_thanks_and_a_short_conversation_buy_no_embedding_of_the_question(tenant, embedder):
    tenant.chat(QUESTION, mode="read")
    assert embedder.batches == []
    tell(tenant, FACT)
    embedder.batches.clear()
    tenant.chat("Thanks a lot!", mode="read")
    assert embedder.batches == []


@pytest.mark.parametrize(
    "plan",
    [
        Plan(status=500),
        Plan(body={"data": []}),
        Plan(body={"data": [{"embedding": "AAAA"}]}),
        Plan(body={"data": [{"embedding": [1e300] * 96}]}),
        Plan(body={"data": [{"embedding": [0.5] * 7}]}),
        Plan(gate=threading.Event()),
    ],
)
def test_the_turn_goes_on_with_words_alone(tenant, provider, embedder, plan):
    tell(tenant, FACT, *small_talk(20, "between"), LEXICAL)
    embedder.plan = plan
    quotation = recalled(tenant, provider)
    assert (LEXICAL in quotation, FACT in quotation) == (True, False)
    assert not tenant.redis.exists(key("holds", tenant.id))
    embedder.plan = None
    assert FACT in recalled(tenant, provider)


def test_over_budget_it_goes_on_too(tenant, provider, embedder):
    tell(tenant, LEXICAL)
    tenant.change(history={"recall_model": "unpriced"}, limits={"usd_total": "1"})
    embedder.batches.clear()
    assert LEXICAL in recalled(tenant, provider)
    assert embedder.batches == []


@pytest.mark.parametrize("change", ["name", "size"])
def test_a_changed_model_never_mixes_vectors(tenant, provider, embedder, change):
    tell(tenant, FACT)
    if change == "name":
        tenant.change(history={"recall_model": "free"})
    else:
        embedder.size = 700
    assert recalled(tenant, provider) == ""
    tenant.chat("Thanks")
    tenant.settle()
    assert FACT in recalled(tenant, provider)


def test_after_a_failure_a_later_turn_catches_up(tenant, provider, embedder):
    embedder.plan = Plan(status=400)
    tell(tenant, FACT)
    embedder.plan = None
    tell(tenant)
    assert FACT in recalled(tenant, provider)


def test_deleted_and_replaced_messages_lose_their_sketches(tenant, provider):
    def block():
        name = key("index", tenant.id, handle_of("c"))
        return tenant.redis.execute_command("HGET", name, "v0", NEVER_DECODE=True)

    tell(tenant, FACT, A("Good."), "And a Leica.")
    assert len(block()) == 64 * tenant.conversation()["message_count"]
    tenant.sdk.conversations.items.delete(tenant.messages()[0]["id"], conversation_id="c")
    assert (any(block()[:64]), any(block()[64:128])) == (False, True)
    tenant.http.post("/v1/conversations/c/rewind", json={"position": 2}).raise_for_status()
    tenant.settle()
    assert len(block()) == 2 * 64
    tell(tenant, *small_talk(20, "other"), "I sold the Leica.")
    assert "I sold the Leica." in recalled(tenant, provider)


def test_user_scope_reaches_that_users_other_conversations(new_tenant, provider, embedder):
    tenant = new_tenant(history=ON | {"recall_scope": "user"})
    tell(tenant, FACT, user="ann")
    assert FACT in recalled(tenant, provider, id="new", user="ann")
    assert recalled(tenant, provider, id="new", user="bob") == ""


def test_a_tool_loop_embeds_its_question_once(tenant, provider, embedder):
    tell(tenant, FACT)
    provider.then(Plan(message=calls("x")))
    tenant.chat(QUESTION)
    tenant.settle()
    tenant.chat(T("x"))
    asked = [call for call in provider.received if "messages" in call.body][-2:]
    assert FACT in asked[0].texts[-1] == asked[1].texts[-3]
    assert embedder.batches.count([QUESTION]) == 1


def test_a_preview_pays_for_its_question_and_a_token_count_for_nothing(tenant, provider, embedder):
    tell(tenant, FACT, user="ann")
    embedder.batches.clear()
    body = {"model": "m", "messages": [U(QUESTION)]}
    headers = {"x-conversation-id": "c"}
    tenant.http.post("/v1/messages/count_tokens", json=body, headers=headers).raise_for_status()
    assert embedder.batches == []
    before = tenant.conversation()
    preview = tenant.get("conversations/c/context", question=QUESTION)
    assert (preview["recall"]["by_meaning"], tenant.conversation()) == (True, before)
    assert (tenant.ledger()[-1]["kind"], tenant.ledger()[-1]["user"]) == ("recall", "")
    assert preview["messages"][-1]["content"] == recalled(tenant, provider) + QUESTION
