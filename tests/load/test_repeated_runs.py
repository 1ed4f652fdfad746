"""A run with which two files begin counts once, though the files go on differently."""

import pytest

from tests.maintenance.support import SECRET, assert_sound, do, ingest, job, jobs, run_of, ship, tailed
from tests.support import stored_bytes, tflogs
from tests.support import written as w
from tests.support.chunks import TailedFile

PADDING = "".join(w.record(f"checking for provisioner in folder {number}") for number in range(20))


def text(*numbers, note=""):
    return "".join(job(number, note) + PADDING for number in numbers)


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
    assert jobs(store) == list(range(1, 9))
    assert do("reprocess", store)["changed"] == 0
    assert_sound(store)


@pytest.mark.parametrize("jobs_option", ["1", "2"])
def test_such_logs_in_one_ingest(store, tmp_path, monkeypatch, jobs_option):
    monkeypatch.setattr("tflogs.load.ingest._partition", lambda inputs, _work: ([one] for one in inputs))
    for number in (2, 3, 4):
        (tmp_path / f"{number}.log").write_text(text(1, number))
    tflogs("ingest", *tmp_path.glob("*.log"), "--store", store, "--jobs", jobs_option)
    assert jobs(store) == [1, 2, 3, 4]


def test_both_files_may_grow_on(store):
    files = [TailedFile("a"), TailedFile("b")]
    for turn, numbers in enumerate([(1, 2), (1, 3), (4,), (5,), (6,), (7,)]):
        ship(store, [files[turn % 2].append(text(*numbers), last=True)])
    assert jobs(store) == list(range(1, 8))
    assert_sound(store)


def test_a_run_that_differs_anywhere_is_another(store):
    ingest(store, text(1) + w.record("one ending") + text(2))
    ingest(store, text(1) + w.record("another") + text(3))
    assert jobs(store) == [1, 1, 2, 3]


def test_erasing_such_a_run_leaves_no_copy(store):
    ingest(store, text(1, note=SECRET) + text(2))
    ingest(store, text(1, note=SECRET) + text(3))
    do("prune", store, "--erase-run", run_of(store, 1), "--grace", "0")
    assert (jobs(store), SECRET.encode() in stored_bytes(store)) == ([2, 3], False)
