"""Ways to catch a call in mid-flight, and to get at the processes behind a server."""

import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from tests.support.provider import Plan
from tests.support.servers import eventually


@contextmanager
def at_provider(provider, request):
    """Runs `request` up to the provider, which answers when the block ends. Yields its future."""
    gate, before = threading.Event(), len(provider.received)
    provider.then(Plan(gate=gate))
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(request)
        try:
            eventually(lambda: len(provider.received) > before and not provider.plans)
            yield future
        finally:
            gate.set()


@contextmanager
def killed(redis_server):
    redis_server.kill()
    try:
        yield
    finally:
        redis_server.start()


@contextmanager
def hung(redis_server):
    """It keeps its connections and accepts new ones, but answers nothing."""
    redis_server.process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        redis_server.process.send_signal(signal.SIGCONT)


def commits_on_disk(gateway, folder="pending"):
    return sorted((gateway.data_dir / folder).glob("*.json"))


def living_processes():
    """Each process id, with its parent's and its command line."""
    listing = subprocess.check_output(["ps", "-Aww", "-o", "pid=,ppid=,stat=,args="], text=True)
    rows = (line.split(None, 3) for line in listing.splitlines())
    return {int(pid): (int(parent), args) for pid, parent, state, args in rows if state[0] != "Z"}


def workers_of(gateway):
    return sorted(
        pid
        for pid, (parent, command) in living_processes().items()
        if parent == gateway.process.pid and "spawn_main" in command
    )
