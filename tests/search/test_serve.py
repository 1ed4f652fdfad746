"""`tflogs serve --opensearch`."""

import subprocess
import sys

import pytest

from harness.fleet.__main__ import run as run_fleet
from harness.servers import eventually
from harness.service import COMMAND, Service
from tests.support.written import begin, record, walk


def test_a_line_written_on_a_runner_is_searchable_within_20_seconds_while_its_job_runs(indices, tmp_path):
    def found(word):
        return indices.count("events", {"match": {"message": word}})

    job = [*COMMAND, "run", "--state", tmp_path / "state", "--", "sh", "-c", 'cat >> "$TF_LOG_PATH"']
    with Service(tmp_path, indices.store, *indices.options).running() as service:
        with subprocess.Popen(job, stdin=subprocess.PIPE, bufsize=0, env={"TFLOGS_SERVER": service.url}) as running:
            running.stdin.write((begin() + walk() + record("first")).encode())
            eventually(lambda: found("first"))
            running.stdin.write(record("second").encode())
            eventually(lambda: found("second"), timeout=20)
        eventually(lambda: indices.count("runs", {"term": {"exit_code": 0}}))
        eventually(lambda: indices.counts() == indices.stored_counts())
        assert service.metrics()["tflogs_index_failing"] == 0
        service.stop()
    indices.assert_in_sync()


@pytest.mark.skipif(sys.platform != "linux", reason="the server's disk is filled with prlimit")
def test_a_fleet_in_miniature(server, tmp_path):
    """`python -m harness.fleet` is the long form."""
    faults = ["server_killed", "connections_cut", "disk_full", "opensearch_frozen"]
    stored = run_fleet(tmp_path, server, seed=1, repositories=4, faults=faults)
    assert stored["crashes"] == 6
