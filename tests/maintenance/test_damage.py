"""What the commands do with a store that has lost files, or whose files are damaged."""

import os
import shutil
from contextlib import suppress
from unittest.mock import Mock

import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable
from deltalake.exceptions import DeltaError

from tests.maintenance.support import SECRET, assert_sound, do, ingest, job, run_of, ship, tables, tailed
from tests.support import pick, query, rows, stored_bytes, tflogs
from tflogs.load import due_logs
from tflogs.load.intake import Intake
from tflogs.maintenance.drop_damaged import drop_damaged
from tflogs.redact.policy import Policy
from tflogs.store.delta import DeltaStore
from tflogs.store.query import Period
from tflogs.wire.zstd import zstd


def spoil_pages(path):
    """Overwrites the rows of a Parquet file, and leaves its footer whole."""
    data = path.read_bytes()
    footer = int.from_bytes(data[-8:-4], "little") + 8
    path.write_bytes(data[:4] + b"\xff" * (len(data) - footer - 4) + data[-footer:])


@pytest.mark.parametrize("harm", [os.unlink, lambda path: os.truncate(path, 500), spoil_pages])
@pytest.mark.parametrize(
    ("table", "command"),
    [
        ("sources", ["ingest", "-"]),
        ("sources", ["compact"]),
        ("runs", ["reprocess"]),
        ("runs", ["prune", "--erase-repository=acme/network"]),
    ],
)
def test_a_command_names_the_file_that_it_cannot_read(filled, table, command, harm):
    for path in filled.glob(f"{table}/day=*/*.parquet"):
        harm(path)
    [line] = tflogs(*command, "--store", filled, stdin=job(9), status=1).stderr.splitlines()
    assert f"{filled}/{table}/day=" in line
    assert "run `tflogs verify`" in line


def test_a_file_whose_request_fails_once_is_not_given_up(filled, monkeypatch):
    before, failures = tables(filled), [OSError("AWS Error SLOW_DOWN")]

    def fail_once(read):
        def failing(source, *arguments, **options):
            if failures and "crashes/day=" in f"{source} {arguments}":
                raise failures.pop()
            return read(source, *arguments, **options)

        return failing

    monkeypatch.setattr(DeltaStore, "open", fail_once(DeltaStore.open))
    monkeypatch.setattr(pq, "ParquetFile", fail_once(pq.ParquetFile))
    [line] = tflogs("reprocess", "--drop-damaged", "--store", filled, status=1).stderr.splitlines()
    assert line.startswith(f"tflogs: {filled}/crashes/day=")
    assert (line.endswith("SLOW_DOWN"), tables(filled)) == (True, before)


@pytest.mark.parametrize("command", [["compact"], ["rates"]])
def test_a_log_that_cannot_be_read_half_way_is_told_in_one_line(filled, monkeypatch, command):
    monkeypatch.setattr(DeltaTable, "transaction_version", Mock(side_effect=DeltaError("Kernel error\n ↳ expired")))
    [line] = tflogs(*command, "--store", filled, status=1).stderr.splitlines()
    assert (str(filled) in line, line.endswith("cannot read the table: Kernel error: expired")) == (True, True)


@pytest.mark.parametrize("write", ["create_checkpoint", "create_write_transaction"])
def test_compact_on_a_full_disk_says_so(filled, monkeypatch, write):
    def full(*_arguments, **_options):
        raise DeltaError("Kernel error: Unable to copy data to file: No space left on device (os error 28)")

    monkeypatch.setattr(DeltaTable, write, full)
    [line] = tflogs("compact", "--grace=0", "--store", filled, status=1).stderr.splitlines()
    assert line.startswith(f"tflogs: {filled}/sources/_delta_log")
    assert line.endswith("No space left on device; make room on the disk, and run the command again")


def lose(store, table, day="2026-03-02"):
    assert [path.unlink() for path in store.glob(f"{table}/day={day}/*.parquet")]


def rate(store):
    return pick(rows("rates", "--store", store, "--by=provider"), "runs", "crashed_runs")


