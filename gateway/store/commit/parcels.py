"""A write as it travels to a script: its records go apart, since Lua never decodes one."""

from collections.abc import Sequence

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from gateway.core.conversation import SavedResponse
from gateway.core.messages import Record, tokens_in
from gateway.store.commit.changes import Fork, MessagesWrite, Refusal, Revise, Switch, TextWrite
from gateway.store.conversations.blobs import LARGE, Blobs
from gateway.store.conversations.codec import encode_record, item_ids
from gateway.store.conversations.pages import PAGE_BYTES, PAGE_ENTRIES
from gateway.store.conversations.responses import encode_response
from gateway.store.conversations.staging import abridge_large


class Outline(Struct, omit_defaults=True):
    """What Lua needs to know of the records that it adds to the messages."""

    tokens: int
    asked_tokens: list[int] = []  # of each, in case a late commit has stored the first ones
    item_ids: dict[str, int] = {}


class StagedLists(Struct, omit_defaults=True):
    """Lists that were built under a passing handle, to take the place of the conversation's."""

    handle: str
    built_from: str  # the conversation's `created_us`, `length` and `edits` at the time
    length: int
    replaced: int
    head: str
    tokens: int
    start: int  # where the write's records begin
    first_changed: int | None = None  # of the messages, if that is one of the prefix


class Payload(Struct, omit_defaults=True):
    widest: int  # the bytes of the largest record
    blobs: dict[str, str] = {}  # empty text for those that must be in Redis already
    outline: Outline | None = None  # if the records come with it
    staged: StagedLists | None = None  # if they are in Redis already
    refusal: Refusal | None = None  # found while it was prepared; the call is still to be billed


class Parcel(Struct, frozen=True):
    text: TextWrite  # without its records
    payload: Payload
    records: Sequence[bytes] = ()


async def abridged(write: MessagesWrite, blobs: Blobs) -> MessagesWrite:
    """As it is stored: what is large, or repeated by every response, goes to `blobs`."""
    write = replace(write, records=await abridge_large(write.records, blobs))
    if write.response:
        saved = msgspec.json.decode(write.response, type=SavedResponse)
        write.response = encode_response(saved, blobs).decode()
    return write


def blobs_of(write: MessagesWrite, blobs: Blobs) -> Blobs:
    """Its prompt's are kept apart from the others, since the write may yet go without it."""
    return blobs | write.prompt.blobs if write.prompt else blobs


def parcel_of(text: TextWrite, write: MessagesWrite, blobs: Blobs) -> Parcel:
    """With the records and the blobs, if one script can take them."""
    records = list(map(encode_record, write.records))
    sizes = list(map(len, records))
    blobs = blobs_of(write, blobs)
    blobs_fit = sum(map(len, blobs.values())) <= 2 * LARGE
    payload = Payload(max(sizes, default=0), blobs if blobs_fit else dict.fromkeys(blobs, ""))
    prompt = write.prompt and replace(write.prompt, blobs={})
    text = replace(text, messages=replace(write, records=[], prompt=prompt))
    change = write.change
    copies_stored = isinstance(change, Switch) or (isinstance(change, Fork) and change.inherited)
    if copies_stored or len(sizes) > PAGE_ENTRIES or sum(sizes) > PAGE_BYTES:
        return Parcel(text, payload)
    payload.outline = outline_of(write)
    return Parcel(text, payload, records)


def outline_of(write: MessagesWrite) -> Outline:
    records, _ = split_retired(write)
    first_asked = write.change.carried if isinstance(write.change, Revise) else 0
    asked = records[first_asked : first_asked + write.asked]
    return Outline(tokens_in(records), [record.tokens for record in asked], item_ids(records))


def split_retired(write: MessagesWrite) -> tuple[list[Record], list[Record]]:
    """The records for the list of messages, and those for the list of replaced ones."""
    end = len(write.records) - (write.change.retired if isinstance(write.change, Revise) else 0)
    return write.records[:end], write.records[end:]
