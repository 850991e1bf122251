"""A call that the gateway makes for a conversation's sake. It is metered like any other."""

from gateway.billing.call import Call
from gateway.billing.charge import Charge
from gateway.core.conversation import Conversation, handle_of
from gateway.core.turn import Turn
from gateway.formats.reply import Reply
from gateway.history.source import Change, NoHistory
from gateway.turn.calling import call_model
from gateway.turn.client import Client
from gateway.turn.retries import Attempt
from gateway.upstream.result import Result
from gateway.upstream.routes import Route
from gateway.worker.services import Services


class _OnBehalf(NoHistory, frozen=True, kw_only=True):
    conversation: Conversation

    async def change(self, call: Call, result: Result, charge: Charge) -> Change:
        return Change(handle_of(self.conversation.id), self.conversation.created_us, self.loaded_us)


async def call_for_conversation(
    services: Services, turn: Turn, routes: list[Route], conversation: Conversation
) -> Reply:
    """Its cost is added to the conversation's. A refusal or a provider's error is raised."""
    id_ = conversation.id if conversation.created_us else ""
    source = _OnBehalf(turn, turn.at_ms * 1000, id_, conversation=conversation)
    results, _ = await call_model(services, source, routes, Attempt(), Client())
    return results[-1].reply
