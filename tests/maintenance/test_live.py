"""Upkeep beside other writers, on a schedule, and in other processes."""

import os
import pty
import shutil
import subprocess
import sys
import termios
import time
from collections import Counter
from datetime import timedelta
from unittest.mock import Mock

import pytest
import urllib3

from harness import dask
from harness.servers import eventually
from harness.service import Service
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
from tests.support import COMMAND, stored_bytes, tflogs
from tflogs.enrich import signature
from tflogs.load.consumer import InboxConsumer
from tflogs.load.intake import Intake
from tflogs.maintenance import jobs as upkeep
from tflogs.maintenance import leases
from tflogs.maintenance.leases import read_leases, run_with_lease
from tflogs.redact.policy import Policy
from tflogs.store.commits import Head
from tflogs.store.delta import DeltaStore
from tflogs.wire import protocol

HOUR = timedelta(hours=1)
ACTS = {
    "compact": lambda store: do("compact", store),
    "prune": lambda store: do("prune", store, "--keep-raw=0"),
    "erase": lambda store: do("prune", store, "--erase-run", run_of(store, 1)),
    "reprocess": lambda store: do("reprocess", store, "--redact", "job 1"),
    "grow": lambda store: ingest(store, THREE_RUNS + job(7)),
    "ship": lambda store: ship(store, tailed(job(6), "d", lines=4)),
}


@pytest.mark.parametrize(
    ("ours", "theirs", "expected"),
    [
        ("compact", "grow", [1, 2, 2, 3, 4, 5, 6, 7]),
        ("compact", "erase", [2, 2, 3, 4, 5, 6]),
        ("compact", "compact", [1, 2, 2, 3, 4, 5, 6]),
        ("grow", "erase", [2, 2, 3, 4, 5, 6, 7]),
        ("erase", "grow", [2, 2, 3, 4, 5, 6, 7]),
        ("reprocess", "erase", [2, 2, 3, 4, 5, 6]),
        ("reprocess", "prune", [1, 2, 2, 3, 4, 5, 6]),
        ("prune", "ship", [1, 2, 2, 3, 4, 5, 6]),
    ],
)
def test_a_writer_that_is_overtaken_undoes_nothing(filled, monkeypatch, ours, theirs, expected):
    commit = Head.commit

    def overtaken(head, changes):
        monkeypatch.setattr(Head, "commit", commit)
        ACTS[theirs](filled)
        commit(head, changes)

    monkeypatch.setattr(Head, "commit", overtaken)
    ACTS[ours](filled)
    assert (Head.commit, jobs(filled)) == (commit, expected)
    assert_sound(filled)


@pytest.mark.parametrize("ours", ["erase", "reprocess", "grow"])
@pytest.mark.parametrize("theirs", ["erase", "mask"])
@pytest.mark.parametrize("folder", ["raw/", "sources/"])
def test_a_writer_that_meets_a_purge_ends_well_and_leaves_none_of_the_text(store, monkeypatch, ours, theirs, folder):
    ingest(store, THREE_RUNS)
    publish, secret_run = DeltaStore.publish, run_of(store, 2)
    options = {"erase": ["prune", "--erase-run", secret_run], "mask": ["reprocess", "--redact", SECRET]}[theirs]

    def publish_beside_a_purge(target, finished, name):
        if name.startswith(folder) and target.location == str(store):
            monkeypatch.setattr(DeltaStore, "publish", publish)
            tflogs(*options, "--store", store)
        publish(target, finished, name)

    monkeypatch.setattr(DeltaStore, "publish", publish_beside_a_purge)
    monkeypatch.setenv("TFLOGS_JOBS", "1")
    ACTS[ours](store)
    assert (DeltaStore.publish, SECRET.encode() in stored_bytes(store)) == (publish, False)
    assert_sound(store)


def test_a_writer_that_slept_through_a_sweep_builds_on_the_present(filled):
    folder = DeltaStore.existing(filled)
    follower = InboxConsumer(folder)
    for number in (7, 8, 9):
        Intake(folder, Policy()).accept(tailed(job(number), str(number))[0])
        follower.drain()
        for note in "ab":
            ingest(filled, job(number + 10, note))
        do("compact", filled, "--grace=0")
    assert jobs(filled)[-9:] == [7, 8, 9, 17, 17, 18, 18, 19, 19]


def test_a_server_compacts_and_prunes_while_it_receives_and_is_read(tmp_path, filled):
    service = Service(tmp_path, filled, "--compact-every=2s", "--prune-every=4s", "--keep-raw=0", "--grace=20s")
    known = jobs(filled)
    with service.running(), urllib3.PoolManager() as http:
        for letter in "1234":
            for chunk in tailed(job(9, letter), letter, lines=3):
                body, headers = protocol.pack(chunk), {"Content-Type": protocol.MEDIA_TYPE}
                assert http.request("POST", service.url + protocol.CHUNKS_PATH, body=body, headers=headers).status < 300
            eventually(lambda: jobs(filled) == [*known, 9])
            known.append(9)
        eventually(lambda: all(said in service.log.read_text() for said in ("compact: merged=", "prune: logs=")), 120)
        assert b"tflogs_upkeep_overdue_seconds " in http.request("GET", f"{service.url}/metrics").data
        service.stop()
    assert "ERROR" not in service.log.read_text()
    assert jobs(filled) == known
    assert_sound(filled)


