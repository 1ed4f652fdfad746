"""The saved console of `terragrunt run --all`. `harness.record_terragrunt` describes the recordings."""

import gzip
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.record_terragrunt import CONSOLES, RECORDINGS
from tests.enrich.test_chunking import cut
from tests.support import contents, enrich, pick, query, saving, stored_bytes, tflogs
from tests.support import written as w
from tflogs.redact.normalize.line_tags import without_tags
from tflogs.redact.policy import Policy
from tflogs.redact.redactor import redact_bytes

WITH_UNITS = [name for name in RECORDINGS if name != "bare"]
OUTCOMES = [("app", "failed"), ("db", "crashed"), ("net", "ok")]


def console(name):
    return gzip.decompress((CONSOLES / f"{name}.log.gz").read_bytes())


def applies(tables):
    return [run for run in tables["runs"] if run["command"] == "apply"]


@pytest.mark.parametrize("name", [name for name in WITH_UNITS if "no-log" not in name])
def test_one_crash_in_three_applies(name):
    tables = enrich(console(name))
    assert sorted(pick(applies(tables), "stack", "outcome")) == OUTCOMES
    ids = pick(applies(tables), "run_id")
    rate = sorted((row["counted"], row["crashed"]) for row in tables["provider_runs"] if row["run_id"] in ids)
    assert rate == [(True, 0), (True, 0), (True, 1)]
    [crash] = tables["crashes"]
    assert b"db" in console(name).split(b"\n")[crash["log_line"] - 1]
    assert (crash["provider"], crash["resource"]) == ("random", "random_id.suffix")


@pytest.mark.parametrize("name", ["no-log", "old-no-log"])
def test_without_a_log_each_unit_has_its_outcome(name):
    tables = enrich(console(name))
    assert sorted(pick(tables["runs"], "stack", "outcome")) == OUTCOMES
    assert len(tables["crashes"]) == 1
    assert pick(tables["errors"], "summary").count("Create Random Integer Error") == 1


def test_units_without_names_enter_no_rate_and_their_crash_is_listed_once():
    tables = enrich(console("bare"))
    assert len(tables["crashes"]) == 1
    assert not any(row["counted"] and row["crashed"] for row in tables["provider_runs"])


@pytest.mark.parametrize("name", ["debug", "all-levels", "key-value", "old-key-value"])
def test_the_date_and_the_zone_come_from_the_few_lines_that_have_them(name):
    """The log of `output`, which Terragrunt leaves as it is, was written between the applies."""
    runs = enrich(console(name))["runs"]
    [output] = [run for run in runs if run["command"] == "output"] or [enrich(console("json"))["runs"][0]]
    assert all(abs(run["started_at"] - output["started_at"]).total_seconds() < 120 for run in runs)


def test_a_run_that_passes_midnight_goes_on_into_the_next_day():
    records = [
        ("23:59:58.000", "Terraform version: 1.9.8"),
        ("00:00:01.000", "provider.terraform-provider-a_v1.0.0: ready: timestamp=2026-03-03T00:00:01.000+0100"),
    ]
    [run] = enrich("".join(f"{at} INFO   [a] terraform: TF_LOG: {text}\n" for at, text in records))["runs"]
    assert [run[time].isoformat()[:19] for time in ("started_at", "ended_at")] == [
        "2026-03-02T22:59:58",
        "2026-03-02T23:00:01",
    ]


@pytest.mark.parametrize("form", ["docker", "cri", "gitlab", "Fluent Bit"])
@pytest.mark.parametrize("name", ["debug", "old-debug"])
def test_a_console_inside_another_format(name, form):
    assert (
        sorted(pick(applies(enrich(saving.saved(saving.WRAPPERS[form], console(name)))), "stack", "outcome"))
        == OUTCOMES
    )


