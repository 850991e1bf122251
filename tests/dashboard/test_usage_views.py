"""Spend, budgets and ranges of days, in headless Chromium."""

import csv
import re
from datetime import date, timedelta

from playwright.sync_api import expect

from tests.support.browser import ONE_DOLLAR, rows
from tests.support.provider import Plan, chat_usage
from tests.support.servers import ADMIN_KEY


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
    assert download.value.suggested_filename.endswith(f"{today - timedelta(6)}-{today}-by-user.csv")
    [row] = csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines())
    assert (row["user"], row["cost_usd"]) == ("ann", "1.000000000")

    tab.page.get_by_label("From").fill(str(today.replace(year=today.year - 1, day=1)))
    tab.button("Apply").click()
    expect(tab.page.locator(".bar")).to_have_count(13)
    tab.page.get_by_role("link", name="Last month").click()
    expect(tab.page.get_by_text("No calls on these days")).to_be_visible()
    tab.open("spend", start=today, end=today - timedelta(1))
    expect(tab.page.get_by_role("alert")).to_contain_text("“To” must be on or after “From”")
    expect(tab.page.get_by_label("From")).to_have_value(str(today))
    expect(tab.page.get_by_label("To", exact=True)).to_have_attribute("aria-invalid", "true")
    assert not [url for url in [*tab.requests, tab.page.url] if tenant.key in url]
    assert tab.context.cookies() == []


def test_a_negative_saving_is_shown_and_explained(visit, summarised):
    totals = summarised.get("usage")["totals"]
    assert totals["saved_nano_usd"] < 0
    tab = visit(summarised.key)
    loss = f"-${-totals['saved_nano_usd'] / 1e9:.2f}"
    expect(tab.card("Saved by trimming")).to_contain_text(f"{loss}estimateIt cost more")
    tab.button("Method").click()
    expect(tab.page.get_by_role("dialog")).to_contain_text(re.compile("warm cache.*Summary calls"))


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


def test_a_deleted_tenant_keeps_its_spend(visit, gateway, tenant, provider):
    provider.then(ONE_DOLLAR)
    tenant.post("U1")
    gateway.admin.delete(tenant.admin_path).raise_for_status()
    tab = visit(ADMIN_KEY)
    tab.page.get_by_label("Find a tenant").fill(tenant.id)
    expect(rows(tab.page)).to_contain_text([re.compile(r"deleted.*\$1\.00")])
    tab.page.get_by_role("link", name=tenant.id).click()
    expect(tab.card("This month")).to_contain_text("$1.00")


def test_the_range_goes_along_and_figures_can_be_refreshed(visit, tenant, new_tenant, provider):
    other, tab = new_tenant(), visit(ADMIN_KEY)
    tab.page.get_by_role("link", name="7 days").click()
    for each in (other, tenant):
        tab.page.get_by_role("link", name="Tenants").click()
        tab.page.get_by_label("Find a tenant").fill(each.id)
        for name in (each.id, "Conversations", "Usage"):
            tab.page.get_by_role("link", name=name).click()
        expect(tab.page.get_by_role("link", name="7 days")).to_have_attribute(
            "aria-current", "true"
        )
    expect(tab.card("Today")).to_contain_text("$0.00")
    before = tab.page.locator("header time").get_attribute("datetime")
    provider.then(ONE_DOLLAR)
    tenant.post("U1")
    tab.button("Refresh").click()
    expect(tab.card("Today")).to_contain_text("$1.00")
    assert tab.page.locator("header time").get_attribute("datetime") > before

    tab.open("tenants", start="2020-01-05", end="2020-01-06")
    expect(tab.page.get_by_role("alert")).to_contain_text("“From”: daily counters go back to")
    expect(tab.page.get_by_label("From")).to_have_value("2020-01-05")
