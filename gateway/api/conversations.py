"""OpenAI's Conversations API and the routes that it lacks. The admin has the same under /admin."""

from typing import Annotated, Any, Literal
from urllib.parse import quote

import msgspec
from litestar import delete, get, post
from litestar.params import FromPath, FromQuery, JSONBody, QueryParameter
from msgspec import UNSET, Meta, UnsetType

from gateway.api.confinement import id_in_reach
from gateway.api.http import GatewayRequest
from gateway.api.query import (
    INCLUDE,
    PageSize,
    UnixTime,
    check_acts_for,
    check_times,
    named_user,
    user_filter,
)
from gateway.api.wiring import items_for
from gateway.conversations.context import ContextView, next_context
from gateway.conversations.corrections import check_summary_is, correct_summary, rewind
from gateway.conversations.items import Items, Order
from gateway.conversations.listing import list_page
from gateway.conversations.settings_used import PreviewRequest
from gateway.conversations.views import (
    ConversationView,
    Deleted,
    MessageView,
    Page,
    conversation_view,
    page_of,
)
from gateway.core.audit import NOT_RECORDED, differences
from gateway.core.conversation import Conversation, Status, checked_id, handle_of
from gateway.core.errors import conflict, not_found
from gateway.core.request import decoded_id, end_user
from gateway.core.settings import Label
from gateway.core.text.jsontext import Json
from gateway.core.tokens import not_for_tokens
from gateway.core.versions import Rating
from gateway.store.audit.pending import describe_change
from gateway.store.conversations.activity import Sort, Wanted
from gateway.store.conversations.conversations import new_conversation_id
from gateway.store.parts import ListName

Metadata = Annotated[
    dict[Annotated[str, Meta(max_length=64)], Annotated[str, Meta(max_length=512)]],
    Meta(max_length=16),
]
ONE = "/conversations/{conversation_id:str}"


class NewConversation(msgspec.Struct):
    items: list[Any] | None = None
    metadata: JSONBody[Metadata | None] = None
    id: str | None = None
    title: Label | None = None
    user: str | None = None
    safety_identifier: str | None = None


class ConversationChange(msgspec.Struct, forbid_unknown_fields=True):
    metadata: JSONBody[Metadata] | UnsetType | None = UNSET
    title: Label | UnsetType = UNSET
    status: Status | UnsetType = UNSET
    user: Label | UnsetType | None = UNSET
    summary: str | UnsetType | None = UNSET
    # The summary that is being corrected, as it was read.
    previous_summary: str | UnsetType | None = UNSET
    summarised: int | UnsetType = UNSET


class RewindRequest(msgspec.Struct, forbid_unknown_fields=True):
    position: Annotated[int, Meta(ge=0)]


class NewItems(msgspec.Struct):
    items: list[Any]


@post(
    "/conversations",
    status_code=200,
    needs="conversations.write",
    for_tokens=True,
    action="conversation.create",
)
async def create_conversation(
    request: GatewayRequest, data: JSONBody[NewConversation | None] = None
) -> ConversationView:
    """Create a conversation, with a generated id unless one is given."""
    data, services, caller = data or NewConversation(), request.services, request.caller
    id_ = new_conversation_id()
    if data.id is not None:
        id_ = await id_in_reach(request, checked_id(data.id, "id"))
    user = end_user(request.header_values, msgspec.structs.asdict(data))
    if data.user:
        check_acts_for(request, data.user, "user")
    new = Conversation(id=id_, user=user)
    new.check_user(user)
    loaded = await services.store.conversations.read(caller.tenant, handle_of(id_))
    if loaded.conversation:
        raise conflict(f"Conversation {data.id!r} exists already.", "conversation_exists")
    # After the read: if the tenant is erased from here on, the write finds that out itself.
    await request.check_key_again()
    fields: Json = {"metadata": data.metadata or {}} | ({"title": data.title} if data.title else {})
    describe_change(differences({}, {"user": user or None}), target=id_)
    await items_for(request, new).add(data.items, loaded.at_us, **fields)
    return conversation_view(caller, await named_conversation(request, quote(id_)))


@get("/conversations", needs="conversations.read", for_tokens=True, action="conversations.list")
async def list_conversations(
    request: GatewayRequest,
    limit: PageSize = 20,
    after: FromQuery[str] = "",
    user: FromQuery[str] = "",
    status: FromQuery[Status | None] = None,
    sort: FromQuery[Sort] = "created",
    q: FromQuery[str | None] = None,
    since: UnixTime = None,
    until: UnixTime = None,
    feedback: FromQuery[Rating | None] = None,
) -> Page[ConversationView]:
    """Conversations, newest first. With `q`, those in which that phrase was said.

    `since` keeps those last active at that Unix time or later, and `until` those begun before it.
    `feedback` keeps those in which some version of a reply has that rating.
    """
    check_times(since, until)
    wanted = Wanted(
        user_filter(request, user), status, sort, round((since or 0) * 10**6), rating=feedback
    )
    if until is not None:
        wanted = wanted._replace(until_us=round(until * 10**6))
    store, archive = request.services.store, request.services.archive
    after = await id_in_reach(request, after)
    return await list_page(store, archive, request.caller, wanted, q, after, limit)


