"""Files, in OpenAI's shape, or in Anthropic's for a client of that API. Staff have them too."""

import logging
import re
from collections.abc import AsyncIterator
from contextlib import ExitStack
from typing import Annotated, Literal
from urllib.parse import unquote

import msgspec
from litestar import delete, get, post
from litestar.params import FromPath, FromQuery, QueryParameter
from litestar.response import Stream

from gateway.api.errors import is_anthropics_client
from gateway.api.http import GatewayRequest, saved_as
from gateway.api.query import named_user, user_filter
from gateway.api.slots import Slot
from gateway.api.uploads import read_form
from gateway.batches.results import as_shown
from gateway.conversations.views import PageBuilder
from gateway.core.errors import GatewayError, invalid
from gateway.core.files import StoredFile
from gateway.core.text.jsontext import Json
from gateway.files.files import Files
from gateway.files.placement import account_for
from gateway.files.shapes import as_anthropic, as_openai, read_new_file
from gateway.store.provider_files.records import place_of

log = logging.getLogger("gateway")

ONE = "/files/{file_id:str}"

_IDS = ("ids", "ids[]")  # a filter of Anthropic's, which is repeated
_MOST_IDS = 100
_CURSOR = re.compile(r"page_(\d+:[0-9a-f]+)")
_LARGEST_AT_ONCE = 4  # of a tenant, in one worker. Smaller uploads count by their size
_FORM_MB = 0.1  # room for what surrounds the file


@post("/files", status_code=200, needs="files.write", action="file.upload")
async def upload_file(request: GatewayRequest) -> Json:
    """A multipart form with `file` and `purpose`, and perhaps `expires_after` and `model`."""
    tenant, most_mb = request.caller.tenant, request.services.config.files.max_file_mb + _FORM_MB
    most = int(most_mb * 2**20)
    size = min(most, int(request.header_values.get("content-length") or most))
    room = request.slots.on_disk(tenant, size, _LARGEST_AT_ONCE * most)
    with _slot(request), room, ExitStack() as kept:
        since_us = await request.services.store.files.now_us(tenant)
        if not (form := await read_form(request, kept, most_mb)):
            raise invalid(None, "Send the file as multipart/form-data.", "invalid_form")
        await request.check_key_again()
        request.ticket.leave()
        is_anthropics = is_anthropics_client(request)
        new = read_new_file(form.fields, form.uploads, is_anthropics=is_anthropics)
        account = account_for(request.services, request.caller, new, is_anthropics=is_anthropics)
        file = await _files(request).upload(
            new.content, new.purpose, account, new.expires_s, fields=new.fields, since_us=since_us
        )
    return _view(request, file)


@get("/files", ignores=_IDS, needs="files.read")
async def list_files(
    request: GatewayRequest,
    limit: Annotated[int | None, QueryParameter(ge=1, le=10_000)] = None,
    after: FromQuery[str] = "",
    order: FromQuery[Literal["asc", "desc"]] = "desc",
    purpose: FromQuery[str] = "",
    user: FromQuery[str] = "",
    page: FromQuery[str] = "",
    after_id: FromQuery[str] = "",
) -> Json:
    """Newest first. Anthropic's clients page with `page` or `after_id`, and may ask for `ids`."""
    files = Files(request.services, request.caller, user_filter(request, user))
    most = limit or (20 if is_anthropics_client(request) else 10_000)
    if ids := list({id_ for name in _IDS for id_ in request.query_params.getall(name, [])}):
        if len(ids) > _MOST_IDS or limit or page:
            raise invalid("ids", f"takes up to {_MOST_IDS} ids, and no limit or page")
        found, most = _each(sorted(await files.among(ids), key=place_of, reverse=True)), _MOST_IDS
    else:
        start = await _start(files, page, after or after_id)
        found = files.listed(start, purpose, newest_first=order == "desc")
    builder, places = PageBuilder[Json](most), {}
    async for file in found:
        places[file.id] = place_of(file)
        if not builder.add(file.id, _view(request, file)):
            break
    built = builder.page()
    listed: Json = msgspec.to_builtins(built)
    if is_anthropics_client(request):
        last = places[built.last_id] if built.has_more and built.last_id else None
        return listed | {"next_page": last and f"page_{last}"}
    if named_user(request):
        return listed
    used, quota = await request.services.store.files.totals(request.caller.tenant), files.quota
    return listed | {"used": used._asdict(), "quota": quota._asdict()}


@get(ONE, needs="files.read")
async def retrieve_file(request: GatewayRequest, file_id: FromPath[str]) -> Json:
    return _view(request, await _files(request).get(unquote(file_id)))


@get(f"{ONE}/content", needs="files.read", action="file.download")
async def file_content(request: GatewayRequest, file_id: FromPath[str]) -> Stream:
    """The bytes, as the provider gives them out. It refuses for some purposes."""
    files = _files(request)
    file = await files.get(unquote(file_id))
    chunks = await files.content(file)
    if file.batch:
        chunks = as_shown(files.provider(file.account), file.batch, chunks)
    await anext(passed := _passed_on(request, chunks))
    return Stream(passed, media_type="application/octet-stream", headers=saved_as(file.filename))


@delete(ONE, status_code=200, needs="files.write", action="file.delete")
async def delete_file(request: GatewayRequest, file_id: FromPath[str]) -> Json:
    """It is gone at once. If the provider is away, the gateway deletes it there later."""
    await _files(request).delete(id_ := unquote(file_id))
    if is_anthropics_client(request):
        return {"id": id_, "type": "file_deleted"}
    return {"id": id_, "object": "file", "deleted": True}


def _slot(request: GatewayRequest) -> Slot:
    """A transfer waits on a client and a provider, so it counts as a model call does."""
    request.ticket.leave()
    return request.take_slot()


async def _passed_on(request: GatewayRequest, chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    """Its first chunk is empty, and says that it has a slot."""
    with _slot(request):
        yield b""
        try:
            async for chunk in chunks:
                yield chunk
        except GatewayError as error:
            log.warning("A download of tenant %s ended early. %s", request.caller.tenant, error)
            request.scope["state"]["drop"]()  # or the client would take a part for the whole


def _files(request: GatewayRequest) -> Files:
    return Files(request.services, request.caller, named_user(request))


def _view(request: GatewayRequest, file: StoredFile) -> Json:
    view = as_anthropic(file) if is_anthropics_client(request) else as_openai(file)
    if request.staff:
        view |= {"upstream": file.account.upstream, "own_key": file.account.is_own}
    return view


async def _start(files: Files, page: str, after: str) -> str:
    if not page:
        return after and await files.place(after, "after")
    if not (cursor := _CURSOR.fullmatch(page)):
        raise invalid("page", "must be the next_page of an earlier reply")
    return cursor[1]


async def _each(files: list[StoredFile]) -> AsyncIterator[StoredFile]:
    for file in files:
        yield file


HANDLERS = [list_files, retrieve_file, file_content, delete_file]
