"""The shapes that real clients sent, where they once failed. `bench.clients` runs the clients."""

import json

import pytest

from tests.support.formats import FORMATS
from tests.support.provider import Plan
from tests.support.tenant import A, U, calls, words


def codex(tenant, *items, thread="s1", mode=None, model="chat"):
    headers = {"session-id": "s1", "thread-id": thread, "x-codex-turn-metadata": "{}"}
    headers |= {"x-history-mode": mode} if mode else {}
    body = {
        "model": model,
        "input": items,
        "store": False,
        "client_metadata": {"thread_id": thread},
    }
    return tenant.http.post("/v1/responses", json=body, headers=headers).raise_for_status().json()


def claude_code(tenant, *messages, model="chat"):
    body = {"model": model, "max_tokens": 99, "messages": messages}
    headers = {"x-claude-code-session-id": "s1"}
    return tenant.http.post("/v1/messages?beta=true", json=body, headers=headers)


@pytest.mark.parametrize(
    ("mode", "stored"), [(None, False), ("append", False), ("replace", True)], ids=str
)
def test_a_codex_session_and_its_sub_agents_are_one_conversation(tenant, provider, mode, stored):
    codex(tenant, U("Here"), U("Task"), mode=mode)
    codex(tenant, U("Here"), U("Errand"), thread="s2", mode=mode)
    assert provider.last.texts == ["Here", "Errand"]
    codex(tenant, U("Here"), U("Task"), A("A1"), U("More"), mode=mode)
    assert provider.last.texts == ["Here", "Task", "A1", "More"]
    assert [entry["conversation"] for entry in tenant.ledger()] == ["s1"] * 3
    assert [entry["text"] == "stored" for entry in tenant.ledger()] == [stored, False, stored]


def test_a_session_header_from_another_client_names_nothing(tenant):
    body = {"model": "chat", "input": "Hi"}
    tenant.http.post("/v1/responses", json=body, headers={"session-id": "s1"}).raise_for_status()
    assert tenant.ledger()[0]["conversation"] != "s1"


@pytest.mark.parametrize("model", ["chat", "responses"])
def test_system_messages_that_change_settings_and_tools_are_translated(tenant, provider, model):
    effort = {"role": "system", "content": [], "output_config": {"effort": "low"}}
    changes = [
        {"type": kind, "tool": {"type": "tool_reference", "name": name}}
        for kind, name in [("tool_addition", "Draw"), ("tool_removal", "Erase")]
    ]
    news = {"role": "system", "content": changes}
    claude_code(tenant, U(), effort, A(), U("More"), news, model=model).raise_for_status()
    *others, last = provider.last.texts
    assert others == ["U", "A", "More"]
    assert (
        last.replace("\n", "")
        == "The tool Draw is available.The tool Erase is no longer available."
    )


@pytest.mark.parametrize("content", [[], "Be brief."])
def test_a_change_of_effort_reaches_only_a_model_that_takes_it(tenant, provider, content):
    effort = {"role": "system", "content": content, "output_config": {"effort": "low"}}
    claude_code(tenant, U(), effort, A(), U("More"), model="messages").raise_for_status()
    sent = provider.last.body["messages"][1]
    assert (sent["role"], sent["output_config"]) == ("system", {"effort": "low"})
    older = "messages/claude-sonnet-4-5"
    claude_code(tenant, U(), effort, A(), U("Again"), model=older).raise_for_status()
    assert "effort" not in json.dumps(provider.last.body)
    assert ("Be brief." in provider.last.texts) == bool(content)


@pytest.mark.parametrize("model", FORMATS)
def test_tools_that_come_as_items_are_offered_and_called(tenant, provider, model):
    def offer(description):
        group = [{"type": "custom", "name": "run", "description": description}]
        tools = [{"type": "namespace", "name": "functions", "tools": group}]
        return {"type": "additional_tools", "role": "developer", "tools": tools}

    items = [offer("Old"), {"role": "developer", "content": "Be brief."}, U(), offer("New")]
    if model == "responses":
        codex(tenant, *items, model=model)
        assert [i for i in provider.last.body["input"] if "tools" in i] == [items[0], items[3]]
        return
    reply = calls("x")
    reply["tool_calls"][0]["function"] = {"name": "functions__run", "arguments": '{"input": "1+1"}'}
    provider.then(Plan(message=reply))
    (call,) = codex(tenant, *items, model=model)["output"]
    assert [call[name] for name in ("type", "namespace", "name", "input")] == [
        "custom_tool_call", "functions", "run", "1+1"
    ]  # fmt: skip
    (tool,) = provider.last.body["tools"]
    assert tool.get("function", tool)["description"] == "New"


@pytest.mark.parametrize("model", ["chat", "messages"])
def test_one_agents_message_is_anothers_question(tenant, provider, model):
    parts = [
        {"type": "input_text", "text": "Task:"},
        {"type": "encrypted_content", "encrypted_content": "Count."},
    ]
    task = {"type": "agent_message", "author": "/a", "recipient": "/a/b", "content": parts}
    codex(tenant, U(), A(), task, model=model)
    assert provider.last.body["messages"][-1]["role"] == "user"
    assert provider.last.texts[-1].replace("\n", "") == "Task:Count."


def test_a_system_prompt_that_follows_its_tools_is_marked_for_the_cache(tenant, provider):
    offer = {"type": "additional_tools", "role": "developer", "tools": []}
    system = {"role": "developer", "content": words(2000)}
    codex(tenant, offer, system, U(), A(), U(), A(), U(), model="responses/gpt-6-sol")
    first, second, *_ = provider.last.body["input"]
    assert first == offer
    assert second["content"][0]["prompt_cache_breakpoint"] == {"mode": "explicit"}
