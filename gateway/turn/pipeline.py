"""One turn, from load to answer. Chat, Responses, embeddings and summaries all go this way."""

from gateway.billing.admission import admit
from gateway.core.ask import Ask
from gateway.core.errors import GatewayError, StoreUnavailable
from gateway.core.tenants import Caller
from gateway.turn.answer import answer, answer_again
from gateway.turn.call import Call
from gateway.turn.client import Client
from gateway.turn.commit import commit
from gateway.turn.forward import forward
from gateway.turn.history import History
from gateway.turn.memory import Memory
from gateway.turn.tries import Tries
from gateway.worker.services import Services


async def run_turn(services: Services, caller: Caller, ask: Ask, client: Client) -> list[Call]:
    return await run((Memory if ask.mode == "off" else History)(services, caller, ask), client)


async def run(memory: Memory, client: Client) -> list[Call]:
    """Returns the provider calls that it made. A refusal or a provider's error is raised."""
    tries = Tries(memory.routes)
    try:
        if earlier := await memory.load(client):
            await answer_again(memory, earlier, client)
            return []
        await memory.reconcile()
        while not client.gone:
            try:
                prompt = await memory.fit(tries.route, tries.overflow)
                call = Call(memory, tries.route, prompt, number=len(tries.calls))
                await admit(call)
            except StoreUnavailable:
                raise
            except GatewayError as refusal:
                tries.pass_over(refusal)
                continue
            try:
                await forward(call, client, can_fall_back=tries.has_fallback)
            finally:
                # Also when the gateway is stopping: the provider charges for what it has done.
                try:
                    await call.price()
                finally:
                    await commit(call)
            if not tries.go_on_after(call, client):
                await answer(call, client)
                break
    finally:
        await memory.release()
    return tries.calls