@pytest.fixture
def pruned(store):
    """Without text: two crashed runs and two healthy ones, and one of each is of March 2. With text: another of it."""
    ingest(store, job(1) + job(2, crashes=True) + job(3, crashes=True))
    ingest(store, job(2, "healthy"))
    do("prune", store, "--keep-raw=0")
    ingest(store, job(2, "with text", crashes=True))
    assert rate(store) == [(5, 3)]
    return store


@pytest.mark.parametrize("table", ["crashes", "errors", "spans", "provider_runs", "runs"])
def test_runs_that_may_have_lost_rows_for_good_leave_the_rates_whether_they_crashed_or_not(pruned, table):
    lose(pruned, table)
    said = tflogs("reprocess", "--drop-damaged", "--store", pruned).stdout
    assert "2 logs without raw text may have lost rows for good. Took 2 runs of the files' days out" in said
    assert rate(pruned) == [(3, 2)]
    reasons = query(pruned, "select day(seen_at) d, uncounted_reason r from runs where r is not null")
    assert pick(reasons, "d", "r") == ([] if table == "runs" else [(2, "lost_rows")] * 2)
    assert_sound(pruned)
    before = tables(pruned)
    assert do("reprocess", pruned, "--drop-damaged")["dropped"] == 0
    assert tables(pruned) == before


@pytest.mark.parametrize("table", ["events", "plugins"])
def test_lost_details_cost_no_run_its_place_in_the_rates(pruned, table):
    lose(pruned, table)
    assert pick([do("reprocess", pruned, "--drop-damaged")], "incomplete", "uncounted") == [(2, 0)]
    assert rate(pruned) == [(5, 3)]


def test_runs_stay_out_of_the_rates_if_their_rebuilding_never_comes(store):
    ingest(store, job(1) + job(2, crashes=True))
    lose(store, "crashes")
    drop_damaged(DeltaStore.existing(store), Period())
    assert pick(query(store, "from runs order by seen_at"), "uncounted_reason") == [None, "lost_rows"]
    do("reprocess", store)
    assert rate(store) == [(2, 1)]


def test_a_run_can_be_erased_though_its_row_was_given_up(store):
    ingest(store, job(1) + job(2, SECRET, crashes=True))
    run_id = run_of(store, 2)
    do("prune", store, "--keep-raw=0")
    lose(store, "runs")
    do("reprocess", store, "--drop-damaged")
    assert SECRET.encode() in stored_bytes(store)
    do("prune", store, f"--erase-run={run_id}", "--grace=0")
    assert SECRET.encode() not in stored_bytes(store)


def test_a_flipped_bit_in_a_table_is_found_without_raw_text(store):
    ingest(store, job(2, crashes=True))
    do("prune", store, "--keep-raw=0")
    [path] = store.glob("provider_runs/day=*/*")
    path.write_bytes(path.read_bytes().replace(b"1.2.3", b"1.2.7", 1))
    assert f"{path.relative_to(store)}: is damaged" in tflogs("verify", "--store", store, status=1).stdout


@pytest.mark.parametrize("files", ["raw/*/*", "chunks/*/*"])
def test_no_flipped_bit_gives_other_text(store, files):
    ingest(store, job(2, crashes=True))
    ship(store, tailed(job(3, crashes=True), last=False))
    [packed] = (path.read_bytes() for path in store.glob(files))
    texts = set()
    for place in range(len(packed)):
        with suppress(zstd.ZstdError):
            texts.add(zstd.decompress(packed[:place] + bytes([packed[place] ^ 4]) + packed[place + 1 :]))
    assert texts <= {zstd.decompress(packed)}


@pytest.mark.parametrize("size", [0, 40])
def test_a_cut_ledger_is_named_and_can_be_deleted(store, size):
    ingest(store, job(2, crashes=True))
    tflogs("schedule", "--once", "--store", store)
    (store / "ledgers/.DS_Store").touch()
    os.truncate(latest := max(store.glob("ledgers/schedule/_delta_log/*.json")), size)
    assert f"{latest.relative_to(store)}: is damaged" in tflogs("verify", "--store", store, status=1).stdout
    assert f"{latest} is damaged" in tflogs("doctor", "--store", store, status=1).stdout
    shutil.rmtree(store / "ledgers/schedule")
    tflogs("schedule", "--once", "--store", store)
    assert_sound(store)


