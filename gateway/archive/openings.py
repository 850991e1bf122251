"""Keeps a tenant's counters as the archive first found them.

The ledger may have been trimmed by then, so its calls alone would not add up to the spend.
"""

from datetime import UTC, datetime, timedelta

import msgspec
from sqlalchemy.ext.asyncio import AsyncConnection

from gateway.archive import credit
from gateway.archive.schema import openings
from gateway.store.link import Link, as_mapping

_DIMENSIONS = ("", "model", "user", "key", "tag", "tag,model")  # the first is the period's own hash
_DERIVED = ("cost_usd", "charge_nano_usd")
_DAYS_BACK = 800
_MONTHS_BACK = 240


async def save_opening(connection: AsyncConnection, link: Link, tenant: str) -> None:
    last = datetime.now(UTC).date() + timedelta(days=1)  # whatever the billing zone
    days = [f"day:{last - timedelta(days=back)}" for back in range(_DAYS_BACK)]
    counted = (divmod(last.year * 12 + last.month - 1 - back, 12) for back in range(_MONTHS_BACK))
    months = [f"month:{year}-{month + 1:02}" for year, month in counted]
    found = await link.run("archive/periods", tenant, "total", *months, *days)
    hashes = [(period.decode(), dimension) for period in found for dimension in _DIMENSIONS]
    for period, dimension in hashes + [(credit.PERIOD, name) for name in credit.HASHES]:
        cursor = b""
        while cursor != b"0":
            cursor, flat, ends = await link.run(
                "archive/counters", tenant, period, dimension, cursor or 0
            )
            fields = as_mapping(flat).items()
            if counters := {n: int(v) for n, v in fields if not n.startswith(_DERIVED)}:
                place = {"tenant_id": tenant, "period": period, "dimension": dimension}
                page = {"last_entry": ends.decode(), "counters": msgspec.json.encode(counters)}
                await connection.execute(openings.insert(), place | page)
