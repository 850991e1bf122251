"""Reads a provider's error by what it means, and takes the operator's secrets out of it.

Only an outage, or a fault in the operator's account, speaks against the provider: a client's own
bad or oversized request must not move other tenants to a fallback.
"""

import re
import time
from collections.abc import Iterable
from email.utils import parsedate_to_datetime
from typing import Any, Literal

from gateway.core.errors import GatewayError
from gateway.core.text.jsontext import Json, as_object, decode, encode, mended
from gateway.formats.costs import without_cost

Fault = Literal["client", "too_long", "account", "outage"]


def _any_of(*wordings: str) -> re.Pattern[str]:
    return re.compile("|".join(wordings), re.IGNORECASE)


_TOO_LONG = _any_of(
    r"context[_ ](length|size|window|limit)",
    r"(prompt|input|message|request|conversation)s?[_ ](is |was |entity )?too[_ ](long|large|big)",
    r"too many (input )?tokens(?! per|, please wait)",
    r"input token count.{0,40}exceeds",
    r"max(imum)?[_ ](model|prompt|sequence|input)[_ ]len",
    r"reduce the length",
    r"exceed\w* (the )?(model|max\w*|input)('s)? token (limit|count)",
    r"range of input length",
    r"inputs. tokens \+",
)
# A limit per minute speaks of tokens too. Waiting helps, unless one request is over all of it.
_OVER_A_LIMIT = _any_of(r"too[_ ](long|large|big)|context[_ ]|reduce the length")
# Not "exceeded your current quota", which Gemini also says of a limit per minute.
_ACCOUNT = _any_of(
    r"insufficient[_ ](quota|balance|credits?|funds)",
    r"credit balance|billing[_ ](error|hard|not)",
    r"(reached your specified (workspace )?)?api usage limits",
    r"api[_ ]key[_ ](not valid|invalid|expired)|(invalid|incorrect)[_ ]api[_ ]key",
    r"authentication_error|(organization|account) (has been|is) (disabled|deactivated|suspended)",
)
_SUBJECT = re.compile(r"^(your|this|you have|you've|you) ")
_FLAGGED = _any_of(r"moderation|flagged|content[_ ](filter|policy|management)|safety|guardrail")
_BAD_INPUT = _any_of(
    r"invalid|bad_?request|validation|unsupported|malformed|unprocessable|tool_use_failed",
    r"image_(too|parse|file|content)|download_image|empty_image",
    _FLAGGED.pattern,
)
# Some servers answer 500 to a prompt that their chat template refuses, or to a broken image.
_BAD_PROMPT = _any_of(r"jinja|chat template|(load|decode|identify) (the )?image")
# Keys, and the ids of the operator's account, organisation and projects.
_OPERATORS = re.compile(
    r"(\b|(?<=\\[nrt]))"  # in JSON, a line break ends in a letter
    r"(sk-[\w*.-]{6,}|(org|proj|wrkspc|acct)[-_](?=\w*[\dA-Z])\w{4,}|org-\w{3,})"
)
_ORGANISATION = re.compile(r"(organi[sz]ation\W{1,3})[0-9a-f]{8}-[0-9a-f-]{27}")
FINAL = {"x-should-retry": "false"}


class ProviderError(GatewayError):
    fault: Fault = "client"
    words = ""  # the provider's own, without secrets. The message may be the gateway's instead
    upstream_status: int | None = None
    upstream_request_id: str | None = None

    @property
    def is_outage(self) -> bool:
        """Whether another provider might do better."""
        return self.fault in ("outage", "account")

    @property
    def is_overflow(self) -> bool:
        return self.fault == "too_long"

    @property
    def retry_after_s(self) -> float:
        """Read as the providers' SDKs do. One second, if it does not say."""
        for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
            if re.fullmatch(r"[0-9]{1,9}(\.[0-9]+)?", asked := self.headers.get(name, "")):
                return float(asked) / per_second
        try:
            return parsedate_to_datetime(asked).timestamp() - time.time()
        except (ValueError, OverflowError):
            return 1

    def without_words(self) -> "ProviderError":
        """For an end user's token, since a provider's words may quote the prompt."""
        problem = "found the request too long" if self.is_overflow else "could not answer this"
        return ProviderError(
            self.status, f"The model {problem}.", self.reason, headers=self.headers
        )

    @property
    def window_share(self) -> float:
        """How much of the prompt would have fitted, where an overflow gives both numbers."""
        sizes = sorted({int(number) for number in re.findall(r"\b\d{3,8}\b", self.message)})
        return sizes[-2] / sizes[-1] if len(sizes) > 1 and sizes[-1] else 1.0


