"""A log is parsed in blocks, whose size bounds its memory and changes no row."""

import pyarrow as pa
import pytest

from tests.support import RECEIVED_AT, enrich, example
from tests.support import written as w
from tflogs.enrich.enricher import Source
from tflogs.load import parsing
from tflogs.redact.policy import Policy
from tflogs.redact.redactor import redact_bytes
from tflogs.tables import TABLES


@pytest.fixture
def blocks_of(monkeypatch):
    monkeypatch.setattr(parsing, "_BLOCK_BYTES", 100_000)
    monkeypatch.setattr(parsing, "_BLOCK_LINES", 600)
    monkeypatch.setattr(parsing, "_BLOCK_ROWS", 100)

    def blocks_of(log, chunk_bytes=2000):
        chunks = (log[start : start + chunk_bytes] for start in range(0, len(log), chunk_bytes))
        return [(one.events, one.rows) for one in parsing.parse_log(Source("s", "job.log", {}, RECEIVED_AT), chunks)]

    return blocks_of


@pytest.mark.parametrize("name", ["crashed-random-3.7.2", "crashed-random-3.7.2-json"])
def test_blocks_give_the_tables_of_the_whole(blocks_of, name):
    log = redact_bytes(example(name), Policy()) * 10
    blocks, whole = blocks_of(log), enrich(log)
    assert len(blocks) > 2
    assert pa.concat_tables(part for events, _rows in blocks for part in events).to_pylist() == whole["events"]
    for table in ("runs", "crashes", "plugins"):
        assert TABLES[table].from_rows([row for _, rows in blocks for row in rows[table]]).to_pylist() == whole[table]


@pytest.mark.parametrize(("message", "events"), [("x" * 1000, 100), ("x", 600)], ids=["bytes", "lines"])
def test_a_block_ends_at_its_bound(blocks_of, message, events):
    *full, _last = (sum(map(len, parts)) for parts, _rows in blocks_of(w.record(message).encode() * 3000))
    assert len(full) > 3
    assert full == pytest.approx([events] * len(full), rel=0.1)


def test_blocks_shrink_where_lines_give_many_rows(blocks_of):
    log = "".join(w.begin() + w.started(pid) + w.walk() + w.exited(pid) for pid in range(1, 500))
    first, *later = (sum(map(len, rows.values())) for _events, rows in blocks_of(log.encode()))
    assert first > 250
    assert max(later) < 130


def test_one_long_text_is_cut_into_blocks_too(blocks_of, monkeypatch):
    monkeypatch.setattr(parsing, "_MAX_PIECE_BYTES", 20_000)
    log = w.record("x").encode() * 3000
    assert max(sum(map(len, parts)) for parts, _rows in blocks_of(log, len(log))) < 900
