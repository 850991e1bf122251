"""An upstream as one tenant reaches it, with its own key and nothing of the operator's account."""

import re
from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace
from yarl import URL

from gateway.upstream.connections import Body
from gateway.upstream.failures import FINAL, ProviderError
from gateway.upstream.provider import Answer, Provider

# Headers and query parameters that would make the call the operator's, or clash with the key.
_OF_AN_ACCOUNT = re.compile(
    r"^(authorization|key)$|api[-_]?key|subscription-key|organi[sz]ation|project|workspace", re.I
)
_REFUSALS = {
    "upstream_auth_failed": ("was refused", "own_key_refused"),
    "upstream_account_unpaid": ("has an account that cannot pay", "own_key_unpaid"),
}


class OwnKeyProvider(Provider):
    def __init__(self, shared: Provider, api_key: str) -> None:
        settings, base = shared.settings, URL(shared.settings.base_url)

        def impersonal(fields: Mapping[str, str]) -> dict[str, str]:
            return {
                name: value
                for name, value in fields.items()
                if not _OF_AN_ACCOUNT.search(name) and name.lower() != settings.auth_header.lower()
            }

        own = replace(
            settings,
            api_key=api_key,
            base_url=str(base.with_query(None)),
            headers=impersonal(settings.headers),
            query=impersonal({**base.query, **settings.query}),
        )
        super().__init__(shared.name, own, shared.catalogue_id, shared.tls)
        self.connections = shared.connections

    async def send(
        self, path: str, body: Body, headers: dict[str, str], method: str = ""
    ) -> Answer:
        if not self.settings.api_key:
            problem = "cannot be decrypted. The operator must restore secret_key or set it again"
            raise self._about_the_key(503, problem, "own_key_unreadable")
        try:
            return await super().send(path, body, headers, method)
        except ProviderError as error:
            raise self._as_the_tenants(error) from None

    def error_in_reply(self, payload: Any, status: int | None = None) -> ProviderError:
        return self._as_the_tenants(super().error_in_reply(payload, status))

    def _as_the_tenants(self, error: ProviderError) -> ProviderError:
        if error.fault != "account" or error.code not in _REFUSALS:
            return error
        # Not a 401, which would blame the key that the tenant has for the gateway.
        told = self._about_the_key(403, *_REFUSALS[error.code])
        told.words = told.message if error.words == error.message else error.words
        told.upstream_status = error.upstream_status
        told.upstream_request_id = error.upstream_request_id
        return told

    def _about_the_key(self, status: int, problem: str, code: str | None) -> ProviderError:
        message = f"Your own provider key for the upstream {self.name!r} {problem}."
        error = ProviderError(status, message, code, headers=FINAL)
        error.fault = "account"
        return error
