"""Reads config.yaml into a checked `Config`. Every fault names its path and the fix."""

import os
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, ClassVar
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo, available_timezones

import platformdirs
import yaml
from msgspec import inspect
from yarl import URL

from gateway.core.errors import GatewayError, StartupError, invalid
from gateway.core.plans import own_settings, under_plan
from gateway.core.settings import Config, History, PlanSettings, TenantSettings
from gateway.core.tenants import check_key, hash_configured, narrowed, overridden
from gateway.core.text.jsontext import Json, as_object
from gateway.core.validation import convert

_VARIABLE = re.compile(r"\$\{(\w+)(?::-([^}]*))?\}")
_METADATA = re.compile(r"(tenants|plans)\.[^.]+\.metadata\.")
_ECHO = {
    "upstream": "echo",
    "context_window": 128_000,
    "price": {"input": "0.10", "output": "0.40"},
}
_KNOWN_UPSTREAMS: dict[str, Json] = {
    "openai": {"base_url": "https://api.openai.com/v1"},
    "anthropic": {"base_url": "https://api.anthropic.com/v1", "apis": ["messages"]},
}
# Read from GATEWAY_ADMIN_KEY, GATEWAY_REDIS_URL and so on, where the file leaves them unset.
_FROM_ENVIRONMENT = ("admin_key", "secret_key", "redis.url", "archive.url")
_FLAGS = {"yes": "true", "on": "true", "no": "false", "off": "false"}


def _leaves(kind: inspect.Type, setting: str = "") -> Iterator[tuple[str, inspect.Type]]:
    """Every setting's name with each plain type that its value may have."""
    if isinstance(kind, inspect.StructType):
        parts = [(field.type, field.name) for field in kind.fields]
    elif isinstance(kind, inspect.UnionType):
        parts = [(option, setting) for option in kind.types]
    elif inner := getattr(kind, "item_type", None) or getattr(kind, "value_type", None):
        parts = [(inner, setting)]
    else:
        yield setting, kind
        return
    for part in parts:
        yield from _leaves(*part)


_LEAVES = list(_leaves(inspect.type_info(Config)))
_FLAG_SETTINGS = {name for name, kind in _LEAVES if isinstance(kind, inspect.BoolType)}
_CHOICES = {name: kind.values for name, kind in _LEAVES if isinstance(kind, inspect.LiteralType)}


