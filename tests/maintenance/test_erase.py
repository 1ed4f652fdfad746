"""An erased run is in no file of the store, and stays out however it is sent again."""

import pytest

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
    wrapped,
)
from tests.support import example, pick, query, rows, stored_bytes, tflogs
from tests.support.servers import http_server
from tflogs.load.erased_runs import erased_in_copy
from tflogs.load.intake import Intake
from tflogs.redact.policy import Policy
from tflogs.redact.redactor import redact_bytes
from tflogs.store.delta import DeltaStore
from tflogs.store.raw import raw_writer

CUT_SHORT = THREE_RUNS[: THREE_RUNS.index("2026-03-03") - 150]
ROADS = {
    "ingest": lambda store, text, _letter: ingest(store, text),
    "collect": lambda store, text, letter: ship(store, tailed(text, letter)),
}


def erase(store, number):
    return do("prune", store, "--erase-run", run_of(store, number))["erased_runs"]


def is_stored(store, text=SECRET):
    return text.encode() in stored_bytes(store)


@pytest.mark.parametrize("first", ROADS)
@pytest.mark.parametrize("again", ROADS)
def test_one_run_of_a_file_stays_erased_when_that_comes_again_whole_cut_or_grown(store, first, again):
    ROADS[first](store, THREE_RUNS, "a")
    others = query(store, "from events where day(time) != 2 order by all")
    assert is_stored(store)
    assert len(erase(store, 2)) == 1
    assert query(store, "from events order by all") == others
    assert not is_stored(store)
    for letter, text, expected in (
        ("b", THREE_RUNS, [1, 3]),
        ("c", CUT_SHORT, [1, 3]),
        ("d", THREE_RUNS + job(7), [1, 3, 7]),
    ):
        ROADS[again](store, text, letter)
        assert (jobs(store), is_stored(store)) == (expected, False)
    assert_sound(store)


def test_an_erased_run_does_not_show_while_its_file_is_arriving_again(store):
    ingest(store, THREE_RUNS)
    erase(store, 2)
    for chunk in tailed(THREE_RUNS + job(7), lines=14):
        ship(store, [chunk])
        assert 2 not in jobs(store)
        assert not is_stored(store)
    assert jobs(store) == [1, 3, 7]


def test_a_tailed_file_loses_one_run_and_goes_on(store):
    chunks = tailed(THREE_RUNS + job(7), lines=THREE_RUNS.count("\n") - 2)
    ship(store, chunks[:1])
    assert len(erase(store, 2)) == 1
    assert not is_stored(store)
    ship(store, chunks)
    assert (jobs(store), is_stored(store)) == ([1, 3, 7], False)
    assert_sound(store)


@pytest.mark.parametrize(
    "rest", [f"  and {SECRET}\n", f"\nError: no {SECRET}\n"], ids=["of a record", "on the console"]
)
def test_an_erased_run_that_goes_on_with_lines_without_a_header_stays_erased(store, rest):
    start = job(1) + job(2)
    first, *later = tailed(start + rest + job(3), lines=start.count("\n"))
    ship(store, [first])
    erase(store, 2)
    do("reprocess", store)
    ship(store, later)
    assert pick(query(store, "from runs order by 1"), "run_id") == [f"{'a' * 16}-{number}" for number in (1, 3)]
    assert not is_stored(store)
    assert_sound(store)


@pytest.mark.parametrize("arrived", [1, 2], ids=["while it runs", "after its end"])
def test_a_wrapped_run_stays_erased_with_its_stderr(store, arrived):
    log = job(4, SECRET)
    chunks = wrapped(log, lines=5)
    ship(store, chunks[:arrived])
    erase(store, 4)
    assert not is_stored(store)
    ship(store, chunks)
    ingest(store, log)
    ship(store, tailed(log, "c"))
    assert (jobs(store), is_stored(store)) == ([], False)


def test_the_other_runs_in_a_jobs_file_are_stored_after_a_wrapped_one_was_erased(store):
    ship(store, wrapped(job(4, SECRET)))
    erase(store, 4)
    ingest(store, job(4, SECRET) + job(5))
    assert (jobs(store), is_stored(store)) == ([5], False)


def test_a_run_erased_from_an_artifact_stays_out_when_its_spool_arrives(store):
    ingest(store, job(4, SECRET))
    erase(store, 4)
    ship(store, wrapped(job(4, SECRET)))
    assert (jobs(store), is_stored(store)) == ([], False)


@pytest.mark.parametrize("road", ROADS)
def test_a_spool_that_an_erasure_keeps_out_takes_no_run_from_its_grown_file(store, road):
    ingest(store, THREE_RUNS)
    erase(store, 2)
    ship(store, wrapped(job(1), stderr=""))
    ROADS[road](store, THREE_RUNS + job(4), "c")
    assert (jobs(store), is_stored(store)) == ([1, 3, 4], False)


