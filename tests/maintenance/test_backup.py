"""The backup and restore of docs/operations.md."""

import json
import shutil
import subprocess
import uuid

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
from tflogs.store import commits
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


def tear(store, tmp_path, early, *later_commands):
    """Makes the store a copy in which those tables lack one batch, and all that the later commands do."""
    for name in early:
        shutil.copytree(store / name, tmp_path / name)
    ingest(store, job(7, crashes=True))
    for command, *options in later_commands:
        do(command, store, *options)
    for name in early:
        shutil.rmtree(store / name)
        shutil.move(tmp_path / name, store / name)


@pytest.mark.parametrize(
    ("early", "named"),
    [
        (["crashes"], ["crashes"]),
        (["events", "provider_runs"], ["events", "provider_runs"]),
        (["crashes", "errors", "events", "plugins", "provider_runs", "runs", "sources"], ["spans"]),
    ],
)
def test_any_table_that_was_copied_one_batch_apart_is_found_out(tmp_path, filled, early, named):
    tear(filled, tmp_path, early)
    found = json.loads(tflogs("verify", "--store", filled, "--format=json", status=1).stdout)
    assert [one["subject"] for one in found if "copied at different times" in one["problem"]] == named
    assert "copied at different times" in tflogs("ingest", "-", "--store", filled, stdin=job(9), status=1).stderr
    assert "copied at different times" in tflogs("compact", "--store", filled, status=1).stderr


@pytest.mark.parametrize("command", [["rates"], ["crashes"], ["advisories"], ["sql", "from crashes"], ["doctor"]])
def test_no_number_comes_from_a_table_that_was_copied_early(tmp_path, filled, command):
    tear(filled, tmp_path, ["crashes", "provider_runs"])
    assert "tflogs verify" in tflogs(*command, "--store", filled, status=1).output


def test_an_early_table_is_found_out_without_raw_text_and_without_old_commits(tmp_path, filled):
    tear(filled, tmp_path, ["crashes"], ("prune", "--keep-raw=0", "--grace=0"))
    assert "crashes: is at batch" in tflogs("verify", "--store", filled, status=1).stdout


def test_verify_finds_an_early_table_that_an_earlier_release_has_written_on(tmp_path, store, monkeypatch):
    monkeypatch.setattr(commits, "_last_change_of", lambda _name: uuid.uuid4().hex)  # as if `runs` kept no numbers
    ingest(store, job(1))
    tear(store, tmp_path, ["crashes"])
    ingest(store, job(8, crashes=True))
    do("prune", store, "--keep-raw=0")
    assert "crashes: lacks batch 2" in tflogs("verify", "--store", store, status=1).stdout


def test_verify_names_an_empty_commit_and_its_advice_fixes_the_store(store):
    ingest(store, THREE_RUNS)
    (commit := max(store.glob("runs/_delta_log/*.json"))).write_text("")
    said = tflogs("verify", "--store", store, status=1).stdout
    assert f"{commit.name}: is empty\n  Fix: copy it from a backup, or: tflogs compact" in said
    do("compact", store)
    assert jobs(store) == [1, 2, 3]
    assert_sound(store)
