from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.core.messages import chain
from gateway.formats.records import record_of
from gateway.history.align.alignment import align
from gateway.history.align.reconcile import reconcile_by_hash
from gateway.history.align.revision import revise
from tests.core.strategies import records, transcripts
from tests.support.tenant import A, S, T, U, calls


def after(mode, stored_messages, request_messages):
    stored, request = records(stored_messages, stored=True), records(request_messages)
    if (repeated := reconcile_by_hash(mode, request, len(stored), chain(stored))) is not None:
        return stored_messages + request_messages[repeated:]
    alignment = align(stored, request, is_whole=mode == "replace")
    revision = revise(stored, request, alignment, 0)
    live = stored[: revision.keep] + revision.carried + request[alignment.new :]
    return [record.message for record in live]


@given(transcripts(), st.data())
def test_any_resent_window_adds_only_the_new_message(stored, data):
    window = stored[data.draw(st.integers(0, len(stored))) :]
    assert after("auto", stored, [*window, U("yes")]) == [*stored, U("yes")]


@given(transcripts(), transcripts(min_turns=1))
def test_replace_leaves_exactly_the_request(stored, request):
    assert after("replace", stored, request) == request


@given(transcripts(), transcripts(min_turns=1))
def test_append_adds_everything(stored, request):
    assert after("append", stored, request) == stored + request


@given(transcripts(), transcripts(min_turns=1))
def test_auto_never_loses_the_newest_question(stored, request):
    assert after("auto", stored, [*request, U("new")])[-1] == U("new")


@given(st.integers(2, 10), st.data())
def test_an_edit_replaces_what_followed(turns, data):
    stored = [message for n in range(turns) for message in (U(f"U{n}"), A(f"A{n}"))]
    edited = [*stored[: 2 * data.draw(st.integers(1, turns - 1))], U("edited")]
    assert after("auto", stored, edited) == edited


any_order = st.lists(
    st.sampled_from([*map(U, "abc"), *map(A, ["a", "a b", "c", ""]), S("n"), calls("x"), T("x")]),
    min_size=1,
    max_size=12,
)


@settings(max_examples=1500)
@given(any_order, any_order, st.booleans(), st.integers(0, 4))
def test_a_revision_loses_no_message_and_no_cost(stored_messages, sent, is_whole, canned):
    stored, request = records(stored_messages, stored=True), records(sent)
    for position, record in enumerate(stored):
        record.origin = record.origin if position >= canned else ""
        record.cost_nano_usd = 2**position
    alignment = align(stored, request, is_whole=is_whole)
    revision = revise(stored, request, alignment, 0)
    live = stored[: revision.keep] + revision.carried + request[alignment.new :]
    everything = live + revision.retired + stored[revision.end :]
    assert sum(record.cost_nano_usd for record in everything) == 2 ** len(stored) - 1
    assert {record.digest for record in everything} == {r.digest for r in stored + request}
    if is_whole:
        assert [r.message for r in live if not r.silent] == [
            r.message for r in request if not r.silent
        ]


def digest(message):
    return record_of(message, "chat").digest


def test_messages_match_by_meaning():
    dumped = {
        "content": "Hi",
        "refusal": None,
        "annotations": [],
        "tool_calls": None,
        "role": "assistant",
    }
    assert digest(dumped) == digest(A("Hi\n")) == digest(A([{"type": "text", "text": "Hi"}]))
    respaced = calls("x") | {"content": ""}
    respaced["tool_calls"][0]["function"]["arguments"] = '{"q":1}'
    assert digest(respaced) == digest(calls("x"))


def test_different_messages_differ():
    def picture(url):
        return U([{"type": "text", "text": "Hi"}, {"type": "image_url", "image_url": {"url": url}}])

    different = [
        U("Hi"),
        A("Hi"),
        U("Hi") | {"name": "ann"},
        picture("a"),
        picture("b"),
        calls("x"),
        calls("y"),
    ]
    assert len(set(map(digest, different))) == len(different)


def test_digests_are_part_of_the_stored_format():
    assert chain(records([U("Hi"), calls("x")])) == "c12df8146ad270bc0ba30f7ffab16763f5c32898"
