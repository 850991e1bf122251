"""A little of everything that the gateway stores, for the tests of export and of the format."""

from tests.support.provider import Plan, output_message
from tests.support.tenant import A, S, T, U, calls, photo, words

SETTINGS = {
    "strategy": "summary",
    "max_tokens": 400,
    "recall_tokens": 100,
    "summary_model": "summariser",
}
RULES = words(100)
PHOTO = photo(0, 40_000)


def fill(tenant, provider):
    """Returns the id of a stored response."""
    provider.rule = lambda body: Plan("The gist.") if body["model"] == "summariser" else None
    tenant.chat(S("Be brief."), "My parrot is called Kiwi.", id="long", user="ann")
    for number in range(8):
        tenant.chat(f"Filler {number} {words(40)}", id="long")

    provider.then(
        Plan(message=calls("x") | {"reasoning_content": "hm"}), "Sunny", "first try", "second try"
    )
    tenant.chat("날씨?\u2028", id="tools/대화", user="bob"), tenant.chat(T("x"), id="tools/대화")
    tenant.chat("more", id="tools/대화")
    tenant.chat("날씨?\u2028", calls("x"), T("x"), A("Sunny"), "more", id="tools/대화")

    items = [{"role": "user", "content": text} for text in ("kept", "deleted")]
    made = tenant.sdk.conversations.create(
        items=items, metadata={"k": "v"}, extra_body={"id": "archived"}
    )
    tenant.sdk.conversations.items.delete(
        tenant.messages(made.id)[1]["id"], conversation_id=made.id
    )
    tenant.http.post("/v1/conversations/archived", json={"status": "archived"})

    reasoning = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "sealed"}
    output = [reasoning, output_message("Answered", "msg_1")]
    provider.then(Plan(output=output))
    response = tenant.sdk.responses.create(model="m", input=[S(RULES), U("Asked")])

    tenant.chat(PHOTO, id="long")
    tenant.settle()
    return response.id


def check(tenant, provider, response_id, version=2):
    """What `fill` stored is whole, and every conversation goes on."""
    assert tenant.get("conversations")["total"] == 4
    if version >= 2:
        assert tenant.messages("long")[-2]["message"] == PHOTO
        assert RULES in repr(tenant.get(f"responses/{response_id}/input_items"))
    tenant.chat("What is my parrot called?", id="long")
    system, *_, question = next(r for r in provider.received[::-1] if r.body["model"] == "m").texts
    assert system == "Be brief.\n\nSummary of the earlier conversation:\nThe gist."
    assert "My parrot is called Kiwi." in question
    assert tenant.post("U", id="long", user="bob").status_code == 404

    resent = ["날씨?\u2028", calls("x"), T("x"), A("Sunny"), "more", A("second try")]
    tenant.chat(*resent, "again", id="tools/대화", mode="replace")
    assert (len(tenant.messages("tools/대화")), tenant.texts("tools/대화", replaced=True)) == (
        8,
        ["first try"],
    )
    assert tenant.messages("tools/대화")[1]["message"]["reasoning_content"] == "hm"

    assert (tenant.texts("archived"), tenant.conversation("archived")["metadata"]) == (
        ["kept"],
        {"k": "v"},
    )
    assert tenant.post("U", id="archived").status_code == 409

    assert tenant.sdk.responses.retrieve(response_id).output_text == "Answered"
    reference = {"type": "item_reference", "id": "msg_1"}
    tenant.sdk.responses.create(
        model="m",
        input=[reference, {"role": "user", "content": "U"}],
        previous_response_id=response_id,
    )
    assert any("sealed" in repr(received.body) for received in provider.received)
