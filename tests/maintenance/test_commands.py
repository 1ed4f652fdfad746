"""What `compact`, `prune`, `reprocess` and `verify` do to a store, and what they leave."""

import os
import re
import shutil
from datetime import UTC, date, datetime, timedelta

import pandas as pd
import pytest
from msgspec.structs import replace

from tests.maintenance.support import (
    SECRET,
    THREE_RUNS,
    assert_sound,
    do,
    ingest,
    job,
    jobs,
    ship,
    tables,
    tailed,
    wrapped,
)
from tests.notify.support import Chat
from tests.support import pick, query, rows, stored_bytes, tflogs
from tests.support import written as w
from tests.support.servers import http_server
from tflogs.enrich import run_errors, signature
from tflogs.load.intake import Intake
from tflogs.maintenance import compact, sweep
from tflogs.notify.state import NotifyState, SharedState
from tflogs.redact.policy import Policy
from tflogs.server.replicas import Replica
from tflogs.store.commits import Head
from tflogs.store.delta import DeltaStore
from tflogs.store.query import Database
from tflogs.tables import ENRICHED


def names(folder):
    return {path.relative_to(folder) for path in folder.rglob("*") if path.is_file()}


def age(folder, hours):
    for name in names(folder):
        os.utime(folder / name, (0, (folder / name).stat().st_mtime - hours * 3600))


def test_compact_keeps_each_row_and_leaves_plain_parquet(example_store, store):
    shutil.copytree(example_store, store)
    tflogs("ingest", "-", "--store", store, stdin=job(1).replace("2026-03-01", "2026-12-25"))
    before = tables(store)
    result = do("compact", store, "--grace", "0")
    assert result["merged"] > result["written"] > 0
    assert tables(store) == before
    for table in ENRICHED:
        assert len(pd.read_parquet(store / table.name)) == before[table.name].total()
    assert do("compact", store, "--grace", "0") == dict.fromkeys(result, 0)


def test_replaced_files_outlast_a_reader_and_then_go(filled):
    age(filled, 5)
    reader, present = Database(DeltaStore.existing(filled)), names(filled)
    assert do("compact", filled)["merged"]
    assert do("prune", filled, "--keep-raw", "0", "--keep-events", "0")["deleted"] == 0
    assert len(reader.read("from events")) > len(query(filled, "from events"))
    assert {name for name in present if name.parts[0] == "raw"} <= names(filled)
    age(filled, 2.1)
    assert do("compact", filled)["deleted"]
    assert names(filled / "raw") == set()
    assert_sound(filled)


def test_upkeep_leaves_open_logs_the_inbox_ledgers_and_foreign_files(filled):
    rest = tailed(job(6), "d", lines=4)[1:]
    Intake(DeltaStore.existing(filled), Policy()).accept(tailed(job(7), "e", lines=4)[0])
    tflogs("schedule", "--once", "--store", filled)
    (filled / "runs/day=2026-03-01/notes.txt").write_text("mine")
    theirs = {name for name in names(filled) if name.parts[0] in ("chunks", "reports")}
    schedule = SharedState(DeltaStore.existing(filled)).read()
    do("compact", filled, "--grace", "0")
    assert do("reprocess", filled)["open"] == 2
    do("prune", filled, "--keep-raw", "0", "--grace", "0")
    assert theirs <= names(filled)
    assert SharedState(DeltaStore.existing(filled)).read() == schedule != NotifyState()
    assert (filled / "runs/day=2026-03-01/notes.txt").exists()
    ship(filled, rest)
    assert len(query(filled, "from events where day(time) = 6")) == job(6).count("\n")
    assert_sound(filled)


def test_no_grace_is_refused_beside_a_server(filled):
    Replica(DeltaStore.existing(filled)).beat()
    assert "beside a server" in tflogs("compact", "--store", filled, "--grace", "0", status=2).stderr


def test_a_writer_slower_than_the_grace_period_fails_and_harms_nothing(filled, monkeypatch):
    commit, before = compact.commit_planned, tables(filled)
    monkeypatch.setattr(
        compact, "commit_planned", lambda head, plan: (sweep.sweep(head().store, timedelta(0)), commit(head, plan))[1]
    )
    assert "raise its --grace" in tflogs("compact", "--store", filled, status=1).stderr
    assert tables(filled) == before


@pytest.mark.parametrize("options", [["--keep-raw", "30"], ["--keep-events", "999999y"], ["--keep-indexed", "1d"]])
def test_unclear_retention_is_refused(original, options):
    assert options[0] in tflogs("prune", "--store", original, *options, status=2).stderr