@settings(max_examples=15)
@given(st.sampled_from(list(RECORDINGS)), st.data())
def test_neither_a_cut_nor_a_second_pass_changes_anything(name, data):
    assert enrich(*cut(console(name), data.draw)) == enrich(console(name))
    stored = redact_bytes(console(name), Policy())
    assert stored.count(b"\n") == console(name).count(b"\n")
    assert redact_bytes(stored, Policy()) == stored


def test_a_paste_of_the_reports_alone_lists_the_crash_once_and_enters_no_rate():
    whole = console("debug")
    tables = enrich(whole[whole.index(b"* Failed to execute") :])
    found = sorted(pick(tables["runs"], "stack", "outcome", "uncounted_reason"))
    assert found == [("app", "failed", "reprinted"), ("db", "crashed", "reprinted")]


def test_the_module_prefix_of_older_versions_names_the_unit():
    lines = ["[/live/a] a.b: Creating...", "[/live/b] a.b: Creating...", "[/live/a] │ Error: no"]
    tables = enrich("\n".join(["INFO[0000] The stack", *lines, "[/live/b] Apply complete! Resources: 1 added\n"]))
    assert pick(tables["runs"], "stack", "outcome") == [("/live/a", "failed"), ("/live/b", "ok")]


def test_a_record_that_terragrunt_could_not_parse_stands_among_the_others():
    log = "[2026-03-02T10:00:00.100Z] 10:00:00.000 INFO   tofu: TF_LOG: OpenTofu version: 1.9.0\n"
    log += "[2026-03-02T10:00:01.100Z] 10:00:01.000 STDERR tofu: " + w.record("ends in a space ", at="00:01.000")
    assert [(event["level"], event["time"].second) for event in enrich(log)["events"]] == [("INFO", 0), ("DEBUG", 1)]


def test_another_units_line_does_not_end_a_secret():
    key = ["token: |", "  hidden1", "  hidden2"]
    log = "".join(f"10:00:00.000 STDERR [a] tofu: {line}\n10:00:00.000 STDERR [b] tofu: other\n" for line in key)
    stored = redact_bytes(log.encode(), Policy())
    assert (b"hidden" in stored, stored.count(b"other")) == (False, 3)


PROVIDER, LAST_FIELD = "provider.terraform-provider-a_v1.0.0", "timestamp=2026-03-02T10:00:00.000Z"


def stored_after(record, lines):
    """Returns what is stored of the stderr lines that follow a record which Terragrunt has shown."""
    log = "".join(f"10:00:00.000 INFO   [a] tofu: TF_LOG: {text}\n" for text in ("OpenTofu version: 1.9.0", record))
    log += "".join(f"10:00:01.000 STDERR [a] tofu: {line}\n" for line in lines)
    return without_tags(redact_bytes(log.encode(), Policy())).decode().split("\n", 2)[2]


@pytest.mark.parametrize(
    "shown", ["backend/local: starting", f"{PROVIDER}: ready: {LAST_FIELD}", f"{PROVIDER}: panic: a"]
)
def test_the_rest_of_a_record_whose_first_line_terragrunt_hid_is_not_stored(shown):
    lines = ["  object=", '  | {"Value":"hidden"}', "runtime: nodejs", "pin: hidden", *w.box("No room").splitlines()]
    assert stored_after(shown, lines) == w.box("No room")


@pytest.mark.parametrize(("line", "is_stored"), [("SIGQUIT: quit", True), ("SIGNER: hidden", False)])
def test_only_a_real_signal_ends_a_hidden_record(line, is_stored):
    assert (line in stored_after("starting", [line])) == is_stored


def test_an_error_inside_a_hidden_record_does_not_open_the_next_one():
    assert "hidden" not in stored_after("starting", ["Error: quoted", f"end: {LAST_FIELD}", "pin: hidden"])


def test_the_fields_of_a_record_that_terragrunt_shows_are_stored():
    lines = ["  diagnostic_detail=", "  | no room", f"   tf_rpc=ReadResource {LAST_FIELD}", "  | hidden"]
    assert stored_after(f"{PROVIDER}: Response contains error diagnostic:", lines).splitlines() == lines[:3]


