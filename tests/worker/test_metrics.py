"""The one use of prometheus_client's internals: the names of its workers' files."""

import subprocess
import sys

from tests.support.servers import clean_environment

WORKER = """
import sys
from pathlib import Path
from gateway.store.spool import Spool
from gateway.worker.metrics import Metrics

metrics = Metrics(Spool(Path(sys.argv[1])))
metrics.open_streams.inc()
metrics.summary_failures.inc()
print(metrics.exposition().decode())
"""


def test_a_dead_workers_streams_leave_the_sum_and_its_counts_stay(tmp_path):
    env = clean_environment(PROMETHEUS_MULTIPROC_DIR=tmp_path)
    for _ in range(2):
        text = subprocess.check_output([sys.executable, "-c", WORKER, tmp_path], env=env, text=True)
    assert "gateway_open_streams 1.0" in text and "gateway_summary_failures_total 2.0" in text
