"""A Redis Cluster whose masters and slots change places: three masters, and a spare replica."""

from pathlib import Path

from tests.support.servers import RedisServer, eventually
from tests.support.topologies import Cluster, is_in_sync

_PATIENCE_S = 120


class Shards(Cluster):
    def __init__(self, folder: Path, *options: str) -> None:
        # A replica that took over by itself might lack acknowledged writes, as the docs say.
        manual = ("--cluster-replica-no-failover", "yes")
        super().__init__(folder, "--cluster-require-full-coverage", "no", *manual, *options)
        self._spare = self.add_replica(self.nodes[0])

    def master_of(self, tag: str) -> RedisServer:
        slot = self.client.keyslot(tag)
        ranges = eventually(self._agreed_ranges, _PATIENCE_S)
        port = next(port for first, last, port in ranges if first <= slot <= last)
        return next(node for node in self.nodes if node.port == port)

    @property
    def masters(self) -> list[RedisServer]:
        return [node for node in self.nodes if node is not self._spare]

    def fail_over(self, master: RedisServer) -> None:
        """The spare copies `master`, and they change roles."""
        heir = self._spare.client
        heir.execute_command("CLUSTER", "REPLICATE", master.client.execute_command("CLUSTER MYID"))

        def has_a_copy_on_disk() -> bool:
            state = is_in_sync(self._spare) and heir.info("persistence")
            return state and not (state["aof_rewrite_in_progress"] + state["aof_rewrite_scheduled"])

        eventually(has_a_copy_on_disk, _PATIENCE_S)
        heir.execute_command("CLUSTER", "FAILOVER")
        eventually(lambda: master.client.info("replication")["role"] == "slave", _PATIENCE_S)
        self._spare = master

    def _agreed_ranges(self) -> list[tuple[int, int, int]] | None:
        """Each range of slots with its master's port, once all nodes serve and say the same."""
        views = []
        for node in self.nodes:
            if "cluster_state:ok" not in node.client.execute_command("CLUSTER", "INFO"):
                return None
            slots = node.client.execute_command("CLUSTER", "SLOTS")
            views.append(sorted((first, last, master[1]) for first, last, master, *_ in slots))
        return views[0] if all(view == views[0] for view in views) else None
