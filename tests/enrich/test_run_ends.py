"""A run enters a rate only if its log reaches its end."""

import pytest

from tests.support import enrich, example, pick
from tests.support import written as w
from tflogs.enrich import console, result
from tflogs.enrich.handlers import processes
from tflogs.wire.protocol import Process

APPLYING = w.begin() + w.walk() + w.started()
HEALTHY = APPLYING + w.exited()


def reasons(log, **options):
    return pick(enrich(log, **options)["runs"], "uncounted_reason")


@pytest.mark.parametrize("name", ["crashed-random-3.7.2", "crashed-provider-killed"])
def test_no_cut_of_a_crashed_run_counts_as_a_run_without_a_crash(name):
    lines = example(name).splitlines(keepends=True)
    for count in range(1, len(lines) + 1):
        rows = enrich(b"".join(lines[:count]))["provider_runs"]
        assert any(pick(rows, "crashed")) or not any(pick(rows, "counted")), count
    assert all(pick(rows, "counted"))


def test_a_query_ends_with_its_plan_walk():
    log = w.begin("query") + w.walk("Validate") + w.started() + w.exited()
    assert reasons(log) == ["no_run_end"]
    runs = enrich(log + w.walk("Plan") + w.started(42) + w.exited(42))["runs"]
    assert pick(runs, "outcome", "uncounted_reason") == [("ok", None)]


def test_an_apply_is_not_over_until_the_providers_of_its_graph_have_run():
    needs = w.record(
        'ProviderTransformer: "acme_box.a" (*terraform.NodeApplyableResourceInstance) '
        'needs provider["registry.terraform.io/corp/acme"]'
    )
    planned = w.begin() + w.walk("Plan") + w.started() + w.exited()
    assert reasons(planned + w.walk()) == [None]  # no changes, so no plugin
    assert reasons(planned + needs + w.walk()) == ["no_run_end"]
    assert reasons(planned + needs + w.walk() + w.started(42) + w.exited(42)) == [None]


@pytest.mark.parametrize("spared", ["data.other_file.a", "other_box.not_targeted"])
def test_a_destroy_is_over_without_a_provider_that_only_its_plan_needs(spared):
    needs = w.record(
        f'ProviderTransformer: "{spared} (destroy)" (*terraform.NodePlanDestroyableResourceInstance) '
        'needs provider["registry.terraform.io/corp/other"]'
    )
    planned = w.begin("destroy") + needs + w.walk("PlanDestroy") + w.started() + w.exited()
    assert reasons(planned + w.walk("Destroy") + w.started(42) + w.exited(42)) == [None]


@pytest.mark.parametrize(
    ("middle", "outcome"),
    [(w.walk("Plan"), "ok"), ("", "failed"), (w.record("Graph validation failed. Graph:", "ERROR"), "failed")],
)
def test_a_plan_that_ends_without_its_walk_has_failed(middle, outcome):
    end = "" if "ERROR" in middle else w.record("backend/local: plan operation completed", "INFO")
    runs = enrich(w.begin("plan") + w.walk("Validate") + w.started() + w.exited() + middle + end)["runs"]
    assert pick(runs, "outcome", "uncounted_reason") == [(outcome, None)]


def test_a_plan_that_was_killed_after_its_providers_had_exited_is_not_over():
    begun = w.begin("plan") + w.record("backend/local: plan calling Plan", "INFO")
    walked = begun + w.walk("Plan") + w.started() + w.exited()
    assert reasons(walked) == ["no_run_end"]
    assert reasons(walked + w.record("backend/local: plan operation completed", "INFO")) == [None]


@pytest.mark.parametrize("after", ["", w.begin("init")])
@pytest.mark.parametrize(
    ("command", "crash"),
    [
        ("validate", w.exited(error="signal: killed") + w.lost()),
        ("import", w.exited(error="signal: killed") + w.lost()),
        ("test", w.record('vertex "acme_box.a" panicked', "ERROR")),
    ],
)
def test_without_a_last_record_a_crash_counts_only_where_a_healthy_run_would(command, crash, after):
    begun = w.begin(command) + w.started()
    assert enrich(begun + crash + after)["runs"][0]["outcome"] == "crashed"
    assert reasons(begun + crash + after)[0] == reasons(begun + w.exited() + after)[0]