def test_retention_is_separate_has_a_dry_run_and_keeps_rates_through_reprocess(settled):
    before, files, rates = tables(settled), names(settled), rows("rates", "--store", settled)
    days = f"{(datetime.now(UTC).date() - date(2026, 3, 3)).days}d"
    early = len(query(settled, "from events where day(time) < 3"))
    dry = do("prune", settled, "--keep-raw", "0", "--keep-events", days, "--dry-run", "--grace", "0")
    assert (dry["logs"], dry["events"], names(settled)) == (5, early, files)
    assert do("prune", settled, "--keep-raw", "1d", "--keep-events", days)["logs"] == 0
    assert do("reprocess", settled, "--redact", "job 3")["changed"] == 1
    assert query(settled, "select min(day(time)) d from events") == [{"d": 3}]
    assert_sound(settled)
    events = tables(settled)["events"]
    assert do("prune", settled, "--keep-raw", "0", "--grace", "0")["logs"] == 5
    assert names(settled / "raw") == set()
    assert do("reprocess", settled)["pruned"] == 5
    assert tables(settled) == before | {"events": events}
    assert rows("rates", "--store", settled) == rates


def test_a_pruned_log_counts_once_when_it_comes_again(store):
    ingest(store, THREE_RUNS)
    do("prune", store, "--keep-raw", "0", "--grace", "0")
    ingest(store, THREE_RUNS[:-100], name="other.log")
    assert jobs(store) == [1, 2, 3]
    ship(store, tailed(THREE_RUNS + job(4)))
    assert jobs(store) == [1, 2, 3, 4]


def test_a_tailed_file_that_grows_after_its_text_was_pruned_keeps_its_runs(store):
    chunks = tailed(job(1) + job(2) + job(3), lines=job(1).count("\n"))
    chunks = [replace(chunk, header=replace(chunk.header, last=True)) for chunk in chunks]
    for number in (1, 2, 3):
        ship(store, chunks[:number])
        assert jobs(store) == list(range(1, number + 1))
        assert do("prune", store, "--keep-raw", "0", "--grace", "0")["logs"] == 1
    assert pick(query(store, "from runs order by started_at"), "first_line") == [1, 8, 15]


@pytest.mark.parametrize("pruned", [False, True])
def test_reprocess_with_the_same_rules_commits_nothing(example_store, store, pruned):
    shutil.copytree(example_store, store)
    ship(store, wrapped(job(4)) + wrapped(job(5), "c", stderr=""))
    do("prune", store, "--keep-raw", "0" if pruned else "forever")
    number = Head(DeltaStore.existing(store)).number
    assert do("reprocess", store)["pruned" if pruned else "same"] == len(query(store, "from sources"))
    assert Head(DeltaStore.existing(store)).number == number


def test_reprocess_cleans_a_log_that_is_still_arriving_and_that_log_goes_on(store):
    first, *rest = tailed(job(6, SECRET), "d", lines=4)
    ship(store, [first])
    assert SECRET.encode() in stored_bytes(store)
    do("reprocess", store, "--redact", SECRET)
    do("compact", store, "--grace", "0")
    assert SECRET.encode() not in stored_bytes(store)
    ship(store, rest)
    assert pick(query(store, "from runs"), "outcome", "uncounted_reason") == [("ok", None)]


def test_reprocess_applies_a_new_pattern_to_logs_and_stderr_and_keeps_the_exit_status(settled):
    runs = tables(settled)["runs"]
    assert do("reprocess", settled, "--redact", SECRET, "--until", "1d")["changed"] == 0
    assert do("reprocess", settled, "--redact", SECRET)["changed"] == 2
    do("compact", settled, "--grace", "0")
    assert SECRET.encode() not in stored_bytes(settled / "raw")
    assert not query(settled, f"from events where message like '%{SECRET}%'")
    assert pick(query(settled, "from crashes where component = 'core'"), "message") == ["no [REDACTED] here"]
    assert tables(settled)["runs"] == runs
    assert_sound(settled)


def test_reprocess_says_that_writers_need_its_pattern_and_does_not_print_it(store):
    ingest(store, job(1, SECRET))
    assert "tflogs.toml" not in tflogs("reprocess", "--store", store).stderr
    result = tflogs("reprocess", "--store", store, "--redact", SECRET)
    assert "set `redact` at the top of the tflogs.toml of `serve`" in result.stderr
    assert SECRET not in result.output