def test_a_job_runs_once_among_replicas_for_as_long_as_it_takes(store, monkeypatch):
    monkeypatch.setattr(leases, "LEASE_SECONDS", 3)
    folder, ran = DeltaStore.existing_or_new(store), []

    def slow():
        first = read_leases(folder)["compact"].not_before
        eventually(lambda: time.time() > first and read_leases(folder)["compact"].not_before > time.time() + 2)
        run_with_lease(folder, "compact", HOUR, lambda: ran.append("meanwhile"))
        ran.append("first")

    run_with_lease(folder, "compact", HOUR, slow)
    run_with_lease(folder, "compact", HOUR, lambda: ran.append("too soon"))
    run_with_lease(folder, "compact", timedelta(seconds=1), lambda: ran.append("due again"))
    assert ran == ["first", "due again"]


def test_a_run_by_a_clock_that_was_far_ahead_holds_no_job_up(store, monkeypatch):
    folder, ran, next_year = DeltaStore.existing_or_new(store), [], time.time() + 365 * 86400
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda: next_year)
        run_with_lease(folder, "prune", HOUR, lambda: ran.append("ahead"))
    for name in ("set right", "too soon"):
        run_with_lease(folder, "prune", HOUR, lambda name=name: ran.append(name))
    assert ran == ["ahead", "set right"]


def test_a_job_that_has_never_succeeded_is_overdue_since_its_first_try(store):
    folder, tried_at = DeltaStore.existing_or_new(store), []
    for _try in range(2):
        tried_at.append(time.time())
        with pytest.raises(ZeroDivisionError):
            run_with_lease(folder, "verify", timedelta(0), lambda: 1 / 0)
    assert tried_at[0] <= read_leases(folder)["verify"].due_since(HOUR) <= tried_at[1]


def test_a_compaction_leaves_the_room_that_a_server_needs(filled, monkeypatch, caplog):
    with monkeypatch.context() as patch:
        patch.setattr(shutil, "disk_usage", lambda _path: (100 << 30, 0, 300 << 20))
        assert do("compact", filled)["merged"] == 0
    assert "its disk is too full" in caplog.text
    assert do("compact", filled)["merged"] > 0


def test_the_job_of_a_dead_replica_passes_on(store):
    folder, ran = DeltaStore.existing_or_new(store), []
    script = (
        "import os, sys, datetime; from tflogs.store.delta import DeltaStore; from tflogs.maintenance import leases\n"
        "leases.LEASE_SECONDS = 1\n"
        "leases.run_with_lease(DeltaStore(sys.argv[1]), 'compact', datetime.timedelta(hours=1), lambda: os._exit(9))"
    )
    assert subprocess.run([sys.executable, "-c", script, store]).returncode == 9
    eventually(lambda: run_with_lease(folder, "compact", HOUR, lambda: ran.append(1)) or ran)


def test_the_schedule_runs_what_is_due_and_fails_with_a_job(filled, monkeypatch, caplog):
    monkeypatch.setattr(signature, "VERSION", 99)
    once = ["schedule", "--once", "--store", filled]
    assert "verify failed" in tflogs(*once, "--verify-every=1d", status=1).stderr
    assert "mend: tflogs reprocess" in caplog.text
    assert do("compact", filled)["merged"] == 0
    tflogs(*once, "--reprocess-every=1d", "--redact", SECRET)
    assert SECRET not in str(tables(filled))
    assert_sound(filled)


def test_reprocess_on_dask_and_in_processes_gives_the_tables_of_one_process(tmp_path, filled):
    copies = [shutil.copytree(filled, tmp_path / name) for name in ("dask", "processes")]
    do("reprocess", filled, "--redact", SECRET)
    command = [*COMMAND, "reprocess", "--redact", SECRET, "--store"]
    with dask.cluster(tmp_path) as (address, workers):
        with subprocess.Popen([*command, copies[0], "--scheduler", address]) as client:
            present = set(copies[0].glob("raw/*/*"))
            eventually(lambda: set(copies[0].glob("raw/*/*")) - present, 120)
            workers[0].kill()
        assert client.returncode == 0
    ours, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    subprocess.run([*command, copies[1], "--jobs=2"], stderr=terminal, check=True)
    assert b"%|" in os.read(ours, 9999)
    os.close(ours), os.close(terminal)
    assert tables(copies[0]) == tables(copies[1]) == tables(filled)


def test_a_server_compacts_no_new_store_and_no_unchanged_one(store, monkeypatch):
    ingest(store, job(1))
    opened, clock = DeltaStore.existing(store), [time.time()]
    monkeypatch.setattr(time, "time", lambda: clock[0])
    compactions = []
    monkeypatch.setitem(upkeep._JOBS, "compact", lambda *_: compactions.append(1) or Counter())

    def in_this_process(target, args):
        return Mock(start=lambda: upkeep._attempt(*args), is_alive=lambda: False, exitcode=0)

    monkeypatch.setattr(upkeep.multiprocessing, "get_context", lambda _kind: Mock(Process=in_this_process))
    runner = upkeep.JobRunner(opened, upkeep.JobSettings({"compact": timedelta(minutes=5)}, None, None, None, None))

    def after(minutes):
        clock[0] += 60 * minutes
        runner.start_due()
        return len(compactions)

    assert [after(1), after(5), after(6), after(6), runner.overdue_seconds()] == [0, 1, 1, 1, 0]
    ingest(store, job(2))
    assert after(6) == 2
