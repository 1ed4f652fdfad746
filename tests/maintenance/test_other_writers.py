"""Upkeep beside a command that purges files, and after a writer that never committed."""

import pytest

from tests.maintenance.support import SECRET, THREE_RUNS, do, ingest, jobs, run_of
from tests.support import tflogs
from tflogs.maintenance.rebuild import Rebuild
from tflogs.store.delta import DeltaStore
from tflogs.store.raw import new_raw_name, read_raw


@pytest.mark.parametrize("command", ["reprocess", "verify"])
def test_text_that_an_erasure_has_just_replaced_is_not_taken_for_lost(store, monkeypatch, command):
    ingest(store, THREE_RUNS)
    parse_all = Rebuild._parse_all

    def after_an_erasure(*arguments):
        monkeypatch.setattr(Rebuild, "_parse_all", parse_all)
        do("prune", store, "--erase-run", run_of(store, 2), "--grace", "0")
        parse_all(*arguments)

    monkeypatch.setattr(Rebuild, "_parse_all", after_an_erasure)
    options = ["--jobs", "1"] if command == "reprocess" else []
    assert "missing" not in tflogs(command, "--store", store, *options).output
    assert jobs(store) == [1, 3]


@pytest.mark.parametrize("was_killed", [False, True])
@pytest.mark.parametrize("command", ["reprocess", "prune"])
def test_taking_text_out_tells_of_files_that_a_writer_has_not_committed(store, monkeypatch, command, was_killed):
    monkeypatch.setattr("tflogs.maintenance.erase.MAX_SECONDS_BEFORE_PURGE", 0)
    ingest(store, THREE_RUNS[:-100])
    ingest(store, THREE_RUNS)  # the text that this replaces was committed
    if was_killed:
        DeltaStore.existing(store).write(new_raw_name(0), b"")
    options = ["--redact", SECRET, "--jobs", "1"] if command == "reprocess" else ["--erase-run", run_of(store, 2)]
    assert ("may still be in 1 file" in tflogs(command, "--store", store, *options).stderr) == was_killed
    assert "may still be" not in tflogs(command, "--store", store, *options, "--grace", "0").stderr


@pytest.mark.parametrize("code", ["NO_SUCH_KEY", "RESOURCE_NOT_FOUND"])
def test_a_file_that_s3_loses_during_a_read_is_missing_and_not_damaged(store, monkeypatch, code):
    def fail(_name):
        raise OSError(f"AWS Error {code} during GetObject operation:")

    monkeypatch.setattr(opened := DeltaStore(store), "open", fail)
    with pytest.raises(FileNotFoundError):
        opened.read("a")
    with pytest.raises(FileNotFoundError):
        list(read_raw(opened, "a"))
