import pytest
from playwright.sync_api import expect

from tests.support.browser import CHROMIUM, ONE_DOLLAR, Dashboard, chromium
from tests.support.provider import Plan
from tests.support.servers import eventually
from tests.support.tenant import S, words


@pytest.fixture(scope="package")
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
