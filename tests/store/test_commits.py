"""Commits under kills and concurrent writers, and the store as other readers see it."""

import errno
import json
import os
import shutil
import subprocess
import sys
from types import SimpleNamespace

import pandas as pd
import pytest
from deltalake import DeltaTable

from tests.support import COMMAND, EXAMPLES, contents, example, query, rows, tflogs
from tflogs.load import ingest as ingester
from tflogs.store import objects
from tflogs.store.commits import Head
from tflogs.tables import ENRICHED

# Runs the command, and kills itself straight before the nth step that changes the store.
KILLED_AT_STEP = """
import itertools, os, signal, sys
from deltalake import DeltaTable
from tflogs.cli.main import main
from tflogs.store.delta import DeltaStore

steps = itertools.count()
def deadly(step):
    def wrapper(*arguments, **options):
        if next(steps) == int(sys.argv[1]):
            os.kill(os.getpid(), signal.SIGKILL)
        return step(*arguments, **options)
    return wrapper
for owner, name in ((DeltaTable, "create_write_transaction"), (DeltaStore, "publish"), (DeltaStore, "create_delta")):
    setattr(owner, name, deadly(getattr(owner, name)))
main(sys.argv[2:])
"""


def killed_at(step, *arguments):
    return subprocess.run([sys.executable, "-c", KILLED_AT_STEP, str(step), *arguments], capture_output=True).returncode


@pytest.mark.parametrize("step", [3, 9, 10, 17, 18, 19, 21, 24, 25])
def test_a_kill_while_replacing_leaves_old_or_new_tables_and_the_same_command_finishes(tmp_path, store, step):
    log, whole = tmp_path / "job.log", example("failed-random-3.6.3") + example("crashed-random-3.7.2")
    before = None
    if step > 8:  # the steps that make a new store come first
        log.write_bytes(whole[:-9000])
        tflogs("ingest", log, "--store", store)
        before, step = contents(store), step - 9
    log.write_bytes(whole)
    assert killed_at(step, "ingest", log, "--store", store) == -9
    assert before is None or contents(store) == before
    tflogs("ingest", log, "--store", store)
    tflogs("ingest", log, "--store", tmp_path / "fresh")
    assert contents(store) == contents(tmp_path / "fresh")


def test_ingests_at_once_lose_nothing_and_repeat_nothing(store, example_store):
    logs = sorted(EXAMPLES.iterdir())
    labels = ["--label", "repository=examples", "--label", "team=platform"]
    shares = [logs[:14], logs[8:], logs[::2]]
    processes = [subprocess.Popen([*COMMAND, "ingest", *share, "--store", store, *labels]) for share in shares]
    assert [process.wait() for process in processes] == [0, 0, 0]
    assert contents(store, without=["seen_at"]) == contents(example_store, without=["seen_at"])


@pytest.mark.parametrize(
    ("ours", "theirs"), [("whole", "part"), ("part", "whole"), ("whole", "whole"), ("whole", "other")]
)
@pytest.mark.parametrize(("owner", "moment"), [(ingester._Committer, "_commit"), (Head, "commit")])
def test_a_writer_that_is_overtaken_counts_each_log_once(tmp_path, store, monkeypatch, ours, theirs, owner, moment):
    whole = example("crashed-random-3.7.2")
    for name, data in {"whole": whole, "part": whole[:9000], "other": example("ok-random-3.1.0-1")}.items():
        (tmp_path / name).write_bytes(data)
    original = getattr(owner, moment)

    def overtaken(*arguments):
        monkeypatch.setattr(owner, moment, original)
        tflogs("ingest", tmp_path / theirs, "--store", store)
        return original(*arguments)

    monkeypatch.setattr(owner, moment, overtaken)
    tflogs("ingest", tmp_path / ours, "--store", store)
    expected = ["crashed", "ok"] if theirs == "other" else ["crashed"]
    assert [run["outcome"] for run in query(store, "select outcome from runs order by 1")] == expected


