"""Turns whatever a provider calls an error into OpenAI's shape, without the operator's secrets."""

import re
from collections.abc import Iterable
from typing import Any

from gateway.core.errors import GatewayError
from gateway.core.jsontext import as_object, decode, encode, mended

_OVERFLOW = re.compile(
    r"context[_ ](length|size|window)|prompt is too long|input is too long|too many (input )?tokens"
    r"|input token count.*exceeds",
    re.IGNORECASE,
)
_LOOKS_LIKE_A_KEY = re.compile(r"\bsk-[\w*.-]{6,}")


class ProviderError(GatewayError):
    is_outage = False  # another provider might do better

    @property
    def is_overflow(self) -> bool:
        return self.status in (400, 413, 422) and bool(
            _OVERFLOW.search(f"{self.code} {self.message}")
        )

    @property
    def window_share(self) -> float:
        """How much of the prompt would have fitted, where an overflow gives both numbers."""
        sizes = sorted({int(number) for number in re.findall(r"\b\d{3,8}\b", self.message)})
        return sizes[-2] / sizes[-1] if len(sizes) > 1 and sizes[-1] else 1.0

    def mentions(self, field: str) -> bool:
        return self.status in (400, 422) and field in f"{self.param} {self.message}".lower()


def unreachable(upstream: str, problem: str, status: int = 502) -> ProviderError:
    code = "upstream_timeout" if status == 504 else "upstream_error"
    error = ProviderError(status, f"The upstream {upstream!r} {problem}.", code)
    error.is_outage = True
    return error


def from_response(
    upstream: str, status: int, raw: bytes, headers: dict[str, str], secrets: Iterable[str]
) -> ProviderError:
    if status in (401, 403, 407):
        # The body may quote the operator's key, and a 401 would blame the tenant's.
        problem = f"The upstream {upstream!r} refused the gateway's credentials (HTTP {status})."
        return ProviderError(
            502, problem, "upstream_auth_failed", headers={"x-should-retry": "false"}
        )
    try:
        payload = decode(raw)
    except (ValueError, RecursionError):
        payload = f"HTTP {status}, with a body that is not JSON"
    error = from_payload(upstream, status if status >= 400 else 502, payload, secrets)
    error.headers = headers
    return error


def from_payload(upstream: str, status: int, payload: Any, secrets: Iterable[str]) -> ProviderError:
    text = _LOOKS_LIKE_A_KEY.sub("[redacted]", encode(mended(payload)).decode())
    for secret in secrets:
        text = text.replace(encode(secret).decode()[1:-1], "[redacted]")
    try:
        payload = decode(text.encode())
    except ValueError:
        payload = None
    if isinstance(payload, list) and payload:
        payload = payload[0]
    inner = as_object(payload).get("error") or payload
    details = dict(as_object(inner))
    said = details.pop("message", None) or details.pop("detail", None)
    if not isinstance(said, str):
        other = said or (inner if isinstance(inner, str) else "no usable reply")
        said = f"The upstream {upstream!r} answered with {other}"[:2000]
    if not as_object(payload).get("error"):
        details = {name: details.get(name) for name in ("type", "code", "param")}
    kind, code, param = (details.get(name) for name in ("type", "code", "param"))
    error = ProviderError(
        status,
        said,
        None if code is None else str(code),
        param=param if isinstance(param, str) else None,
        kind=kind if isinstance(kind, str) else None,
        extra=details,
    )
    error.is_outage = status in (408, 429) or status >= 500
    if error.is_overflow:
        error.code = "context_length_exceeded"
    return error
