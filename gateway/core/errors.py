"""The one error family, in OpenAI's shape."""

import re
from typing import Any

_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}
_LABEL = re.compile(r"[A-Za-z][A-Za-z0-9_.-]{0,63}")


class GatewayError(Exception):
    is_counted = False  # admission has added it to `refused_requests` already

    def __init__(
        self,
        status: int,
        message: str,
        code: str | None = None,
        *,
        param: str | None = None,
        kind: str | None = None,
        headers: dict[str, str] | None = None,
        extra: dict[str, Any] | None = None,
    ) -> None:
        super().__init__(message)
        self.status = status
        self.message = message
        self.code = code
        self.param = param
        usual = "server_error" if status >= 500 else "invalid_request_error"
        self.kind = kind or _TYPES.get(status, usual)
        self.headers = headers or {}
        self.extra = extra or {}

    @property
    def reason(self) -> str:
        """Its code, or else its type. A provider may put any text in either, which is not taken."""
        labels = filter(_LABEL.fullmatch, (self.code or "", self.kind))
        return next(labels, "upstream_error")

    def body(self) -> dict[str, Any]:
        known = {"message": self.message, "type": self.kind, "param": self.param, "code": self.code}
        return {"error": self.extra | known}

    def drop_frames(self) -> None:
        """For one that is handled. Its frames refer back to it, and hold a request's text."""
        cause: BaseException | None = self
        while cause:
            cause.__traceback__, cause = None, cause.__context__


class StoreUnavailable(GatewayError):
    """Redis did not answer, or cannot take the command now. The command may have run."""

    def __init__(self, message: str, code: str = "store_unavailable") -> None:
        super().__init__(503, message, code, headers={"retry-after": "1"})


class StartupError(Exception):
    """Something that the operator must mend before the gateway can run."""


def failure_of(exception: BaseException) -> GatewayError:
    """What a client is told of it."""
    if isinstance(exception, GatewayError):
        return exception
    if isinstance(exception, Exception):
        return GatewayError(500, "The gateway failed. Its log has the details.", "internal_error")
    # A cancellation: the grace time has run out.
    return GatewayError(503, "The gateway is stopping. Try again.", "shutting_down")


def invalid(param: str | None, problem: str, code: str = "invalid_value") -> GatewayError:
    return GatewayError(400, f"{param}: {problem}" if param else problem, code, param=param)


def not_found(thing: str, name: str, param: str | None = None) -> GatewayError:
    code = f"{thing.replace(' ', '_')}_not_found"
    return GatewayError(404, f"No {thing} {name[:256]!r} was found.", code, param=param)


def conflict(message: str, code: str) -> GatewayError:
    # The SDK retries a 409 unless told otherwise.
    return GatewayError(409, message, code, headers={"x-should-retry": "false"})
