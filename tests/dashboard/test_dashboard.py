"""The dashboard, driven in headless Chromium."""

import csv
import re
from datetime import date, timedelta
from urllib.parse import quote

import pytest
from playwright.sync_api import Error as BrowserError
from playwright.sync_api import expect

from tests.support.browser import CHROMIUM, PHONE, Dashboard, chromium
from tests.support.provider import Plan, chat_usage
from tests.support.servers import ADMIN_KEY, eventually
from tests.support.tenant import S, U, words

HOSTILE = '<img src=x onerror="document.title=1"><b>&amp;</b>'
ONE_DOLLAR = Plan(usage=chat_usage(250_000, 50_000))


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        pytest.skip("The dashboard's tests need `chromium` on the PATH.")
    expect.set_options(timeout=30_000)
    with chromium() as running:
        yield running


@pytest.fixture
def visit(browser, gateway, stack):
    """Opens a tab and signs in. A script error or a breach of the policy fails the test."""
    tabs = []

    def open_tab(key, at=gateway, **options):
        tabs.append(stack.enter_context(Dashboard(browser, at, **options)))
        return tabs[-1].sign_in(key) if key else tabs[-1]

    yield open_tab
    assert [fault for tab in tabs for fault in tab.faults] == []


def rows(place):
    return place.locator("tbody tr")


def test_spend_against_the_budget_and_broken_down(visit, new_tenant, provider):
    tenant = new_tenant(limits={"usd_per_day": 4, "usd_per_month": 100})
    cached = chat_usage(1_000_000, 30_000, prompt_tokens_details={"cached_tokens": 1_000_000})
    provider.then(ONE_DOLLAR, Plan(usage=cached))
    tenant.post("U1", user="ann")
    tenant.post("U1", user="bob", id="other", model="elsewhere")
    tab = visit(tenant.new_key(name="app", limits={"usd_total": 7})["key"])
    expect(tab.card("Today")).to_contain_text("$1.50$2.50 left of $4.00")
    expect(tab.card("Today").get_by_role("meter")).to_have_attribute("aria-valuenow", "38")
    expect(tab.card("This month")).to_contain_text("$98.50 left of $100.00")
    expect(tab.card("This key in all")).to_contain_text("$7.00 left")
    expect(tab.card("Cache hit rate")).to_contain_text("80%")
    expect(rows(tab.card("By model"))).to_have_text(["m1$1.00", "elsewhere1$0.50"])
    expect(rows(tab.card("By end user"))).to_have_text(["ann1$1.00", "bob1$0.50"])
    expect(rows(tab.card("By key"))).to_have_text([re.compile(r"key_\w+2\$1\.50")])
    expect(rows(tab.card("Recent calls"))).to_contain_text(["$0.500000", "$1.000000"])


def test_unpriced_and_estimated_calls_are_owned_up_to(visit, tenant, provider):
    provider.then(Plan(usage=False))
    tenant.post("U1")
    tenant.post("U2", model="unpriced")
    tab = visit(tenant.key)
    expect(tab.page.locator(".caveat")).to_contain_text(
        re.compile("leaves out 1 call .* estimated for 1 call")
    )
    expect(rows(tab.card("By model")).last).to_have_text("unpriced1unpriced")


