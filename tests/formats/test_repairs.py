"""A prompt is always one that its provider accepts. The stand-in refuses the others."""

import json

import hypothesis
import pytest
from hypothesis import strategies as st
from msgspec.structs import replace

from gateway.formats.chat.prompt import as_they_are, repaired
from gateway.formats.records import record_of
from gateway.formats.target import Target
from tests.support.formats import FORMATS, Client
from tests.support.items import call, result
from tests.support.provider import Plan, output_message
from tests.support.tenant import A, S, T, U, calls, words


def roles(provider):
    body = provider.last.body
    return [
        message.get("role") or message["type"] for message in body.get("messages") or body["input"]
    ]


@pytest.mark.parametrize("api", FORMATS)
def test_a_summary_joins_the_system_message(new_tenant, provider, api):
    tenant = new_tenant(history={"strategy": "summary", "max_tokens": 300})
    client = Client(tenant, api, "chat/qwen3")
    for _ in range(6):
        client.say(S("Be brief."), words(60))
        tenant.settle()
    client.say("U")
    prompts = [received.texts for received in provider.received if received.texts[-1] == "U"]
    assert prompts[0][0].startswith("Be brief.\n\nSummary of the earlier conversation:\n")


@pytest.mark.parametrize("model", ["chat/gemma-3", *FORMATS])
@pytest.mark.parametrize("api", FORMATS)
def test_an_empty_reply_leaves_the_roles_alternating(tenant, provider, api, model):
    client = Client(tenant, api, model)
    provider.then("")
    client.say("U1"), client.say("U2"), client.say("U3")
    assert roles(provider) == ["user", "assistant", "user"]
    assert provider.last.texts[0].replace("\n", "") == "U1U2"


@pytest.mark.parametrize("model", FORMATS)
@pytest.mark.parametrize("api", FORMATS)
def test_a_prefill_and_its_reply_are_one_message(tenant, provider, api, model):
    client = Client(tenant, api, model)
    provider.then("1, 2]")
    client.say("U1", A("[")), client.say("U2")
    assert provider.last.texts == ["U1", "[1, 2]", "U2"]


@pytest.mark.parametrize("model", FORMATS)
@pytest.mark.parametrize("arguments", ['{"path": "no', ""])
def test_a_call_that_was_cut_off(tenant, provider, model, arguments):
    cut_off = calls("x")
    cut_off["tool_calls"][0]["function"] = {"name": "write", "arguments": arguments}
    provider.then(Plan(message=cut_off, stop="length"))
    tenant.chat("U1"), tenant.chat("U2", model=model)
    assert "write" in json.dumps(provider.last.body)
    assert tenant.messages()[1]["message"]["tool_calls"][0]["function"]["arguments"] == arguments


@pytest.mark.parametrize("model", FORMATS)
def test_a_refusal_is_sent_back(tenant, provider, model):
    provider.then(Plan(message={"role": "assistant", "content": "", "refusal": "I cannot."}))
    tenant.chat("U1"), tenant.chat("U2", model=model)
    assert provider.last.texts == ["U1", "I cannot.", "U2"]


def test_fields_of_replies_only_are_stored_and_not_sent(tenant, provider):
    extra = {"executed_tools": [{"type": "search"}], "channel": "final", "only_in_replies": 1}
    provider.then(Plan(message=A() | extra))
    for text in ("U1", "U2", "U3"):
        tenant.chat(text, model="unknown-fields")
    assert tenant.messages()[1]["message"] == A() | extra
    assert provider.last.body["messages"][1] == A()
    assert "only_in_replies" in provider.refused.pop()  # once: the others are known


def test_reasoning_goes_only_to_the_model_that_made_it(tenant, provider):
    thought = {"type": "thinking", "thinking": [{"type": "text", "text": "Hm"}]}
    provider.then(Plan(message=A([thought, {"type": "text", "text": "Yes"}])))
    tenant.chat("U1", model="chat/magistral"), tenant.chat("U2", model="chat/magistral")
    assert provider.last.body["messages"][1]["content"][0] == thought
    tenant.chat("U3", model="chat/other")
    assert provider.last.body["messages"][1] == A("Yes")
    for api, other in (("responses", "other"), ("messages", "claude-sonnet-5-5")):
        client = Client(tenant, api, api, id=api)
        provider.then(Plan(message=A() | {"reasoning_content": "Pondering"}))
        client.say("U1"), client.say("U2")
        assert "Pondering" in json.dumps(provider.last.body)
        client.say("U3", model=f"{api}/{other}")
        assert "Pondering" not in json.dumps(provider.last.body)


@pytest.mark.parametrize("model", ["chat/other", "chat/mistral-small", "messages"])
def test_call_ids_are_rewritten_the_same_way_each_turn(tenant, provider, model):
    id_ = "functions.look_up:" + "0" * 28
    provider.then(Plan(message=calls(id_)))
    tenant.chat("U1"), tenant.chat(T(id_), model=model)
    first = json.dumps(provider.last.body["messages"][1]).partition("cache_control")[0]
    tenant.chat("U2", model=model)
    assert json.dumps(provider.last.body["messages"][1]).startswith(first[:-5])
    assert id_ not in json.dumps(provider.last.body)
    if "mistral" in model:  # an unknown host has to say so, once
        assert "length of 9" in provider.refused.pop()


def test_an_unknown_models_template_is_learnt(tenant, provider):
    tenant.chat(S(), "U1", model="chat/picky")
    tenant.http.post("/v1/conversations/c/items", json={"items": [S("Note"), U("U2")]})
    tenant.chat("U3", model="chat/picky"), tenant.chat("U4", model="chat/picky")
    assert roles(provider) == ["system", "user", "assistant", "user", "assistant", "user"]
    assert len(provider.refused) == 2
    provider.refused.clear()


