"""Open WebUI in Chromium: a chat, its title, a regeneration, a continuation and an edit."""

import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import httpx
from playwright.sync_api import Page, sync_playwright

from bench.clients.stage import Stage, check, recipes
from tests.support.browser import CHROMIUM, DESKTOP
from tests.support.provider import Plan
from tests.support.servers import eventually, free_port

_OFFLINE = {
    "OFFLINE_MODE": "true", "ANONYMIZED_TELEMETRY": "false", "DO_NOT_TRACK": "true",
    "SCARF_NO_ANALYTICS": "true", "ENABLE_OLLAMA_API": "false", "ENABLE_COMMUNITY_SHARING": "false",
    "BYPASS_EMBEDDING_AND_RETRIEVAL": "true", "RAG_EMBEDDING_MODEL": "", "WEBUI_AUTH": "false",
    "DEFAULT_MODELS": "chat",
}  # fmt: skip
_NO_OTHER_HOST = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
_ERRANDS = Plan('{"title": "Counting", "tags": ["numbers"], "follow_ups": ["And then?"]}')


def open_webui(stage: Stage, installed: Path) -> None:
    stage.begin(side_calls=False)
    stage.export(recipes("sh")["Open WebUI"])
    stage.provider.rule = lambda body: None if body.get("stream") else _ERRANDS
    with _server(stage, installed) as url, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=[_NO_OTHER_HOST])
        page = browser.new_page(viewport=DESKTOP)
        page.goto(url)
        page.get_by_role("button", name="Okay, Let's Go!").click(timeout=90_000)
        _chat(stage, page)
    stage.check_bill("Open WebUI")


def _chat(stage: Stage, page: Page) -> None:
    def press(name: str) -> None:
        page.get_by_role("button", name=name, exact=True).last.click()

    def say(text: str) -> None:
        page.locator("#chat-input").fill(text)
        page.keyboard.press("Enter")

    def edit_first(text: str) -> None:
        message = page.locator(".user-message").first
        message.hover()
        message.get_by_role("button", name="Edit").click()
        message.locator("textarea").fill(text)
        page.locator("#confirm-edit-message-button").click()

    def regenerate() -> None:
        press("Regenerate")
        page.get_by_text("Try Again").click()

    def step(name: str, action: Any, sent: list[str], reply: str) -> None:
        stage.provider.then(reply)
        action()
        page.get_by_text(reply.strip()).last.wait_for()
        page.get_by_role("button", name="Continue Response").last.wait_for()
        *_, asked = (call for call in stage.provider.received if call.body.get("stream"))
        check(asked.texts == sent, f"Open WebUI, {name}: the model got {sent}", asked.texts)
        (id_,) = stage.conversations()
        texts = stage.tenant.texts(id_)
        is_stored = texts == [*sent, reply] and page.url.endswith(id_)
        check(is_stored, f"Open WebUI, {name}: stored under the chat's id", texts)

    step("new chat", lambda: say("Count."), ["Count."], "One.")
    page.wait_for_function("document.title.includes('Counting')")
    step("second turn", lambda: say("More."), ["Count.", "One.", "More."], "Zwei.")
    said = ["Count.", "One.", "More."]
    step("regenerate", regenerate, said, "Two,")
    step("continue", lambda: press("Continue Response"), [*said, "Two,"], " three.")
    step("after it", lambda: say("Stop."), [*said, "Two, three.", "Stop."], "Stopped.")
    step("edit of the first message", lambda: edit_first("Sing."), ["Sing."], "La la.")
    errands = sum(not call.body.get("stream") for call in stage.provider.received)
    eventually(lambda: len(stage.tenant.ledger()) == len(stage.provider.received))
    stored = sum(entry["text"] == "stored" for entry in stage.tenant.ledger())
    check(errands > 0 and stored == 6, f"Open WebUI: {errands} side calls stay out of history")


@contextmanager
def _server(stage: Stage, installed: Path) -> Iterator[str]:
    port, log = free_port(), stage.work / "log"
    url = f"http://127.0.0.1:{port}"
    command = [installed / "webui/bin/open-webui", "serve", "--host=127.0.0.1", f"--port={port}"]
    env = stage.env | _OFFLINE | {"DATA_DIR": str(stage.home)}
    with log.open("w") as out:
        server = subprocess.Popen(command, env=env, cwd=stage.work, stdout=out, stderr=out)

    def answers() -> bool:
        if server.poll() is not None:
            check(False, "Open WebUI starts", log.read_text()[-3000:])
        with suppress(httpx.TransportError):
            return httpx.get(f"{url}/health", trust_env=False).is_success
        return False

    try:
        eventually(answers, 300)
        yield url
    finally:
        server.kill()
        server.wait()
