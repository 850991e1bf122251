"""Commits that Redis could not take, one file each, shared by the workers of a host."""

import logging
import os
import time
from contextlib import suppress
from pathlib import Path

import msgspec

from gateway.store.files import write_private
from gateway.store.keys import FORMAT_VERSION

log = logging.getLogger("gateway")

_LONGEST_WRITE_S = 600


class Pending(msgspec.Struct):
    format: int
    tenant: str
    made_at: float
    replay_until: float
    commit: str
    blobs: list[str]


class Spool:
    def __init__(self, data_dir: Path) -> None:
        self._folder = data_dir / "pending"
        self._aside = data_dir / "set-aside"
        for folder in (self._folder, self._aside):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)

    def put(self, call_id: str, pending: Pending) -> None:
        name = f"{int(pending.made_at * 1e6):017d}-{call_id}.{pending.tenant}.json"
        write_private(self._folder / name, msgspec.json.encode(pending))

    def waiting(self) -> list[Path]:
        return sorted(self._folder.glob("*.json"), key=str)

    @staticmethod
    def tenant_of(path: Path) -> str:
        return path.stem.rpartition(".")[2]

    def remove_drafts(self) -> None:
        """A worker that is killed as it writes leaves a draft, and the draft holds text."""
        for draft in self._folder.glob("*.tmp"):
            with suppress(FileNotFoundError):
                if time.time() - draft.stat().st_mtime > _LONGEST_WRITE_S:
                    draft.unlink()

    def count_set_aside(self) -> int:
        return len(os.listdir(self._aside))

    def read(self, path: Path) -> Pending | None:
        try:
            pending = msgspec.json.decode(path.read_bytes(), type=Pending)
        except FileNotFoundError:
            return None  # another worker has landed it
        except msgspec.DecodeError:
            self.set_aside(path, "it cannot be read")
            return None
        return pending if pending.format <= FORMAT_VERSION else None

    def set_aside(self, path: Path, reason: str) -> None:
        try:
            path.rename(self._aside / path.name)
        except FileNotFoundError:
            return
        log.error("A commit was set aside as %s, because %s.", self._aside / path.name, reason)
