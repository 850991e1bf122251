"""The routes under /v1/files, with both SDKs."""

import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import anthropic
import httpx
import openai
import pytest

from tests.files.using import (
    PDF,
    as_user,
    begun_upload,
    file_keys,
    ids_of,
    post_file,
    refusal,
    upload,
)
from tests.support.formats import claude_sdk
from tests.support.servers import eventually
from tests.support.tenant import Tenant


def test_openais_sdk_uploads_lists_reads_and_deletes(tenant, provider):
    content = random.Random(1).randbytes(1_500_000)
    file = upload(tenant, "naïve.png", content, "vision")
    stored = provider.storage.files[file.id]
    assert (stored.content, stored.purpose, stored.mime_type) == (content, "vision", "image/png")
    assert (file.filename, file.bytes, file.expires_at) == ("naïve.png", len(content), None)
    openai.types.FileObject.model_validate(file.to_dict(), strict=True)
    assert abs(file.created_at - time.time()) < 60
    assert tenant.sdk.files.wait_for_processing(file.id) == file
    assert list(tenant.sdk.files.list()) == [file]
    assert tenant.sdk.files.content(file.id).read() == content
    assert tenant.sdk.files.delete(file.id).deleted
    assert (provider.storage.files, ids_of(tenant), file_keys(tenant)) == ({}, [], [])
    with pytest.raises(openai.NotFoundError):
        tenant.sdk.files.retrieve(file.id)


@pytest.mark.parametrize("is_beta", [False, True])
def test_anthropics_sdk_does_the_same(tenant, provider, is_beta):
    files = claude_sdk(tenant).beta.files if is_beta else claude_sdk(tenant).files
    made = [files.upload(file=(f"{n}.pdf", PDF), expires_in_seconds=80 * 86_400) for n in range(5)]
    file, stored = made[0], provider.storage.files[made[0].id]
    assert stored.account.startswith("/anthropic ")
    assert (file.size_bytes, file.mime_type, file.downloadable) == (
        len(PDF),
        stored.mime_type,
        False,
    )
    assert file.expires_at.timestamp() == stored.expires_at
    assert files.retrieve_metadata(file.id) == file
    assert list(files.list(limit=2)) == made[::-1]
    assert list(files.list(ids=[file.id, "file_other"])) == [file]
    with pytest.raises(anthropic.BadRequestError, match="Not allowed to download"):
        files.download(file.id)
    assert files.delete(file.id).type == "file_deleted"
    with pytest.raises(anthropic.NotFoundError) as raised:
        files.retrieve_metadata(file.id)
    assert raised.value.body["error"]["type"] == "not_found_error"


def test_each_sdk_can_upload_to_the_other_api(new_tenant, provider):
    hour = {"anchor": "created_at", "seconds": 3600}
    file = upload(new_tenant(models=["claude"]), expires_after=hour)
    assert (file.purpose, file.expires_at) == (
        "user_data",
        provider.storage.files[file.id].expires_at,
    )
    assert provider.storage.files[file.id].is_anthropics
    files = claude_sdk(new_tenant(models=["m"])).files
    picture = files.upload(file=("a.png", b"PNG"), expires_in_seconds=80 * 86_400)
    assert provider.storage.files[picture.id].purpose == "vision"
    assert round((picture.expires_at - picture.created_at).total_seconds() / 86_400) == 80


def test_the_list_pages_in_both_orders_and_by_purpose(tenant):
    made = [upload(tenant, "a.jsonl", purpose=("batch", "evals")[n % 2]).id for n in range(7)]
    assert ids_of(tenant, limit=2) == made[::-1]
    assert ids_of(tenant, limit=3, order="asc") == made
    assert ids_of(tenant, limit=2, purpose="batch") == made[::-2]
    assert tenant.get("files")["used"] == {"files": 7, "bytes": 7 * len(PDF)}
    for query, status in [("after=file-none", 404), ("limit=10001", 400), ("page=x", 400)]:
        assert tenant.http.get(f"/v1/files?{query}").status_code == status
    for file in tenant.sdk.files.list(limit=2):  # each next page follows a deleted file
        tenant.sdk.files.delete(file.id)
    assert ids_of(tenant) == []


def test_another_tenants_or_end_users_file_is_not_found(new_tenant, provider):
    tenant, other = new_tenant(), new_tenant()
    anns, shared = (upload(tenant, purpose="evals", user=user) for user in ("ann", ""))
    provider.storage.requests.clear()
    for who, user, file in [(other, "", anns), (tenant, "bob", anns), (tenant, "bob", shared)]:
        for method, path in [("GET", ""), ("GET", "/content"), ("DELETE", "")]:
            reply = who.http.request(method, f"/v1/files/{file.id}{path}", headers=as_user(user))
            assert refusal(reply) == (404, "file_not_found")
        assert ids_of(who, user) == []
        assert who.http.get(f"/v1/files?ids={file.id}", headers=as_user(user)).json()["data"] == []
    assert provider.storage.requests == []
    assert (ids_of(tenant), ids_of(tenant, "ann")) == ([shared.id, anns.id], [anns.id])
    assert "used" not in tenant.http.get("/v1/files", headers=as_user("ann")).json()


def test_a_browser_only_saves_the_content(tenant):
    page = ('x";\r\n.html', b"<script>alert(1)</script>", "text/html")
    file = tenant.sdk.files.create(file=page, purpose="evals")
    headers = tenant.http.get(f"/v1/files/{file.id}/content").headers
    assert headers["content-type"] == "application/octet-stream"
    assert headers["content-disposition"].startswith("attachment; filename*=UTF-8''x%")
    assert (headers["x-content-type-options"], headers["content-security-policy"]) == (
        "nosniff", "sandbox; default-src 'none'",
    )  # fmt: skip


