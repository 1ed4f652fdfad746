"""A run with which two files begin enters the rates once, though the files go on differently."""

from contextlib import nullcontext

import pytest

from tests.maintenance.support import assert_sound, do, ingest, job, ship, tailed
from tests.support import pick, query, tflogs
from tests.support import written as w
from tests.support.chunks import TailedFile
from tflogs.load.workers import Workers

PADDING = "".join(w.record(f"checking for provisioner in folder {number}") for number in range(20))


def text(*numbers):
    return "".join(job(number) + PADDING for number in numbers)


def counted(store):
    return pick(query(store, "select day(started_at) d from runs where uncounted_reason is null order by 1"), "d")


def bring(store, road, log, letter):
    if road == "ingest":
        ingest(store, log, name=f"{letter}.log")
    else:
        ship(store, tailed(log, letter, lines=10))


@pytest.mark.parametrize("first_road", ["ingest", "collect"])
@pytest.mark.parametrize("road", ["ingest", "collect"])
def test_a_log_that_is_restored_and_appended_to_several_times(store, first_road, road):
    bring(store, first_road, text(1, 2, 3), "a")
    for letter, numbers in {
        "b": (1, 2, 4),
        "c": (1, 5),
        "d": (1, 2, 4, 6),
        "e": (1, 2, 4, 7),
        "f": (1, 2, 3, 8),
    }.items():
        bring(store, road, text(*numbers), letter)
    assert counted(store) == list(range(1, 9))
    assert do("reprocess", store)["changed"] == 0
    assert_sound(store)


def test_many_such_logs_in_one_ingest(store, tmp_path):
    for number in range(2, 15):
        (tmp_path / f"{number}.log").write_text(text(1, number))
    tflogs("ingest", *tmp_path.glob("*.log"), "--store", store)
    assert counted(store) == list(range(1, 15))


def test_such_logs_that_parallel_workers_store_at_once(store, tmp_path, monkeypatch):
    in_turn_without_a_commit = Workers(4, lambda stage, tasks: iter(list(map(stage, tasks))))
    monkeypatch.setattr("tflogs.load.workers.open_workers", lambda *_: nullcontext(in_turn_without_a_commit))
    for number in range(2, 6):
        (tmp_path / f"{number}.log").write_text(text(1, number))
    tflogs("ingest", *tmp_path.glob("*.log"), "--store", store)
    assert counted(store) == list(range(1, 6))


def test_a_mask_in_one_copy_makes_no_other_run(store):
    ingest(store, text(1, 2), "--redact", "folder 7")
    ingest(store, text(1, 3))
    assert counted(store) == [1, 2, 3]


def test_a_collector_that_takes_the_first_file_over_still_counts_its_runs(store):
    ingest(store, text(1, 2))
    ingest(store, text(1, 3))
    file = TailedFile()
    for numbers in ((1, 2, 4), (5,)):
        ship(store, [file.append(text(*numbers), last=True)])
    assert counted(store) == [1, 2, 3, 4, 5]


def test_both_files_may_grow_on(store):
    files = [TailedFile("a"), TailedFile("b")]
    for turn, numbers in enumerate([(1, 2), (1, 3), (4,), (5,), (6,), (7,)]):
        ship(store, [files[turn % 2].append(text(*numbers), last=True)])
    assert counted(store) == list(range(1, 8))
    assert_sound(store)


def test_a_run_that_differs_anywhere_is_another(store):
    ingest(store, text(1) + w.record("one ending") + text(2))
    ingest(store, text(1) + w.record("another") + text(3))
    assert counted(store) == [1, 1, 2, 3]
