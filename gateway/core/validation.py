"""Turns plain data into typed values, or into an error with the full path and the fix."""

import difflib
import re
from types import UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin

import msgspec

from gateway.core.errors import invalid
from gateway.core.settings import Section

T = TypeVar("T")

_KINDS = {
    "int": "a whole number",
    "float": "a number",
    "decimal": "an amount",
    "str": "text",
    "bool": "true or false",
    "array": "a list",
    "object": "an object of names and values",
}


def convert(value: Any, kind: type[T], path: str = "") -> T:
    try:
        return msgspec.convert(value, kind, strict=False)
    except msgspec.ValidationError as error:
        # msgspec's own path leaves out dictionary keys, such as which tenant is meant.
        _blame_a_part(value, kind, path)
        if get_origin(kind) is Literal:
            raise invalid(path, f"must be one of {', '.join(get_args(kind))}") from None
        if "matching regex" in str(error) and (shape := _description(kind)):
            raise invalid(path, f"must be {shape}") from None
        refusal = invalid(path or None, _in_plain_words(str(error)))
        # A section's own check opens with the name of the field.
        if (name := str(error).partition(" ")[0]) in getattr(kind, "__struct_fields__", ()):
            refusal.param = path or name
        raise refusal from None


def _in_plain_words(problem: str) -> str:
    """msgspec's errors hold only text, so its version is bounded and its wording is tested."""
    expected = re.match(r"Expected `(\w+)[^`]*`(.*?)(, got .*)?$", problem)
    if expected and expected[1] in _KINDS:
        return f"must be {_KINDS[expected[1]]}{expected[2]}"
    if problem.startswith("Invalid decimal"):
        return "must be an amount such as 2.50, with no currency sign or separators"
    return problem.replace("`", "")


def _description(kind: Any) -> str | None:
    if isinstance(kind, msgspec.Meta):
        return kind.description
    return next(filter(None, map(_description, get_args(kind))), None)


def _is_a(kind: Any, family: type) -> bool:
    return isinstance(kind, type) and issubclass(kind, family)


def _blame_a_part(value: Any, kind: Any, path: str) -> None:
    if get_origin(kind) in (Union, UnionType):
        fitting = list if isinstance(value, list) else msgspec.Struct
        options = [get_args(k)[0] if get_origin(k) is Annotated else k for k in get_args(kind)]
        kind = next((k for k in options if _is_a(get_origin(k) or k, fitting)), get_args(kind)[0])
    kind = get_args(kind)[0] if get_origin(kind) is Annotated else kind
    prefix = f"{path}." if path else ""
    if isinstance(value, list) and get_origin(kind) is list:
        for index, entry in enumerate(value):
            convert(entry, get_args(kind)[0], f"{path}[{index}]")
    elif isinstance(value, dict) and get_origin(kind) is dict:
        for name, entry in value.items():
            convert(name, get_args(kind)[0], f"{prefix}{name}")
            convert(entry, get_args(kind)[1], f"{prefix}{name}")
    elif isinstance(value, dict) and _is_a(kind, msgspec.Struct):
        fields = {field.name: field.type for field in msgspec.structs.fields(kind)}
        for name, entry in value.items():
            if name in fields:
                convert(entry, fields[name], f"{prefix}{name}")
            elif kind.__struct_config__.forbid_unknown_fields:
                close = difflib.get_close_matches(str(name)[:64], fields, n=1)
                fix = f"did you mean {close[0]}?" if close else f"use one of {', '.join(fields)}"
                noun = "setting" if issubclass(kind, Section) else "field"
                raise invalid(f"{prefix}{name}", f"unknown {noun}; {fix}", "unknown_parameter")
