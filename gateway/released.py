"""Released Python names that have moved or been renamed. Each still imports from where it was."""

import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

# A module under `gateway.core`, and the modules under `gateway` that have its names now.
_MOVED = {
    "ask": ["core.request", "formats.reading"],
    "counting": ["formats.openai.counting"],
    "exported": ["manage.exported"],
    "items": ["formats.items"],
    "messages": ["formats.openai.meaning", "formats.records"],
    "money": ["formats.openai.usage"],
    "recall": ["history.quotation"],
    "reconcile": ["history.reconcile"],
    "render": ["formats.by_name"],
    "replay": ["formats.by_name", "formats.responses.prompt"],
    "replies": [],
    "replies.base": ["formats.reply", "formats.embeddings.format"],
    "replies.chat": ["formats.chat.reply"],
    "replies.deltas": ["formats.chat.deltas"],
    "replies.responses": ["formats.responses.reply"],
    "shapes": ["formats.openai.shapes"],
    "translate": ["formats.by_name", "formats.responses.neutral"],
}
_RENAMED = {"Ask": "ModelRequest", "read_ask": "read_request"}
_PREFIX = "gateway.core."


class OldNames(MetaPathFinder, Loader):
    """Imports a module of the table, or an empty one in its place, and adds the missing names."""

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if not fullname.startswith(_PREFIX) or fullname.removeprefix(_PREFIX) not in _MOVED:
            return None
        found = PathFinder.find_spec(fullname, path)
        source = found if found and found.origin else None
        is_package = not source or source.submodule_search_locations is not None
        return ModuleSpec(fullname, self, loader_state=source, is_package=is_package)

    def exec_module(self, module: ModuleType) -> None:
        homes = _MOVED[module.__name__.removeprefix(_PREFIX)]
        if module.__spec__ and (source := module.__spec__.loader_state):
            source.loader.exec_module(module)

        def find(name: str) -> Any:
            if name == "__all__" or not name.startswith("_"):
                moved = [vars(import_module(f"gateway.{home}")) for home in reversed(homes)]
                names = {name: value for home in moved for name, value in home.items()}
                names |= {old: names[new] for old, new in _RENAMED.items() if new in names}
                names["__all__"] = [name for name in (*vars(module), *names) if name[0] != "_"]
                if name in names:
                    return names[name]
            raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")

        module.__dict__["__getattr__"] = find


def keep_old_names() -> None:
    sys.meta_path.insert(0, OldNames())