@pytest.mark.parametrize(
    "kind", ["computer_call", "shell_call", "apply_patch_call", "local_shell_call"]
)
@pytest.mark.parametrize("way", ["conversation", "previous", "resent"])
def test_a_built_in_tools_call_and_result(tenant, provider, kind, way):
    made = {"type": kind, "id": "cu_1", "call_id": "x", "status": "completed"}
    answer = {"type": f"{kind}_output", "call_id": "x", "output": []}
    provider.then(Plan(output=[made]))
    named = {"conversation": "c"} if way == "conversation" else {}
    first = tenant.http.post("/v1/responses", json={"model": "m", "input": "U", **named}).json()
    rest = {"conversation": named, "previous": {"previous_response_id": first["id"]}}
    given = [U(), made, answer] if way == "resent" else [answer]
    second = tenant.http.post(
        "/v1/responses", json={"model": "m", "input": given} | rest.get(way, {})
    )
    assert second.is_success, second.text
    assert provider.last.body["input"][1:] == [made, answer]


def test_an_async_call_waits_and_a_report_needs_no_call(tenant, provider):
    provider.then(
        Plan(output=[call("x") | {"async": True}]), Plan(output=[output_message("A", "m")])
    )
    report = {"type": "function_call_output", "name": "watch", "output": "changed"}
    for given in ("U1", "U2", [result("x")], [report]):
        tenant.sdk.responses.create(model="m", conversation="c", input=given)
    outputs = [item["output"] for item in provider.last.body["input"] if "output" in item]
    assert outputs == ["result", "changed"]


def test_a_compaction_trigger_is_only_ever_last(tenant, provider):
    tenant.sdk.responses.create(
        model="m", conversation="c", input=[U(), {"type": "compaction_trigger"}]
    )
    assert roles(provider)[-1] == "compaction_trigger"
    tenant.sdk.responses.create(model="m", conversation="c", input="U2")
    assert "compaction_trigger" not in roles(provider)


def test_a_model_that_turns_out_to_have_only_responses(tenant, provider):
    error = {"error": {"message": "This model is only supported in v1/responses."}}
    provider.rule = lambda body: Plan(status=404, body=error) if "messages" in body else None
    tenant.chat("U1", model="unknown-pro"), tenant.chat("U2", model="unknown-pro")
    assert [r.path for r in provider.received] == ["/v1/chat/completions", *["/v1/responses"] * 2]


@pytest.mark.parametrize(
    "fields",
    [
        {"input": [U([{"type": "input_file", "file_id": "file-1"}])]},
        {"tools": [{"type": "file_search", "vector_store_ids": ["vs_1"]}]},
        {"tools": [{"type": "code_interpreter", "container": "cntr_1"}]},
        {"tools": [{"type": "code_interpreter", "container": {"type": "auto", "file_ids": ["f"]}}]},
        {"conversation": "planted"},
    ],
)
def test_a_tenant_can_be_kept_from_the_providers_storage(new_tenant, provider, fields):
    tenant, body = new_tenant(provider_ids=False), {"model": "m", "input": "U"}
    planted = [U([{"type": "input_image", "file_id": "file-1"}])]
    tenant.http.post("/v1/conversations", json={"id": "planted", "items": planted})
    assert (
        tenant.http.post("/v1/responses", json=body | fields).json()["error"]["code"]
        == "provider_id_refused"
    )
    assert provider.received == []
    own = {
        "type": "function",
        "name": "f",
        "parameters": {"properties": {"file_id": {"type": "string"}}},
    }
    assert tenant.http.post("/v1/responses", json=body | {"tools": [own]}).is_success
    tenant.change(provider_ids=True)
    assert tenant.http.post("/v1/responses", json=body | fields).is_success


def test_nor_by_way_of_a_reply_that_it_has_rewritten(new_tenant, provider):
    tenant = new_tenant(provider_ids=False)
    provider.then("Hello there")
    tenant.chat("U1")
    parts = [{"type": "text", "text": "Hello there"}, {"type": "file", "file": {"file_id": "f"}}]
    refusal = tenant.post("U1", {"role": "assistant", "content": parts}, "U2")
    assert refusal.json()["error"]["code"] == "provider_id_refused"


EXTRAS = {"refusal": None, "annotations": [], "name": "n", "reasoning_content": ""} | calls("x")
ODDITIES = st.fixed_dictionaries(
    {},
    optional={name: st.just(value) for name, value in EXTRAS.items()}
    | {"role": st.sampled_from(["user", "system", "assistant"]), "content": st.just("")},
)
REPLIED = {"refusal": None, "annotations": []}


@hypothesis.settings(max_examples=500)
@hypothesis.given(
    st.booleans(),
    st.integers(0, 3),
    st.dictionaries(st.integers(0, 7), ODDITIES, max_size=1),
    st.sampled_from(["", "main"]),
    st.frozensets(st.sampled_from(["same_role", "second_system", "reasoning"])),
)
def test_messages_go_unrepaired_only_where_a_repair_would_change_nothing(
    has_system, turns, oddities, origin, refused
):
    messages = [S()] * has_system + [U(), A() | (REPLIED if origin else {})] * turns + [U()]
    records = [record_of(m | oddities.get(at, {}), "chat") for at, m in enumerate(messages)]
    records = [replace(r, origin=origin) if r.role == "assistant" else r for r in records]
    quick = as_they_are(records)
    assert quick or any(oddities.values())
    assert quick in (None, repaired(records, Target(refused=refused), {}))