@get(ONE, needs="conversations.read", for_tokens=True, action="conversation.read")
async def retrieve_conversation(
    request: GatewayRequest, conversation_id: FromPath[str]
) -> ConversationView:
    return conversation_view(request.caller, await named_conversation(request, conversation_id))


@post(
    ONE, status_code=200, needs="conversations.write", for_tokens=True, action="conversation.change"
)
async def update_conversation(
    request: GatewayRequest, conversation_id: FromPath[str], data: JSONBody[ConversationChange]
) -> ConversationView:
    """Replace its metadata, rename it, archive it, rebind it, or correct its summary."""
    known, changes = await named_conversation(request, conversation_id), msgspec.to_builtins(data)
    if request.caller.token and changes.keys() & {"summary", "previous_summary", "summarised"}:
        raise not_for_tokens("summary")  # it is part of the system message
    summarised = changes.pop("summarised", None)
    changes = {name: value or ({} if name == "metadata" else "") for name, value in changes.items()}
    if "user" in changes:
        check_acts_for(request, changes["user"], "user")
    check_summary_is(known, changes.pop("previous_summary", None), summarised)
    _describe_update(known, changes)
    if "summary" in changes:
        services, text = request.services, changes.pop("summary")
        count, tenant = services.tokenizer.count, request.caller.tenant
        await correct_summary(services.store, services.jobs, count, tenant, known, text)
    if "title" in changes:
        changes["title_covers"] = 0  # it is no longer the model's
    updated = await request.services.store.conversations.update(
        request.caller.tenant, known, **changes
    )
    return conversation_view(request.caller, updated)


@post(
    f"{ONE}/rewind",
    status_code=200,
    needs="conversations.write",
    for_tokens=True,
    action="conversation.rewind",
)
async def rewind_conversation(
    request: GatewayRequest, conversation_id: FromPath[str], data: JSONBody[RewindRequest]
) -> ConversationView:
    """Keep the first `position` messages. The others become a version."""
    known, at_us = await load_conversation(request, conversation_id)
    describe_change(differences({"messages": known.length}, {"messages": data.position}))
    await rewind(
        request.services.store, request.services.jobs, request.caller, known, at_us, data.position
    )
    return conversation_view(request.caller, await named_conversation(request, conversation_id))


@delete(
    ONE, status_code=200, needs="conversations.write", for_tokens=True, action="conversation.delete"
)
async def delete_conversation(request: GatewayRequest, conversation_id: FromPath[str]) -> Deleted:
    """Erase its text. Its spend stays in the counters."""
    conversations, tenant = request.services.store.conversations, request.caller.tenant
    id_ = decoded_id(conversation_id, "conversation_id")
    if (user := named_user(request)) and not await conversations.is_open_to(tenant, id_, user):
        raise not_found("conversation", id_)
    # Also when it is not there yet: its first turn may be under way.
    if not await conversations.delete(tenant, id_):
        raise not_found("conversation", id_)
    return Deleted(request.caller.shown_id(id_), "conversation.deleted")


@post(
    f"{ONE}/items",
    status_code=200,
    ignores=INCLUDE,
    needs="conversations.write",
    for_tokens=True,
    action="items.add",
)
async def create_items(
    request: GatewayRequest, conversation_id: FromPath[str], data: JSONBody[NewItems]
) -> Page[Json]:
    known, at_us = await load_conversation(request, conversation_id)
    known.user = known.user or named_user(request)  # the first items claim it, as a turn does
    added = await items_for(request, known).add(data.items, at_us)
    return page_of(added, [item["id"] for item in added], len(added))


@get(
    f"{ONE}/items",
    ignores=INCLUDE,
    needs="conversations.read",
    for_tokens=True,
    action="items.read",
)
async def list_items(
    request: GatewayRequest,
    conversation_id: FromPath[str],
    limit: PageSize = 20,
    order: FromQuery[Order] = "desc",
    after: FromQuery[str | None] = None,
) -> Page[Json]:
    return await (await listed_items(request, conversation_id)).page(limit, order, after)


