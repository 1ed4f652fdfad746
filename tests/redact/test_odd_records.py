"""A provider's record loses its secrets and keeps its safe fields, however odd its own text or its surroundings."""

import json

import pytest

from tests.redact.test_provider_records import LOGGER, TIME, as_json, as_text, stored
from tests.support import written as w
from tflogs.redact.policy import Policy
from tflogs.redact.redactor import redact_bytes, redact_text

HEAD = f"{TIME} [DEBUG] {LOGGER}:"
END = f"tf_req_id=3c9c tf_rpc=ReadResource @module=acme timestamp={TIME}"
CORE_ERROR = f'{TIME} [ERROR] vertex "acme_box.a" error: the box is full'
SDK_RECORD = as_text("Received request", {}, module="sdk.proto").rstrip("\n")
PRINTED = f"{TIME} [WARN]  unexpected data:\n  registry.example/corp/acme:stdout=\n  | box:\n  |  login hunter2\n  "

LEAKS = {
    "a provider without a name": as_json("Saving: {hunter2}", {"contents": "hunter2"}, module="provider"),
    "standard output of several lines": PRINTED,
    "a value in the SDK's message": as_json('setting login to default value: "hunter2"', {}, module="sdk.framework"),
    "a description": as_text("Calling", {"description": "defaults to hunter2"}, module="sdk.framework"),
    "a description in JSON": as_json("Calling", {"description": "defaults to hunter2"}, module="sdk.framework"),
    "no module": f"{HEAD} Using admin/hunter2: @caller=a.go:1 tf_rpc=A tf_req_id=3 tf_mux_provider=a timestamp={TIME}",
    "the console inside a field": f"{HEAD} Out:\n  o=\n  | a\na_b.c: Creating...\n  | hunter2\n   x=hunter2 {END}",
    "a log without its head": f"ut</a>\n  | hunter2\n   x=hunter2 {END}",
    "a log that begins among the fields": f"unter2 x=hunter2 {END}\n  | x",
    "a quoted record of the core": f"{HEAD} Output: {TIME} [DEBUG] provider: starting plugin: x=hunter2 {END}",
    "behind a record of the SDK": f"{SDK_RECORD} {HEAD} Saving: x=hunter2 {END}",
    "YAML like Go's last words": as_text("runtime: python3.12\nlogin: {hunter2}"),
    "a key like a signal": as_text("SIGNATURE: hunter2"),
    "an escaped quote behind a backslash": rf'{HEAD} Running: cmd="sh -c \"a \\"b\\" url=/hunter2 c\"" {END}',
    "a detail that ends in a backslash": rf'{HEAD} Failed: diagnostic_detail="no C:\dir\" x=hunter2 {END}',
    "a key with a space": f"{HEAD} Failed:\n  diagnostic_detail=\n  | a\n  raw answer=\n  | hunter2\n   {END}",
    "JSON with spaces": json.dumps(json.loads(as_json("Checking", {"x": "hunter2"}, module="sdk.proto"))),
    **{
        f"a message with the line {line}": f"{HEAD} Output:\n{line}\nlogin hunter2: x=hunter2 {END}"
        for line in (
            "Warning: a",
            "Error: a",
            "2026/03/02 10:00:00 [INFO] a",
            '{"@level":"a"}',
            "a timestamp=2026-01-01",
        )
    },
}


@pytest.mark.parametrize("log", LEAKS.values(), ids=LEAKS)
def test_no_secret_stays(log):
    assert "hunter2" not in stored(log.rstrip("\n") + "\n")


def test_an_option_keeps_standard_output_of_several_lines():
    assert stored(PRINTED + "\n", keep_provider_text=("acme",)) == PRINTED + "\n"


@pytest.mark.parametrize(
    "second",
    [
        '{"@level":"debug","@message":"plugin exited","@module":"provider"}',
        as_json("Served request", {}, module="sdk.proto").rstrip("\n"),
    ],
)
@pytest.mark.parametrize("prefix", ["", "job 7: "])
def test_a_json_record_that_is_cut_or_whole_shows_no_more_with_another_in_its_line(second, prefix):
    first = prefix + as_json("Saving: {hunter2}", {"contents": "hunter2"}).rstrip("\n")
    for end in range(len(prefix + '{"@caller":"a'), len(first) + 1):
        text = redact_text(f"{first[:end]}{second}\n", Policy())
        assert ["hunter" in text, text.endswith(second + "\n")] == [False, True]


@pytest.mark.parametrize(
    "start",
    [
        'Reading box: name="x":',
        "Reading box: ids=[a b]:",
        "Waiting for box: id=a1 to be ready:",
        "Sent: addr=[::1]:8080",
        "Sent: path=[0].name",
        r'Sent: dir="C:\Program Files\"',
        r'Sent: dir="C:\Program Files\" other="a b"',
        "Sent: resource id=a",
        'Sent: servers=["a b", c]',
    ],
)
def test_the_safe_fields_stay_behind_any_value(start):
    assert stored(f"{HEAD} {start} {END}\n").endswith(f"[text omitted] {END}\n")


@pytest.mark.parametrize("record", [SDK_RECORD, f"{HEAD} Saving: a=b {END}"], ids=["of the SDK", "of the provider"])
@pytest.mark.parametrize("gap", ["", " "])
def test_an_error_of_the_core_stays_in_the_line_of_a_providers_record(record, gap):
    assert stored(f"{record}{gap}{CORE_ERROR}\n").endswith(f"timestamp={TIME}{gap}{CORE_ERROR}\n")


@pytest.mark.parametrize("above", ["", as_text("[DEBUG] Waiting") + "a_b.c: Creating...\n"])
@pytest.mark.parametrize(
    "error",
    [
        "  |\n  | Error: the box is full\n  |\n  | Try another.\n",
        "Error: full\n\n  +----+\n  | id |\n  +----+\n  message=\nAccessDenied: no\n\n  with a_b.c,\n",
        f"Error: creating box: status=429 timestamp={TIME}\n  | id\n",
        f"panic: no box timestamp={TIME}\n",
    ],
)
def test_an_error_is_not_taken_for_the_rest_of_a_record(above, error):
    log = above + error + w.record("provider: plugin exited")
    assert stored(log) == log


def test_a_panic_in_a_text_run_keeps_nothing_of_an_earlier_json_run():
    earlier = '{"@level":"debug","@message":"pin: hidden","@module":"provider.terraform-provider-acme_v1.2.3_x5"}\n'
    panic = "2026-01-02T03:04:05.000Z [DEBUG] provider.terraform-provider-acme_v1.2.3_x5: panic: no\n"
    stored = redact_bytes((earlier + panic).encode(), Policy())
    assert b"hidden" not in stored
    assert stored.endswith(panic.encode())
