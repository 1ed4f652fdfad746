"""Where records begin and end."""

import pytest

from tests.support import enrich, example, pick
from tests.support import written as w
from tflogs.parse.splitter import MAX_RECORD_BYTES
from tflogs.redact.lines import MAX_LINE_BYTES


def test_a_record_keeps_its_continuation_lines_and_console_text_is_apart():
    log = w.record("graph:\n  a\n\nb\n") + "a_b.c: Creating...\n" + w.relayed("panic: x\n\ny") + w.box("No room")
    assert pick(enrich(log)["events"], "line", "level", "message") == [
        (1, "DEBUG", "graph:\n  a\n\nb"),
        (6, None, "a_b.c: Creating..."),
        (7, "DEBUG", "panic: x"),
        (8, "DEBUG", ""),
        (9, "DEBUG", "y"),
        (10, None, "╷\n│ Error: No room\n│ \n╵"),
    ]


def test_records_on_one_line_are_apart_but_a_relayed_header_is_not():
    inner = w.relayed("2026/03/02 10:00:00 [INFO] inner")
    events = enrich("Creating" + w.record("one ")[:-1] + inner + w.record("two"))["events"]
    assert pick(events, "line", "message") == [
        (1, "Creating"),
        (1, "one "),
        (1, "2026/03/02 10:00:00 [INFO] inner"),
        (2, "two"),
    ]


@pytest.mark.parametrize(
    "line", ['{"@level":"info","@mess', '{"@level":1}', '{"@a":' + "[" * 100_000, "\udcff\x00\udcfe"]
)
def test_a_damaged_line_costs_only_itself(line):
    log = example("crashed-random-3.7.2-json").replace(b"\n", b"\n" + line.encode(errors="surrogateescape") + b"\n", 1)
    tables, clean = enrich(log), enrich(example("crashed-random-3.7.2-json"))
    assert tables["runs"] == clean["runs"]
    assert len(tables["events"]) == len(clean["events"]) + 1


@pytest.mark.parametrize(
    "body", ["é" * MAX_LINE_BYTES, "\n  é" * (MAX_RECORD_BYTES // 2)], ids=["one line", "many lines"]
)
def test_an_over_long_record_is_cut_and_marked(body):
    log = (w.record("a") + w.record(f"long {body}") + w.box("No room")).encode()
    tables = enrich(*(log[start : start + 700_001] for start in range(0, len(log), 700_001)))
    assert tables == enrich(log)
    assert pick(tables["events"], "line", "truncated") == [(1, False), (2, True), (3 + body.count("\n"), False)]
    assert MAX_RECORD_BYTES - 40 < len(tables["events"][1]["message"].encode()) <= MAX_RECORD_BYTES
