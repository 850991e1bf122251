"""A Redis Cluster whose masters and slots change places: three masters, and a spare replica."""

import time
from contextlib import suppress
from pathlib import Path

from redis import ResponseError

from tests.support.servers import RedisServer, eventually
from tests.support.topologies import Cluster, is_in_sync

_PATIENCE_S = 120
_OPTIONS = (
    *("--cluster-require-full-coverage", "no"),
    # A replica that took over by itself might lack acknowledged writes, as the docs say.
    *("--cluster-replica-no-failover", "yes"),
    *("--cluster-node-timeout", "3000"),  # also how fast news spreads, and elections repeat
)


class Shards(Cluster):
    def __init__(self, folder: Path, *options: str) -> None:
        super().__init__(folder, *_OPTIONS, *options)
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
        heir, master_id = self._spare.client, master.client.execute_command("CLUSTER", "MYID")
        heir.execute_command("CLUSTER", "REPLICATE", master_id)

        def is_ready() -> bool:
            """It has a whole copy on disk, and those who will vote know whose."""
            state = is_in_sync(self._spare) and heir.info("persistence")
            return (
                state
                and not (state["aof_rewrite_in_progress"] or state["aof_rewrite_scheduled"])
                and all(
                    node.client.execute_command("CLUSTER", "REPLICAS", master_id)
                    for node in self.masters
                )
            )

        def has_taken_over() -> bool:
            with suppress(ResponseError):  # it is the master already
                heir.execute_command("CLUSTER", "FAILOVER")  # again, if an election was lost
            time.sleep(1)
            return master.client.info("replication")["role"] == "slave"

        eventually(is_ready, _PATIENCE_S)
        eventually(has_taken_over, _PATIENCE_S)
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
