"""The queue of background work, and the sweep that finds what dead workers left."""

from gateway.core.settings import Retention
from gateway.store.keys import SWEEPER, USAGE_TENANTS
from gateway.store.link import Link


class Jobs:
    def __init__(self, link: Link, lease_ms: int, retention: Retention, marker_ttl_s: int) -> None:
        self._link = link
        self._lease_ms = lease_ms
        ledger_ms = int(retention.ledger_days * 86_400_000)
        self._lifetimes = (marker_ttl_s, ledger_ms, retention.ledger_entries)

    async def claim(self, tenant: str, job: str) -> bool:
        return bool(await self._link.run("job_claim", tenant, job, self._lease_ms))

    async def finish(self, tenant: str, job: str, retry_s: float = 0) -> bool:
        """Returns whether the job has to run once more."""
        return bool(await self._link.run("job_finish", tenant, job, int(retry_s * 1000)))

    async def tenants_to_sweep(self, round_s: float) -> list[str]:
        """Every tenant, for the one worker that gets this round. None for the others."""
        # Through the script, which a full Redis still runs.
        claim = ("SET", "", "NX", "PX", int(round_s * 900))
        if not await self._link.run_at("command", SWEEPER, *claim):
            return []
        return [tenant.decode() for tenant in await self._link.command("SMEMBERS", USAGE_TENANTS)]

    async def sweep(self, tenant: str) -> list[str]:
        """Returns the jobs that nobody is working on."""
        more, jobs = True, []
        while more:
            more, jobs = await self._link.run("sweep", tenant, *self._lifetimes)
        return [job.decode() for job in jobs]
