"""Headless Chromium, and the dashboard as a person uses it."""

import shutil
from contextlib import contextmanager
from urllib.parse import urlencode

from playwright.sync_api import sync_playwright

from tests.support.provider import Plan, chat_usage

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
DESKTOP, PHONE = {"width": 1280, "height": 900}, {"width": 375, "height": 740}
ONE_DOLLAR = Plan(usage=chat_usage(250_000, 50_000))


def rows(place):
    return place.locator("tbody tr")


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM)
        yield browser
        browser.close()


class Dashboard:
    """One tab. `faults` collects script errors and what the security policy refused."""

    def __init__(self, browser, gateway, **options):
        self.url = f"{gateway.url}/dashboard"
        self.context = browser.new_context(**{"viewport": DESKTOP} | options)
        self.page = page = self.context.new_page()
        self.dialog, self.notice = page.get_by_role("dialog"), page.get_by_role("status")
        self.faults, self.requests = [], []
        page.on("pageerror", lambda error: self.faults.append(str(error)))
        page.on("request", lambda request: self.requests.append(request.url))
        page.on("console", self._note_console)
        page.goto(self.url)

    def _note_console(self, message):
        if message.type == "error" and "the server responded with a status" not in message.text:
            self.faults.append(message.text)

    def sign_in(self, key):
        self.page.get_by_label("API key").fill(key)
        self.page.keyboard.press("Enter")
        self.button("Sign out").wait_for()
        self.settle()
        return self

    def open(self, view, **params):
        """Returns how many milliseconds passed until every part of the view had loaded."""
        return self.page.evaluate(_OPEN, f"#{view}?{urlencode(params)}")

    def settle(self):
        self.page.locator("[aria-busy]").first.wait_for(state="detached")

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def confirm(self, name):
        self.dialog.get_by_role("button", name=name, exact=True).click()

    def card(self, name):
        return self.page.get_by_role("region", name=name, exact=True)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.context.close()


_OPEN = """async (hash) => {
  const began = performance.now();
  history.pushState(null, "", hash);
  dispatchEvent(new Event("hashchange"));
  while (document.querySelector("[aria-busy]")) await new Promise((go) => setTimeout(go));
  document.body.getBoundingClientRect();
  return performance.now() - began;
}"""
