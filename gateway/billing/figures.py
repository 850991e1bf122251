"""Money as each caller may see it. A tenant's key reads its charge under the name of cost."""

from gateway.core.jsontext import Json
from gateway.core.money import to_usd
from gateway.core.tenants import Caller


def amount(name: str, nano: int) -> Json:
    return {f"{name}_usd": to_usd(nano), f"{name}_nano_usd": nano}


def money_fields(caller: Caller, cost: int, margin: int) -> Json:
    if caller.is_admin:
        return amount("cost", cost) | amount("charge", cost + margin) | amount("margin", margin)
    return amount("cost", cost + margin) if caller.settings.show_cost else {}
