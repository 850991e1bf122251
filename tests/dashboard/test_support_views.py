"""Finding and changing conversations, and looking after an end user, in headless Chromium."""

import json

from playwright.sync_api import expect

from tests.support.browser import ONE_DOLLAR, rows
from tests.support.provider import Plan
from tests.support.servers import ADMIN_KEY, eventually
from tests.support.tenant import A, Tenant, U, words


def test_long_lists_come_in_pages_and_can_be_filtered(visit, tenant):
    for number in range(27):
        items = [U(f"U{n}") for n in range(60)] if number == 0 else []
        created = {"id": f"c{number}", "user": f"u{number % 9}", "items": items}
        tenant.http.post("/v1/conversations", json=created).raise_for_status()
    tenant.http.post("/v1/conversations/c0", json={"status": "archived"}).raise_for_status()
    tab = visit(tenant.key)
    tab.open("conversations")
    expect(rows(tab.page)).to_have_count(25)
    tab.button("Show more").click()
    expect(rows(tab.page)).to_have_count(27)
    rows(tab.page).last.get_by_role("link").first.click()
    expect(tab.card("Transcript")).to_be_visible()
    tab.page.go_back()
    expect(rows(tab.page)).to_have_count(27)
    expect(rows(tab.page).last).to_be_in_viewport()
    tab.page.get_by_label("End user").fill(" u0 ")
    tab.button("Filter").click()
    expect(rows(tab.page)).to_contain_text(["c18", "c9", "c0"])
    tab.page.get_by_label("Status").select_option("archived")
    tab.button("Filter").click()
    expect(rows(tab.page)).to_have_count(1)
    tab.page.get_by_label("Conversation id").fill(" c0 ")
    tab.button("Open").click()
    tab.button("Show later messages").click()
    expect(tab.page.locator(".message .text")).to_have_text([f"U{n}" for n in range(60)])


def test_rename_archive_restore_and_delete(visit, tenant):
    tenant.post("U1")
    tab = visit(tenant.key)
    tab.open("conversation", id="c")
    tab.button("Rename").click()
    tab.dialog.get_by_label("Title").fill(" Kettles ")
    tab.confirm("Save")
    expect(tab.page.locator("h1")).to_have_text("Kettles")
    for action, done, status in (("Archive", "Archived.", 409), ("Restore", "Restored.", 200)):
        tab.button(action).click()
        tab.confirm(action)
        expect(tab.notice).to_have_text(done)
        assert tenant.post("U2").status_code == status
    tab.button("Delete").click()
    tab.page.keyboard.press("Enter")
    expect(tab.dialog).to_have_count(0)
    assert tenant.conversation()["title"] == "Kettles"
    tab.button("Delete").click()
    tab.confirm("Delete")
    expect(tab.page.locator("main")).to_contain_text("No conversations yet")
    assert tenant.get("conversations")["total"] == 0


def test_an_end_users_page_has_their_spend_and_credit_and_erases_them(visit, tenant, provider):
    provider.then(ONE_DOLLAR)
    tenant.post("Ann's question", user="ann")
    tenant.post("Bob's question", user="bob", id="other")
    tab = visit(ADMIN_KEY)
    tab.open("conversation", tenant=tenant.id, id="c")
    tab.page.get_by_role("link", name="ann", exact=True).click()
    expect(rows(tab.card("Conversations (1)"))).to_contain_text(["Ann's question"])
    tab.button("Add credit").click()
    tab.dialog.get_by_label("Amount").fill("2.5")
    tab.confirm("Add")
    expect(tab.card("Balance")).to_contain_text("$2.50")
    tab.button("Erase end user").click()
    tab.confirm("Erase")
    expect(tab.card("Conversations (0)")).to_be_visible()
    expect(tab.card("In all")).to_contain_text("$1.00")
    assert [each["user"] for each in tenant.get("conversations")["data"]] == ["bob"]


def test_memories_link_their_sources_and_are_added_corrected_and_deleted(
    visit, new_tenant, provider
):
    def remembered():
        return [memory["text"] for memory in tenant.get("users/ann/memories")["data"]]

    tenant = new_tenant(history={"memory_tokens": 200, "memory_idle_s": 0.001})
    written = {"memories": [{"text": "Has a cat.", "sources": [1], "replaces": 0}]}
    provider.then("A1", Plan(json.dumps(written)))
    tenant.post("I have a cat.", user="ann")
    eventually(remembered)
    tab = visit(tenant.key)
    tab.open("user", user="ann")
    tab.card("Memories").get_by_role("link", name="c #1").click()
    expect(tab.page.locator(".target")).to_contain_text("I have a cat.")
    tab.page.get_by_role("link", name="The end user's memories").click()
    tab.card("Memories").get_by_role("button", name="Delete").click()
    tab.confirm("Delete")
    expect(tab.card("Memories")).to_contain_text("None.")
    for action, text in (("Add a memory", "Lives in Seoul."), ("Correct", "Lives in <b>Busan.")):
        tab.button(action).click()
        tab.dialog.get_by_role("textbox").fill(text)
        tab.confirm("Save")
        expect(tab.card("Memories")).to_contain_text(f"{text}Added by hand")
        assert remembered() == [text]


def test_a_search_lands_on_the_marked_message_and_lists_sort(
    visit, new_gateway, own_redis, provider, tmp_path
):
    gateway = new_gateway(archive={"url": f"sqlite:///{tmp_path}/archive.db"})
    tenant = Tenant(gateway, own_redis.client)
    filler = [each for n in range(40) for each in (U(f"Q{n}"), A(f"R{n}"))]
    provider.then("A1", ONE_DOLLAR)
    tenant.post(*filler, f"{words(2000)} A Refund\n(in full) is due. {words(900)}", id="found")
    tenant.post("U1", id="dear")
    tenant.post("U1", id="new")
    tenant.post("U2", id="found")
    eventually(lambda: tenant.get("conversations", q="refund")["data"])
    eventually(lambda: len(tenant.get("conversations", sort="cost")["data"]) == 3)
    tab = visit(tenant.key, at=gateway)
    tab.open("conversations")
    for sort, ids in (("Cost", "dear found new"), ("Last activity", "found new dear")):
        tab.page.get_by_label("Sort by").select_option(label=sort)
        tab.button("Filter").click()
        expect(rows(tab.page).locator(".note")).to_have_text(ids.split())
    tab.page.get_by_label("Phrase").fill("  refund  (in ")
    tab.button("Filter").click()
    expect(rows(tab.page).locator("mark")).to_have_text(["Refund (in"])
    rows(tab.page).get_by_role("link").click()
    expect(tab.page.locator("#message-81.target mark")).to_be_in_viewport()


def test_a_search_without_the_archive_says_why(visit, tenant):
    tab = visit(tenant.key)
    tab.open("conversations", q="refund")
    expect(tab.page.get_by_role("alert")).to_contain_text("“Phrase”: searching needs the archive")
    expect(tab.page.get_by_label("Phrase")).to_have_value("refund")
