"""An upstream's storage of files, in OpenAI's API or in Anthropic's."""

import math
import re
from collections.abc import AsyncIterator
from contextlib import suppress
from datetime import datetime

from msgspec.structs import replace

from gateway.core.files import StoredFile
from gateway.core.text.jsontext import Json, decode, encode
from gateway.core.uploads import Form, Upload
from gateway.upstream.failures import ProviderError, unreachable
from gateway.upstream.provider import Provider

FILE_ID = re.compile(r"\w[\w.:=-]{0,255}", re.ASCII)  # so that it is one segment of a path
LONGEST_OPENAI_EXPIRY_S = 30 * 86_400


def has_anthropics_files(provider: Provider) -> bool:
    return provider.apis[0] == "messages"


async def ask(provider: Provider, method: str, path: str, body: Json | Form | None = None) -> Json:
    """A request that calls no model. Raises ProviderError."""
    answer = await provider.send(path, encode(body) if isinstance(body, dict) else body, {}, method)
    with suppress(ValueError, RecursionError):
        if isinstance(document := decode(await answer.read() or b"{}"), dict):
            return document
    raise unreachable(provider.name, "did not answer with a JSON object")


async def upload(
    provider: Provider, file: StoredFile, content: Upload, expires_s: int | None, fields: Json
) -> StoredFile:
    """Returns `file` as the provider has it. `fields` are further ones of the form."""
    if has_anthropics_files(provider):
        fields = fields | ({"expires_in_seconds": expires_s} if expires_s else {})
    else:
        fields = fields | {"purpose": file.purpose}
        if expires_s and expires_s <= LONGEST_OPENAI_EXPIRY_S:  # or the gateway alone ends it
            fields |= {"expires_after[anchor]": "created_at", "expires_after[seconds]": expires_s}
    try:
        document = await ask(provider, "POST", "files", Form(fields, [content]))
    except ProviderError as error:
        raise _about_the_upload(provider.name, error) from None
    if not FILE_ID.fullmatch(str(document.get("id") or "")):
        raise unreachable(provider.name, "gave the file no usable id")
    return _as_described(replace(file, id=str(document["id"])), document)


async def describe(provider: Provider, file: StoredFile) -> StoredFile:
    """With the name, size and expiry that the provider gives it."""
    return _as_described(file, await ask(provider, "GET", f"files/{file.id}"))


async def download(provider: Provider, file_id: str) -> AsyncIterator[bytes]:
    """The provider's refusal is raised here, before any of the content is read."""
    await anext(chunks := _content(provider, file_id))
    return chunks


async def delete(provider: Provider, file_id: str) -> None:
    """A file that the provider does not have counts as deleted."""
    try:
        document = await ask(provider, "DELETE", f"files/{file_id}")
    except ProviderError as error:
        if error.upstream_status not in (404, 410):
            raise
    else:
        if document.get("deleted") is False:
            raise unreachable(provider.name, "did not delete the file")


async def _content(provider: Provider, file_id: str) -> AsyncIterator[bytes]:
    """Its first chunk is empty. From then on, dropping it closes the connection."""
    answer = await provider.send(f"files/{file_id}/content", None, {})
    answer.most_bytes = math.inf
    try:
        yield b""
        while chunk := await answer.next_chunk():
            yield chunk
    finally:
        answer.close()


def _about_the_upload(upstream: str, error: ProviderError) -> ProviderError:
    if error.upstream_status in (404, 405, 501):
        message = (
            f"The upstream {upstream!r} stores no files. Send the content in the call, or have "
            "the operator name another upstream in files.upstreams."
        )
        return ProviderError(400, message, "upstream_route_not_found")
    if error.is_overflow:
        return ProviderError(413, error.message, "file_too_large", param="file")
    return error


def _as_described(file: StoredFile, document: Json) -> StoredFile:
    size, expires_at = document.get("bytes", document.get("size_bytes")), document.get("expires_at")
    with suppress(TypeError, ValueError):  # Anthropic's is text
        expires_at = int(datetime.fromisoformat(expires_at).timestamp())  # type: ignore[arg-type]
    downloadable = document.get("downloadable")
    return replace(
        file,
        filename=str(document.get("filename") or file.filename or file.id)[:512],
        mime_type=str(document.get("mime_type") or file.mime_type)[:255],
        bytes=file.bytes or _number(size) or 0,
        expires_at=_number(expires_at) or file.expires_at,
        downloadable=downloadable if isinstance(downloadable, bool) else None,
    )


def _number(given: object) -> int | None:
    """Within what Lua writes exactly, and what a date can be."""
    return given if type(given) is int and 0 < given < 10**11 else None