@pytest.mark.parametrize("table", ENRICHED, ids=lambda table: table.name)
def test_other_readers_see_the_same_rows(example_store, table):
    [counts] = query(example_store, f"select count(*) as n, count(seen_at) as seen from {table.name}")
    assert counts["n"] == counts["seen"] > 0
    assert DeltaTable(example_store / table.name).to_pyarrow_table(engine="datafusion").num_rows == counts["n"]
    assert len(pd.read_parquet(example_store / table.name)) == counts["n"]


def test_a_store_in_a_folder_with_odd_characters(tmp_path):
    store = tmp_path / "it's a [store] é*"
    tflogs("ingest", EXAMPLES / "crashed-random-3.1.0.log", "--store", store)
    assert rows("rates", "--store", store)[0]["crashed_runs"] == 1


def test_a_newer_or_missing_store_is_refused(store):
    assert "no store here" in tflogs("rates", "--store", store, status=1).stderr
    store.mkdir()
    (store / "tflogs-store.json").write_text(json.dumps({"format": 99}))
    for command in (["rates"], ["ingest", "-"]):
        assert "format 99" in tflogs(*command, "--store", store, status=1).stderr


def test_each_commit_is_synced_before_the_next_builds_on_it(store, monkeypatch):
    synced = []
    monkeypatch.setattr("tflogs.store.objects._sync_file", synced.append)
    tflogs("ingest", "-", "--store", store, stdin=example("crashed-random-3.7.2"))
    commits = [path for path in synced if path.parent.name == "_delta_log" and path.suffix == ".json"]
    assert set(commits) == set(store.glob("*/_delta_log/*.json"))
    order = [path.parts[-3] for path in commits if int(path.stem) == 1]
    assert (order[0], order[-1]) == ("sources", "runs")


def test_on_windows_no_folder_is_synced_and_files_are_opened_for_writing(store, monkeypatch):
    synced = []
    monkeypatch.setattr(objects, "sys", SimpleNamespace(platform="win32"))
    monkeypatch.setattr(objects, "_fsync", lambda path, flags: synced.append((path.is_dir(), flags)))
    tflogs("ingest", "-", "--store", store, stdin=example("crashed-random-3.7.2"))
    assert set(synced) == {(False, os.O_RDWR)}


@pytest.mark.parametrize("name", ["main.tf", "followers/list.txt", "runs/notes.txt", "events", ".git/HEAD"])
def test_a_folder_of_other_things_is_not_made_a_store(store, name):
    (store / name).parent.mkdir(parents=True)
    (store / name).write_text("mine")
    said = tflogs("ingest", "-", "--store", store, stdin=example("crashed-random-3.7.2"), status=1).stderr
    assert f"holds other things, such as {name.partition('/')[0]!r}" in said
    assert [path for path in store.rglob("*") if path.is_file()] == [store / name]


def test_a_new_volume_is_made_a_store(store):
    (store / "lost+found").mkdir(parents=True)
    assert rows("ingest", EXAMPLES / "crashed-core.log", "--store", store)[0]["new"] == 1


def test_a_full_disk_is_named_as_the_stores_in_one_line(store, monkeypatch):
    def fail_to_move(source, _target):
        raise OSError(errno.ENOSPC, "No space left on device", str(source))

    def fail_to_commit(*_arguments, **_options):
        raise OSError("Generic LocalFileSystem error\n   \x1b[31m↳\x1b[0m No space left on device (os error 28)\n")

    for where, name, failure in (
        (shutil, "move", fail_to_move),
        (DeltaTable, "create_write_transaction", fail_to_commit),
    ):
        with monkeypatch.context() as patch:
            patch.setattr(where, name, failure)
            result = tflogs("ingest", "-", "--store", store, stdin=example("crashed-core"), status=1)
        [line] = result.stderr.splitlines()
        assert line.startswith(f"tflogs: {store}")
        assert "No space left on device" in line