def test_date_range_and_csv(visit, tenant, provider):
    provider.then(ONE_DOLLAR)
    tenant.post("U1", user="ann")
    today = date.fromisoformat(tenant.get("usage")["today"])
    tab = visit(tenant.key, timezone_id="America/Los_Angeles")
    tab.page.get_by_role("link", name="7 days").click()
    expect(tab.page.get_by_label("From")).to_have_value(str(today - timedelta(6)))
    expect(tab.page.locator(".bar")).to_have_count(7)
    expect(tab.page.locator(".readout")).to_contain_text(f"{today:%b} {today.day}: $1.00")
    with tab.page.expect_download() as download:
        tab.button("Download CSV by end user").click()
    assert download.value.suggested_filename == f"usage-{today - timedelta(6)}-{today}-by-user.csv"
    [row] = csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines())
    assert (row["user"], row["cost_usd"]) == ("ann", "1.000000000")

    tab.page.get_by_label("From").fill(str(today.replace(year=today.year - 1, day=1)))
    tab.button("Apply").click()
    expect(tab.page.locator(".bar")).to_have_count(13)
    tab.page.get_by_role("link", name="Last month").click()
    expect(tab.page.get_by_text("No calls on these days")).to_be_visible()
    tab.open("spend", start=today, end=today - timedelta(1))
    expect(tab.page.get_by_role("alert")).to_contain_text("on or after start")
    assert not [url for url in [*tab.requests, tab.page.url] if tenant.key in url]
    assert tab.context.cookies() == []


@pytest.fixture
def summarised(new_tenant, provider):
    """A tenant whose conversation has a cut, and a summary that cost a dollar."""
    history = {"strategy": "summary", "summary_model": "summariser"}
    tenant = new_tenant(history=history | {"max_tokens": 400, "recall_tokens": 100})
    summary = Plan("They spoke of a kettle.", usage=ONE_DOLLAR.usage)
    provider.rule = lambda body: summary if body["model"] == "summariser" else None
    tenant.post(S("Be brief."), "My locker code is 4471.")
    while not tenant.conversation()["cut"]:
        tenant.post(words(40))
    eventually(lambda: tenant.conversation()["summarised"] == tenant.conversation()["cut"])
    return tenant


def test_a_negative_saving_is_shown_and_explained(visit, summarised):
    totals = summarised.get("usage")["totals"]
    assert totals["saved_nano_usd"] < 0
    tab = visit(summarised.key)
    loss = f"-${-totals['saved_nano_usd'] / 1e9:.2f}"
    expect(tab.card("Saved by trimming")).to_contain_text(f"{loss}estimateIt cost more")
    tab.button("Method").click()
    expect(tab.page.get_by_role("dialog")).to_contain_text(re.compile("warm cache.*Summary calls"))


def test_the_transcript_shows_the_cut_the_summary_and_recall(visit, summarised):
    cut, stored = summarised.conversation()["cut"], summarised.messages()
    tab = visit(summarised.key)
    tab.page.get_by_role("link", name="Conversations").click()
    tab.page.get_by_role("link", name="My locker code").click()
    expect(tab.card("What the model sees next")).to_contain_text(f"{cut} messages in the summary")
    expect(tab.page.locator(".insert .text")).to_have_text(["Be brief.", "They spoke of a kettle."])
    tab.button("Show earlier messages").click()
    expect(tab.page.locator(".behind .text")).to_have_text([m["text"] for m in stored[:cut]])
    sent = tab.page.locator(".cut ~ .messages .message")
    expect(sent.locator(".text")).to_have_text([m["text"] for m in stored[cut:]])
    reply = stored[-1]
    expect(sent.last).to_contain_text(f"{reply['tokens']} tokens · ${reply['cost_usd'][:-3]}")
    tab.page.get_by_label("Question", exact=True).fill("What is my locker code?")
    tab.button("Preview").click()
    expect(tab.card("Try a question")).to_contain_text("4471")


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
    tab.page.get_by_role("link", name="u0").first.click()
    expect(rows(tab.page)).to_contain_text(["c18", "c9", "c0"])
    tab.page.get_by_label("Status").select_option("archived")
    tab.button("Filter").click()
    expect(rows(tab.page)).to_have_count(1)
    tab.page.get_by_label("Conversation id").fill("c0")
    tab.button("Open").click()
    tab.button("Show later messages").click()
    expect(tab.page.locator(".message .text")).to_have_text([f"U{n}" for n in range(60)])


