"""A run that is in a file and comes from `tflogs run` too counts once, with all that `run` knew, in any order."""

import random
from itertools import pairwise

import pytest
from msgspec.structs import replace

from harness.chaos import comparable
from tests.maintenance.support import CORE_PANIC, SECRET, assert_sound, ingest, job, jobs, run_of, ship
from tests.support import pick, query, stored_bytes, tflogs
from tests.support.chunks import TailedFile, chunks_of, deliver
from tflogs.load import wrapped_runs
from tflogs.load.consumer import InboxConsumer
from tflogs.store.delta import DeltaStore
from tflogs.wire.protocol import Chunk, Process


def from_run(runs, numbers):
    """Returns the chunk that `tflogs run` sends for each of those runs of a file, counted from 1."""
    file, chunks = TailedFile(), []
    for number, run in enumerate(runs, 1):
        process = Process("terraform", "apply", exit_code=11)
        sent = {"first_line": file.text.count(b"\n") + 1, "process": process, "labels": {"stack": f"s{number}"}}
        header = file.append(run, last=True, **sent).header
        if number in numbers:
            header = replace(header, source_id=f"{number:016}", number=0)
            chunks.append(Chunk(header, run.encode(), CORE_PANIC.replace(SECRET, "x").encode()))
    return chunks


def days_and_stacks(store):
    return pick(query(store, "select day(started_at) d, stack from runs order by 1"), "d", "stack")


@pytest.mark.parametrize("seed", [*range(6), 12])
def test_the_tables_are_those_of_the_wrapped_logs_and_a_later_ingest(store, tmp_path, seed):
    dice = random.Random(seed)
    runs = [job(number, crashes=dice.random() < 0.3) for number in range(1, dice.randint(2, 7))]
    wrapped = from_run(runs, dice.sample(range(1, len(runs) + 1), dice.randint(1, len(runs))))
    ship(expected := tmp_path / "expected", wrapped)
    ingest(expected, "".join(runs))

    lines, file = "".join(runs).splitlines(keepends=True), TailedFile()
    cuts = [0, *sorted(dice.sample(range(1, len(lines)), 3)), len(lines)]
    tailed = [
        file.append("".join(lines[start:stop]), last=stop == len(lines) or dice.random() < 0.3)
        for start, stop in pairwise(cuts)
    ]
    dice.shuffle(wrapped)
    opened = DeltaStore.existing_or_new(store)
    consumers = [InboxConsumer(opened), InboxConsumer(opened)]
    for sender in dice.sample([tailed] * len(tailed) + [wrapped] * len(wrapped), len(tailed) + len(wrapped)):
        deliver(opened, sender.pop(0))
        if dice.random() < 0.7:
            dice.choice(consumers).drain()
            assert len(set(days := jobs(store))) == len(days) or tailed
    consumers[0].drain()
    assert comparable(store) == comparable(expected)
    assert_sound(store)


@pytest.mark.parametrize("first", ["run", "collect"])
def test_a_file_of_many_wrapped_runs_that_stays_open(store, first):
    runs = [job(number) for number in range(1, 25)]
    by_run, by_collect = from_run(runs, range(1, 25)), [TailedFile().append("".join(runs))]
    opened = DeltaStore.existing_or_new(store)
    for chunks in (by_run, by_collect) if first == "run" else (by_collect, by_run):
        deliver(opened, *chunks)
        InboxConsumer(opened).drain()
    assert days_and_stacks(store) == [(number, f"s{number}") for number in range(1, 25)]


@pytest.mark.parametrize("number", [1, 2, 3])
def test_a_file_that_was_ingested_first_gives_the_run_up_and_keeps_the_others(store, tmp_path, number):
    runs = [job(1), job(2), job(3)]
    ship(expected := tmp_path / "expected", from_run(runs, [number]))
    for place in (expected, store):
        ingest(place, "".join(runs))
    ship(store, from_run(runs, [number]))
    assert comparable(store) == comparable(expected)
    assert (number, f"s{number}") in days_and_stacks(store)
    assert_sound(store)


@pytest.mark.parametrize("first", ["run", "collect"])
def test_erasing_the_wrapped_run_leaves_no_copy_and_the_file_goes_on(store, first):
    runs, file = [job(1), job(2, SECRET), job(3)], TailedFile()
    by_run, by_collect = from_run(runs, [2]), [file.append("".join(runs))]
    ship(store, by_run + by_collect if first == "run" else by_collect + by_run)
    assert SECRET.encode() in stored_bytes(store)
    tflogs("prune", "--erase-run", run_of(store, 2), "--store", store)
    ship(store, [file.append(job(4), last=True)])
    tflogs("reprocess", "--store", store)
    assert jobs(store) == [1, 3, 4]
    assert SECRET.encode() not in stored_bytes(store)