def test_a_plan_is_not_over_before_its_plugins_start():
    assert reasons(w.begin("plan") + w.walk("Validate") + w.started() + w.exited() + w.walk("Plan")) == ["no_run_end"]


@pytest.mark.parametrize(
    "last", [w.relayed(w.trace()), w.record('vertex "acme_box.a" error: No room'), "Interrupt received.\n"]
)
def test_what_a_cut_log_has_shown_so_far_does_not_make_it_count(last):
    assert reasons(APPLYING + last) == ["no_run_end"]


def test_a_command_with_no_last_record_has_ended_once_another_begins():
    assert reasons(w.begin("init") + w.begin("init")) == [None, "no_run_end"]


def test_a_wrapped_run_counts_only_once_its_last_chunk_has_come():
    running = Process("terraform", "apply")
    assert reasons(HEALTHY, process=running, is_whole=False) == ["no_run_end"]
    assert reasons(HEALTHY * 2, process=Process(), is_whole=False) == [None, "no_run_end"]
    assert reasons(HEALTHY, process=running) == [None]
    assert reasons(APPLYING, process=running) == ["no_run_end"]
    assert reasons(APPLYING, process=Process("terraform", "apply", exit_code=1), is_whole=False) == [None]


def fail(*_arguments):
    raise ValueError("text of the log")


@pytest.mark.parametrize(
    ("module", "name"), [(processes, "_process_fields"), (console, "read_error"), (result, "find_crashes")]
)
def test_a_rule_that_raises_costs_only_its_runs_place_in_the_rates(module, name, monkeypatch, caplog):
    log = HEALTHY + w.box("No room")
    events = pick(enrich(log)["events"], "message")
    monkeypatch.setattr(module, name, fail)
    tables = enrich(log)
    assert pick(tables["events"], "message") == events
    assert pick(tables["runs"], "outcome", "uncounted_reason") == [("failed", "rule_error")]
    assert "text of the log" not in caplog.text


@pytest.mark.parametrize(
    ("before", "tool", "is_the_last_runs"),
    [
        (w.begin("version"), "terraform", True),
        (w.begin("-version") + w.begin("init") + w.begin("workspace"), "terraform", True),
        (w.begin("version"), None, False),
        (HEALTHY + w.begin("version"), "terraform", False),
        (w.begin("import") + w.record('vertex "acme_box.a" error: no room', "ERROR"), "terraform", False),
    ],
    ids=["version", "several commands", "any other script", "a second try", "a failure that may be on stderr"],
)
def test_a_wrappers_status_and_stderr_are_those_of_the_command_that_it_was_given(before, tool, is_the_last_runs):
    tables = enrich(before + HEALTHY, process=Process(tool, "apply", exit_code=1), stderr=w.box("Denied"))
    *earlier, last = pick(tables["runs"], "exit_code", "outcome")
    assert {exit_code for exit_code, _outcome in earlier} == {None}
    assert last == ((1, "failed") if is_the_last_runs else (None, "ok"))
    assert ("Denied" in pick(tables["errors"], "summary")) == is_the_last_runs


@pytest.mark.parametrize(
    ("version", "check", "outcome"),
    [
        ("1.9.8", "", "failed"),
        ("1.9.8", "building apply graph to check for errors", "ok"),
        ("1.9.8", "no planned changes, skipping apply graph check", "ok"),
        ("1.2.9", "", "ok"),
        ("2.0.0", "", "ok"),
    ],
)
def test_a_plan_that_ends_without_its_check_has_failed(version, check, outcome):
    """That is all that the log shows of an error such as "Moved object still exists"."""
    log = w.begin("plan", version=version) + w.record("Building and walking plan graph for NormalMode") + w.walk("Plan")
    log += w.started() + w.exited() + w.record(check) + w.record("backend/local: plan operation completed", "INFO")
    assert pick(enrich(log)["runs"], "outcome") == [outcome]
