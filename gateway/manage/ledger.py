"""Pages of the ledger, filtered. It has no index, so one request searches a bounded stretch."""

from dataclasses import dataclass
from datetime import date, datetime, time
from zoneinfo import ZoneInfo

from gateway.core.errors import invalid
from gateway.core.jsontext import Json
from gateway.core.money import to_usd
from gateway.core.tenants import Caller
from gateway.manage.views import Page, page_of
from gateway.worker.services import Services

MAX_SEARCHED = 10_000

_BATCH = 250
_DAY_MS = 86_400_000
_CLOCKS_DIFFER_MS = 600_000  # a worker dates the call, and Redis the entry


@dataclass(frozen=True)
class CallFilter:
    fields: dict[str, str]  # the ledger's, with the values wanted
    start: date | None = None
    end: date | None = None

    def __post_init__(self) -> None:
        if self.start and self.end and self.end < self.start:
            raise invalid("end", "must be on or after start")

    def matches(self, entry: dict[str, str], zone: ZoneInfo) -> bool:
        if any(entry.get(name) != value for name, value in self.fields.items()):
            return False
        day = entry.get("day") or str(datetime.fromtimestamp(_written_at(entry), zone).date())
        return str(self.start or date.min) <= day <= str(self.end or date.max)


async def find_calls(
    services: Services, caller: Caller, wanted: CallFilter, most: int, after: str
) -> Page[Json]:
    """Newest first. A search that stops early gives a short page, whose `last_id` goes on."""
    zone, oldest, newest = ZoneInfo(services.config.billing_timezone), "-", "+"
    if wanted.start:
        oldest = str(max(0, _midnight_ms(wanted.start, zone) - _CLOCKS_DIFFER_MS))
    if wanted.end:  # a call is dated when admitted, and its commit may wait on disk
        late_ms = int(services.config.retention.commit_marker_hours * 3_600_000)
        newest = str(max(0, _midnight_ms(wanted.end, zone) + _DAY_MS + late_ms))
    is_filtered = wanted.fields or wanted.start or wanted.end
    size = _BATCH if is_filtered else min(_BATCH, most + 1)
    calls: list[Json] = []
    for _ in range(MAX_SEARCHED // _BATCH):
        entries = await services.store.counters.ledger(
            caller.tenant, size, f"({after}" if after else newest, oldest
        )
        calls += [_view(caller, entry) for entry in entries if wanted.matches(entry, zone)]
        if len(calls) > most or len(entries) < size:
            return page_of(calls, [call["id"] for call in calls], most)
        after = entries[-1]["id"]
    return Page(calls, has_more=True, first_id=calls[0]["id"] if calls else None, last_id=after)


def _view(caller: Caller, entry: dict[str, str]) -> Json:
    call: Json = {
        n: int(v) if n.endswith(("_tokens", "_nano_usd")) else v for n, v in entry.items()
    }
    call |= {name: entry.get(name) == "1" for name in ("estimated", "unpriced")}
    call |= {"created_at": _written_at(entry), "cost_usd": to_usd(call["cost_nano_usd"])}
    return {n: v for n, v in call.items() if caller.settings.show_cost or "usd" not in n}


def _written_at(entry: dict[str, str]) -> int:
    return int(entry["id"].partition("-")[0]) // 1000


def _midnight_ms(day: date, zone: ZoneInfo) -> int:
    return int(datetime.combine(day, time(), zone).timestamp() * 1000)
