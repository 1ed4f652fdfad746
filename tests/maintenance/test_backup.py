"""The backup and restore of docs/operations.md."""

import shutil
import subprocess

import pytest

from harness.stored import copy_store
from tests.maintenance.support import (
    SECRET,
    THREE_RUNS,
    assert_sound,
    do,
    ingest,
    job,
    jobs,
    run_of,
    ship,
    tables,
    tailed,
)
from tests.support import rows, stored_bytes, tflogs
from tflogs.load.intake import Intake
from tflogs.redact.policy import Policy
from tflogs.store.delta import DeltaStore


@pytest.mark.parametrize("place", ["disk", "s3"])
def test_a_restored_store_has_its_rows_its_waiting_chunks_and_its_memory(request, tmp_path, filled, place):
    rest = tailed(job(6), "d", lines=4)[1]
    Intake(DeltaStore.existing(filled), Policy()).accept(rest)
    before, rates = tables(filled), rows("rates", "--store", filled)
    if place == "disk":
        subprocess.run(["tar", "-C", filled, "-cf", tmp_path / "backup.tar", "."], check=True)
        (restored := tmp_path / "restored").mkdir()
        subprocess.run(["tar", "-C", restored, "-xf", tmp_path / "backup.tar"], check=True)
    else:
        copy_store(filled, restored := request.getfixturevalue("s3_store"))
    shutil.rmtree(filled)
    assert (tables(restored), rows("rates", "--store", restored)) == (before, rates)
    ship(restored, tailed(job(7), "e"))
    ingest(restored, THREE_RUNS)
    do("compact", restored, "--grace=0")
    assert jobs(restored) == [1, 2, 2, 3, 4, 5, 6, 7]
    assert do("reprocess", restored)["same"] == 6  # the open log has ended
    assert_sound(restored)


def test_an_erased_run_that_came_after_the_backup_is_erased_again_once_its_artifact_is_in(tmp_path, store):
    ingest(store, job(1))
    restored = shutil.copytree(store, tmp_path / "restored")
    ship(store, tailed(job(2, SECRET)))
    do("prune", store, "--erase-run", first_id := run_of(store, 2))
    assert_sound(restored)
    ingest(restored, job(2, SECRET))
    assert run_of(restored, 2) != first_id
    do("prune", restored, "--erase-run", run_of(restored, 2))
    ingest(restored, job(2, SECRET))
    assert jobs(restored) == [1]
    assert SECRET.encode() not in stored_bytes(restored)


@pytest.mark.parametrize("early", ["sources", "runs"])
def test_a_copy_made_during_writes_is_found_out_and_not_written_to(tmp_path, filled, early):
    shutil.copytree(filled / early, tmp_path / early)
    for number in (7, 8):
        ingest(filled, job(number))
    shutil.rmtree(filled / early)
    shutil.move(tmp_path / early, filled / early)
    assert "restore a backup" in tflogs("verify", "--store", filled, status=1).stdout
    assert "copied at different times" in tflogs("ingest", "-", "--store", filled, stdin=job(9), status=1).stderr
