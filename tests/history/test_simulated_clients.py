"""Seeded clients that mix the habits of real ones, against the real gateway."""

import random

import pytest

from tests.support.provider import Plan
from tests.support.tenant import A, S, T, U, calls

HABITS = (
    "strips reasoning", "rewrites replies", "drops passages", "masks results", "edits in place",
    "edits", "regenerates", "continues", "adds notes", "greets", "has a clock", "repeats itself",
    "keeps a window", "replaces",
)  # fmt: skip


class Client:
    """It keeps the true transcript, which is what the model should get."""

    def __init__(self, seed, tenant, provider):
        self.rng, self.tenant, self.provider = random.Random(seed), tenant, provider
        self.id, self.count = str(seed), 0
        self.habits = {habit for habit in HABITS if self.rng.random() < 0.35}
        if "keeps a window" in self.habits:  # with these, a window does not say where it lies
            self.habits -= {"replaces", "repeats itself"}
        self.greeting = [A("Hello!")] if "greets" in self.habits else []
        self.turns = []

    def does(self, habit, chance=1.0):
        return habit in self.habits and self.rng.random() < chance

    def text(self, kind):
        self.count += 1
        return (
            "OK" if kind == "reply" and self.does("repeats itself", 0.6) else f"{kind}{self.count}"
        )

    def act(self):
        turns, question = self.turns, self.text("question")
        if len(turns) > 1 and self.does("regenerates", 0.25):
            question = turns.pop()[0]["content"]
        elif len(turns) > 1 and self.does("edits", 0.25):
            del turns[self.rng.randrange(max(1, len(turns) - 2), len(turns)) :]
        elif len(turns) > 1 and self.does("edits in place", 0.3):
            turn = self.rng.choice(turns[-2:] if "keeps a window" in self.habits else turns)
            turn[0] = U(self.text("question"))
        if self.does("masks results") and len(turns) > 1:
            turns[-2][:] = [
                m | {"content": "[cleared]"} if m["role"] == "tool" else m for m in turns[-2]
            ]
        turn = [U(question + " + passages" * self.does("drops passages"))]
        turns.append(turn)
        for _ in range(self.rng.choice([0, 0, 1, 2])):
            id_ = self.text("call")
            self.ask(calls(id_))
            turn += [calls(id_), T(id_, self.text("result"))]
        reply = self.text("reply")
        self.ask(A("<think>hm</think>" * self.does("strips reasoning") + reply))
        turn.append(A(reply))
        if self.does("continues", 0.3):
            self.ask(A(more := " " + self.text("more")), may_add_note=False)
            turn[-1] = A(reply + more)
        elif self.does("rewrites replies", 0.5):
            turn[-1] = A(self.text("translation"))
        turn[0] = U(question)

    def ask(self, reply, may_add_note=True):
        note = [S(self.text("note"))] if may_add_note and self.does("adds notes") else []
        pinned = [S(self.text("time"))] if self.does("has a clock") else []
        shown = self.turns[-3:] if self.does("keeps a window") else self.turns
        sent, whole = (
            [*pinned, *self.greeting, *(m for turn in turns for m in turn), *note]
            for turns in (shown, self.turns)
        )
        self.provider.then(Plan(message=reply))
        mode = "replace" if self.does("replaces") else None
        self.tenant.post(*sent, id=self.id, mode=mode).raise_for_status()
        stored = [entry["message"] for entry in self.tenant.messages(self.id)]
        assert stored == [*whole[len(pinned) :], reply], (self.id, self.habits)
        if not note:  # the sent copy of a system message in the middle depends on the provider
            assert self.provider.last.body["messages"] == whole, (self.id, self.habits)


@pytest.mark.parametrize("seeds", [range(start, start + 10) for start in range(0, 40, 10)], ids=str)
def test_the_model_gets_the_clients_transcript_and_no_cost_is_lost(tenant, provider, seeds):
    recorded = 0
    for seed in seeds:
        client, calls_before = Client(seed, tenant, provider), len(provider.received)
        for _ in range(8):
            client.act()
        replaced = tenant.messages(client.id, replaced=True)
        assert len(replaced) <= 4 * (len(provider.received) - calls_before)
        recorded += sum(entry["cost_nano_usd"] for entry in tenant.messages(client.id) + replaced)
    assert recorded == provider.billed_nano