def test_a_run_that_loses_its_text_along_with_its_crash_leaves_the_rates(store):
    ingest(store, job(1) + job(2, crashes=True))
    lose(store, "crashes")
    next(store.glob("raw/*/*")).unlink()
    assert do("reprocess", store, "--drop-damaged")["dropped"] == 2
    assert rate(store) == [(1, 0)]


def test_a_run_that_crashed_after_midnight_leaves_the_rates_with_the_next_days_file(store):
    first, rest = job(1, crashes=True).split("\n", 1)
    ingest(store, f"{first}\n{rest.replace('2026-03-01', '2026-03-02')}")
    do("prune", store, "--keep-raw=0")
    lose(store, "crashes")
    assert do("reprocess", store, "--drop-damaged")["uncounted"] == 1


def test_the_finished_runs_of_an_open_log_get_their_rows_back(store):
    ship(store, tailed(job(2, crashes=True) + job(3) + job(4), last=False))
    lose(store, "crashes")
    do("reprocess", store, "--drop-damaged")
    assert len(query(store, "from crashes")) == 1
    assert_sound(store)


@pytest.mark.parametrize(("table", "options"), [("sources", []), ("crashes", ["--since=1d"])])
def test_no_file_is_given_up_if_its_rows_would_not_be_accounted_for(filled, table, options):
    lose(filled, table, day="*")
    tflogs("reprocess", "--drop-damaged", *options, "--store", filled, status=1)
    assert "is missing" in tflogs("verify", "--store", filled, status=1).stdout


def cut_short(path):
    os.truncate(path, path.stat().st_size - 20)


@pytest.mark.parametrize("harm", [os.unlink, cut_short, lambda path: os.truncate(path, 20)])
@pytest.mark.parametrize("quiet_seconds", [0, 3600])  # after a pause, provisional runs are counted
def test_a_lost_chunk_of_an_open_log_is_found_and_can_be_given_up(store, caplog, monkeypatch, harm, quiet_seconds):
    monkeypatch.setattr(due_logs, "QUIET_SECONDS", quiet_seconds)
    ship(store, tailed(job(1, crashes=True) + job(2) + job(3, SECRET), last=False))
    [chunk] = store.glob("chunks/*/*")
    harm(chunk)
    said = tflogs("verify", "--store", store, status=1).stdout
    assert f"is still arriving, and chunk 0 of log {'a' * 16} is" in said
    assert "tflogs reprocess --drop-damaged" in said
    assert "so it is not redacted" in tflogs("reprocess", "--redact", SECRET, "--store", store, status=1).stderr
    assert "Traceback" not in caplog.text
    assert do("reprocess", store, "--drop-damaged", "--redact", SECRET)["cut"] == 1
    reasons = pick(query(store, "select uncounted_reason r from runs order by seen_at"), "r")
    assert reasons == [None, "lost_rows", "lost_rows"]  # the last two were provisional
    assert rate(store) == [(1, 1)]
    assert len(query(store, "from crashes")) == 1
    assert SECRET.encode() not in stored_bytes(store)
    assert_sound(store)


def test_a_log_goes_on_after_its_lost_chunk_is_given_up(store):
    first, second = tailed(job(1) + job(2, crashes=True), lines=job(1).count("\n"))[:2]
    ship(store, [first])
    next(store.glob("chunks/*/*")).unlink()
    do("reprocess", store, "--drop-damaged")
    ship(store, [second])
    assert pick(query(store, "select day(seen_at) d from runs order by 1"), "d") == [1, 2]
    assert_sound(store)


@pytest.mark.parametrize("harm", [cut_short, lambda path: os.truncate(path, 20)])
def test_a_damaged_chunk_that_waits_for_its_commit_is_found_and_given_up(store, harm):
    [chunk] = tailed(job(1, SECRET))
    Intake(DeltaStore.existing_or_new(store), Policy()).accept(chunk)
    [group] = store.glob("inbox/*")
    harm(group)
    assert f"inbox/{group.name}: is damaged" in tflogs("verify", "--store", store, status=1).stdout
    assert "so it is not redacted" in tflogs("reprocess", "--redact", SECRET, "--store", store, status=1).stderr
    assert do("reprocess", store, "--drop-damaged")["dropped"] == 1
    assert_sound(store)
