"""Made-up traffic for the dashboard, sent through the gateway's own pipeline on any date."""

import asyncio
import json
import random
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from datetime import date, timedelta
from functools import partial
from typing import Any

from gateway.accounts.tenants import Tenants
from gateway.config import load_config
from gateway.core.errors import GatewayError
from gateway.core.settings import KeySettings
from gateway.core.tenants import Caller
from gateway.formats.reading import read_request
from gateway.history.retention import RetentionRecorder
from gateway.jobs import run_job
from gateway.turn.client import Client
from gateway.turn.pipeline import run_turn
from gateway.worker.background import Background
from gateway.worker.services import Services, new_request_id
from tests.support.provider import Plan, Provider, chat_usage
from tests.support.servers import Gateway

MODELS = {
    name: {"upstream": "main", "price": {"input": usd, "cached_input": usd / 10, "output": usd * 5}}
    for name, usd in {"large": 15, "medium": 5, "small": 1}.items()
} | {"local": {"upstream": "main"}}
TENANTS: dict[str, dict[str, Any]] = {
    "acme": {
        "name": "Acme support desk",
        "limits": {"usd_per_day": 3, "usd_per_month": 25},
        "markup_percent": 20,
        "history": {
            "strategy": "summary",
            "max_tokens": 900,
            "recall_tokens": 150,
            "summary_model": "small",
        },
    },
    "research": {"name": "Research assistant", "history": {"max_tokens": 600}},
    "storefront": {"name": "Shop chat", "show_cost": False, "limits": {"usd_per_month": 10}},
}
TAGS = {"orders": 9, "returns": 5, "billing": 3, "account": 2, "trial": 1}
EXCHANGES = [
    ("Order 4471 has not arrived. Where is it?", "It left the depot on Monday and is due Friday."),
    ("Can I change the delivery address?", "Yes, until the parcel is out for delivery."),
    ("Why was my card charged twice?", "One charge is a hold, and lapses within three days."),
    ("How do I return the blue kettle?", "Print the label on the order page and drop it off."),
    ("배송지를 부산으로 바꿀 수 있나요?", "네, 출고 전이라면 주문 페이지에서 바꿀 수 있습니다."),
    ("Please send the invoice to our accounts team.", "Done. It should be with them shortly."),
]
CLOSING = (
    " I have added a note to your account, so whoever picks this up next will see what we agreed. "
    "You will get an email as soon as anything changes, and you can reply to it to reach us."
)
SUMMARY = (
    "The customer is waiting for order 4471, due Friday, and asked to change its address. "
    "A second card charge was a hold. They plan to return a blue kettle."
)
PINNED = {"role": "system", "content": "You are the support assistant. Be brief and exact."}


class DatedServices(Services):
    day: date | None = None

    def today(self) -> date:
        return self.day or super().today()


@asynccontextmanager
async def services_beside(gateway: Gateway) -> AsyncIterator[DatedServices]:
    """A worker in this process, on the gateway's Redis."""
    config = load_config(gateway.folder / "config.yaml")
    config.data_dir = str(gateway.folder / "beside")
    services = DatedServices(config)
    background = Background(services, partial(run_job, services))
    await background.start(owns_redis=False)
    try:
        yield services
    finally:
        await background.stop(30)
        await services.routes.close()
        await services.store.link.close()


async def new_callers(
    services: Services, tenant: str, settings: dict[str, Any], *key_names: str
) -> list[Caller]:
    store, directory = services.store, services.directory
    retention = RetentionRecorder(store, directory, services.jobs)
    tenants = Tenants(store, directory, services.routes, retention)
    await tenants.create(tenant, settings, reuse_id=False)
    keys = [await tenants.issue_key(tenant, KeySettings(name=name)) for name in key_names]
    return [await services.directory.authenticate(str(key.key)) for key in keys]


async def say(
    services: Services,
    caller: Caller,
    model: str,
    conversation: str,
    user: str,
    text: str,
    tag: str = "",
) -> None:
    messages = [PINNED, {"role": "user", "content": text}]
    body = {"model": model, "user": user, "messages": messages, "max_tokens": 500}
    headers = {"x-conversation-id": conversation} | ({"x-tags": tag} if tag else {})
    raw = json.dumps(body).encode()
    request = read_request("chat", new_request_id(), raw, body, headers, caller.history, 100)
    await run_turn(services, caller, request, Client())


async def fill_days(services: DatedServices, provider: Provider, days: int) -> None:
    """The last `days` for three tenants, with quiet weekends, long chats and a few faults."""
    chance, today = random.Random(7), services.today()
    provider.rule = lambda body: _reply(chance, body)

    async def chat(caller: Caller, model: str, turns: int) -> None:
        name = f"ticket-{chance.randrange(10**5):05}"
        user = f"customer-{100 + int(chance.expovariate(0.2))}"
        [tag] = chance.choices(list(TAGS), list(TAGS.values()))
        for _ in range(turns):
            with suppress(GatewayError):  # the provider's planned failures, and spent budgets
                await say(services, caller, model, name, user, chance.choice(EXCHANGES)[0], tag)

    for rank, (tenant, settings) in enumerate(TENANTS.items(), 1):
        callers = await new_callers(services, tenant, settings, "web", "mobile", "back office")
        models = list(MODELS)[: 3 if "limits" in settings else 4]
        for age in reversed(range(days)):
            services.day = today - timedelta(age)
            chats = (3 if services.day.weekday() > 4 else 10 - age // 8) // rank
            await asyncio.gather(*(
                chat(chance.choices(callers, (6, 3, 1))[0], chance.choice(models), turns)
                for turns in chance.choices((1, 3, 6, 18), k=chats)
            ))  # fmt: skip
    services.day = None


def _reply(chance: random.Random, body: dict[str, Any]) -> Plan:
    messages = body["messages"]
    if not messages[0]["content"].startswith(PINNED["content"]):
        return Plan(SUMMARY)
    if chance.random() < 0.01:
        return Plan(status=500)
    text = next(a for q, a in EXCHANGES if messages[-1]["content"].endswith(q)) + CLOSING
    # As if each call also carried 4,000 tokens of tool definitions.
    prompt = 4000 + len(json.dumps(messages, ensure_ascii=False)) // 4
    cached = {"cached_tokens": prompt - 70 if len(messages) > 2 else 0}
    return Plan(text, usage=chat_usage(prompt, len(text) // 4, prompt_tokens_details=cached))
