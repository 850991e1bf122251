"""Conversations as JSON Lines, one to a line, and back."""

import logging
import time
from collections.abc import AsyncIterator

import msgspec

from gateway.core.conversation import Conversation, SavedResponse, handle_of
from gateway.core.errors import GatewayError
from gateway.core.exported import Exported, ExportedMessage
from gateway.core.messages import Record, split_pinned
from gateway.core.policy import lifetime_ms
from gateway.core.tenants import Caller
from gateway.formats.records import outlives_cut, record_of, title_of
from gateway.history.lasting import MOST_LASTING
from gateway.history.writes import recall_jobs
from gateway.manage.exported import Line
from gateway.store.activity import Wanted
from gateway.store.pages import DAMAGED, ConversationChanged, Part
from gateway.store.staging import Staging
from gateway.store.store import Store
from gateway.worker.services import Services
from gateway.worker.tokenizer import count_records

log = logging.getLogger("gateway")

IMPORTED = "import"  # the origin of a reply that some other program got

_SAME_FIELDS = [
    name
    for name in Exported.__struct_fields__[1:]
    if name not in ("pinned", "messages", "replaced", "responses", "remembered", "charge_nano_usd")
]
_SAME_MESSAGE_FIELDS = (
    "at_ms", "cost_nano_usd", "origin", "request_id", "model", "incomplete", "earlier",
    "prompt_tokens", "cached_tokens",
)  # fmt: skip

_RECORD_FIELDS = 11
_PAGE = 100

_encode = msgspec.json.encode


async def export(
    store: Store, tenant: str, user: str, since_s: float | None
) -> tuple[int, AsyncIterator[bytes]]:
    """How many conversations there are, or have changed since then, and their lines."""
    if since_s is None:
        total = await store.conversations.count(tenant, user)
        return total, _lines(store, tenant, user, store.activity.newest_first(tenant, user))
    handles, since_us = list[str](), round(since_s * 10**6)
    async for page in store.activity.pages(tenant, Wanted(user, None, "updated")):
        handles += (each.handle for each in page if each.rank >= since_us)

    async def changed() -> AsyncIterator[Conversation]:
        for start in range(0, len(handles), _PAGE):
            found = await store.conversations.of_handles(tenant, handles[start : start + _PAGE])
            for known in found.values():
                yield known

    return len(handles), _lines(store, tenant, user, changed())


async def _lines(
    store: Store, tenant: str, user: str, listed: AsyncIterator[Conversation]
) -> AsyncIterator[bytes]:
    done = set[str]()  # one that moves in the listings comes again, and no import takes it twice
    async for known in listed:
        if known.id not in done and (chunks := await _line(store, tenant, user, known)):
            done.add(known.id)
            for chunk in chunks:
                yield chunk


async def _line(store: Store, tenant: str, user: str, listed: Conversation) -> list[bytes]:
    """In chunks, all of one state of the conversation. None if it is gone, or now another's."""
    conversation: Conversation | None = listed
    while conversation and user in ("", conversation.user):
        try:
            return [chunk async for chunk in _chunks(store, tenant, conversation)]
        except ConversationChanged:
            conversation = (
                await store.conversations.read(tenant, handle_of(listed.id))
            ).conversation
        except GatewayError as error:
            if error.code != DAMAGED:
                raise
            log.warning("An export for %s leaves out %r. %s", tenant, listed.id, error.message)
            break
    return []


async def _chunks(store: Store, tenant: str, conversation: Conversation) -> AsyncIterator[bytes]:
    fields = {name: getattr(conversation, name) for name in _SAME_FIELDS}
    pinned = list(map(_exported_message, conversation.pinned))
    opening = _encode(Exported(pinned=pinned, messages=[], **fields))
    yield opening[: opening.rindex(b',"messages":')]
    parts: dict[Part, int] = {"messages": conversation.length, "replaced": conversation.replaced}
    for part, length in parts.items():
        yield b',"%s":[' % part.encode()
        comma = b""
        async for page in store.conversations.pages(tenant, conversation, 0, length, part):
            for records in [[record] for record in page] if any(r.media for r in page) else [page]:
                whole = await store.conversations.whole(tenant, conversation, records)
                yield comma + _encode(list(map(_exported_message, whole)))[1:-1]
                comma = b","
        yield b"]"
    responses = {
        id_: _exported_response(*placed)
        async for id_, placed in store.responses.each(tenant, conversation)
    }
    yield b',"responses":{'
    for number, id_ in enumerate(sorted(responses)):
        yield b"%s%s:%s" % (b"," if number else b"", _encode(id_), responses[id_])
    charge = (
        conversation.margin_nano_usd and conversation.cost_nano_usd + conversation.margin_nano_usd
    )
    added = {b"remembered": conversation.remembered, b"charge_nano_usd": charge}
    yield b"}%s}\n" % b"".join(b',"%s":%d' % pair for pair in added.items() if pair[1])


