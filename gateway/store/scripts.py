"""Loads the Lua scripts. A line `--include name` stands for the file lua/shared/name.lua."""

import re
from functools import cache
from hashlib import sha1
from importlib.resources import files
from typing import NamedTuple

from gateway.store.keys import NAMES

_INCLUDE = re.compile(r"^--include (\w+)$", re.MULTILINE)


class Script(NamedTuple):
    source: str
    sha: str


@cache
def script(name: str) -> Script:
    shebang, _, body = _read(name).partition("\n")
    body = _INCLUDE.sub(lambda match: _read(f"shared/{match[1]}"), body)
    names = ", ".join(f"{name} = '{template}'" for name, template in NAMES.items())
    opening = _read("shared/base") + _read("shared/archive")
    source = f"{shebang}\nlocal NAMES = {{{names}}}\n{opening}{body}"
    return Script(source, sha1(source.encode(), usedforsecurity=False).hexdigest())


def _read(name: str) -> str:
    return (files("gateway.store") / "lua" / f"{name}.lua").read_text(encoding="utf-8")
