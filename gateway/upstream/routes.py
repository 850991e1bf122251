"""The model table: which upstream serves a name, at what price, and what stands in for it."""

import asyncio
import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import lru_cache

import httpx

from gateway.core.counting import CountText
from gateway.core.errors import GatewayError
from gateway.core.jsontext import as_object, decode, objects_in
from gateway.core.money import Rates
from gateway.core.settings import Config, Model
from gateway.core.tenants import Caller
from gateway.formats.table import CONVERSING
from gateway.formats.target import Target
from gateway.upstream.catalogue import Catalogue, provider_id
from gateway.upstream.echo import ECHO, Echo
from gateway.upstream.facts import cache_marks, refused_by
from gateway.upstream.failures import ProviderError
from gateway.upstream.own_key import OwnKeyProvider
from gateway.upstream.provider import Provider

_LIST_FOR_S = 300
_USUAL_IMAGE_MODEL = "gpt-image-2"


@dataclass(slots=True, eq=False)
class Route:
    name: str
    upstream_model: str
    settings: Model
    provider: Provider
    catalogue: Catalogue
    fixed_rates: Rates | None
    refused: frozenset[str]  # known beforehand, or learnt from the provider's answers
    output_cap: int | None = None  # learnt too
    failures: int = 0
    skipped_until: float = 0
    is_own: bool = False  # one tenant's copy, on its own key
    models: Mapping[str, Model] = field(default_factory=dict)  # the whole table, for tools' prices

    @property
    def max_output_tokens(self) -> int:
        return min(self.settings.max_output_tokens, self.output_cap or 10**12)

    @property
    def context_window(self) -> int | None:
        return self.settings.context_window or self.catalogue.context_window(
            self.provider.catalogue_id, self.upstream_model
        )

    def target(self, endpoint: str) -> Target:
        """A call goes up in its own format if the upstream has that, else in its first."""
        provider, marks = self.provider, ""
        if endpoint in CONVERSING:
            apis = [api for api in provider.apis if api not in self.refused] or provider.apis
            endpoint = endpoint if endpoint in apis else apis[0]
            mark = CONVERSING[endpoint].cache_field
            marks = cache_marks(self.settings, provider.catalogue_id, self.upstream_model, mark)
        marks = "" if marks in self.refused else marks
        return Target(provider.name, self.upstream_model, self.name, endpoint, self.refused, marks)

    def reply_room(self, max_output: int | None) -> int | None:
        """How much of the window to leave for a reply that may be as long as `max_output`.

        The catalogue gives some models' input limit as their window, so it rules nothing out.
        """
        if max_output and not self.settings.context_window and (window := self.context_window):
            return min(max_output, window // 2)
        return max_output

    def rates(
        self, prompt_tokens: int, service_tier: object, served_by: object = None, unit: str = ""
    ) -> Rates | None:
        """A reply may name the model better than the request did, as with an Azure deployment."""
        if fixed := self.fixed_rates:
            return fixed if fixed.prices_any_call or fixed.covers(unit) else None
        tier = service_tier[:32] if isinstance(service_tier, str) else ""
        for model in (served_by, self.upstream_model):
            if isinstance(model, str) and (
                rates := self.catalogue.rates(
                    self.provider.catalogue_id, model, tier, prompt_tokens, unit
                )
            ):
                return rates
        return None

    def tool_rates(self, model: str) -> tuple[Rates | None, bool]:
        """For the image model that a tool runs, and whether they are its own or the usual ones."""
        if model in self.models and (price := self.models[model].price):
            return Rates.from_price(price), True
        listed = self.catalogue.rates(self.provider.catalogue_id, model, "", 0) if model else None
        return listed or self.catalogue.rates("openai", _USUAL_IMAGE_MODEL, "", 0), bool(listed)

    def adopt(self, adjusted: "Route", but: frozenset[str]) -> None:
        self.refused |= adjusted.refused - but
        self.output_cap = adjusted.output_cap

    def note(self, *, outage: bool) -> None:
        self.failures = self.failures + 1 if outage else 0
        upstream = self.provider.settings
        keeps_failing = self.failures >= upstream.skip_after_failures
        self.skipped_until = time.monotonic() + upstream.skip_for_s if keeps_failing else 0


class Routes:
    def __init__(self, config: Config, catalogue: Catalogue, count: CountText) -> None:
        self._models = config.models
        self._catalogue = catalogue
        self.tls = httpx.create_ssl_context()  # obeys SSL_CERT_FILE and SSL_CERT_DIR
        self._providers: dict[str, Provider] = {ECHO: Echo(count, self.tls)}
        for name, upstream in config.upstreams.items():
            self._providers[name] = Provider(name, upstream, provider_id(name, upstream), self.tls)
        self._route = lru_cache(4096)(self._new_route)
        self._own_route = lru_cache(4096)(self._new_own_route)
        self._listed: dict[str, tuple[float, list[str]]] = {}

    def named(self, caller: Caller, name: str, param: str | None = "model") -> Route:
        """`param` is None when the operator chose the model: the tenant's list does not apply."""
        route = self._route_for(caller, name)
        if route is None or (param and not caller.may_use(name)):
            message = (
                f"The model {name!r} does not exist, or this key may not use it. See /v1/models."
            )
            raise GatewayError(404, message, "model_not_found", param=param)
        return route

    def candidates(self, caller: Caller, name: str, param: str | None = "model") -> list[Route]:
        """The routes to try, in order."""
        route = self.named(caller, name, param)
        if not (route.settings.fallbacks or route.is_own):
            return [route]
        names = filter(caller.may_use, route.settings.fallbacks)
        others = [other for n in names if (other := self._route_for(caller, n))]
        if route.is_own and not caller.own_keys[route.provider.name].fallback:
            others = [other for other in others if other.is_own]
        elif route.is_own and (operators := self._route(name)):
            others.insert(0, operators)
        routes = list(dict.fromkeys([route, *others]))
        now = time.monotonic()
        return sorted(routes, key=lambda candidate: candidate.skipped_until > now)

    def knows(self, name: str) -> bool:
        return self._route(name) is not None

    async def listed(self, caller: Caller) -> list[Route]:
        upstreams = {model.upstream for name, model in self._models.items() if is_glob(name)}
        lists = await asyncio.gather(*map(self._offered_by, upstreams))
        names = {name for name in self._models if not is_glob(name)}
        for upstream, offered in zip(upstreams, lists, strict=True):
            names |= {
                n for n in offered if (m := find_model(self._models, n)) and m.upstream == upstream
            }
        allowed = filter(caller.may_use, sorted(names))
        return [route for n in allowed if (route := self._route(n)) and _serves(route, caller)]

    async def close(self) -> None:
        await asyncio.gather(*(provider.close() for provider in self._providers.values()))

    def _route_for(self, caller: Caller, name: str) -> Route | None:
        route = self._route(name)
        if route is None or (route.settings.tenants is not None and not _serves(route, caller)):
            return None
        if caller.own_keys and (own := caller.own_keys.get(route.provider.name)):
            return self._own_route(route, caller.tenant, own.api_key)
        return route

    def _new_own_route(self, shared: Route, _tenant: str, api_key: str) -> Route:
        """A copy, so that its failures move no other tenant to a fallback."""
        provider = OwnKeyProvider(shared.provider, api_key)
        return replace(shared, provider=provider, is_own=True, failures=0, skipped_until=0)

    def _new_route(self, name: str) -> Route | None:
        model = find_model(self._models, name)
        if model is None:
            return None
        provider, upstream_model = self._providers[model.upstream], model.upstream_model or name
        rates = None
        if model.price:
            listed = self._catalogue.rates(provider.catalogue_id, upstream_model, "", 0)
            rates = Rates.from_price(model.price).with_searches(listed)
        refused = refused_by(provider.catalogue_id, upstream_model)
        refused |= set() if provider.settings.stream_options else {"stream_options"}
        return Route(
            name,
            upstream_model,
            model,
            provider,
            self._catalogue,
            rates,
            refused,
            models=self._models,
        )

    async def _offered_by(self, upstream: str) -> list[str]:
        """The upstream's own list, or the last one known if it does not answer."""
        until, names = self._listed.get(upstream, (0, []))
        if time.monotonic() < until:
            return names
        try:
            async with asyncio.timeout(5):
                answer = await self._providers[upstream].send("models", None, {})
                models = objects_in(as_object(decode(await answer.read())).get("data"))
        except (ProviderError, TimeoutError, ValueError):
            return names
        names = [model["id"] for model in models if isinstance(model.get("id"), str)]
        self._listed[upstream] = time.monotonic() + _LIST_FOR_S, names
        return names


def _serves(route: Route, caller: Caller) -> bool:
    return route.settings.tenants is None or caller.tenant in route.settings.tenants


def is_glob(name: str) -> bool:
    return any(character in name for character in "*?[")


def find_model(models: dict[str, Model], name: str) -> Model | None:
    """An exact name wins; among globs, the longest."""
    if name in models:
        return models[name]
    globs = (pattern for pattern in models if fnmatchcase(name, pattern))
    return models.get(max(globs, key=len, default=""))