class _Loader(yaml.SafeLoader):
    """Leaves scalars as text for the schema to type, so a key `0123` or a mode `off` survives."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {  # type: ignore[misc]
        first: [(tag, pattern) for tag, pattern in resolvers if tag.endswith((":null", ":merge"))]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        first: dict[str, yaml.Node] = {}
        for name, _ in node.value:
            if first.setdefault(str(name.value), name) is not name:
                raise yaml.MarkedYAMLError(
                    None, None, f"{name.value} is set twice", name.start_mark
                )
        return super().construct_mapping(node, deep)


def load_config(given: Path | None, only: Collection[str] | None = None) -> Config:
    """`only` names the top-level settings to read, for a command that needs no others."""
    named = given or os.environ.get("GATEWAY_CONFIG")
    path = Path(named or "config.yaml")
    try:
        raw = yaml.load(path.read_bytes(), _Loader) if named or path.exists() else None
        if raw is not None and not isinstance(raw, dict):
            raise invalid(None, "the file must hold settings, such as `server: {port: 8080}`")
        settings = _with_environment(_expanded(_part(raw or {}, only), ""))
        config = convert(_with_defaults(_part(settings, only), path.parent), Config)
        _check_addresses(config)
        _check(config, as_object(settings.get("tenants")))
    except GatewayError as error:
        raise StartupError(f"{path}: {error.message}") from None
    except yaml.MarkedYAMLError as error:
        # Not str(error): that quotes the line, which may hold a key.
        line = error.problem_mark.line + 1 if error.problem_mark else "?"
        raise StartupError(f"{path}, line {line}: {error.problem}") from None
    except (OSError, yaml.YAMLError, RecursionError) as error:
        raise StartupError(f"{path} cannot be read as UTF-8 YAML: {error}") from None
    return config


def _part(settings: Json, only: Collection[str] | None) -> Json:
    return {name: value for name, value in settings.items() if only is None or name in only}


def _with_environment(settings: Json) -> Json:
    for path in _FROM_ENVIRONMENT:
        if value := os.environ.get("GATEWAY_" + path.upper().replace(".", "_"), "").strip():
            section, _, name = path.rpartition(".")
            holder = settings.setdefault(section, {}) if section else settings
            if isinstance(holder, dict) and holder.get(name) is None:
                holder[name] = value
    return settings


def _expanded(value: Any, path: str) -> Any:
    """Reads the environment. A setting left empty counts as unset."""
    if isinstance(value, dict):
        fields = {
            name: _expanded(entry, f"{path}.{name}".lstrip(".")) for name, entry in value.items()
        }
        if path in ("tenants", "plans"):
            return {name: entry or {} for name, entry in fields.items()}
        # Null lifts what the gateway sets in a tenant's or a key's history, and `cold_after_s`.
        keeps_null = path.endswith(".history") or path == "archive"
        return {n: v for n, v in fields.items() if v != "" and (v is not None or keeps_null)}
    if isinstance(value, list):
        entries = [_expanded(entry, f"{path}[{index}]") for index, entry in enumerate(value)]
        is_keys = path.endswith(".keys")
        return [{"key": e} if is_keys and isinstance(e, str) else e for e in entries if e != ""]
    if not isinstance(value, str):
        return value

    def read(match: re.Match[str]) -> str:
        found = os.environ.get(match[1]) or match[2]
        if found is None:
            raise invalid(
                path,
                f"the variable {match[1]} is not set; export it, or write ${{{match[1]}:-default}}",
            )
        return found

    text = _VARIABLE.sub(read, value).strip()
    if _METADATA.match(path):
        return text
    setting, lower = re.sub(r".*\.|\[\d+\]$", "", path), text.lower()
    if setting in _FLAG_SETTINGS:
        return _FLAGS.get(lower, text)
    return lower if lower in _CHOICES.get(setting, ()) else text


def _with_defaults(settings: Json, folder: Path) -> Json:
    found = {
        name: upstream | {"api_key": key}
        for name, upstream in _KNOWN_UPSTREAMS.items()
        if "upstreams" not in settings
        and (key := os.environ.get(f"{name.upper()}_API_KEY", "").strip())
    }
    upstreams = list(as_object(settings.get("upstreams")))
    settings |= {"upstreams": found} if found else {}
    if "models" not in settings:
        catch_all = ["openai"] if "openai" in (*upstreams, *found) else upstreams
        settings["models"] = {"echo": _ECHO}
        if len(catch_all) == 1:
            settings["models"]["*"] = {"upstream": catch_all[0]}
        if "anthropic" in (*upstreams, *found):
            settings["models"]["claude-*"] = {"upstream": "anthropic"}
    for name, model in as_object(settings["models"]).items():
        if as_object(model).get("upstream") == "echo":
            settings["models"][name] = _ECHO | model
    default = os.environ.get("GATEWAY_DATA_DIR") or platformdirs.user_data_dir("turnkeep")
    if isinstance(data_dir := settings.get("data_dir", os.path.abspath(default)), str):
        settings["data_dir"] = str((folder / Path(data_dir).expanduser()).absolute())
    return settings


def _check_addresses(config: Config) -> None:
    with _reading_url("redis.url"):
        _ = urlsplit(config.redis.url or "").port  # as redis-py does, which allows more than yarl
    for name, section in (("prices", config.prices), ("budget_webhook", config.budget_webhook)):
        with _reading_url(f"{name}.url"):
            URL(section.url if section and section.url else "")
    for name, upstream in config.upstreams.items():
        with _reading_url(path := f"upstreams.{name}.base_url"):
            url = URL(upstream.base_url)
        login = (url.user or "") + (url.password or "")
        if login and upstream.api_key and upstream.auth_header.lower() == "authorization":
            raise invalid(path, "has a login, which needs the header of api_key; remove one")
        if max(login, default="") > "\xff":
            raise invalid(path, "has a login outside Latin-1; put it in headers.Authorization")


@contextmanager
def _reading_url(path: str) -> Iterator[None]:
    try:
        yield
    except ValueError:
        # Not the error's text: that may quote a password.
        raise invalid(path, "has a bad host or port, or a password to percent-encode") from None


def _check(config: Config, as_written: Json) -> None:
    """Also puts each tenant's settings over its plan's. `as_written` says which are its own."""

    def check_model(name: str | None, path: str) -> None:
        if name and not any(name == known or fnmatchcase(name, known) for known in config.models):
            raise invalid(path, f"{name!r} is not in models; add it there")

    try:
        ZoneInfo(config.billing_timezone)
    except (KeyError, ValueError, OSError):
        zones = {zone.lower(): zone for zone in available_timezones()}
        if config.billing_timezone.lower() not in zones:
            raise invalid("billing_timezone", "must be a name such as UTC or Asia/Seoul") from None
        config.billing_timezone = zones[config.billing_timezone.lower()]
    if "echo" in config.upstreams:
        raise invalid("upstreams.echo", "is the built-in stand-in; choose another name")
    for name, model in config.models.items():
        members, known = [member.name for member in model.members], [*config.upstreams, "echo"]
        if not set(members) <= set(known):
            raise invalid(f"models.{name}.upstream", f"must be one of {', '.join(known)}")
        if len(set(members)) < len(members):
            raise invalid(f"models.{name}.upstream", "lists an upstream twice; give it a weight")
        for fallback in model.fallbacks:
            check_model(fallback, f"models.{name}.fallbacks")

    for name in set(config.files.upstreams) - config.upstreams.keys():
        raise invalid("files.upstreams", f"{name!r} is not in upstreams; add it there")

    def check_own_models(history: History, path: str) -> None:
        for name in ("summary_model", "memory_model", "recall_model", "title_model"):
            check_model(getattr(history, name), f"{path}.{name}")

    def checked_history(settings: PlanSettings, path: str) -> History:
        history = overridden(config.history, settings.history, f"{path}.history")
        check_own_models(history, f"{path}.history")
        settings.history.update({name: getattr(history, name) for name in settings.history})
        return history

    check_own_models(overridden(config.history, {}), "history")
    for id_, each in config.plans.items():
        checked_history(each, f"plans.{id_}")

    owners = {_checked_hash(config.admin_key, "admin_key"): "admin_key"} if config.admin_key else {}
    for id_, tenant in config.tenants.items():
        path = f"tenants.{id_}"
        if "own" in as_written[id_]:
            raise invalid(f"{path}.own", "is not a setting; put its own settings beside plan")
        plan = config.plans.get(tenant.plan or "")
        if tenant.plan and not plan:
            raise invalid(f"{path}.plan", f"{tenant.plan!r} is not in plans; add it there")
        tenant.own = own_settings(tenant, as_written[id_])
        in_force = under_plan(tenant.own, plan)
        history = checked_history(in_force, path)
        for name in TenantSettings.__struct_fields__:
            setattr(tenant, name, getattr(in_force, name))
        if own_history := tenant.own.get("history"):
            own_history.update({name: getattr(history, name) for name in own_history})
        for index, entry in enumerate(tenant.keys):
            here = f"{path}.keys[{index}]"
            check_key(entry, tenant, config.history, f"{here}.")
            check_own_models(narrowed(history, entry.history), f"{here}.history")
            if (owner := owners.setdefault(_checked_hash(entry.key, here), here)) != here:
                raise invalid(here, f"is the same key as {owner}; give each its own")


def _checked_hash(secret: str, path: str) -> str:
    if not re.fullmatch("[0-9a-f]{64}", secret_hash := hash_configured(secret)):
        raise invalid(path, "sha256: must be followed by 64 hexadecimal digits")
    return secret_hash