def test_a_file_that_only_begins_alike_keeps_its_own_run(store):
    shared = [job(number) for number in range(1, 8)]
    ship(store, chunks_of("".join([*shared, job(8), job(9)]).encode(), lines=9999, last=False))
    ship(store, from_run([*shared, job(10)], [8]))
    assert jobs(store) == list(range(1, 11))


@pytest.mark.parametrize("road", ["collect", "ingest"])
def test_another_run_in_the_place_of_a_wrapped_one_is_not_taken_for_it(store, road):
    shared, long = [job(number) for number in range(1, 8)], job(8) + "more\n" * 30
    ship(store, from_run([*shared, long], [8]))
    ingest(store, "".join([*shared, long, job(9)]))
    bring(store, road, "".join([*shared, job(10)]))
    assert set(jobs(store)) == set(range(1, 11))


def test_a_wrapped_run_that_was_killed_inside_a_line_leaves_no_stray_line(store):
    runs, file = [job(1), job(2) + "half a li"], TailedFile()
    [chunk] = from_run(runs, [2])
    first = file.append("".join(runs))
    ship(
        store,
        [Chunk(chunk.header, job(2).encode(), tail=b"half a li"), Chunk(first.header, (job(1) + job(2)).encode())],
    )
    ship(store, [Chunk(file.append("", last=True).header, tail=b"half a li")])
    assert jobs(store) == [1, 2]
    assert len(query(store, "from events where message like '%half a li'")) == 1


def test_one_more_wrapped_run_does_not_parse_the_finished_runs_of_the_file_again(store, parsed):
    runs, file = [job(number, f"mark{number}") for number in range(1, 6)], TailedFile()
    ship(store, [file.append("".join(runs[:4]))])
    parsed.clear()
    ship(store, [*from_run(runs, [5]), file.append(runs[4], last=True)])
    assert [number for number in (1, 2) if f"mark{number}".encode() in b"".join(parsed)] == []
    assert days_and_stacks(store) == [(1, None), (2, None), (3, None), (4, None), (5, "s5")]


def bring(store, road, text, file=None):
    if road == "ingest":
        ingest(store, text)
    else:
        file = file or TailedFile()
        ship(store, [file.append(text.encode()[len(file.text) :])])


@pytest.mark.parametrize("road", ["collect", "ingest"])
def test_an_erased_run_does_not_keep_out_the_wrapped_runs_that_follow_it(store, road):
    runs, file = [job(1, SECRET), job(2), job(3), job(4), job(5)], TailedFile()
    bring(store, road, runs[0], file)
    tflogs("prune", "--erase-run", run_of(store, 1), "--store", store)
    for count, number in [(2, 2), (4, 3), (5, 5)]:
        bring(store, road, "".join(runs[:count]), file)
        ship(store, from_run(runs, [number]))
    ship(store, from_run(runs, [1]))
    ingest(store, "".join([*runs, job(6)]), name="copy.log")
    assert days_and_stacks(store) == [(2, "s2"), (3, "s3"), (4, None), (5, "s5"), (6, None)]
    assert SECRET.encode() not in stored_bytes(store)
    assert_sound(store)


@pytest.mark.parametrize("road", ["collect", "ingest"])
def test_a_file_gives_up_a_wrapped_run_that_stands_before_an_erased_one(store, road):
    runs = [job(1), job(2, SECRET), job(3)]
    bring(store, road, "".join(runs))
    tflogs("prune", "--erase-run", run_of(store, 2), "--store", store)
    ship(store, from_run(runs, [1, 2]))
    tflogs("reprocess", "--store", store)
    bring(store, "ingest", "".join([*runs, job(4)]))
    assert days_and_stacks(store) == [(1, "s1"), (3, None), (4, None)]
    assert SECRET.encode() not in stored_bytes(store)


@pytest.mark.parametrize("road", ["collect", "ingest"])
def test_the_id_of_a_run_that_is_given_up_passes_to_no_other(store, road):
    runs, file = [job(1), job(2), job(3), job(4)], TailedFile()
    bring(store, road, "".join(runs[:3]), file)
    ids = {number: run_of(store, number) for number in (1, 2, 3)}
    ship(store, from_run(runs, [1, 3]))
    bring(store, road, "".join(runs), file)
    tflogs("reprocess", "--store", store)
    assert [number for number in (1, 2, 3, 4) if run_of(store, number) in ids.values()] == [2]
    assert run_of(store, 2) == ids[2]


