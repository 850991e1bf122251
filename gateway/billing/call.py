"""One call to a provider. A turn makes another after an outage or an overflow."""

from dataclasses import dataclass
from datetime import date

from gateway.core.periods import day_period, month_period
from gateway.core.settings import Retention
from gateway.core.turn import Prompt, Turn
from gateway.store.spend import Payer
from gateway.upstream.routes import Route


@dataclass(frozen=True, slots=True)
class Call:
    turn: Turn
    route: Route
    prompt: Prompt
    number: int  # how many calls the turn made before it
    payer: Payer
    conversation_id: str  # empty if the turn belongs to none

    @property
    def id(self) -> str:
        return f"{self.turn.request.request_id}.{self.number}"


def payer_for(turn: Turn, user: str, route: Route, today: date, retention: Retention) -> Payer:
    return Payer(
        day=day_period(today),
        month=month_period(today),
        day_ttl_s=(retention.daily_counter_days + 2) * 86_400,
        kind="summary" if turn.request.is_summary else turn.request.endpoint,
        model=route.name,
        user=user,
        key=turn.caller.key.id,
    )
