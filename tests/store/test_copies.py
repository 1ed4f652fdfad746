"""The local copies that a service keeps of the tables in S3."""

import os
import subprocess
import sys
import tempfile
from contextlib import suppress

import pyarrow.parquet as pq
import pytest

from harness.servers import eventually
from harness.service import Service
from tests.support import EXAMPLES, example, rows, tflogs
from tflogs.errors import TflogsError
from tflogs.store import copies
from tflogs.store.delta import DeltaStore
from tflogs.store.query import Database
from tflogs.store.scratch import scratch_folder

RUN_IDS = "select run_id from runs order by run_id"
KILLED_WITH_A_COPY = """
import os
from tflogs.store.scratch import scratch_folder
with scratch_folder() as folder:
    (folder / "killed").touch()
    os._exit(1)
"""


@pytest.fixture
def kept(s3_store):
    tflogs("ingest", EXAMPLES, "--store", s3_store)
    with (store := DeltaStore.existing(s3_store)).keeping_copies():
        yield store


def delete_files(store, table):
    store.delete_all(entry.name for entry in store.list(table, recursive=True) if "/day=" in entry.name)


def test_a_file_is_fetched_once(kept):
    expected = rows("sql", RUN_IDS, "--store", kept.location)
    assert Database(kept).read(RUN_IDS).to_pylist() == expected
    delete_files(kept, "runs")
    assert Database(kept).read(RUN_IDS).to_pylist() == expected


def test_a_table_that_is_too_large_is_read_where_it_is(kept, monkeypatch):
    monkeypatch.setattr(copies, "_MAX_BYTES_OF_A_TABLE", 100)
    assert Database(kept).read(RUN_IDS).to_pylist() == rows("sql", RUN_IDS, "--store", kept.location)
    delete_files(kept, "runs")
    with pytest.raises(TflogsError, match="does not exist"):
        Database(kept).read(RUN_IDS)


def test_a_query_keeps_the_copies_of_its_snapshot(kept):
    earlier = Database(kept)
    before = earlier.read(RUN_IDS).to_pylist()
    tflogs("prune", "--erase-run", before[0]["run_id"], "--store", kept.location)
    later = Database(kept)
    later.drop_outdated_copies()
    assert later.read(RUN_IDS).to_pylist() == before[1:]
    assert earlier.read(RUN_IDS).to_pylist() == before


def test_an_erased_run_leaves_a_servers_copies_and_they_all_go_at_its_end(s3_store, tmp_path):
    (temporary := tmp_path / "temporary").mkdir()

    def copied_runs():
        with suppress(FileNotFoundError, ValueError):  # a copy is being written or deleted
            tables = [pq.ParquetFile(path).read() for path in temporary.glob("*/*.parquet")]
            return {run for table in tables if "run_id" in table.column_names for run in table["run_id"].to_pylist()}

    for name in ("crashed-random-3.7.2", "crashed-core"):
        tflogs("ingest", "-", "--store", s3_store, stdin=example(name))
    erased, *others = (row["run_id"] for row in rows("sql", RUN_IDS, "--store", s3_store))
    service = Service(tmp_path, s3_store, "--alert-seconds", "1", environment={"TMPDIR": str(temporary)})
    with service.running():
        eventually(lambda: copied_runs() == {erased, *others}, 30)
        tflogs("prune", "--erase-run", erased, "--store", s3_store)
        eventually(lambda: copied_runs() == set(others), 30)
        service.stop()
    assert not list(temporary.glob("*/*.parquet"))


@pytest.mark.parametrize("next_process", ["service", "compact"])
def test_a_killed_process_leaves_no_copies_and_a_live_one_keeps_its_own(store, tmp_path, monkeypatch, next_process):
    tflogs("ingest", "-", "--store", store, stdin=example("crashed-core"))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    subprocess.run([sys.executable, "-c", KILLED_WITH_A_COPY], env=os.environ | {"TMPDIR": str(tmp_path)}, check=False)
    assert list(tmp_path.glob("*/killed"))
    with scratch_folder() as live:
        (live / "live").touch()
        if next_process == "compact":
            tflogs("compact", "--store", store)
        else:
            with DeltaStore.existing(store).keeping_copies():
                pass
        assert (live / "live").exists()
    assert not list(tmp_path.glob("*/killed"))
