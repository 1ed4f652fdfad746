"""The fast parser gives the records of the reference parser, however its input is cut."""

import json
from datetime import UTC, datetime, timedelta
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.parse import reference
from tests.support import EXAMPLE_NAMES, example
from tflogs.enrich import console_rules, log_rules
from tflogs.enrich.reading import log_reader
from tflogs.enrich.rule_matches import match_rules
from tflogs.parse.arrays.types import NONE
from tflogs.parse.fields import FIELDS
from tflogs.parse.record import LEVELS
from tflogs.redact.policy import Policy
from tflogs.redact.redactor import redact_bytes

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def one_of(*texts):
    return st.sampled_from(texts)


def joined(*parts):
    return st.tuples(*parts).map("".join)


DATES = one_of("2026-03-02", "2026-03-02", "2024-02-29", "2026-02-30", "1969-12-31", "2261-12-31", "2026-03-0:")
CLOCKS = one_of("10:00:00", "10:00:59", "10:01:07", "23:59:60", "10:00:61", "24:00:00")
TIMES = joined(
    DATES, one_of("T"), CLOCKS, one_of(".123Z", ".999+0530", ".000-0800", ".001+2400", ".12Z", "Z")
) | joined(DATES.map(lambda date: date.replace("-", "/")), one_of(" "), CLOCKS, one_of("", ".123456"))
LEVEL_TAGS = one_of("[TRACE] ", "[DEBUG] ", "[INFO]  ", "[WARN ] ", "[ERROR]    ", "[ERR] ", "[NOTE] ", "")
MODULES = (
    "provider",
    "plugin",
    "provider.stdio",
    "provider.terraform-provider-a_v1.0.0",
    "provider.terraform" + "x" * 60,
)
LOGGERS = one_of("", "", "", "providers: ", "plugin: terraform-provider-a: ", *(f"{name}: " for name in MODULES))
KEYS = one_of("a", "not_tf_rpc", *(key for spec in FIELDS.values() for key in spec.keys))
VALUES = one_of(
    "", "Read", "429", "0", "1234567890", '"Read"', '"a b"', '""', "é", "a=b", "x" * 47, "x" * 64, "x" * 600
)
WORDS = one_of("", "a", "twelve bytes", "thirteen byte", "é" * 7, log_rules.NOTICES[0], 'say "a",', "back\\slash")
MESSAGES = WORDS | one_of(*(rule.example for rule in log_rules.RULES))
FIELD_TEXT = st.lists(joined(one_of(" ", "\n  "), KEYS, one_of("="), VALUES), max_size=3).map("".join)
TEXT_RECORDS = joined(TIMES, one_of(" "), LEVEL_TAGS, LOGGERS, MESSAGES, FIELD_TEXT)
BARE_LINES = one_of(
    *("", "", "  more", "\tmore", "word", "7 days", "╷", "│ Error: a", "  │ b", "╵", "Error: a", "panic: b"),
    *("goroutine 1 [running]:", "  + a = <<-EOT", "  # a_b.c will be created", '{"@level":"in', '{"@a":1}'),
) | one_of(*(rule.example for rule in console_rules.RULES))


@st.composite
def json_records(draw):
    time = draw(one_of("10:00:00.123456Z", "10:00:01.000001+05:30", "10:02:00.5-08:00", "10:00:00Z"))
    members = {"@level": draw(one_of(*LEVELS)).lower(), "@message": draw(MESSAGES), "@timestamp": f"2026-03-02T{time}"}
    if module := draw(one_of(None, None, "sdk.proto", "terraform.ui", *MODULES)):
        members["@module"] = module
    if module == "terraform.ui":
        members["diagnostic"] = draw(st.dictionaries(one_of("address", "detail"), WORDS))
    members |= draw(st.dictionaries(KEYS, VALUES | st.integers(0, 500) | st.lists(WORDS, max_size=3), max_size=3))
    return json.dumps(members, separators=draw(one_of((",", ":"), (",", ":"), (", ", ": "))), ensure_ascii=False)


LINES = TEXT_RECORDS | BARE_LINES | json_records() | joined(one_of("Creating", 'a "'), TEXT_RECORDS)
LOGS = joined(st.lists(LINES, min_size=1, max_size=12).map("\n".join), one_of("", "\n"))


def parse_fast(*chunks):
    reader = log_reader()
    blocks = [block for chunk in chunks for block in reader.feed(chunk)] + reader.feed(last=True)
    return [record for block in blocks for record in plain_records(block)]


def plain_records(block):
    columns, everything, candidates = block.records, block.between(0, len(block.records)), match_rules(block)
    rules = {row: one[1].re.pattern for row, one in zip(candidates.rows.rows(), candidates.matches, strict=True) if one}
    fields = {name: everything.field(name) for name in FIELDS}
    for row, record in enumerate(everything.records()):
        plain = reference.PlainRecord(record.line, record.message, record.console, logger=record.logger)
        clock, zone, level = int(columns.clock[row]), int(columns.zone[row]), columns.level[row]
        if clock != NONE:
            plain.clock = EPOCH + timedelta(microseconds=clock)
            plain.zone = None if zone == NONE else timedelta(microseconds=zone)
        plain.level, plain.rule = LEVELS[level] if level >= 0 else None, rules.get(row)
        plain.fields = {name: values[row] for name, values in fields.items() if values[row] is not None}
        yield plain


@settings(max_examples=300)
@given(LOGS, st.lists(st.floats(0, 1), max_size=3))
def test_any_log_gives_the_records_of_the_reference_parser(log, shares):
    data = log.encode()
    cuts = [0, *sorted(int(share * len(data)) for share in shares), len(data)]
    assert parse_fast(*(data[start:end] for start, end in pairwise(cuts))) == reference.parse(log)


@pytest.mark.parametrize("name", EXAMPLE_NAMES)
def test_a_real_log_gives_the_records_of_the_reference_parser(name):
    log = redact_bytes(example(name), Policy())
    assert parse_fast(log) == reference.parse(log.decode())
