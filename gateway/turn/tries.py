"""Decides whether a turn makes another provider call, and on which route."""

from gateway.core.errors import GatewayError
from gateway.turn.call import Call
from gateway.turn.client import Client
from gateway.turn.memory import Overflow
from gateway.upstream.bodies import learn_from
from gateway.upstream.failures import ProviderError
from gateway.upstream.routes import Route

_MOST_LESSONS = 2


class Tries:
    def __init__(self, routes: list[Route]) -> None:
        self.route, *self._fallbacks = routes
        self.calls: list[Call] = []
        self.overflow: Overflow | None = None
        self._lessons = 0

    @property
    def has_fallback(self) -> bool:
        return bool(self._fallbacks)

    def pass_over(self, refusal: GatewayError) -> None:
        """The route cannot take the turn. A fallback stands in for an outage, not for a refusal."""
        failure = self.calls[-1].error if self.calls else None
        stands_in = any(route.skipped_until for route in self._fallbacks)
        if not self._fallbacks or self.overflow or not (failure or stands_in):
            raise failure or refusal
        self.route = self._fallbacks.pop(0)

    def go_on_after(self, call: Call, client: Client) -> bool:
        self.calls.append(call)
        error = call.error
        self.route.note(outage=isinstance(error, ProviderError) and error.is_outage)
        if not isinstance(error, ProviderError) or client.started:
            return False
        if error.is_outage and self._fallbacks:
            self.route, self.overflow = self._fallbacks.pop(0), None
            return True
        if self._lessons < _MOST_LESSONS and learn_from(
            error, call.ask, self.route, call.allowance
        ):
            self._lessons += 1
            return True
        if error.is_overflow and not self.overflow and call.prompt.can_shrink:
            self.overflow = Overflow(call.prompt, error.window_share)
            return True
        return False