@pytest.mark.parametrize("road", ["collect", "ingest"])
def test_records_without_a_version_line_stay_when_they_follow_a_wrapped_run(store, road):
    runs = [job(1), "2026-03-02T00:00:00.000Z [WARN]  from a run that logs only warnings\n"]
    ship(store, from_run(runs, [1]))
    bring(store, road, "".join(runs))
    assert days_and_stacks(store) == [(1, "s1"), (2, None)]


@pytest.mark.parametrize("road", ["collect", "ingest"])
def test_erasing_a_wrapped_run_deletes_the_replaced_files_of_the_log_that_gave_it_up(store, road):
    runs = [job(1), job(2, SECRET), job(3)]
    bring(store, road, "".join(runs))
    ship(store, from_run(runs, [2]))
    tflogs("prune", "--erase-run", run_of(store, 2), "--store", store, "--grace", "1s")
    assert SECRET.encode() not in stored_bytes(store)
    assert jobs(store) == [1, 3]


@pytest.mark.parametrize("road", ["collect", "ingest"])
@pytest.mark.parametrize("missing_lines", [0, 1])
def test_a_file_with_only_a_wrapped_run_keeps_no_secret_that_run_has_masked(store, road, missing_lines):
    run, file = job(1, SECRET), TailedFile()
    lines = run.splitlines(keepends=True)
    bring(store, road, "".join(lines[: len(lines) - missing_lines]), file)
    [chunk] = from_run([run], [1])
    ship(store, [replace(chunk, log=run.replace(SECRET, "[REDACTED]").encode())])
    assert days_and_stacks(store) == [(1, "s1")]
    tflogs("reprocess", "--store", store)
    assert SECRET.encode() not in stored_bytes(store)
    bring(store, road, run + job(2), file)
    assert days_and_stacks(store) == [(1, "s1"), (2, None)]
    assert_sound(store)


def test_erasing_a_wrapped_run_takes_the_text_of_a_much_longer_duplicate_of_its_file(store):
    runs = [job(1, SECRET), *map(job, range(2, 7))]
    for road in ("ingest", "collect"):
        bring(store, road, "".join(runs))
    ship(store, from_run(runs, [1]))
    tflogs("prune", "--erase-run", run_of(store, 1), "--store", store, "--grace", "1s")
    assert SECRET.encode() not in stored_bytes(store)
    assert jobs(store) == [2, 3, 4, 5, 6]


def test_a_server_takes_the_late_runs_of_one_file_without_pausing_between_them(store):
    runs = [job(number) for number in range(1, 5)]
    bring(store, "collect", "".join(runs))
    deliver(opened := DeltaStore.existing(store), *from_run(runs, [1, 2, 3]))
    consumer = InboxConsumer(opened)
    while consumer.poll(lambda _source_id: True):
        pass
    assert days_and_stacks(store) == [(1, "s1"), (2, "s2"), (3, "s3"), (4, None)]


@pytest.mark.parametrize("road", ["collect", "ingest"])
@pytest.mark.parametrize("first", ["run", "file"])
def test_a_file_that_ends_inside_a_wrapped_run_gives_that_part_up(store, road, first):
    runs, file = [job(1), job(2), job(3)], TailedFile()
    lines = runs[1].splitlines(keepends=True)
    ship(store, from_run(runs, [2]) if first == "run" else [])
    bring(store, road, runs[0] + "".join(lines[:2]), file)
    ship(store, from_run(runs, [2]) if first == "file" else [])
    for text in (runs[0] + "".join(lines[:2]), runs[0] + "".join(lines[:-1])):
        bring(store, road, text, file)
        assert days_and_stacks(store) == [(1, None), (2, "s2")]
    bring(store, road, "".join(runs), file)
    assert days_and_stacks(store) == [(1, None), (2, "s2"), (3, None)]
    assert_sound(store)


@pytest.mark.parametrize("road", ["collect", "ingest"])
@pytest.mark.parametrize("first", ["run", "file"])
def test_a_shorter_file_that_only_begins_alike_keeps_its_last_run(store, road, first):
    shared = [job(number) for number in range(1, 8)]
    by_run = from_run([*shared, job(10, "a longer one")], [8])
    ship(store, by_run if first == "run" else [])
    bring(store, road, "".join([*shared, job(8)]))
    ship(store, by_run if first == "file" else [])
    assert jobs(store) == [*range(1, 9), 10]


