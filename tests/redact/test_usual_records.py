"""Taking a usual record in one step gives what reading it a line at a time gives."""

from random import Random

import pytest

from tests.redact.test_provider_records import LOGGER, TIME, as_json, as_text
from tests.support import EXAMPLE_NAMES, example
from tests.support import written as w
from tflogs.redact.policy import Policy
from tflogs.redact.providers import text_records
from tflogs.redact.providers.text_fields import TextFields
from tflogs.redact.providers.usual_records import reduce_usual_records
from tflogs.redact.redactor import redact_bytes

BODY = "<Error>\n<Code>NoSuchBucket</Code>\n<Login>hunter2</Login>"
USUAL = {
    "fields": as_text("HTTP Request Sent", {"http.method": "GET", "login": "hunter2 a", "http.request.body": "a"}),
    "a body": as_text("HTTP Response Received", {"http.response.body": BODY, "http.status_code": "404"}),
    "another time zone": as_text("Saving the box", {"login": "hunter2"}).replace(TIME, TIME[:-1] + "+0100"),
    "no fields": as_text("[DEBUG] Waiting for state to become: [hunter2]"),
}
OTHERS = [
    w.record('vertex "acme_box.a": visit complete', "TRACE"),
    as_text("Calling provider defined planmodifier.Int64", {}, module="sdk.framework"),
    as_text("Saving the box", {"notes": "a\nb", "http.request.body": "a\nb"}),
    as_text("Saving a=1 now", {"diagnostic_detail": "a\nb"}),
    *(as_text(start, {"http.response.body": BODY}) for start in ("fatal error", "runtime stack", "Saving")),
    as_text("panic: no such key"),
    as_text('{"@level":"debug","@message":"a piece'),
    as_text(f"[INFO] {LOGGER}: quoted"),
    as_json("Saving the box", {"login": "hunter2"}),
    "Error: the box is full\n",
    "acme_box.a: Creating...\n",
    "\n",
]


def random_log(random):
    """Some records, of which a few are cut, or have lost their line breaks."""
    records = []
    for record in random.choices([*USUAL.values(), *USUAL.values(), *OTHERS], k=8):
        place = random.randrange(len(record))
        damaged = [record[:place], record[place:], record[:-1], record.replace("\n", " ")]
        records.append(random.choice(damaged) if random.random() < 0.25 else record)
    return "".join(records)


@pytest.mark.parametrize("record", USUAL.values(), ids=USUAL)
def test_a_usual_record_is_taken_in_one_step(record):
    parts, log = [], (record + OTHERS[0]).encode()
    assert reduce_usual_records(log, 0, TextFields(Policy()), parts) == len(record)
    assert b"hunter2" not in b"".join(parts)


def test_the_result_is_that_of_a_line_at_a_time(monkeypatch):
    logs = [random_log(Random(seed)).encode() for seed in range(3000)] + [example(name) for name in EXAMPLE_NAMES]
    at_once = [redact_bytes(log, Policy()) for log in logs]
    monkeypatch.setattr(text_records, "reduce_usual_records", lambda _lines, position, *_: position)
    for log, result in zip(logs, at_once, strict=True):
        assert redact_bytes(log, Policy()) == result
