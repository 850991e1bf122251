"""Tells the operator's webhook that a tenant has reached a share of a budget."""

import asyncio
import hashlib
import hmac
import logging
import time

import httpx

from gateway.core.conversation import handle_of
from gateway.core.jsontext import encode
from gateway.core.money import to_usd
from gateway.upstream.proxies import proxy_for
from gateway.worker.services import Services

log = logging.getLogger("gateway")

_GIVE_UP_S = 86_400


async def send_alert(services: Services, tenant: str, details: str) -> float:
    """Returns the seconds after which to try again, or 0 when there is no need."""
    webhook = services.config.budget_webhook
    if webhook is None:
        return 0
    period, limit, percent, spent, at_ms = details.split()
    event = {
        "id": "evt_" + handle_of(f"{tenant} {details}"),
        "type": "budget.threshold",
        "created_at": int(at_ms) // 1000,
        "tenant": tenant,
        "period": period,
        "percent": int(percent),
        "limit_usd": to_usd(int(limit)),
        "spent_usd": to_usd(int(spent)),
    }
    body, headers = encode(event), {"content-type": "application/json"}
    if webhook.secret:
        signature = hmac.new(webhook.secret.encode(), body, hashlib.sha256).hexdigest()
        headers["x-gateway-signature"] = f"sha256={signature}"
    proxy = proxy_for(webhook.url)
    client = httpx.AsyncClient(verify=services.routes.tls, proxy=proxy, trust_env=False)
    try:
        async with asyncio.timeout(10), client:
            (await client.post(webhook.url, content=body, headers=headers)).raise_for_status()
    except (httpx.HTTPError, TimeoutError) as error:
        age_s = time.time() - int(at_ms) / 1000
        log.warning("The budget webhook failed for tenant %s (%s).", tenant, type(error).__name__)
        return 0 if age_s > _GIVE_UP_S else min(600, max(1, age_s))
    return 0
