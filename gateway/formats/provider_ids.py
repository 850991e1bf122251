"""Finds references to what is stored in the provider's account, which tenants may share."""

from typing import Any

_NAMES = frozenset(
    "file_id file_ids vector_store_ids container container_id skill_id".split()  # noqa: SIM905
)
_OWNERS = ("audio", "container", "voice")  # objects whose `id` is such a reference
# The client's own data and schemas, whose field names mean nothing to the provider.
_OPAQUE = ("input", "arguments", "parameters", "input_schema", "schema", "metadata")


def provider_id_in(value: Any, parent: str = "") -> str | None:
    """The name of the first field that holds one."""
    if isinstance(value, list):
        return next(filter(None, (provider_id_in(entry, parent) for entry in value)), None)
    for name, inner in value.items() if isinstance(value, dict) else ():
        if name in _OPAQUE or not inner:
            continue
        if name in _NAMES and not isinstance(inner, dict):
            return str(name)
        if name == "id" and parent in _OWNERS:
            return f"{parent}.id"
        if found := provider_id_in(inner, name):
            return found
    return None
