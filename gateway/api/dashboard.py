"""The dashboard's own files. They hold no data: the page asks the API, with the key in a header."""

from importlib.resources import files
from pathlib import PurePath

from litestar import Response, get
from litestar.params import FromPath

from gateway.core.errors import not_found

_TYPES = {
    ".html": "text/html",
    ".js": "text/javascript",
    ".css": "text/css",
    ".svg": "image/svg+xml",
}
_HEADERS = {
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'"
    ),
    "x-content-type-options": "nosniff",
    "referrer-policy": "no-referrer",
    "cache-control": "no-cache",
}


@get(["/dashboard", "/dashboard/{name:str}"], include_in_schema=False)
async def dashboard(name: FromPath[str] = "index.html") -> Response[bytes]:
    for file in (files("gateway") / "dashboard").iterdir():
        if file.name == name and (media_type := _TYPES.get(PurePath(name).suffix)):
            return Response(file.read_bytes(), media_type=media_type, headers=_HEADERS)
    raise not_found("file", name)


HANDLERS = [dashboard]
