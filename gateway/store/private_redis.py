"""A Redis of the gateway's own, in its data folder, for when no `redis.url` is set."""

import fcntl
import logging
import secrets
import shutil
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec
import redis

from gateway.core.errors import StartupError
from gateway.store.files import write_private
from gateway.store.torn_writes import cut_torn_write

log = logging.getLogger("gateway")

DASHBOARD_ACL = (
    "%R~gw:usage:* resetchannels -@all +@hash +@set +@stream -@write -sort_ro "
    "+exists +type +ttl +ping +select"
)
# `read` returns when the gateway's end of the pipe closes, however the gateway ends.
_STOP_WITH_GATEWAY = 'read -r _ || kill "$0"'


class Access(msgspec.Struct):
    port: int
    password: str
    dashboard_password: str

    @property
    def url(self) -> str:
        return f"redis://:{self.password}@127.0.0.1:{self.port}/0"


@contextmanager
def private_redis(data_dir: Path) -> Iterator[Access]:
    """Runs Redis while the block does, and starts it again if it dies."""
    program = shutil.which("redis-server") or shutil.which("valkey-server")
    if not program:
        install = (
            "brew install redis"
            if sys.platform == "darwin"
            else "sudo apt-get install redis-server"
        )
        raise StartupError(f"No redis-server is on the PATH. Set redis.url, or run: {install}")
    folder = data_dir / "redis"
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    (folder / "lock").touch(0o600)
    with open(folder / "lock", "w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            problem = f"Another gateway is using the Redis in {folder}."
            raise StartupError(
                f"{problem} Give this one its own data_dir, or share a redis.url."
            ) from None
        access = _prepare(folder)
        ready, stopping = threading.Event(), threading.Event()
        keeper = threading.Thread(target=_keep_running, args=(program, folder, ready, stopping))
        keeper.start()
        try:
            _wait_until_ready(access, folder, keeper)
            ready.set()
            yield access
        finally:
            stopping.set()
            keeper.join()


def running_access(data_dir: Path) -> Access | None:
    """Of the private Redis that a gateway is running, if one is."""
    with suppress(OSError, redis.RedisError):
        saved = (data_dir / "redis" / "access.json").read_bytes()
        with _client(access := msgspec.json.decode(saved, type=Access)) as client:
            client.ping()
        return access
    return None


def _prepare(folder: Path) -> Access:
    file = folder / "access.json"
    if file.exists():
        access = msgspec.json.decode(file.read_bytes(), type=Access)
        # Two servers on one append-only file would ruin it.
        with suppress(redis.RedisError), _client(access) as left_over:
            left_over.shutdown()
    else:
        access = Access(0, secrets.token_hex(24), secrets.token_hex(24))
    access.port = _free_port(access.port)
    write_private(file, msgspec.json.encode(access))
    dashboard = f"redis://dashboard:{access.dashboard_password}@127.0.0.1:{access.port}/0"
    write_private(folder / "dashboard.url", dashboard.encode())
    settings = [
        "bind 127.0.0.1",
        f"port {access.port}",
        f"requirepass {access.password}",
        f"user dashboard on >{access.dashboard_password} {DASHBOARD_ACL}",
        "appendonly yes",
        "appendfsync always",
        # Redis's own repair leaves half of a script for a later start to apply, and takes a
        # damaged length anywhere in the file for its end.
        "aof-load-truncated no",
        'save ""',
        "maxmemory-policy noeviction",
        "lazyfree-lazy-expire yes",
        "logfile redis.log",
    ]
    write_private(folder / "redis.conf", "\n".join([*settings, ""]).encode())
    return access


def _free_port(wanted: int) -> int:
    """The same port as last time if it is free, so that dashboards keep working."""
    with suppress(OSError), socket.create_server(("127.0.0.1", wanted)) as listener:
        return int(listener.getsockname()[1])
    return _free_port(0)


def _keep_running(
    program: str, folder: Path, ready: threading.Event, stopping: threading.Event
) -> None:
    failed_starts = 0
    while failed_starts < 3:
        began = time.monotonic()
        # In its own session, so that Ctrl-C does not stop it before the last commit.
        server = subprocess.Popen(
            [program, "./redis.conf"], cwd=folder, start_new_session=True, umask=0o077
        )
        watch = ["sh", "-c", _STOP_WITH_GATEWAY, str(server.pid)]
        with subprocess.Popen(watch, stdin=subprocess.PIPE, start_new_session=True) as watcher:
            while server.poll() is None:
                if stopping.wait(0.1):
                    server.terminate()
                    server.wait()
            watcher.communicate(b"\n")
        if stopping.is_set():
            return
        has_run = ready.is_set() and time.monotonic() - began > 0.5
        # Status 1 is Redis giving up, as it does on a file that it cannot load.
        is_mended = server.returncode == 1 and cut_torn_write(folder / "appendonlydir")
        failed_starts = 0 if has_run or is_mended else failed_starts + 1
        log.warning("The private Redis ended with status %s; starting it again.", server.returncode)


def _wait_until_ready(access: Access, folder: Path, keeper: threading.Thread) -> None:
    while keeper.is_alive():
        with suppress(redis.RedisError), _client(access) as client:
            client.ping()
            return
        time.sleep(0.02)
    raise StartupError(
        "The private Redis did not start. It needs version 7.0 or newer, and undamaged files: "
        f"see {folder}/redis.log"
    )


def _client(access: Access) -> redis.Redis:
    return redis.Redis.from_url(access.url, socket_timeout=10, retry=None)