def _exported_response(position: int, saved: SavedResponse) -> bytes:
    """Its pinned records have only the fields that the export format began with."""
    fields = msgspec.structs.asdict(saved)
    fields["pinned"] = [msgspec.structs.astuple(record)[:_RECORD_FIELDS] for record in saved.pinned]
    return _encode({"position": position, "saved": fields})


def _exported_message(record: Record) -> ExportedMessage:
    same = {name: getattr(record, name) for name in _SAME_MESSAGE_FIELDS}
    exported = ExportedMessage(record.message, record.api, record.tokens, **same)
    if record.margin_nano_usd:
        exported.charge_nano_usd = record.cost_nano_usd + record.margin_nano_usd
    if not record.message:
        exported.role, exported.digest = record.role, record.digest
    return exported


async def import_line(services: Services, caller: Caller, line: Line, replace: bool) -> bool:
    """False if the id is taken and is not to be replaced. Spend is not booked again."""
    store, tenant, settings = services.store, caller.tenant, caller.history
    conversation = Conversation(**{name: getattr(line.fields, name) for name in _SAME_FIELDS})
    if (charge := line.fields.charge_nano_usd) is not msgspec.UNSET:
        conversation.margin_nano_usd = charge - conversation.cost_nano_usd
    jobs = recall_jobs(settings, conversation.id)
    if replace and (old := (await store.conversations.read(tenant, handle_of(conversation.id)))[1]):
        conversation.edits = old.edits + 1  # so that memories' sources are looked for again
    fallback_ms = lifetime_ms(settings, "responses")
    ttl_ms = lifetime_ms(settings, conversation.kind) or (
        fallback_ms if conversation.kind != "named" else 0
    )
    await store.spend.list_tenant(tenant)
    async with store.imports.staging(tenant) as staging:
        await _stage(services, line, conversation, staging)
        imported = await store.imports.finish(
            tenant,
            conversation,
            staging,
            replace=replace,
            lifetimes_ms=(ttl_ms, fallback_ms),
            jobs=jobs,
        )
    for job in jobs:
        services.start_job(tenant, job)
    return imported


async def _stage(services: Services, line: Line, known: Conversation, staging: Staging) -> None:
    """Also fills in what a line written by another program lacks, as turns would have."""
    now_us = time.time_ns() // 1000
    at_ms = (known.created_us or now_us) // 1000
    known.pinned = await _records(services, line.fields.pinned, at_ms)
    given, is_foreign, has_question, newest_us = len(known.pinned), not known.updated_us, False, 0
    for entries in line.messages("messages"):
        records = await _records(services, entries, at_ms)
        is_foreign |= entries[0].tokens is None
        for entry, record in zip(entries, records, strict=True):
            has_question |= record.role == "user"
            if has_question and record.role == "assistant" and (is_foreign or entry.tokens is None):
                record.origin = record.origin or IMPORTED  # so that an edit after it is one
        if not staging.length:
            opening, records = split_pinned(records)
            known.pinned += [record for record in opening if record.message]
            given -= sum(not record.message for record in opening)
        if is_foreign and records:
            known.title = known.title or title_of(records)
            known.created_us = known.created_us or records[0].at_ms * 1000
            newest_us = max(newest_us, records[-1].at_ms * 1000)
        known.lasting += [at for at, r in enumerate(records, staging.length) if outlives_cut(r)]
        await staging.add("messages", records)
    for entries in line.messages("replaced"):
        await staging.add("replaced", await _records(services, entries, at_ms))

    moved = len(known.pinned) - given
    for page in line.responses():
        placed = {id_: (entry.position - moved, entry.saved) for id_, entry in page.items()}
        await services.store.imports.add_responses(staging, placed)
    known.cut = msgspec.structs.replace(known.cut, position=max(0, known.cut.position - moved))
    known.lasting = known.lasting[-MOST_LASTING:]
    known.summarised = max(0, known.summarised - moved)
    known.remembered = max(0, min(staging.length, (line.fields.remembered or 0) - moved))
    known.created_us = known.created_us or now_us
    known.updated_us = known.updated_us or max(known.created_us, newest_us)


async def _records(services: Services, entries: list[ExportedMessage], at_ms: int) -> list[Record]:
    records, uncounted = [], []
    for entry in entries:
        record = record_of(entry.message, entry.api)
        for name in _SAME_MESSAGE_FIELDS:
            setattr(record, name, getattr(entry, name))
        record.role, record.digest = entry.role or record.role, entry.digest or record.digest
        record.tokens, record.at_ms = entry.tokens or 0, entry.at_ms or at_ms
        if entry.charge_nano_usd is not None:
            record.margin_nano_usd = entry.charge_nano_usd - entry.cost_nano_usd
        records.append(record)
        if entry.tokens is None:
            uncounted.append(record)
    await count_records(uncounted, services.tokenizer.count)
    return records
