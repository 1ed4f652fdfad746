"""Several processes, and a Dask cluster, give the tables of one process."""

import os
import subprocess
import zipfile
from pathlib import Path
from typing import NamedTuple

import pytest

from harness import dask
from harness.servers import eventually, free_port
from tests.support import COMMAND, EXAMPLES, contents, example, pick, query, rows, tflogs
from tflogs.load.workers import Workers, open_workers
from tflogs.store.objects import ObjectStore

pytestmark = pytest.mark.xdist_group("workers")


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    """Enough to be shared out, with copies and beginnings of one log in different shares, and a file that is no log."""
    folder = tmp_path_factory.mktemp("logs")
    crashed = example("crashed-random-3.7.2")
    for number in range(100):
        (folder / f"{number:03}.log").write_bytes(crashed.replace(b"pid=", b"pid=%d" % (number + 1)))
    (folder / "000-part.log").write_bytes(crashed[:9000])
    for name in ("050-whole.log", "099-copy.log"):
        (folder / name).write_bytes(crashed)
    (folder / "notes.txt").write_text("milk\n")
    return folder


@pytest.fixture(scope="module")
def expected(logs, tmp_path_factory):
    store = tmp_path_factory.mktemp("expected")
    tflogs("ingest", logs, "--store", store, status=1)
    assert query(store, "select count(*) n from runs") == [{"n": 101}]
    return contents(store)


def start(*arguments):
    return subprocess.Popen([*COMMAND, "ingest", *arguments], stdin=subprocess.PIPE, stderr=subprocess.PIPE)


class Sized(NamedTuple):
    work: int

    def stage(self, _folder):
        return self.work


def test_the_last_tasks_start_largest_first_and_results_keep_their_order():
    done, sizes = [], [1, 2, 3, 9, 4, 8]
    assert list(Workers(2, map).stage_all(list(map(Sized, sizes)), None, done.append)) == sizes
    assert [sizes[place] for place in done] == [1, 2, 9, 8, 4, 3]


def test_processes_give_the_same_tables(logs, expected, store):
    with start(logs, "-", "--store", store, "--jobs", "2") as ingest:
        stderr = ingest.communicate((logs / "007.log").read_bytes())[1].decode()
    assert (ingest.returncode, stderr) == (1, f"tflogs: {logs}/notes.txt: not a Terraform or OpenTofu log\n")
    assert contents(store) == expected


@pytest.mark.skipif(not Path("/proc/self/task").exists(), reason="needs /proc to find the workers")
@pytest.mark.parametrize("victim", ["parent", "worker"])
def test_no_process_outlives_a_kill_of_another(logs, store, victim):
    with start(logs, "--store", store, "--jobs", "2") as ingest:
        children = Path(f"/proc/{ingest.pid}/task/{ingest.pid}/children")
        workers = eventually(lambda: len(pids := children.read_text().split()) == 2 and pids)
        os.kill(ingest.pid if victim == "parent" else int(workers[0]), 9)
        stderr = ingest.communicate(timeout=60)[1]  # the pipe ends when the last of them has
    assert (b"a worker process was killed" in stderr) == (victim == "worker")


def test_a_cluster_that_loses_a_worker_gives_the_same_tables_on_s3(logs, expected, s3_store, tmp_path):
    with dask.cluster(tmp_path) as (address, workers), start(logs, "--store", s3_store, "--scheduler", address) as job:
        eventually(lambda: ObjectStore(s3_store).list("raw", recursive=True))
        assert job.poll() is None
        workers[0].kill()
        assert job.communicate()[1].decode().count("\n") == 1
    assert contents(s3_store) == expected


def test_a_cluster_that_loses_its_last_worker_is_not_waited_for(tmp_path, monkeypatch):
    with dask.cluster(tmp_path, workers=1) as (address, [worker]), open_workers(address, 1) as workers:
        monkeypatch.setattr("tflogs.load.workers._SECONDS_TO_JOIN", 0.2)
        monkeypatch.setattr("tflogs.load.workers._SECONDS_BETWEEN_LOOKS", 0.2)
        worker.kill()
        with pytest.raises(TimeoutError, match="workers"):
            list(workers.map(abs, [1]))


def test_a_scheduler_that_is_not_there_is_named(store, monkeypatch):
    monkeypatch.setattr("tflogs.load.workers._SECONDS_TO_JOIN", 0.2)
    address = f"tcp://127.0.0.1:{free_port()}"
    result = tflogs("ingest", EXAMPLES, "--store", store, "--scheduler", address, status=1)
    assert f"{address}: cannot reach a Dask scheduler" in result.stderr


def test_logs_are_read_from_s3(logs, s3_store, tmp_path):
    bucket = ObjectStore(s3_store)
    with zipfile.ZipFile(tmp_path / "jobs.zip", "w") as archive:
        archive.writestr("1_plan.txt", example("ok-random-3.6.3-1"))
    bucket.publish(tmp_path / "jobs.zip", "jobs.zip")
    for path in logs.iterdir():
        bucket.write(f"a b/{path.name}", path.read_bytes())
    store = ["--store", f"{s3_store}/store"]
    assert pick(rows("ingest", f"{s3_store}/a b/001.log", *store), "new") == [1]
    with start(f"{s3_store}/", f"{s3_store}/nothing", *store, "--jobs", "2") as ingest:
        assert ingest.communicate()[1].decode().splitlines() == [
            f"tflogs: {s3_store}/a b/notes.txt: not a Terraform or OpenTofu log",
            f"tflogs: {s3_store}/nothing: no object has this name or lies under it",
        ]
    sources = pick(query(store[1], "select source from runs order by source"), "source")
    assert (len(sources), sources[-1]) == (102, f"{s3_store}/jobs.zip/1_plan.txt")