def test_replaced_messages_long_texts_and_images(visit, tenant):
    image = {"type": "image_url", "image_url": {"url": f"{tenant.gateway.url}/never.png"}}
    tenant.post(U([{"type": "text", "text": words(400) + " end"}, image]))
    first = [each["message"] for each in tenant.messages()]
    tenant.post("First try")
    tenant.post(*first, "Second try", mode="replace")
    tab = visit(tenant.key)
    tab.open("conversation", id="c")
    expect(tab.card("Replaced by edits").locator(".text")).to_have_text(["First try", "A2"])
    opening = tab.card("Transcript").locator(".message").first
    expect(opening).to_contain_text("image_url")
    expect(opening).not_to_contain_text("word end")
    tab.button("Show all").click()
    expect(opening).to_contain_text("word end")
    assert not [url for url in tab.requests if "never.png" in url]


def test_hostile_text_stays_text(visit, new_tenant, provider):
    tenant, id_ = new_tenant(name=HOSTILE), f"{HOSTILE}/../?a=%41#+ 한"
    tenant.new_key(name=HOSTILE)
    provider.then(HOSTILE)
    tenant.post(S(HOSTILE), HOSTILE, id=id_, user=HOSTILE).raise_for_status()
    path = f"/v1/conversations/{quote(id_, safe='')}"
    tenant.http.post(path, json={"metadata": {HOSTILE: HOSTILE}}).raise_for_status()
    tab = visit(ADMIN_KEY)

    def shows_it(times):
        expect(tab.page.locator("main").get_by_text(HOSTILE)).to_have_count(times)
        expect(tab.page.locator("main img, main b")).to_have_count(0)

    tab.page.get_by_label("Find a tenant").fill(tenant.id)
    shows_it(1)
    for view, times in (("settings", 1), ("spend", 3), ("conversations", 3)):
        tab.open(view, tenant=tenant.id)
        shows_it(times)
    rows(tab.page).get_by_role("link").first.click()
    shows_it(8)  # title, id, three messages, end user, and the metadata's name and value
    tab.open("conversation", tenant=tenant.id, id=HOSTILE)
    shows_it(1)  # in the error
    tab.open("conversation", tenant=tenant.id, id="..")
    expect(tab.page.get_by_role("alert")).to_contain_text("cannot open")


def test_the_policy_refuses_markup_and_inline_code(visit, gateway):
    tab = visit(ADMIN_KEY)
    assert all(url.startswith(f"{gateway.url}/") for url in tab.requests)
    assert tab.faults == []
    for statement in (
        "document.body.innerHTML = '<b>x</b>'",
        "document.createElement('script').text = 'x'",
    ):
        with pytest.raises(BrowserError, match="Trusted"):
            tab.page.evaluate(f"() => {{ {statement} }}")
    tab.page.evaluate("document.body.setAttribute('style', 'display: none')")
    expect(tab.page.locator("body")).to_be_visible()
    tab.faults.clear()


@pytest.mark.parametrize(
    "name",
    [
        "../app.py",
        "shell/../main.js",
        "shell/..%2F..%2Fapp.py",
        "%2E%2E/dashboard/main.js",
        "shell",
        "main.js%00",
    ],
)
def test_only_a_files_own_name_reaches_it(gateway, name):
    def status(path):  # the client would resolve the dots itself
        target = {"target": f"/dashboard/{path}".encode()}
        return gateway.admin.get("/", extensions=target).status_code

    assert (status("shell/api.js"), status(name)) == (200, 404)


def test_the_files_need_no_key_and_other_sites_get_nothing(gateway):
    stranger = gateway.http(None)
    policy = stranger.get("/dashboard").headers["content-security-policy"]
    assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy
    assert "unsafe" not in policy
    assert stranger.get("/dashboard/..%2Fapp.py").status_code == 404
    origin = {"origin": "https://elsewhere.example"}
    assert stranger.post("/admin/tenants", json={"id": "x"}, headers=origin).status_code == 401
    asking = origin | {"access-control-request-method": "POST"}
    preflight = stranger.options("/admin/tenants", headers=asking)
    assert "access-control-allow-origin" not in preflight.headers


