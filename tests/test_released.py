"""Every Python name of the first release still imports, and takes the arguments that it took.

In the fixture, `?` follows a parameter that has a default, and `*` opens a keyword-only one.
"""

import inspect
import re
from functools import reduce
from importlib import import_module
from pathlib import Path

from gateway.core.render import render
from gateway.core.translate import to_chat, to_items

from gateway.core.messages import record_of
from tests.support.tenant import T, U, calls

RELEASED = (Path(__file__).parent / "fixtures" / "released-names.txt").read_text().splitlines()


def fault_in(line):
    module, path, given = re.fullmatch(r"(.+):([\w.]+)(?:\((.*)\))?", line).groups()
    try:
        found = reduce(getattr, path.split("."), import_module(module))
        if given is not None:
            signature, old = inspect.signature(found), given.split()
            positional = [name.rstrip("?") for name in old if name[0] != "*"]
            assert list(signature.parameters)[: len(positional)] == positional
            signature.bind(*positional, **{n.strip("*?"): 0 for n in old if n[0] == "*"})
            signature.bind(**{name.strip("*"): 0 for name in old if name[-1] != "?"})
    except (AttributeError, ImportError, AssertionError, TypeError) as error:
        return f"{line}: {error!r}"
    return None


def test_every_released_name_is_there():
    assert len(RELEASED) > 200
    assert list(filter(None, map(fault_in, RELEASED))) == []


def test_a_star_import_finds_moved_names():
    names = {}
    exec("from gateway.core.ask import *\nfrom gateway.core.messages import *", names)
    assert {"Ask", "read_ask", "end_user", "Record", "text_of"} <= names.keys()


def test_moved_functions_give_what_they_gave():
    (item,) = to_items(calls("x"))
    assert (item["type"], to_chat(item)) == ("function_call", calls("x"))
    assert to_chat({"type": "reasoning", "summary": []}) is None
    records = [record_of(message, "chat") for message in (U(), calls("x"), T("x"), T("y"))]
    assert render(records, "chat", "main") == [U(), calls("x"), T("x")]
