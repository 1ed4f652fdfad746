"""Events, errors and spans."""

import json

import pytest

from tests.support import enrich, example, pick
from tests.support import written as w


def test_a_line_has_a_pid_only_while_one_process_can_have_written_it():
    line = w.relayed("[DEBUG] Reading")
    log = w.walk() + w.started() + line + w.started(42) + line + w.exited(41) + line
    events = [event for event in enrich(log)["events"] if event["message"].endswith("Reading")]
    assert pick(events, "provider", "provider_version", "phase") == [("acme", "1.2.3", "apply")] * 3
    assert pick(events, "pid") == [41, None, 42]


@pytest.mark.parametrize("name", ["ok-trace-console", "ok-opentofu-json"])
def test_text_and_json_carry_the_same_tags_and_spans(name):
    tables = enrich(example(name))
    calls = [one for one in tables["events"] if one["rpc"] == "ApplyResourceChange" and one["tf_resource_type"]]
    pid = tables["plugins"][-1]["pid"]
    assert set(pick(calls, "provider", "provider_version", "pid", "phase")) == {("random", "3.7.2", pid, "apply")}
    spans = [span for span in tables["spans"] if span["phase"] == "apply" and span["duration_ms"] is not None]
    assert {span["tf_req_id"] for span in spans if span["name"] == "ApplyResourceChange"} == set(
        pick(calls, "tf_req_id")
    )
    assert sorted(pick([span for span in spans if span["kind"] != "rpc"], "name", "action")) == [
        ("apply", None),
        ("random_id.suffix", "create"),
        ("random_pet.name", "create"),
    ]


def test_span_durations():
    node = 'vertex "acme_box.a": '
    log = (
        w.begin("plan")
        + w.walk("Validate", at="00:01.000")
        + w.walk("Plan", at="00:03.500")
        + w.record(node + "starting visit (*terraform.NodePlannableResourceInstance)", at="00:04.000")
        + w.relayed("Received request: tf_req_id=a tf_rpc=ReadResource\nReceived request: tf_req_id=b tf_rpc=Other")
        + w.relayed("Received downstream response: tf_req_duration_ms=70 tf_req_id=a")
        + w.record(node + "visit complete", at="00:04.250")
        + w.record("backend/local: plan operation completed", at="00:05.000")
    )
    assert pick(enrich(log)["spans"], "name", "duration_ms") == [
        ("validate", 2500),
        ("plan", 1500),
        ("acme_box.a", 250),
        ("ReadResource", 70),
        ("Other", None),
    ]


def test_the_console_times_a_resource_when_the_log_does_not():
    log = "a_b.c: Destroying... [id=1]\na_b.c: Destruction complete after 2s\n"
    log += "a_b.c: Creating...\na_b.c: Creation complete after 1m5s [id=2]\n"
    assert pick(enrich(log)["spans"], "action", "duration_ms") == [("delete", 2000), ("create", 65000)]


@pytest.mark.parametrize("name", ["failed-random-3.6.3", "failed-random-3.7.2"])
def test_an_error_told_several_times_is_one_row(name):
    [error] = enrich(example(name))["errors"]
    assert pick([error], "summary", "provider", "resource", "phase") == [
        ("Create Random Integer Error", "random", "random_integer.port", "apply")
    ]
    assert error["detail"].startswith("The minimum (minVal) value")


def test_one_error_on_many_resources_is_one_row():
    log = "".join(w.box(f"creating Box (b-{n}): Throttling", address=f"acme_box.a[{n}]") for n in range(3))
    assert pick(enrich(log)["errors"], "error_class", "resources") == [
        ("throttling", [f"acme_box.a[{n}]" for n in range(3)])
    ]


def test_an_old_list_of_errors_gives_its_items():
    log = "Error: Error applying plan:\n\n2 error(s) occurred:\n\n* module.a.acme_box.a: 1 error(s) occurred:\n\n"
    log += "* acme_box.a: access denied\n"
    assert pick(enrich(log)["errors"], "summary", "resource") == [("access denied", "module.a.acme_box.a")]


def test_json_output_is_read_like_the_console():
    diagnostic = {"summary": "No room", "detail": "Quota exceeded", "address": "acme_box.a"}
    line = {"@level": "error", "@message": "Error: No room", "@module": "terraform.ui", "diagnostic": diagnostic}
    log = json.dumps(line | {"@timestamp": "2026-03-02T10:00:00.5+01:00"})
    assert pick(enrich(log)["errors"], "summary", "error_class", "resource") == [("No room", "quota", "acme_box.a")]
