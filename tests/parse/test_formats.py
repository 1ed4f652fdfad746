"""Runs the example of each field, time format and piece of evidence that the parser knows."""

import re

import pytest

from tests.support import enrich, pick
from tests.support import written as w
from tflogs.parse.fields import FIELDS
from tflogs.parse.headers import TIME_FORMATS
from tflogs.parse.recognise import EVIDENCE, shows_terraform
from tflogs.tables import EVENTS


@pytest.mark.parametrize(
    ("name", "key"),
    [(name, key) for name, field in FIELDS.items() for key in field.keys if name in EVENTS.schema.names],
)
@pytest.mark.parametrize("layout", ["text: {}={}", 'text: a=1 {}="{}" b=2', "text:\n  body=\n  | x\n   {}={}"])
def test_field(name, key, layout):
    value = FIELDS[name].example
    log = w.record(layout.format(key, value)) + w.record("x" * 600) + w.record(f"text: not_{key}={value}")
    assert pick(enrich(log)["events"], name) == [int(value) if FIELDS[name].is_number else value, None, None]


@pytest.mark.parametrize("form", TIME_FORMATS, ids=str)
def test_time_format(form):
    date = b"2026/03/02 10:11:12".replace(b"/", form.layout[4:5]).replace(b" ", form.layout[10:11])
    [event] = enrich(date + form.layout[19:] + b"[WARN ] text")["events"]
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


@pytest.mark.parametrize(("pattern", "text"), EVIDENCE.items())
def test_evidence_of_a_log(pattern, text):
    assert re.search(pattern, text, re.MULTILINE)
    assert shows_terraform(text.encode())