@get(
    f"{ONE}/items/{{item_id:str}}",
    ignores=INCLUDE,
    needs="conversations.read",
    for_tokens=True,
    action="items.read",
)
async def retrieve_item(
    request: GatewayRequest, conversation_id: FromPath[str], item_id: FromPath[str]
) -> Json:
    return await (await _items(request, conversation_id)).get(decoded_id(item_id, "item_id"))


@delete(
    f"{ONE}/items/{{item_id:str}}",
    status_code=200,
    needs="conversations.write",
    for_tokens=True,
    action="item.delete",
)
async def delete_item(
    request: GatewayRequest, conversation_id: FromPath[str], item_id: FromPath[str]
) -> ConversationView:
    """Erase an item, and take it out of later prompts, the summary and the recall index."""
    await (await _items(request, conversation_id)).delete(decoded_id(item_id, "item_id"))
    return conversation_view(request.caller, await named_conversation(request, conversation_id))


@get(f"{ONE}/messages", needs="conversations.read", for_tokens=True, action="messages.read")
async def list_messages(
    request: GatewayRequest,
    conversation_id: FromPath[str],
    limit: PageSize = 100,
    order: FromQuery[Order] = "asc",
    after: FromQuery[str | None] = None,
    start: Annotated[int | None, QueryParameter(ge=0, le=10**9)] = None,
    replaced: FromQuery[bool] = False,
    attachments: FromQuery[Literal["inline", "url"]] = "inline",
) -> Page[MessageView]:
    """Messages as stored, with tokens and cost. With `replaced`, those that edits replaced.

    With `attachments=url`, each attachment's URL stands in place of its data.
    """
    items = await listed_items(request, conversation_id)
    part: ListName = "replaced" if replaced else "messages"
    return await items.messages(limit, order, after, start, part, has_urls=attachments == "url")


@get(f"{ONE}/context", needs="conversations.read", action="context.read")
async def show_context(
    request: GatewayRequest,
    conversation_id: FromPath[str],
    model: FromQuery[str | None] = None,
    question: FromQuery[str | None] = None,
    key: FromQuery[str | None] = None,
    max_output_tokens: Annotated[int | None, QueryParameter(ge=1, le=10**9)] = None,
) -> ContextView:
    """What the next turn would send, and why. A `question` shows what recall would add to it."""
    known = await named_conversation(request, conversation_id)
    asked = PreviewRequest(request.header_values, model, key, max_output_tokens)
    return await next_context(request.services, request.caller, known, asked, question)


@delete("/users/{user_id:str}", status_code=200, needs="conversations.write", action="user.erase")
async def erase_user(request: GatewayRequest, user_id: FromPath[str]) -> Deleted:
    """Erase every trace of an end user's text. Their spend stays in the counters."""
    user = decoded_id(user_id, "user_id")
    check_acts_for(request, user, "user_id")
    # First, so that no token writes after the erasure.
    await request.services.store.tokens.revoke(request.caller.tenant, user)
    erased = await request.services.store.conversations.erase_user(request.caller.tenant, user)
    return Deleted(user, "user.deleted", conversations=erased)


def _describe_update(known: Conversation, changes: Json) -> None:
    """The other fields are text, so the audit trail says only that they were set."""
    before = {name: getattr(known, name) for name in ("status", "user") if name in changes}
    after = {name: changes[name] if name in before else NOT_RECORDED for name in changes}
    describe_change(differences(before, after))


async def load_conversation(request: GatewayRequest, encoded_id: str) -> tuple[Conversation, int]:
    """With the time at which Redis read it, in microseconds."""
    id_ = decoded_id(encoded_id, "conversation_id")
    loaded = await request.services.store.conversations.read(request.caller.tenant, handle_of(id_))
    if loaded.conversation is None:
        raise not_found("conversation", request.caller.shown_id(id_))
    loaded.conversation.check_user(named_user(request))
    return loaded.conversation, loaded.at_us


async def named_conversation(request: GatewayRequest, encoded_id: str) -> Conversation:
    return (await load_conversation(request, encoded_id))[0]


async def _items(request: GatewayRequest, encoded_id: str) -> Items:
    return items_for(request, await named_conversation(request, encoded_id))


async def listed_items(request: GatewayRequest, encoded_id: str) -> Items:
    """With a running turn's question. The run is read first, so no commit can hide that."""
    handle = handle_of(decoded_id(encoded_id, "conversation_id"))
    run = await request.services.store.runs.find(request.caller.tenant, handle=handle)
    return items_for(request, await named_conversation(request, encoded_id), run)


HANDLERS = [
    create_conversation, list_conversations, retrieve_conversation, update_conversation,
    delete_conversation, create_items, list_items, retrieve_item, delete_item, list_messages,
    show_context, erase_user, rewind_conversation,
]  # fmt: skip