@pytest.mark.parametrize("road", ["collect", "ingest"])
@pytest.mark.parametrize("first", ["run", "file"])
def test_an_erased_run_stays_out_when_its_file_ends_inside_it(store, road, first):
    runs = [job(1), job(2, SECRET)]
    cut = runs[0] + "".join(runs[1].splitlines(keepends=True)[:-1])
    steps = [lambda: ship(store, from_run(runs, [2])), lambda: bring(store, road, cut)]
    steps.pop(first == "file")()
    tflogs("prune", "--erase-run", run_of(store, 2), "--store", store, "--grace", "1s")
    steps.pop()()
    assert jobs(store) == [1]
    assert SECRET.encode() not in stored_bytes(store)


@pytest.mark.parametrize("road", ["collect", "ingest"])
@pytest.mark.parametrize("has_placeholders", [False, True])
@pytest.mark.parametrize(("wrapped", "erased"), [([1], 3), ([2], 3), ([1, 3], 4), ([3], 2)])
def test_a_pruned_file_keeps_its_erasure_however_its_runs_were_numbered(
    store, monkeypatch, road, has_placeholders, wrapped, erased
):
    runs, file = [job(number, SECRET if number == erased else "") for number in range(1, 7)], TailedFile()
    ship(store, from_run(runs, wrapped))
    with monkeypatch.context() as earlier_release:
        if not has_placeholders:
            earlier_release.setattr(wrapped_runs, "_in_place_of", lambda _line: b"\n")
        ingest(store, "".join(runs[:4]))
    tflogs("prune", "--erase-run", run_of(store, erased), "--store", store, "--grace", "0")
    tflogs("prune", "--keep-raw", "0", "--store", store, "--grace", "0")
    for count in (4, 5, 6):
        bring(store, road, "".join(runs[:count]), file)
        assert jobs(store) == [number for number in range(1, count + 1) if number != erased]
        assert SECRET.encode() not in stored_bytes(store)


@pytest.mark.parametrize("first", ["run", "collect"])
def test_a_file_whose_only_run_was_erased_still_gives_up_the_next(store, first):
    runs, file = [job(1, SECRET), job(2), job(3)], TailedFile()
    by_run, by_collect = from_run(runs, [1]), [file.append(runs[0])]
    ship(store, by_run + by_collect if first == "run" else by_collect + by_run)
    tflogs("prune", "--erase-run", run_of(store, 1), "--store", store, "--grace", "0")
    assert SECRET.encode() not in stored_bytes(store)
    ship(store, [*from_run(runs, [2]), file.append(runs[1] + runs[2], last=True)])
    assert days_and_stacks(store) == [(2, "s2"), (3, None)]
    assert SECRET.encode() not in stored_bytes(store)


@pytest.mark.parametrize("erased", [1, 2, 3])
@pytest.mark.parametrize("steps", [[5], [3, 5]], ids=str)
def test_a_tailed_duplicate_goes_on_after_an_erasure(store, erased, steps):
    runs, file = [job(number, SECRET if number == erased else "") for number in range(1, 6)], TailedFile()
    bring(store, "collect", "".join(runs[:2]), file)
    ingest(store, "".join(runs[:3]))
    tflogs("prune", "--erase-run", run_of(store, erased), "--store", store, "--grace", "1s")
    assert SECRET.encode() not in stored_bytes(store)
    for count in steps:
        bring(store, "collect", "".join(runs[:count]), file)
    assert jobs(store) == [number for number in range(1, 6) if number != erased]
    assert_sound(store)


def test_a_tailed_file_that_is_behind_an_erased_wrapped_run_brings_only_the_later_ones(store):
    runs, file = [job(1), job(2)], TailedFile()
    ship(store, from_run(runs, [1]))
    bring(store, "collect", "".join(runs[0].splitlines(keepends=True)[:2]), file)
    tflogs("prune", "--erase-run", run_of(store, 1), "--store", store, "--grace", "1s")
    bring(store, "collect", "".join(runs), file)
    assert jobs(store) == [2]


def test_an_erasure_leaves_no_copy_of_a_tailed_duplicate_that_also_holds_a_wrapped_run(store):
    runs = [job(1), job(2), job(3, SECRET)]
    for road in ("ingest", "collect"):
        bring(store, road, "".join(runs))
    ship(store, from_run(runs, [2]))
    tflogs("prune", "--erase-run", run_of(store, 3), "--store", store)
    assert SECRET.encode() not in stored_bytes(store)
    assert days_and_stacks(store) == [(1, None), (2, "s2")]
