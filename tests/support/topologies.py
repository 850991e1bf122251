"""Real Redis clusters and Sentinel groups, on loopback."""

import subprocess
from contextlib import ExitStack, contextmanager

import redis

from tests.support.servers import REDIS_SERVER, RedisServer, eventually, free_port

SLOTS = 16_384
PROMPT_SYNC = ("--repl-diskless-sync-delay", "0")


def replica_of(master, folder):
    replica = RedisServer(folder, "--replicaof", "127.0.0.1", str(master.port))
    eventually(lambda: is_in_sync(replica))
    return replica


def is_in_sync(replica):
    return replica.client.info("replication").get("master_link_status") == "up"


def wait_for_copy(master, replica):
    written = master.client.info("replication")["master_repl_offset"]
    eventually(lambda: replica.client.info("replication")["slave_repl_offset"] >= written)


def start_sentinel(stack, folder, master_port, *options):
    (folder / "sentinel.conf").write_text(
        f"bind 127.0.0.1\nlogfile sentinel.log\nsentinel monitor main 127.0.0.1 {master_port} 1\n"
        "sentinel down-after-milliseconds main 1500\nsentinel failover-timeout main 3000\n"
    )
    command = [REDIS_SERVER, "sentinel.conf", "--sentinel", *options]
    stack.callback(stack.enter_context(subprocess.Popen(command, cwd=folder)).kill)


class Cluster(ExitStack):
    """Three masters."""

    def __init__(self, folder, *options):
        super().__init__()
        self._folder, self._options = folder, options
        self.nodes = []
        for number in range(3):
            first, last = SLOTS * number // 3, SLOTS * (number + 1) // 3 - 1
            self._add_node().client.execute_command("CLUSTER", "ADDSLOTSRANGE", first, last)
        self._wait_for_agreement()
        self.url = self.nodes[0].url
        self.client = redis.RedisCluster.from_url(self.url, decode_responses=True, protocol=2)
        self.callback(self.client.close)

    def master_of(self, tag):
        return self.nodes[(self.client.keyslot(tag) * 3 + 2) // SLOTS]

    def add_replica(self, master):
        replica = self._add_node()
        self._wait_for_agreement()
        master_id = master.client.execute_command("CLUSTER", "MYID")
        replica.client.execute_command("CLUSTER", "REPLICATE", master_id)
        eventually(lambda: is_in_sync(replica))
        return replica

    @contextmanager
    def half_moved(self, slot, source, target):
        """The steps of `redis-cli --cluster reshard`, paused when half of the keys have moved."""
        source_id, target_id = (
            n.client.execute_command("CLUSTER", "MYID") for n in (source, target)
        )

        def migrate(share):
            names = source.client.execute_command("CLUSTER", "GETKEYSINSLOT", slot, 10**7)[::share]
            for first in range(0, len(names), 1000):
                source.client.migrate("127.0.0.1", target.port, names[first:][:1000], 0, 10_000)

        target.client.execute_command("CLUSTER", "SETSLOT", slot, "IMPORTING", source_id)
        source.client.execute_command("CLUSTER", "SETSLOT", slot, "MIGRATING", target_id)
        migrate(2)
        yield
        migrate(1)
        for node in (target, source):
            node.client.execute_command("CLUSTER", "SETSLOT", slot, "NODE", target_id)

    def _add_node(self):
        bus = free_port()
        options = ["--cluster-enabled", "yes", "--cluster-port", str(bus), *PROMPT_SYNC]
        options += self._options
        node = self.enter_context(RedisServer(self._folder / str(len(self.nodes)), *options))
        for other in self.nodes:
            other.client.execute_command("CLUSTER", "MEET", "127.0.0.1", node.port, bus)
        self.nodes.append(node)
        return node

    def _wait_for_agreement(self):
        def agrees(node):
            state = node.client.execute_command("CLUSTER", "INFO")
            known = node.client.execute_command("CLUSTER", "NODES")
            return (
                "cluster_state:ok" in state
                and "handshake" not in known
                and (len(known.splitlines()) == len(self.nodes))
            )

        eventually(lambda: all(map(agrees, self.nodes)))


class SentinelGroup(ExitStack):
    """A master, its replica, and a Sentinel that asks for a password."""

    def __init__(self, folder):
        super().__init__()
        self.master = self.enter_context(RedisServer(folder / "master", *PROMPT_SYNC))
        self.replica = self.enter_context(replica_of(self.master, folder / "replica"))
        port, password = free_port(), "sentinel-secret"
        start_sentinel(
            self, folder, self.master.port, "--port", str(port), "--requirepass", password
        )
        self.sentinel = self.enter_context(
            redis.Redis("127.0.0.1", port, password=password, decode_responses=True, protocol=2)
        )
        eventually(self._can_fail_over)
        # The first Sentinel listed is not there, as happens when one's host is down.
        nodes = [f"127.0.0.1:{free_port()}", f"127.0.0.1:{port}"]
        self.settings = {"master": "main", "nodes": nodes, "password": password}

    def _can_fail_over(self):
        try:
            replicas = self.sentinel.sentinel_slaves("main")
        except redis.ConnectionError:
            return False
        return [(r["flags"], r["master-link-status"]) for r in replicas] == [("slave", "ok")]