def test_a_tenant_sees_only_its_own(visit, tenant, new_tenant):
    other = new_tenant()
    other.post("Their secret", id="theirs")
    tenant.post("Our question")
    tab = visit(tenant.key)
    for view in ("tenants", "settings", "spend", "conversations", "conversation"):
        tab.open(view, tenant=other.id, id="theirs")
        text = tab.page.inner_text("body")
        assert tenant.id in text and other.id not in text and "Their secret" not in text
    expect(tab.page.get_by_role("heading", level=1)).to_have_text("Not found")
    assert not [url for url in tab.requests if "/admin" in url]

    # A tab that claims to be the admin's is refused by the API, and signed out.
    claim = "key => sessionStorage.setItem('turnkeep.session', JSON.stringify({ key }))"
    tab.page.evaluate(claim, tenant.key)
    tab.open("conversations", tenant=other.id)
    expect(tab.page.get_by_label("API key")).to_be_visible()


def test_hidden_costs_leave_tokens(visit, new_tenant, provider):
    tenant = new_tenant(show_cost=False, limits={"usd_per_day": 5})
    provider.then(ONE_DOLLAR)
    tenant.post("U1")
    tab = visit(tenant.key)
    expect(tab.card("Today")).to_contain_text("300K")
    for view, proof in (("spend", "300K"), ("conversations", "300K"), ("conversation", "300,000")):
        tab.open(view, id="c")
        text = tab.page.inner_text("main")
        assert proof in text and not re.search(r"\$|NaN|undefined|Cost|Spend", text)
    admin = visit(ADMIN_KEY)
    admin.open("spend", tenant=tenant.id)
    expect(admin.card("Today")).to_contain_text("$1.00")


def test_the_admin_makes_a_tenant_sets_limits_and_manages_keys(visit, gateway, tenant):
    tab, id_ = visit(ADMIN_KEY), f"{tenant.id}new"
    dialog = tab.page.get_by_role("dialog")
    tab.button("New tenant").click()
    dialog.get_by_label("Id", exact=True).fill(tenant.id)
    tab.button("Create").click()
    expect(dialog.get_by_role("alert")).to_contain_text("exists already")
    dialog.get_by_label("Id", exact=True).fill(id_)
    dialog.get_by_label("USD a day").fill("2.5")
    tab.button("Create").click()

    whole = tab.page.get_by_role("group", name="The whole tenant")
    expect(whole.get_by_label("USD a day")).to_have_value("2.5")
    whole.get_by_label("USD a day").fill("")
    whole.get_by_label("USD a month").fill("0.1")
    tab.page.get_by_role("group", name="Each end user").get_by_label("Requests a").fill("6")
    tab.page.get_by_label("Allowed models").fill("gpt-*, m")
    tab.page.get_by_label("Show dollar figures").uncheck()
    tab.button("Save").click()
    expect(tab.page.get_by_role("status")).to_have_text("Saved.")
    saved = gateway.admin.get(f"/admin/tenants/{id_}").json()
    assert saved["limits"] == {"usd_per_month": 0.1}
    assert saved["user_limits"] == {"requests_per_minute": 6}
    assert (saved["models"], saved["show_cost"]) == (["gpt-*", "m"], False)

    tab.button("Issue a key").click()
    dialog.get_by_label("Name").fill("web")
    dialog.get_by_label("Expires").fill("2099-01-01T00:00")
    tab.button("Issue").click()
    secret = tab.page.get_by_label("New key").input_value()
    tab.button("Done").click()
    tab.button("Edit").click()
    dialog.get_by_label("Tokens a minute").fill("9000")
    dialog.get_by_role("button", name="Save").click()
    expect(rows(tab.card("Keys"))).to_contain_text([re.compile("web.*9,000 tokens a minute.*2099")])
    assert secret not in tab.page.content()

    customer = visit(secret)
    tab.button("Revoke").click()
    dialog.get_by_role("button", name="Revoke").click()
    expect(tab.card("Keys")).to_contain_text("No keys yet")
    customer.open("conversations")
    expect(customer.page.get_by_label("API key")).to_be_visible()


