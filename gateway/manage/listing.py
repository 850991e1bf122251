"""Lists a tenant's conversations: by age, last activity or cost, or by a phrase that was said."""

import asyncio

import msgspec

from gateway.archive.terms import MOST_IN_PHRASE, snippet_of, terms_of
from gateway.core.conversation import Conversation
from gateway.core.errors import invalid
from gateway.core.tenants import Caller
from gateway.formats.records import readable
from gateway.manage.views import ConversationView, Page, conversation_view, page_of
from gateway.store.activity import Wanted
from gateway.store.store import Store
from gateway.worker.services import Services

_LONG_TEXT = 20_000


class FoundView(ConversationView, kw_only=True):
    snippet: str
    match: tuple[int, int]  # where in it the phrase begins and ends, in code points
    position: int  # of the first message that has the phrase


async def list_page(
    services: Services, caller: Caller, wanted: Wanted, phrase: str | None, after: str, most: int
) -> Page[ConversationView]:
    store, tenant = services.store, caller.tenant
    if wanted.sort == "cost" and not caller.settings.show_cost:
        raise invalid("sort", "this tenant's keys are not shown costs")
    if phrase is not None:
        views = await _search(services, caller, wanted, phrase, after, most + 1)
        page = page_of(views, [view.id for view in views], most)
        if not after and not page.has_more:  # counting them all is work without a bound
            page.total = len(views)
        return page
    if wanted.sort != "created":
        found = await _sorted(store, tenant, wanted, after, most + 1)
    else:
        found = await store.conversations.page(tenant, most + 1, after, wanted.user, wanted.status)
    page = page_of([conversation_view(caller, each) for each in found], [e.id for e in found], most)
    page.total = await store.conversations.count(tenant, wanted.user, wanted.status)
    return page


async def _sorted(
    store: Store, tenant: str, wanted: Wanted, after: str, most: int
) -> list[Conversation]:
    before = await store.activity.cursor(tenant, after, wanted.sort)
    found: list[Conversation] = []
    while len(found) < most:
        asked = most - len(found)
        listed = await store.activity.first(tenant, asked, before, wanted)
        known = await store.conversations.of_handles(tenant, [each.handle for each in listed])
        for each in listed:
            if each.handle in known and known[each.handle].created_us == each.created_us:
                found.append(known[each.handle])
        if len(listed) < asked:
            break
        before = listed[-1]
    return found


async def _search(
    services: Services, caller: Caller, wanted: Wanted, phrase: str, after: str, most: int
) -> list[ConversationView]:
    """SQL may be behind, so each match is checked against the conversation as it is now."""
    store, tenant = services.store, caller.tenant
    if not services.archive:
        raise invalid("q", "searching needs the archive. Set archive.url.", "archive_off")
    if len(phrase) > MOST_IN_PHRASE or not 0 < len(terms := terms_of(phrase)) <= MOST_IN_PHRASE:
        raise invalid("q", f"must be a phrase of 1 to {MOST_IN_PHRASE} characters")
    before = await store.activity.cursor(tenant, after, wanted.sort)
    views: dict[str, ConversationView] = {}
    while (asked := most - len(views)) > 0:
        matches = await services.archive.search(tenant, terms, wanted, before, asked)
        known = await store.conversations.of_handles(tenant, [m.listed.handle for m in matches])
        places = [(at.handle, position) for at, position in matches if at.handle in known]
        records = await store.index.pick(tenant, places)
        for handle, position in places:
            conversation = known[handle]
            if not (record := records.get((handle, position))):  # too large to pick
                read = await store.conversations.read(tenant, handle, position, position + 1)
                record = next(iter(read.tail), None)
            text = readable(record) if record and _admits(wanted, conversation) else ""
            if snippet := await _snippet(text, phrase):
                fields = msgspec.structs.asdict(conversation_view(caller, conversation))
                views.setdefault(
                    handle,
                    FoundView(**fields, snippet=snippet[0], match=snippet[1], position=position),
                )
        if len(matches) < asked:
            break
        before = matches[-1].listed
    return list(views.values())


def _admits(wanted: Wanted, known: Conversation) -> bool:
    return wanted.user in ("", known.user) and wanted.status in (None, known.status)


async def _snippet(text: str, phrase: str) -> tuple[str, tuple[int, int]] | None:
    if len(text) > _LONG_TEXT:
        return await asyncio.to_thread(snippet_of, text, phrase)
    return snippet_of(text, phrase)