def test_a_run_below_a_wrapped_one_stays_erased_when_its_file_is_collected(store):
    ship(store, wrapped(job(1), stderr=""))
    ingest(store, THREE_RUNS)
    erase(store, 2)
    ship(store, tailed(THREE_RUNS + job(4), "c"))
    assert (set(jobs(store)) - {1}, is_stored(store)) == ({3, 4}, False)


def test_earlier_copies_of_a_run_go_too(store):
    ingest(store, CUT_SHORT)
    ship(store, tailed(CUT_SHORT))
    ingest(store, THREE_RUNS)
    do("compact", store)
    do("reprocess", store, "--redact", "job 1")
    erase(store, 2)
    assert (jobs(store), is_stored(store)) == ([1, 3], False)
    assert_sound(store)


def test_a_repository_goes_with_its_name_its_waiting_chunks_and_the_reports_since(filled):
    [waiting] = tailed(job(8, SECRET), "e", labels={"repository": "acme/network"})
    Intake(DeltaStore.existing(filled), Policy()).accept(waiting)
    for week in ("2026-W05", "2026-W10"):
        tflogs("report", "--store", filled, "--week", week, "--out", filled / "reports" / week)
    before = stored_bytes(filled)
    dry = do("prune", filled, "--erase-repository", "acme/network", "--dry-run")
    assert (len(dry["erased_runs"]), dry["reports"], stored_bytes(filled)) == (3, ["reports/2026-W10"], before)
    assert len(do("prune", filled, "--erase-repository", "acme/network")["erased_runs"]) == 4
    assert not is_stored(filled, "acme/network")
    assert not is_stored(filled, f"2 {SECRET}")
    assert [path.name for path in (filled / "reports").iterdir()] == ["2026-W05"]
    ingest(filled, THREE_RUNS)
    assert jobs(filled) == [2, 4, 5, 6]
    assert do("prune", filled, "--erase-repository", "acme/network")["erased_runs"] == []
    assert_sound(filled)


@pytest.mark.parametrize("option", ["--erase-run", "--erase-repository"])
@pytest.mark.parametrize("name", ["nothing", "dddddddddddddddd-9"])
def test_an_unknown_name_is_refused(filled, option, name):
    assert repr(name) in tflogs("prune", "--store", filled, option, name, status=1).stderr
    assert jobs(filled) == [1, 2, 2, 3, 4, 5, 6]


def test_the_neighbours_of_erased_real_runs_are_rebuilt_as_they_were(store):
    names = (
        "ok-terraform-0.12",
        "crashed-random-3.7.2-json",
        "crashed-core",
        "ok-plan-then-apply",
        "crashed-random-3.1.0",
    )
    killed = example("ok-random-3.1.0-1")[:5000]  # the next run starts in the middle of a line
    tflogs("ingest", "-", "--store", store, stdin=killed + b"".join(map(example, names)))
    run_ids = pick(query(store, "from runs order by first_line"), "run_id")
    assert len(run_ids) == 7
    for chosen in (run_ids[1::2], run_ids[:3:2]):
        do("prune", store, *(f"--erase-run={run_id}" for run_id in chosen))
        left = tables(store)
        assert rows("verify", "--store", store) == []
        assert (do("reprocess", store)["changed"], tables(store)) == (0, left)
    assert pick(query(store, "from runs order by first_line"), "run_id") == run_ids[4::2]


def test_an_erasure_is_reported_although_opensearch_refuses(store):
    ingest(store, THREE_RUNS)
    run_id = run_of(store, 2)
    with http_server(lambda *_: (401, b"")) as url:
        result = tflogs("prune", "--erase-run", run_id, "--store", store, "--opensearch", url, "--grace=0", status=1)
    assert f"Erased 1 run: {run_id}. But OpenSearch keeps the old rows" in result.stderr
    assert not is_stored(store)


def test_an_erased_run_is_found_in_a_copy_whose_steps_begin_above_their_version_lines(store, tmp_path):
    """The previous release did not tell the steps of Cloud Build apart."""
    steps = [f"Pulling an image\n{job(number)}" for number in (1, 2, 3)]
    ingest(store, "".join(steps))
    erase(store, 2)
    console = "".join(f"Step #{number}: {line}" for number, step in enumerate(steps) for line in step.splitlines(True))
    with raw_writer(copy := tmp_path / "copy") as file:
        file.write(redact_bytes(console.encode(), Policy()))
    [raw] = pick(query(store, "select raw from sources"), "raw")
    assert erased_in_copy(DeltaStore.existing(store), raw, [2], copy) == [2]
