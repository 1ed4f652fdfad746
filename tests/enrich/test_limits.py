"""Input past a limit, and what the fuzzer has found."""

import gzip
import zipfile

import pyarrow as pa
import pytest

from tests import fuzz
from tests.support import EXAMPLES, enrich, pick, query, tflogs
from tests.support import written as w
from tflogs.analysis.explain.excerpt import explain_excerpt
from tflogs.enrich import plugins
from tflogs.enrich.enricher import Enricher, Source
from tflogs.wire.protocol import Chunk

POOLS = []  # a pool must outlive what it has allocated


@pytest.mark.parametrize("target", fuzz.TARGETS)
def test_mutations_of_the_fixtures_are_read_or_refused(target):
    for seed in range(15 if target == "slow log" else 60):
        fuzz.TARGETS[target][1](fuzz.case(target, seed))


# Each would take hours if its pattern were quadratic.
@pytest.mark.parametrize(
    "line",
    [
        "2026/03/02 10:00:0" + "0" * 1_000_000 + "\tHTTP/1.1\tHTTP/1.1 200",
        "!" * 1_500_000,
        "Error: " + "refreshing the token: " * 70_000,
        "Error: " + "url=" * 400_000,
        "Terraform v1.9." + "8" * 1_000_000 + "!",
        'running "' + 'terraform plan in "' * 20_000,
        'Failed to execute "' * 100_000,
        "Error: " + r" HTTP/1.1\r" * 100_000,
        "Error: " + "a_b.c: " * 200_000 + "no",
        "Error: no\n\n  on main.tf" + " line 20" * 100_000,
    ],
    ids=lambda line: line[:30],
)
def test_text_made_to_be_slow_is_kept(line):
    assert pick(enrich(line)["events"], "message") == [line]


def test_a_line_of_very_many_prefixes_loses_them():
    message = "Error: " + "z" * 1_000_000
    assert pick(enrich("> " * 50_000 + message)["events"], "message") == [message]


def test_an_event_is_not_tagged_by_what_is_concluded_after_it():
    log = w.begin() + w.started() + w.relayed(w.trace()) + w.record("next") + w.record("last")
    assert enrich(*log.splitlines(keepends=True)) == enrich(log)
    assert enrich(log + w.begin())["events"][:-2] == enrich(log)["events"]


def test_an_excerpt_with_invalid_bytes_and_colours_is_explained():
    log = (w.begin() + w.started() + w.relayed(w.trace()) + w.exited(error="exit status 2")).encode()
    sentences = explain_excerpt(Chunk(fuzz.HEADER, log, stderr=b"\x94\x82\x1b[0m\n"))
    assert sentences[0] == "Provider acme 1.2.3 (pid 41) panicked."


@pytest.mark.parametrize("limit", ["MAX_PROCESSES", "MAX_BINARIES"])
@pytest.mark.parametrize(("count", "reason"), [(3, None), (5, "over_limit")])
def test_a_run_with_too_many_plugins_enters_no_rate(monkeypatch, limit, count, reason):
    monkeypatch.setattr(plugins, limit, 3)
    log = w.begin() + "".join(w.started(pid, name="a" * pid) for pid in range(1, count + 1))
    assert pick(enrich(log + "Apply complete!\n")["runs"], "uncounted_reason") == [reason]


def test_a_bomb_is_refused_and_the_log_beside_it_is_stored(tmp_path, store, monkeypatch):
    monkeypatch.setattr("tflogs.load.inputs.HARMLESS_BYTES", 1 << 20)
    text = (w.begin() + "\n" * 30_000_000).encode()
    (tmp_path / "bomb.gz").write_bytes(gzip.compress(text))
    with zipfile.ZipFile(tmp_path / "bomb.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("job.txt", text)
    result = tflogs("ingest", tmp_path, EXAMPLES / "crashed-core.log", "--store", store, status=1)
    assert result.stderr.splitlines() == [
        f"tflogs: {tmp_path}/bomb.{suffix}: it unpacks to over 500 times its size, which no log does"
        for suffix in ("gz", "zip")
    ]
    assert query(store, "select outcome from runs") == [{"outcome": "crashed"}]


@pytest.mark.parametrize(
    "line",
    [
        w.record("call: tf_rpc=Read tf_rpc=ReadResource"),
        w.record(f"Starting apply for acme_box.{'a' * 1_000_000}"),
        w.walk("Apply" * 200_000),
        w.started(name="a" * 500_000),
    ],
    ids=["field", "resource", "walk", "provider"],
)
def test_one_value_among_many_records_takes_no_room_for_each(line):
    POOLS.append(pool := pa.proxy_memory_pool(default := pa.default_memory_pool()))
    pa.set_memory_pool(pool)
    try:
        log = w.begin() + line + w.record("plain" * 20 + " tf_provider_addr=a/b/" + "a" * 9) * 10_000
        assert Enricher(Source("s", "job.log", {}, 0)).finish(log.encode()).events[0].num_rows > 10_000
    finally:
        pa.set_memory_pool(default)
    assert pool.max_memory() < 50e6


@pytest.mark.parametrize("year", ["0000", "9999"])
def test_a_time_that_no_reader_can_hold_is_null(year):
    assert pick(enrich(w.begin().replace("2026", year))["runs"], "started_at", "tool_version") == [(None, "1.9.8")]
