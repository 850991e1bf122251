"""Reads the usage counters and the ledger."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from gateway.store.keys import USAGE_TENANTS, key
from gateway.store.link import Link, as_mapping
from gateway.store.spend import Budget


class Counters:
    def __init__(self, link: Link) -> None:
        self._link = link

    async def tenants(self) -> list[str]:
        return sorted(map(bytes.decode, await self._link.command("SMEMBERS", USAGE_TENANTS)))

    async def period(self, tenant: str, period: str) -> Counter[str]:
        fields = as_mapping(await self._link.command("HGETALL", key("counters", tenant, period)))
        return Counter({name: int(value) for name, value in fields.items() if name != "cost_usd"})

    async def of_user(
        self, tenant: str, period: str, user: str, names: Sequence[str]
    ) -> Counter[str]:
        fields = (f"{name}:{user}" for name in names)
        values = await self._link.command(
            "HMGET", key("breakdown", tenant, period, "user"), *fields
        )
        return Counter({n: int(value) for n, value in zip(names, values, strict=True) if value})

    async def breakdown(self, tenant: str, period: str, dimension: str) -> dict[str, Counter[str]]:
        rows: defaultdict[str, Counter[str]] = defaultdict(Counter)
        name, cursor = key("breakdown", tenant, period, dimension), b"0"
        while True:
            cursor, flat = await self._link.command("HSCAN", name, cursor, "COUNT", 2000)
            for field, value in as_mapping(flat).items():
                counter, _, row = field.partition(":")
                rows[row][counter] = int(value)
            if cursor == b"0":
                return rows

    async def standing(self, tenant: str, budget: Budget, name: str) -> tuple[int, int]:
        """What is spent or lost of a budget, and what is held. `name` is its end user or key."""
        hash_, suffix = key("counters", tenant, budget.period), ""
        if budget.scope != "tenant":
            hash_, suffix = key("breakdown", tenant, budget.period, budget.scope), f":{name}"
        sums = await self._link.command(
            "HMGET", hash_, f"cost_nano_usd{suffix}", f"lost_nano_usd{suffix}"
        )
        return sum(int(value or 0) for value in sums), await self.held(
            tenant, budget.scope + suffix
        )

    async def held(self, tenant: str, field: str = "tenant") -> int:
        return int(await self._link.command("HGET", key("held", tenant), field) or 0)

    async def ledger(
        self, tenant: str, most: int, newest: str, oldest: str
    ) -> list[dict[str, str]]:
        """Newest first. The bounds are as XREVRANGE takes them."""
        entries = await self._link.command(
            "XREVRANGE", key("ledger", tenant), newest, oldest, "COUNT", most
        )
        return [{"id": id_.decode(), **as_mapping(flat)} for id_, flat in entries]
