"""Admission: budgets, rate limits and the hold on a call's worst case."""

from typing import Literal, NamedTuple

import msgspec

from gateway.core.errors import GatewayError
from gateway.store.keys import USAGE_TENANTS
from gateway.store.link import Link

Scope = Literal["tenant", "user", "key"]


class Payer(msgspec.Struct):
    day: str  # "day:2026-12-25"
    month: str
    day_ttl_s: int
    kind: str
    model: str
    user: str
    key: str


class Budget(NamedTuple):
    scope: Scope
    period: str
    limit_nano_usd: int


class RateLimit(NamedTuple):
    bucket: str
    per_minute: int
    amount: int
    scope: Scope
    unit: Literal["requests", "tokens"]


class Admission(msgspec.Struct):
    call_id: str
    lease_ms: int
    prompt_nano: int
    nano_per_token: float
    allowance: int
    least_allowance: int
    budgets: list[Budget]
    rates: list[RateLimit]
    alerts: bool


class Verdict(NamedTuple):
    outcome: str  # admitted, spent, held or limited
    culprit: int  # which budget or rate refused
    amount: int  # the allowance granted, the tokens still payable, or the wait in milliseconds
    rate_levels: list[int]


class Spend:
    def __init__(self, link: Link) -> None:
        self._link = link
        self._listed: dict[str, int] = {}

    async def admit(self, tenant: str, admission: Admission, payer: Payer) -> Verdict:
        if tenant not in self._listed:
            await self.list_tenant(tenant)
        encode = msgspec.json.encode
        reply = await self._link.run("admit", tenant, encode(admission), encode(payer))
        outcome, culprit, amount, levels = reply
        if outcome == b"revoked":
            raise GatewayError(401, "The API key is not valid.", "invalid_api_key")
        return Verdict(outcome.decode(), culprit - 1, amount, levels)

    async def list_again(self) -> None:
        """After an outage, which may have lost the set. No call waits for this."""
        for tenant, at_failure in list(self._listed.items()):
            if at_failure != self._link.failures:
                await self.list_tenant(tenant)

    async def list_tenant(self, tenant: str) -> None:
        # The set lives in another cluster slot than the tenant, so no commit can write it.
        await self._link.command("SADD", USAGE_TENANTS, tenant)
        self._listed[tenant] = self._link.failures
