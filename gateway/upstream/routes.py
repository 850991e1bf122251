"""The model table: which upstream serves a name, at what price, and what stands in for it."""

import asyncio
import copy
import gc
import weakref
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import lru_cache

import httpx

from gateway.core.caches import CacheRules
from gateway.core.errors import GatewayError, conflict
from gateway.core.files import Account
from gateway.core.settings import Config, Member, Model
from gateway.core.tenants import Caller, OwnKey
from gateway.core.text.counting import CountText
from gateway.formats.table import CONVERSATION_FORMATS
from gateway.formats.target import Target
from gateway.upstream.catalogue import Catalogue, provider_id
from gateway.upstream.echo import ECHO, Echo
from gateway.upstream.facts import cache_marks, refused_by
from gateway.upstream.model_list import ModelList
from gateway.upstream.own_key import OwnKeyProvider
from gateway.upstream.provider import Provider
from gateway.upstream.route_health import RouteHealth
from gateway.upstream.tariff import Tariff


@dataclass(eq=False)
class KeptOpen:
    """Whatever may yet send on a provider refers to this. Once nothing does, it can be closed.

    The provider cannot show that itself: it refers to itself, and must still be there to be closed.
    """

    provider: Provider


@dataclass(slots=True, eq=False)
class Route:
    name: str
    upstream_model: str
    settings: Model
    provider: Provider
    catalogue: Catalogue
    tariff: Tariff
    refused: frozenset[str]  # known beforehand, or learnt from the provider's answers
    health: RouteHealth
    kept_open: KeptOpen
    weight: float = 1  # among the members of its pool
    output_cap: int | None = None  # learnt too
    is_own: bool = False  # one tenant's copy, on its own key
    models: Mapping[str, Model] = field(default_factory=dict)  # the whole table
    _targets: dict[str, list[Target]] = field(default_factory=dict, init=False)  # by endpoint

    @property
    def account(self) -> Account:
        return Account(self.provider.name, self.is_own)

    @property
    def max_output_tokens(self) -> int:
        return min(self.settings.max_output_tokens, self.output_cap or 10**12)

    @property
    def context_window(self) -> int | None:
        return self.settings.context_window or self.catalogue.context_window(
            self.provider.catalogue_id, self.upstream_model
        )

    def targets(self, endpoint: str) -> list[Target]:
        """The formats that a call can go up in: first its own, if the upstream has that."""
        if endpoint not in self._targets:
            apis, offered = [endpoint], self.provider.apis
            if endpoint in CONVERSATION_FORMATS:
                apis = [api for api in offered if api not in self.refused] or offered
            self._targets[endpoint] = list(map(self._target, sorted(apis, key=endpoint.__ne__)))
        return self._targets[endpoint]

    def _target(self, api: str) -> Target:
        provider, model, marks = self.provider, self.upstream_model, ""
        if wire := CONVERSATION_FORMATS.get(api):
            marks = cache_marks(self.settings, provider.catalogue_id, model, wire.cache_field)
        marks = "" if marks in self.refused else marks
        return Target(provider.name, model, self.name, api, self.refused, marks)

    def cache_rules(self, endpoint: str) -> CacheRules:
        return self.targets(endpoint)[0].cache

    def reply_room(self, max_output: int | None) -> int | None:
        """How much of the window to leave for a reply that may be as long as `max_output`.

        The catalogue gives some models' input limit as their window, so it rules nothing out.
        """
        if max_output and not self.settings.context_window and (window := self.context_window):
            return min(max_output, window // 2)
        return max_output

    def as_known_to(self, tenant: str) -> "Route":
        if not (learnt := self.health.learnt_from(tenant)):
            return self
        return replace(self, refused=learnt.refused, output_cap=learnt.output_cap)


class Routes:
    def __init__(self, config: Config, catalogue: Catalogue, count: CountText) -> None:
        self.tls = httpx.create_ssl_context()  # obeys SSL_CERT_FILE and SSL_CERT_DIR
        self._upstreams = {ECHO: KeptOpen(Echo(count, self.tls))}
        self._retired: dict[Provider, weakref.ref[KeptOpen]] = {}
        self.configure(config, catalogue)

    def configure(self, config: Config, catalogue: Catalogue) -> None:
        """Calls in progress keep their routes, and an unchanged upstream its connections."""
        self._models, self._catalogue = config.models, catalogue
        for name, kept in list(self._upstreams.items()):
            if name != ECHO and config.upstreams.get(name) != kept.provider.settings:
                self._retired[kept.provider] = weakref.ref(self._upstreams.pop(name))
        for name in config.upstreams.keys() - self._upstreams.keys():
            upstream = config.upstreams[name]
            provider = Provider(name, upstream, provider_id(name, upstream), self.tls)
            self._upstreams[name] = KeptOpen(provider)
        self._members = lru_cache(4096)(self._new_members)
        self._own_route = lru_cache(4096)(self._new_own_route)
        self._lists = {name: ModelList() for name in self._upstreams}
        self._looks = 0  # for unused providers, since this reload

    def named(self, caller: Caller, name: str, param: str | None = "model") -> Route:
        return self.candidates(caller, name, param)[0]

    def candidates(self, caller: Caller, name: str, param: str | None = "model") -> list[Route]:
        """The model's members, then those of its fallbacks.

        `param` is None when the operator chose the model: the tenant's list does not apply.
        """
        routes = self._members_for(caller, name)
        if not routes or (param and not caller.may_use(name)):
            message = (
                f"The model {name!r} does not exist, or this key may not use it. See /v1/models."
            )
            raise GatewayError(404, message, "model_not_found", param=param)
        if not (routes[0].settings.fallbacks or routes[0].is_own):
            return routes
        names = filter(caller.may_use, dict.fromkeys(routes[0].settings.fallbacks))
        others = [other for n in names if n != name for other in self._members_for(caller, n)]
        if not routes[0].is_own:
            return routes + others
        if any(caller.own_keys[route.provider.name].fallback for route in routes):
            return [*routes, *(r.as_known_to(caller.tenant) for r in self._members(name)), *others]
        return routes + [other for other in others if other.is_own]

    def open_to(self, caller: Caller) -> list[Route]:
        """The members of every model that the tenant may use. A glob stands for its models."""
        names = filter(caller.may_use, [*self._models, *(caller.settings.models or ())])
        return [route for name in names for route in self._members_for(caller, name)]

    def provider_at(self, account: Account, own_keys: Mapping[str, OwnKey]) -> Provider:
        """For requests that call no model. A reload leaves it open while anything refers to it."""
        if not (kept := self._upstreams.get(name := account.upstream)):
            raise conflict(f"The upstream {name!r} is no longer configured.", "upstream_removed")
        if not account.is_own:
            provider = copy.copy(kept.provider)
        elif name in own_keys:
            provider = OwnKeyProvider(kept.provider, own_keys[name].api_key)
        else:
            problem = f"This needs the tenant's own key for the upstream {name!r}, which is gone."
            raise conflict(problem, "own_key_removed")
        provider.kept_open = kept
        return provider

    def as_it_was(self, name: str, model: Model, account: Account) -> Route:
        """For pricing work that began under an earlier config. The upstream must still be there."""
        route = self._new_route(name, model, Member(name=account.upstream))
        return replace(route, is_own=account.is_own)

    def knows(self, name: str) -> bool:
        return bool(self._members(name))

    async def listed(self, caller: Caller) -> list[Route]:
        models = self._models
        upstreams = {model.members[0].name for name, model in models.items() if is_glob(name)}
        lists = await asyncio.gather(*map(self._offered_by, upstreams))
        names = {name for name in models if not is_glob(name)}
        for upstream, offered in zip(upstreams, lists, strict=True):
            names |= {
                n for n in offered if (m := find_model(models, n)) and m.members[0].name == upstream
            }
        allowed = filter(caller.may_use, sorted(names))
        return [route for n in allowed for route in self._members(n)[:1] if _serves(route, caller)]

    async def close_unused(self) -> None:
        """The providers that a reload replaced, once no call has a route to them."""
        self._looks += 1
        # A traceback may hold a call's routes in a cycle, which an idle worker would never
        # collect. Collecting pauses the worker, so the looks that do it are ever further apart.
        if self._looks.bit_count() == 1 and any(kept() for kept in self._retired.values()):
            gc.collect()
        for provider in [provider for provider, kept in self._retired.items() if not kept()]:
            await provider.close()
            del self._retired[provider]

    async def close(self) -> None:
        providers = (*(kept.provider for kept in self._upstreams.values()), *self._retired)
        await asyncio.gather(*(provider.close() for provider in providers))

    def _members_for(self, caller: Caller, name: str) -> list[Route]:
        """Those for which the tenant has a key of its own, if there are any."""
        routes = self._members(name)
        if not routes or not _serves(routes[0], caller):
            return []
        if caller.own_keys:
            routes = [
                self._own_route(route, caller.tenant, own.api_key)
                for route in routes
                if (own := caller.own_keys.get(route.provider.name))
            ] or routes
        return [route.as_known_to(caller.tenant) for route in routes]

    def _new_own_route(self, shared: Route, _tenant: str, api_key: str) -> Route:
        provider = OwnKeyProvider(shared.provider, api_key)
        return replace(
            shared, provider=provider, is_own=True, health=RouteHealth(provider.settings)
        )

    def _new_members(self, name: str) -> list[Route]:
        model = find_model(self._models, name)
        return [self._new_route(name, model, member) for member in model.members] if model else []

    def _new_route(self, name: str, model: Model, member: Member) -> Route:
        kept = self._upstreams[member.name]
        provider, upstream_model = kept.provider, model.upstream_model or name
        refused = refused_by(provider.catalogue_id, upstream_model)
        refused |= set() if provider.settings.stream_options else {"stream_options"}
        return Route(
            name,
            upstream_model,
            model,
            provider,
            self._catalogue,
            Tariff(self._catalogue, provider, upstream_model, model.price),
            refused,
            RouteHealth(provider.settings),
            kept,
            member.weight,
            models=self._models,
        )

    async def _offered_by(self, upstream: str) -> list[str]:
        kept = self._upstreams[upstream]  # until the answer is read
        return await self._lists[upstream].names(kept.provider)


def _serves(route: Route, caller: Caller) -> bool:
    return route.settings.tenants is None or caller.tenant in route.settings.tenants


def is_glob(name: str) -> bool:
    return any(character in name for character in "*?[")


def find_model(models: Mapping[str, Model], name: str) -> Model | None:
    """An exact name wins; among globs, the longest."""
    if name in models:
        return models[name]
    globs = (pattern for pattern in models if fnmatchcase(name, pattern))
    return models.get(max(globs, key=len, default=""))
