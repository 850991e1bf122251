"""A request whose header names an end user reaches nothing of another's."""

import re

import pytest

from tests.support.tenant import U

ANN, BOB = {"x-user-id": "ann"}, {"x-user-id": "bob"}
CYS = "~user:cy"


@pytest.mark.parametrize("header", ["x-user-id", "x-openwebui-user-id"])
def test_no_route_reaches_another_users_things(tenant, gateway, header):
    tenant.chat("secret", id="c", headers=ANN)
    response = tenant.sdk.responses.create(model="m", input="secret", extra_headers=ANN)
    ids = {"conversation_id": "c", "response_id": response.id, "user_id": "ann"}
    ids |= {"item_id": tenant.messages()[0]["id"]}
    memory = tenant.http.post("/v1/users/ann/memories", json={"text": "secret"}).json()
    ids |= {"memory_id": memory["id"], "position": 0}
    before = tenant.get("conversations"), tenant.messages(), tenant.counters()
    tried = 0
    for path, methods in gateway.admin.get("/schema/openapi.json").json()["paths"].items():
        if not path.startswith("/v1/") or path.startswith("/v1/models"):
            continue
        if "X-Tags" in str(methods):  # a model call, which the next test covers
            continue
        for method in methods:
            body = {"items": [U()]} if path.endswith("items") else {"title": "mine"}
            body = {"position": 0} if path.endswith("rewind") else body
            body = {"text": "mine"} if "memories" in path else body
            reply = tenant.http.request(
                method,
                path.format(**ids),
                json=body if method == "post" and "{" in path else None,
                headers={header: "bob"},
            )
            assert reply.status_code in ((403, 404) if "{" in path else (200,)), (method, path)
            assert "{" in path or not re.search(r'secret|"ann"', reply.text), (method, path)
            tried += 1
    assert tried >= 17
    anns = tenant.get("conversations", user="ann")["data"]
    assert (anns, tenant.messages(), tenant.counters()) == (before[0]["data"], *before[1:])
    assert tenant.sdk.responses.retrieve(response.id).id == response.id
    assert tenant.http.delete("/v1/users/ann", headers={header: "ann"}).json()["conversations"] == 2


CLAIMS = {
    "header": ("chat/completions", {}, {"x-conversation-id": CYS}),
    "front end": ("chat/completions", {}, {"x-openwebui-chat-id": CYS}),
    "metadata": ("chat/completions", {"metadata": {"conversation_id": CYS}}, {}),
    "responses": ("responses", {"conversation": CYS}, {}),
    "responses, as an object": ("responses", {"conversation": {"id": CYS}}, {}),
    "creating": ("conversations", {"id": CYS}, {}),
}


@pytest.mark.parametrize("claim", CLAIMS)
@pytest.mark.parametrize("bob", [({}, BOB), ({"user": "bob"}, {})])
def test_a_conversation_named_after_a_user_cannot_be_claimed(new_tenant, claim, bob):
    tenant = new_tenant(history={"conversation_from_user": True})
    path, body, headers = CLAIMS[claim]
    turn = {"model": "m"} | ({"input": "U"} if path == "responses" else {"messages": [U()]})
    reply = tenant.http.post(f"/v1/{path}", json=turn | body | bob[0], headers=headers | bob[1])
    assert reply.status_code == 404
    tenant.chat("mine", id=None, user="cy")
    assert (tenant.conversation(CYS)["user"], tenant.texts(CYS)) == ("cy", ["mine", "A1"])


def test_a_conversation_is_not_made_for_or_given_to_another_user(tenant):
    def post(path, **body):
        return tenant.http.post(f"/v1/conversations{path}", json=body, headers=BOB).status_code

    assert post("", id="c", user="ann") == 403
    assert post("", id="c", user="bob") == 200
    assert [post("/c", user=user) for user in ("ann", None, "", "bob")] == [403, 403, 403, 200]
    assert tenant.http.post("/v1/conversations/c", json={"user": "ann"}).json()["user"] == "ann"


def test_the_header_outranks_the_bodys_user(tenant):
    tenant.chat("secret", id="anns", headers=ANN)
    assert tenant.post("U", id="anns", headers=BOB, user="ann").status_code == 404
    tenant.chat("U", headers=BOB, user="ann", safety_identifier="ann")
    assert (tenant.conversation()["user"], tenant.ledger()[-1]["user"]) == ("bob", "bob")


def test_usage_is_the_users_own(tenant):
    for headers in (ANN, ANN, BOB):
        tenant.chat("U", id=None, headers=headers)

    def get(path, **params):
        return tenant.http.get(f"/v1/{path}", params=params, headers=BOB)

    assert get("usage").json()["totals"]["requests"] == 1
    assert [row["user"] for row in get("usage", group_by="user").json()["data"]] == ["bob"]
    assert [call["user"] for call in get("usage/calls").json()["data"]] == ["bob"]
    refused = [get(path, user="ann") for path in ("usage", "usage/calls", "conversations")]
    assert [row["requests"] for row in get("usage", group_by="model").json()["data"]] == [1]
    for reply in refused:
        assert (reply.status_code, reply.json()["error"]["param"]) == (400, "user")