def test_a_download_that_breaks_off_does_not_look_whole(tenant, provider):
    file = upload(tenant, content=bytes(1_000_000), purpose="evals")
    provider.storage.breaks_downloads = True
    with pytest.raises(httpx.TransportError):
        tenant.http.get(f"/v1/files/{file.id}/content")


@pytest.mark.parametrize(
    ("fields", "status", "said"),
    [
        ({"purpose": ""}, 400, "purpose: is required"),
        ({"purpose": ["batch", "evals"]}, 400, "purpose: must be one value"),
        ({"purpose": "storage"}, 400, "'storage' is not one of"),
        ({"purpose": "batch"}, 400, "Must be .jsonl"),
        ({"content": b""}, 400, "File is empty"),
        ({"content": bytes(3 * 2**20)}, 413, "larger than 2"),
        ({"expires_after[seconds]": "3600"}, 400, "expires_after: needs"),
        ({"expires_after[seconds]": "9", "expires_after[anchor]": "created_at"}, 400, "from 3600"),
        ({"model": "unknown"}, 404, "does not exist"),
        ({"model": "echo"}, 400, "No upstream of this model"),
        ({"model": "claude", "purpose": "batch"}, 400, "stores batch files"),
        ({"workspace_id": "wrkspc_1"}, 400, "cannot be sent with an upload"),
        ({"colour": "red"}, 400, "'colour' was unexpected"),
        ({"colour": "red", "model": "claude"}, 400, "cannot be translated"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_upload_is_refused_and_leaves_nothing(tenant, provider, fields, status, said):
    reply = post_file(tenant, **fields)
    assert (reply.status_code, said in reply.text) == (status, True), reply.text
    assert (provider.storage.files, file_keys(tenant)) == ({}, [])


def test_an_upload_needs_a_form_with_one_file(tenant):
    assert refusal(tenant.http.post("/v1/files", json={})) == (400, "invalid_form")
    twice = tenant.http.post("/v1/files", files=[("file", ("a", b"1")), ("file", ("b", b"2"))])
    assert "exactly one file" in twice.text


def test_a_providers_refusals_are_told_as_they_are_meant(tenant, provider):
    provider.storage.most_bytes = 5
    assert refusal(post_file(tenant)) == (413, "file_too_large")
    provider.storage.failing["POST"] = 401
    assert refusal(post_file(tenant)) == (502, "upstream_auth_failed")
    provider.missing = ["files"]
    assert refusal(post_file(tenant)) == (400, "upstream_route_not_found")
    assert file_keys(tenant) == []


def test_an_upload_that_is_cut_off_reaches_nobody(tenant, provider):
    begun_upload(tenant, 900_000)[0].close()
    whole = upload(tenant)
    assert (ids_of(tenant), len(provider.storage.requests)) == ([whole.id], 1)


def test_a_tenants_uploads_in_progress_take_a_bounded_part_of_the_disk(new_tenant, stack):
    tenant, other, content = new_tenant(), new_tenant(), bytes(1_000_000)
    begun = [stack.enter_context(begun_upload(tenant, 2**21)[0]) for _ in range(4)]
    assert refusal(post_file(tenant, content)) == (503, "overloaded")
    assert post_file(other, content).is_success
    begun[0].close()
    eventually(lambda: post_file(tenant, content).is_success)


@pytest.mark.parametrize("quota", [{"max_files": 3}, {"max_files_mb": 3.5 * len(PDF) / 2**20}])
def test_a_quota_holds_while_uploads_run_at_once(new_tenant, provider, quota):
    tenant, provider.storage.gate = new_tenant(**quota), threading.Event()
    with ThreadPoolExecutor(10) as pool:
        replies = [pool.submit(post_file, tenant) for _ in range(10)]
        eventually(lambda: sum(reply.done() for reply in replies) == 7)
        provider.storage.gate.set()
    refused = [reply.result() for reply in replies if not reply.result().is_success]
    assert list(map(refusal, refused)) == [(400, "file_quota_exceeded")] * 7
    assert next(iter(quota)) in refused[0].text
    assert len(provider.storage.files) == 3
    tenant.sdk.files.delete(ids_of(tenant)[0])
    assert [post_file(tenant).status_code for _ in range(2)] == [200, 400]


def test_the_upstream_is_the_only_one_or_is_chosen(new_gateway, own_redis, provider):
    def place_of(tenant, **fields):
        id_ = post_file(tenant, **fields).raise_for_status().json()["id"]
        return tenant.gateway.admin.get(f"{tenant.admin_path}/files/{id_}").json()["upstream"]

    tenant = Tenant(new_gateway(), own_redis.client)
    unclear = post_file(tenant)
    assert refusal(unclear) == (400, "file_upstream_unclear")
    assert all(word in unclear.text for word in ("main, second", "files.upstreams"))
    assert place_of(tenant, model="elsewhere") == "second"
    tenant.change(models=["gpt-4o*", "echo"])
    assert place_of(tenant) == "main"
    tenant.change(models=None, file_upstreams=["unknown", "second"])
    assert (place_of(tenant), place_of(tenant, model="m")) == ("second", "main")


def test_a_tenant_that_may_name_no_id_uploads_only_batches(new_tenant):
    tenant = new_tenant(provider_ids=False)
    assert refusal(post_file(tenant)) == (400, "provider_id_refused")
    assert post_file(tenant, name="a.jsonl", purpose="batch").is_success


def test_a_key_needs_the_scope(tenant):
    for scope, status in [("models", 403), ("files", 200)]:
        http = tenant.gateway.http(tenant.new_key(scopes=[scope])["key"])
        assert http.get("/v1/files").status_code == status