def test_spaces_at_the_ends_of_lines_do_not_hide_the_date():
    [crash], [same] = (enrich(console("old-debug").replace(b"\n", end))["crashes"] for end in (b"\n", b" \n"))
    assert crash["seen_at"] == same["seen_at"]


@pytest.mark.parametrize("name", ["debug", "no-log", "json"])
def test_erasing_a_run_leaves_the_other_units_as_they_were(tmp_path, store, name):
    (log := tmp_path / "job.log").write_bytes(b"Run terragrunt\n" + console(name))
    tflogs("ingest", log, "--store", store)
    before = contents(store, without=["seq"])
    erased = pick(query(store, "select run_id from runs where outcome = 'crashed' or run_id like '%-1'"), "run_id")
    for run_id in erased:
        tflogs("prune", "--erase-run", run_id, "--store", store)
    tflogs("reprocess", "--store", store)
    assert b"makeslice" not in stored_bytes(store / "raw")
    expected = {table: [row for row in rows if row["run_id"] not in erased] for table, rows in before.items()}
    assert contents(store, without=["seq"]) == expected


def test_an_error_that_only_reads_like_a_hooks_keeps_its_cause():
    log = w.box("Task failed", 'Task "a" (command: sync) failed:\nconnection refused', "acme_box.a")
    assert pick(enrich(log)["errors"], "error_class") == ["network"]


def test_an_error_box_right_after_a_hooks_output_stays_whole():
    box = w.box("Task failed", "It said:\n\nError: access denied")
    assert pick(enrich(f"INFO[0000] Executing hook: a\nabc\n{box}")["errors"], "summary") == ["Task failed"]


@pytest.mark.parametrize("time", ["2026-01-02UTC03:04:05Z", "Friday"])
def test_an_error_in_one_units_configuration_fails_no_other_unit(time):
    error = ["Error: Unsupported attribute", "  on /live/bad/terragrunt.hcl line 1:", '   1: a = { b = "sunflower" }']
    objects = [{"level": "error", "working-dir": "bad", "msg": text} for text in error]
    applied = "Apply complete! Resources: 1 added, 0 changed, 0 destroyed.\n"
    objects.append({"level": "stdout", "working-dir": "net", "tf-path": "terraform", "msg": applied})
    log = "".join(json.dumps({"time": time, **one}) + "\n" for one in objects).encode()
    tables = enrich(log)
    assert (pick(tables["runs"], "stack", "outcome"), tables["errors"]) == ([("net", "ok")], [])
    assert b"sunflower" not in redact_bytes(log, Policy())


@pytest.mark.parametrize("command", ["tofu plan -var a=sunflower", "tofu plan -var a=b\n  sunflower"])
def test_a_report_is_a_repeat_however_many_lines_its_command_has(command):
    box = w.box("No room", address="acme_box.a").splitlines(keepends=True)
    log = "".join(f"03:04:05.123 STDERR tofu: {line}" for line in box)
    log += f'03:04:05.124 ERROR  error occurred:\n\n* Failed to execute "{command}" in ./db\n'
    log += "".join(f"  {line}" for line in box)
    stored = redact_bytes(log.encode(), Policy())
    assert (stored.count(b"No room"), b"sunflower" in stored) == (1, False)


@pytest.mark.parametrize("reset", ["", "\x1b[0m"])
def test_a_colour_after_the_last_line_of_a_try_does_not_join_the_next_try_to_it(reset):
    def output(level, text):
        return json.dumps({"time": "2026-01-02T03:04:05Z", "level": level, "tf-path": "tofu", "msg": text}) + "\n"

    def failed(version):
        return output("stderr", w.begin(version=version) + w.box(f"No room in {version}") + reset)

    planned = output("stdout", "Plan: 1 to add, 0 to change, 0 to destroy.\n")
    lines = redact_bytes((failed("1.9.7") + planned + failed("1.9.8")).encode(), Policy())
    assert lines.index(b"No room in 1.9.7") < lines.index(b"Plan: ") < lines.index(b"1.9.8")