def test_what_the_config_file_owns_cannot_be_changed(visit, new_gateway):
    tab = visit(ADMIN_KEY, at=new_gateway(tenants={"fixed": {"keys": ["key-from-the-config"]}}))
    tab.open("settings", tenant="fixed")
    expect(tab.button("Save")).to_be_disabled()
    expect(tab.card("Keys")).to_contain_text("config file")
    expect(tab.button("Revoke")).to_have_count(0)


def test_a_deleted_tenant_keeps_its_spend(visit, gateway, tenant, provider):
    provider.then(ONE_DOLLAR)
    tenant.post("U1")
    gateway.admin.delete(tenant.admin_path).raise_for_status()
    tab = visit(ADMIN_KEY)
    tab.page.get_by_label("Find a tenant").fill(tenant.id)
    expect(rows(tab.page)).to_contain_text([re.compile(r"deleted.*\$1\.00")])
    tab.page.get_by_role("link", name=tenant.id).click()
    expect(tab.card("This month")).to_contain_text("$1.00")


def test_signing_in_and_out(visit, tenant):
    tab = visit(None)
    tab.page.get_by_label("API key").fill("wrong")
    tab.button("Sign in").click()
    expect(tab.page.get_by_role("alert")).to_contain_text("key")
    tab.sign_in(tenant.key).page.reload()
    expect(tab.page.locator("pre")).to_contain_text(f"curl {tenant.gateway.url}/v1/chat")
    tab.button("Sign out").click()
    expect(tab.page.get_by_label("API key")).to_be_focused()
    assert tab.page.evaluate("sessionStorage.length + localStorage.length") == 0


def test_by_keyboard(visit, tenant, provider):
    provider.then(ONE_DOLLAR)
    tenant.post("U1")
    tab = visit(tenant.key)

    def tab_to(target, key):
        for _ in range(40):
            tab.page.keyboard.press(key)
            if target.evaluate("element => element === document.activeElement"):
                return
        pytest.fail(f"{key} never reached {target}.")

    tab_to(tab.page.locator(".plot"), "Tab")
    tab.page.keyboard.press("ArrowLeft")
    expect(tab.page.locator(".readout")).to_have_text(re.compile(r"^\w+ \d+: \$1.00, 1 call"))
    tab_to(tab.page.get_by_role("link", name="Conversations"), "Shift+Tab")
    tab.page.keyboard.press("Enter")
    expect(tab.page.get_by_role("heading", name="Conversations")).to_be_focused()


def test_no_view_is_wider_than_a_phone(visit, new_tenant):
    tenant = new_tenant(name="n" * 200)
    tenant.post("w" * 300, id="i" * 200, user="u" * 200)
    tab = visit(ADMIN_KEY, viewport=PHONE)
    widths = [tab.page.evaluate("document.documentElement.scrollWidth")]
    for view in ("spend", "conversations", "conversation", "settings"):
        tab.open(view, tenant=tenant.id, id="i" * 200)
        widths.append(tab.page.evaluate("document.documentElement.scrollWidth"))
    assert set(widths) == {PHONE["width"]}


def test_the_theme_follows_the_system_until_it_is_switched(visit):
    tab = visit(None, color_scheme="dark")
    card = tab.page.locator(".card")
    expect(card).not_to_have_css("background-color", "rgb(255, 255, 255)")
    tab.button("Theme").click()
    tab.page.reload()
    expect(card).to_have_css("background-color", "rgb(255, 255, 255)")