def unreachable(upstream: str, problem: str, status: int = 502) -> ProviderError:
    code = "upstream_timeout" if status == 504 else "upstream_error"
    error = ProviderError(status, f"The upstream {upstream!r} {problem}.", code)
    error.fault = "outage"
    return error


def no_such_route(upstream: str, path: str, *, can_translate: bool) -> ProviderError:
    message = f"The upstream {upstream!r} has no /{path} route." + can_translate * (
        f" The operator can list those that it has in upstreams.{upstream}.apis, such as [chat], "
        "and calls will be translated."
    )
    return ProviderError(404, message, "upstream_route_not_found")


def from_response(
    upstream: str, status: int, raw: bytes, headers: dict[str, str], secrets: Iterable[str]
) -> ProviderError:
    try:
        payload = decode(raw)
    except (ValueError, RecursionError):
        payload = f"HTTP {status}, with a body that is not JSON"
    error = from_payload(upstream, status if status >= 400 else 502, payload, secrets)
    error.headers = error.headers or ({} if error.is_overflow else headers)
    return error


def from_payload(
    upstream: str, status: int | None, payload: Any, secrets: Iterable[str]
) -> ProviderError:
    """`status` is None for an error inside a 200."""
    message, details = _read(upstream, _redacted(payload, secrets))
    kind, code, param = (details.get(name) for name in ("type", "code", "param"))
    inner = (details.get(name) for name in ("status_code", "code", "status"))
    stated = status or next((n for n in inner if isinstance(n, int) and 400 <= n < 600), None)
    fault = _fault(stated, f"{kind} {code}", message, names_field=bool(param))
    if fault == "account":
        # The body may quote the operator's key or balance, and a 401 would blame the tenant's.
        is_unpaid = stated == 402 or (
            stated not in (401, 403, 407) and "key" not in message.lower()
        )
        what = "account cannot pay" if is_unpaid else "credentials were refused"
        problem = f"The gateway's {what} at the upstream {upstream!r} (HTTP {stated or 200})."
        code = "upstream_account_unpaid" if is_unpaid else "upstream_auth_failed"
        error = ProviderError(502, problem, code, headers=FINAL)
    else:
        if fault == "too_long":
            stated, code, kind = 400, "context_length_exceeded", "invalid_request_error"
        elif fault == "client" and not 400 <= (stated or 0) < 500:
            stated = 400
        error = ProviderError(
            (status or 502) if fault == "outage" else stated or 502,
            message,
            None if code is None else str(code),
            param=param if isinstance(param, str) else None,
            kind=kind if isinstance(kind, str) else None,
            extra=without_cost(details),
        )
    error.fault, error.words = fault, message
    return error


def _fault(status: int | None, labels: str, message: str, *, names_field: bool) -> Fault:
    words = f"{labels} {message[:4000]}"
    is_clients = status is not None and 400 <= status < 500
    if status in (401, 402, 407) or (status == 403 and not (names_field or _FLAGGED.search(words))):
        return "account"
    if status == 413 or (
        _TOO_LONG.search(words) and (status != 429 or _OVER_A_LIMIT.search(words))
    ):
        return "too_long"
    # An error can quote the client, so only its opening words count, and not a field's path.
    opening = "" if re.match(r"[\w.]+: ", message) else _SUBJECT.sub("", message.lower())
    if _ACCOUNT.search(labels) or _ACCOUNT.match(opening):
        return "account"
    if is_clients:
        return "outage" if status in (408, 429) else "client"
    return "client" if _BAD_INPUT.search(labels) or _BAD_PROMPT.search(message) else "outage"


def _redacted(payload: Any, secrets: Iterable[str]) -> Any:
    text = _OPERATORS.sub("[redacted]", encode(mended(payload)).decode())
    text = _ORGANISATION.sub(r"\1[redacted]", text)
    for secret in secrets:
        text = text.replace(encode(secret).decode()[1:-1], "[redacted]")
    try:
        return decode(text.encode())
    except ValueError:
        return None


def _read(upstream: str, payload: Any) -> tuple[str, Json]:
    """Its message, and its other fields."""
    if isinstance(payload, list) and payload:
        payload = payload[0]
    choices = as_object(payload).get("choices")
    if isinstance(choices, list) and choices and not payload.get("error"):
        payload = choices[0]
    inner = as_object(payload).get("error") or payload
    details = dict(as_object(inner))
    message = details.pop("message", None) or details.pop("detail", None)
    if not isinstance(message, str):
        other = message or (inner if isinstance(inner, str) else "no usable reply")
        message = f"The upstream {upstream!r} answered with {other}"[:2000]
    if isinstance(raw := as_object(details.get("metadata")).get("raw"), str):
        message += f": {raw[:2000]}"  # a router's message says only that its provider failed
    if not as_object(payload).get("error"):
        details = {name: details.get(name) for name in ("type", "code", "param")}
    return message, details
