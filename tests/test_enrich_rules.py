"""Runs the example of every rule that knows Terraform's wording."""

import re

import pytest

from tests.support import enrich, pick
from tests.support import written as w
from tflogs.enrich import console_rules, enricher, log_rules
from tflogs.enrich import rule_matches as markers
from tflogs.enrich.error_classes import ERROR_CLASSES, WEAK_SIGNS, classify, fingerprint
from tflogs.enrich.signature import PANIC_CLASSES
from tflogs.parse.fields import FIELDS
from tflogs.parse.headers import SHAPES
from tflogs.parse.recognise import SIGNS, shows_terraform
from tflogs.tables import EVENTS, TABLES


@pytest.mark.parametrize("rule", log_rules.RULES, ids=lambda rule: rule.example[:50])
def test_log_rule_is_the_one_that_its_example_reaches(rule, monkeypatch):
    reached = []

    def spy(block):
        rows, marked, found = markers.find_markers(block)
        reached.extend(one and one[0] for one in found)
        return rows, marked, found

    monkeypatch.setattr(enricher, "find_markers", spy)
    enrich(w.record(rule.example))
    assert reached == [rule]


@pytest.mark.parametrize("answer", log_rules.CALL_ANSWERED)
def test_each_answer_ends_a_call_unless_a_panic_gave_it(answer):
    lines = [f"{log_rules.CALL_RECEIVED.decode()}tf_req_id={name} tf_rpc={name}" for name in ("Read", "Plan", "Apply")]
    lines += [f"{answer.decode()}{fields}" for fields in ("tf_req_id=Read tf_req_duration_ms=7", "tf_req_id=Plan")]
    lines += [f"{answer.decode()}@caller=runtime/panic.go:770 tf_req_id=Apply"]
    spans = enrich(w.relayed("\n".join(lines)))["spans"]
    assert pick(spans, "name", "duration_ms") == [("Read", 7), ("Plan", 0), ("Apply", None)]


@pytest.mark.parametrize("sent", ["GRPCProvider: Close", "GRPCProvider.v6: Close"])
def test_only_the_core_names_a_call_that_it_sends(sent):
    log = w.record(sent) + w.relayed(sent) + w.record("GRPCProvider: returning cached schema")
    assert pick(enrich(log)["events"], "rpc") == ["Close", None, None]


INDENTED_CONSOLE = [
    " ╷",
    "\t│ Error: a",
    f" {'!' * 20} TERRAFORM CRASH {'!' * 20}",
    " Stack trace from the terraform-provider-a plugin:",
    "  + script = <<-EOT",
    "  # acme_box.a will be created",
]


@pytest.mark.parametrize(("sign", "line"), list(zip(console_rules.SIGNS_WHEN_INDENTED, INDENTED_CONSOLE, strict=True)))
def test_indented_console_text_has_its_sign_and_ends_a_record(sign, line):
    assert re.search(sign, line)
    assert pick(enrich(w.record("a") + line)["events"], "message") == ["a", line]


@pytest.mark.parametrize("rule", console_rules.RULES, ids=lambda rule: rule.example[:50])
def test_console_rule_is_the_first_to_match_its_example_and_ends_a_record(rule):
    assert next(one for one in console_rules.RULES if re.match(one.pattern, rule.example)) is rule
    assert pick(enrich(w.record("a") + rule.example)["events"], "level") == ["DEBUG", None]


@pytest.mark.parametrize(
    ("name", "text"),
    [(name, text) for name, entry in [*ERROR_CLASSES.items(), *WEAK_SIGNS.items()] for text in entry.examples],
)
def test_error_class(name, text):
    assert classify(text) == name


def test_class_comes_from_the_detail_if_the_summary_has_none_and_never_from_a_name():
    assert classify("Client Error", "got status\ncode 429") == "throttling"
    assert classify('creating Queue (quota-alerts) in "timeout": no reason') == "other"


def test_fingerprint_ignores_ids_and_numbers_but_not_words():
    text = "creating EC2 Instance ({}): StatusCode: 400, RequestID: {}, waited {}s for subnet-{}"
    assert fingerprint(text.format("web", "abcDEF", 5, "0a1")) == fingerprint(text.format("db", "9f-1", 300, "77b"))
    assert fingerprint(text) != fingerprint(text.replace("EC2", "S3"))
    assert fingerprint("creating Role: denied") != fingerprint("deleting Role: denied")


@pytest.mark.parametrize("name", PANIC_CLASSES)
def test_panic_class(name):
    [crash] = enrich(w.relayed(w.trace(message=f"panic: {PANIC_CLASSES[name].example}")))["crashes"]
    assert crash["signature"] == f"v1:acme:{name}:createBox"


@pytest.mark.parametrize(
    ("name", "key"),
    [(name, key) for name, field in FIELDS.items() for key in field.keys if name in EVENTS.schema.names],
)
@pytest.mark.parametrize("layout", ["text: {}={}", 'text: a=1 {}="{}" b=2', "text:\n  body=\n  | x\n   {}={}"])
def test_field(name, key, layout):
    value = FIELDS[name].example
    log = w.record(layout.format(key, value)) + w.record("x" * 600) + w.record(f"text: not_{key}={value}")
    assert pick(enrich(log)["events"], name) == [int(value) if FIELDS[name].is_number else value, None, None]


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_header_shape(shape):
    date = b"2026/03/02 10:11:12".replace(b"/", shape.layout[4:5]).replace(b" ", shape.layout[10:11])
    [event] = enrich(date + shape.layout[19:] + b"[WARN ] text")["events"]
    assert (event["seen_at"].isoformat(), event["level"], event["message"]) == (
        "2026-03-02T10:11:12+00:00",
        "WARN",
        "text",
    )


@pytest.mark.parametrize(
    ("written", "time"),
    [
        ("2026-03-02T10:11:12.345+0530", "2026-03-02T04:41:12.345000+00:00"),
        ("2024-02-29T23:59:59.999-0100", "2024-03-01T00:59:59.999000+00:00"),
        ("2026-12-31T10:11:12.345678-08:00", "2026-12-31T18:11:12.345678+00:00"),
        ("2026-13-02T10:11:12.345Z", None),
        ("2026-03-02T10:11:61.345Z", None),
    ],
)
def test_time_in_a_header(written, time):
    events = enrich(w.record("a") + f"{written} [INFO] b\n" + w.record("c"))["events"]
    assert (events[1]["time"] and events[1]["time"].isoformat()) == time
    assert events[0]["time"] == events[2]["time"]


@pytest.mark.parametrize(("sign", "text"), SIGNS.items())
def test_sign_of_a_log(sign, text):
    assert re.search(sign, text, re.MULTILINE)
    assert shows_terraform(text.encode())


def test_the_column_of_error_classes_names_each():
    [column] = [column for column in TABLES["errors"].columns if column.name == "error_class"]
    named = set(column.meaning.split("`")[1::2])
    assert named == {*ERROR_CLASSES, "other"}, "mend _ERROR_CLASS in tables.py, then run `make generate`"