def test_a_pattern_in_the_settings_file_keeps_a_secret_out_of_a_grown_or_repeated_log(store, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    log = tmp_path / "job.log"
    log.write_text(job(1, SECRET))
    tflogs("ingest", log, "--store", store)
    (tmp_path / "tflogs.toml").write_text(f"redact = ['{SECRET}']")
    assert do("reprocess", store)["redacted"] == 1
    log.write_text(job(1, SECRET) + job(2))
    tflogs("ingest", log, "--store", store)
    tflogs("collect", log, "--once", "--store", store, "--state", tmp_path / "state")
    assert jobs(store) == [1, 2]
    assert SECRET.encode() not in stored_bytes(store)


def test_http_bodies_that_were_kept_go_only_on_request(store):
    ingest(store, job(1) + w.relayed(f'HTTP Response Received: http.response.body="{SECRET}"'), "--keep-http-bodies")
    assert do("reprocess", store)["changed"] == 0
    assert do("reprocess", store, "--drop-http-bodies")["changed"] == 1
    assert not query(store, f"from events where message like '%{SECRET}%'")


def test_a_changed_signature_keeps_its_mute_and_raises_no_alert_even_if_its_log_is_pruned(store, monkeypatch):
    chat = Chat(store)
    chat.now = datetime(2026, 3, 2, 12, tzinfo=UTC)
    ingest(store, job(2, crashes=True).replace("createBox", "readBox"))
    do("prune", store, "--keep-raw", "0")
    ingest(store, job(2, "later", crashes=True))
    old = pick(query(store, "from crashes order by signature"), "signature")
    with http_server(chat.answer) as chat.url:
        chat.after()
        monkeypatch.setattr(signature, "VERSION", 99)
        assert do("reprocess", store)["renamed"] == 2
        ingest(store, job(2, "again", crashes=True).replace("createBox", "readBox"))
        assert chat.after() == []
        ingest(store, job(2, "new", crashes=True).replace("createBox", "deleteBox"))
        assert len(chat.after()) == 1
    assert sorted(pick(rows("crashes", "--store", store, "--mute", old[1]), "signature", "runs", "muted")) == [
        ("v99:acme:index:createBox", 1, False),
        ("v99:acme:index:deleteBox", 1, False),
        ("v99:acme:index:readBox", 2, True),
    ]
    assert_sound(store)


def test_a_pattern_masks_the_function_of_a_pruned_crash(store):
    ingest(store, job(2, crashes=True))
    [function] = pick(query(store, "from crashes"), "function")
    do("prune", store, "--keep-raw=0")
    do("reprocess", store, "--redact", re.escape(function))
    assert pick(query(store, "from crashes"), "function") == ["[REDACTED]"]


def test_an_error_of_a_pruned_log_gets_todays_fingerprint(store, monkeypatch):
    failed = "Error: reading box a-1: it is locked\n"
    with monkeypatch.context() as earlier_rules:
        earlier_rules.setattr(run_errors, "fingerprint", lambda *_texts: "earlier")
        ingest(store, job(2) + failed)
    do("prune", store, "--keep-raw", "0")
    ingest(store, job(2, "later") + failed)
    assert len(query(store, "select distinct fingerprint from errors")) == 2
    assert do("reprocess", store)["redacted"] == 0
    assert pick(query(store, "select count(*) n from errors group by fingerprint"), "n") == [2]
    assert_sound(store)


def test_verify_finds_rows_of_other_rules_and_reprocess_fixes_them(filled, monkeypatch):
    monkeypatch.setattr(signature, "VERSION", 99)
    lines = tflogs("verify", "--store", filled, status=1).stdout
    assert lines.count("differs from its raw text in crashes (other values)\n  Fix: tflogs reprocess\n") == 3
    do("reprocess", filled)
    assert tflogs("verify", "--store", filled).stdout == "4 logs and the tables agree. Skipped 1 log still arriving.\n"


@pytest.mark.parametrize("place", ["crashes/day=2026-03-02", "raw/*"])
@pytest.mark.parametrize("harm", [os.unlink, lambda path: os.truncate(path, 40)], ids=["lost", "cut"])
def test_verify_names_a_damaged_file_and_its_advice_fixes_the_store(filled, place, harm):
    before, victim = tables(filled), min(filled.glob(f"{place}/*"))
    harm(victim)
    said = tflogs("verify", "--store", filled, status=1).stdout
    assert victim.name in said
    assert "tflogs reprocess --drop-damaged" in said
    assert do("reprocess", filled, "--drop-damaged")["dropped"] == 1
    assert tables(filled) == before
    assert_sound(filled)
