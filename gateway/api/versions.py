"""Versions, feedback and attachments of a conversation's messages. The admin has the same."""

from typing import Annotated

import msgspec
from litestar import Response, delete, get, post, put
from litestar.params import FromPath, FromQuery, JSONBody, QueryParameter

from gateway.api.conversations import ONE, listed_items, load_conversation, named_conversation
from gateway.api.http import GatewayRequest, saved_as
from gateway.api.query import PageSize
from gateway.api.transcript import Position
from gateway.conversations.feedback import (
    RatedReply,
    give_feedback,
    list_feedback,
    withdraw_feedback,
)
from gateway.conversations.versions import VersionView, list_versions, select_version
from gateway.conversations.views import ConversationView, Deleted, Page, conversation_view
from gateway.core.request import decoded_id
from gateway.core.versions import Comment, Rating
from gateway.formats.attachments import UNKNOWN_TYPE

_FEEDBACK = f"{ONE}/messages/{{position:int}}/feedback"
# A page may show an attachment from a blob URL, which keeps its type and loses its headers.
_HOLD_NO_SCRIPT = {
    "image/png", "image/jpeg", "image/gif", "image/webp", "audio/mpeg", "audio/wav", "audio/x-wav",
}  # fmt: skip


class NewFeedback(msgspec.Struct, forbid_unknown_fields=True):
    rating: Rating
    comment: Comment | None = None


@get(f"{ONE}/versions", needs="conversations.read", for_tokens=True, action="versions.read")
async def list_message_versions(
    request: GatewayRequest,
    conversation_id: FromPath[str],
    position: Annotated[int, QueryParameter(ge=0, le=10**9)],
    limit: PageSize = 100,
    after: FromQuery[str] = "",
) -> Page[VersionView]:
    """The versions of the message at `position`, oldest first."""
    known = await named_conversation(request, conversation_id)
    store = request.services.store
    return await list_versions(store, request.caller, known, position, after, limit)


@post(
    f"{ONE}/versions/{{version_id:str}}/select",
    status_code=200,
    needs="conversations.write",
    for_tokens=True,
    action="version.select",
)
async def select_message_version(
    request: GatewayRequest, conversation_id: FromPath[str], version_id: FromPath[str]
) -> ConversationView:
    """Bring back a version, with all that followed it. What stood there becomes a version."""
    known, at_us = await load_conversation(request, conversation_id)
    services, wanted = request.services, decoded_id(version_id, "version_id")
    await select_version(services.store, services.jobs, request.caller, known, at_us, wanted)
    return conversation_view(request.caller, await named_conversation(request, conversation_id))


@put(_FEEDBACK, needs="conversations.write", for_tokens=True, action="feedback.set")
async def put_feedback(
    request: GatewayRequest,
    conversation_id: FromPath[str],
    position: Position,
    data: JSONBody[NewFeedback],
) -> RatedReply:
    """Rate the reply that stands at `position`. This replaces any feedback that it has."""
    known, at_us = await load_conversation(request, conversation_id)
    store, tenant, comment = request.services.store, request.caller.tenant, data.comment or ""
    return await give_feedback(store, tenant, known, position, data.rating, comment, at_us // 1000)


@delete(
    _FEEDBACK,
    status_code=200,
    needs="conversations.write",
    for_tokens=True,
    action="feedback.delete",
)
async def delete_feedback(
    request: GatewayRequest, conversation_id: FromPath[str], position: Position
) -> Deleted:
    known = await named_conversation(request, conversation_id)
    id_ = await withdraw_feedback(request.services.store, request.caller.tenant, known, position)
    return Deleted(id_, "conversation.feedback.deleted")


@get(f"{ONE}/feedback", needs="conversations.read", for_tokens=True, action="feedback.read")
async def list_rated_replies(
    request: GatewayRequest,
    conversation_id: FromPath[str],
    rating: FromQuery[Rating | None] = None,
    limit: PageSize = 100,
    after: FromQuery[str] = "",
) -> Page[RatedReply]:
    """The replies that have feedback, in every version, by position."""
    known = await named_conversation(request, conversation_id)
    store, tenant = request.services.store, request.caller.tenant
    return await list_feedback(store, tenant, known, rating, after, limit)


@get(
    f"{ONE}/attachments/{{attachment_id:str}}",
    needs="conversations.read",
    for_tokens=True,
    action="attachment.read",
    media_type=UNKNOWN_TYPE,
)
async def download_attachment(
    request: GatewayRequest, conversation_id: FromPath[str], attachment_id: FromPath[str]
) -> Response[bytes]:
    """A picture, sound or file of a message, as a download that a browser never runs."""
    id_ = decoded_id(attachment_id, "attachment_id")
    found, content = await (await listed_items(request, conversation_id)).attachment(id_)
    media_type = found.media_type if found.media_type in _HOLD_NO_SCRIPT else UNKNOWN_TYPE
    return Response(content, media_type=media_type, headers=saved_as(found.name or id_))


HANDLERS = [
    list_message_versions, select_message_version, put_feedback, delete_feedback,
    list_rated_replies, download_attachment,
]  # fmt: skip
