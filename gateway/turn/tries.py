"""Decides whether a turn makes another provider call, and on which route."""

from gateway.core.errors import GatewayError
from gateway.turn.call import Call
from gateway.turn.client import Client
from gateway.turn.memory import Overflow
from gateway.upstream.bodies import lesson_in
from gateway.upstream.failures import ProviderError
from gateway.upstream.routes import Route

_MOST_LESSONS = 2


class Tries:
    def __init__(self, routes: list[Route]) -> None:
        self.route, *self._fallbacks = routes
        self._shared = self.route  # `route` may be this turn's own copy of it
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
        self._fall_back()

    def go_on_after(self, call: Call, client: Client) -> bool:
        self.calls.append(call)
        error = call.error
        self._shared.note(outage=isinstance(error, ProviderError) and error.is_outage)
        if call.outcome == "ok" and self.route is not self._shared:
            # Only now: an error can quote one client's words, and the route serves every tenant.
            self._shared.refused_fields = self.route.refused_fields
            self._shared.max_output_tokens = self.route.max_output_tokens
        if not isinstance(error, ProviderError) or client.started:
            return False
        if error.is_outage and self._fallbacks:
            self._fall_back()
        elif self._lessons < _MOST_LESSONS and (
            wiser := lesson_in(error, call.ask, self.route, call.allowance)
        ):
            self.route = wiser
            self._lessons += 1
        elif error.is_overflow and not self.overflow and call.prompt.can_shrink:
            self.overflow = Overflow(call.prompt, error.window_share)
        else:
            return False
        return True

    def _fall_back(self) -> None:
        self.route = self._shared = self._fallbacks.pop(0)
        self.overflow = None
