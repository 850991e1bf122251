"""Rejoining and stopping a turn that outlives its connection."""

from typing import Annotated, Any

from litestar import Response, get, post
from litestar.params import FromPath, HeaderParameter
from litestar.types import Receive, Scope, Send

from gateway.api.client import HttpClient
from gateway.api.conversations import ONE, named_conversation
from gateway.api.http import GatewayRequest
from gateway.api.query import named_user
from gateway.conversations.runs import Stopped, stop
from gateway.core.conversation import handle_of
from gateway.core.errors import invalid
from gateway.core.text import event_ids
from gateway.turn.following import Follower


class RunEvents(Response[Any]):
    """It takes a slot, as the stream of a model call does, and no place in its route's queue."""

    def __init__(self, request: GatewayRequest, follower: Follower) -> None:
        super().__init__(None)
        self._request, self._follower = request, follower

    def to_asgi_response(self, *_: Any, **__: Any) -> Any:
        return self._serve

    async def _serve(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, run = self._request, self._follower.found.run
        services, tenant = request.services, request.caller.tenant
        request.ticket.leave()
        with services.readers.place(tenant, run.user or run.id), request.take_slot():
            client = HttpClient(scope, send, services.metrics.open_streams)
            try:
                client.watch(receive)
                await self._follower.feed(client)
            finally:
                client.close()


@get(
    f"{ONE}/stream",
    media_type="text/event-stream",
    needs="conversations.read",
    for_tokens=True,
)
async def follow_conversation(
    request: GatewayRequest,
    conversation_id: FromPath[str],
    last_event_id: Annotated[str, HeaderParameter(name="Last-Event-ID")] = "",
) -> Response[Any]:
    """The running turn's events, from the start or after `Last-Event-ID`. 204 if there are none."""
    known = await named_conversation(request, conversation_id)
    store, tenant, place = request.services.store, request.caller.tenant, None
    if last_event_id and not (place := event_ids.place_of(last_event_id)):
        raise invalid("Last-Event-ID", "is not the id of an event")
    found = await store.runs.find(tenant, place[0] if place else "", handle=handle_of(known.id))
    if found and found.run.conversation == known.id and found.run.is_open_to(named_user(request)):
        follower = Follower(store, request.caller, found, has_ids=True, after_id=last_event_id)
        if await follower.has_more():
            return RunEvents(request, follower)
    return Response(b"", status_code=204)


@post(
    f"{ONE}/stop",
    status_code=200,
    needs="conversations.write",
    for_tokens=True,
    action="conversation.stop",
)
async def stop_conversation(request: GatewayRequest, conversation_id: FromPath[str]) -> Stopped:
    """Ends its turns that outlive their connection. Answers once their text so far is stored."""
    known = await named_conversation(request, conversation_id)
    store, tenant, user = request.services.store, request.caller.tenant, named_user(request)
    request.ticket.leave()  # it only waits
    was_running = await stop(store, tenant, handle=handle_of(known.id), user=user)
    return Stopped(request.caller.shown_id(known.id), was_running)
