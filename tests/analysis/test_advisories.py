"""Which releases get an advisory, what it says, and which faults are incidents instead."""

import json
import shlex

import pytest

import tflogs as api
from harness.synthetic import write_loose
from tests.analysis.stories import HOUR, NEW, NEW_CORE, OLD, STORIES, TOFU, Fleet, weekly_releases
from tests.analysis.support import put, retries, runs_of
from tests.enrich.test_changes import apply_with, applying
from tests.support import pick, rows, tflogs
from tests.support import written as w
from tflogs.analysis.advisories import wording
from tflogs.analysis.advisories.assessment import Assessment
from tflogs.analysis.advisories.history import MAYBE_CHANGED
from tflogs.analysis.advisories.loading import load_histories
from tflogs.analysis.triage import Triage
from tflogs.enrich.fingerprints import fingerprint
from tflogs.store.delta import DeltaStore
from tflogs.store.query import Database, LooseTables, Period

ADVICE = ("provider", "provider_version", "symptom", "recommended_version")
FUTURE = 100 * 365  # a day
# One story of each kind that needs no stack label to be told from the others.
WITHOUT_STACKS = [
    "the_first_stack_crashes_and_goes_back",
    "a_crash_hides_under_many_plans",
    "every_apply_fails",
    "a_later_release_fixes_it",
    "one_job_is_retried_fifty_times",
    "a_stack_was_broken_before_it_upgraded",
    "a_faulty_stack_has_always_been_ahead",
    "a_slow_stack_has_always_been_ahead",
    "a_fixed_crash_comes_back",
    "an_outage_hits_both_versions",
    "a_shared_credential_expires_after_everyone_upgraded",
    "only_the_largest_stacks_have_upgraded",
]


@pytest.fixture
def assess(tmp_path):
    def of(*fleets):
        write_loose(tmp_path, [run for fleet in fleets for run in fleet.runs])
        return Assessment(LooseTables(tmp_path), Period(), Triage())

    return of


def told(name, **arguments):
    fleet = Fleet(1, **arguments)
    STORIES[name][0](fleet)
    return fleet


@pytest.mark.parametrize("name", STORIES)
def test_a_story_gets_its_advice(assess, name):
    assert set(pick(assess(told(name)).advisories, *ADVICE)) == STORIES[name][1]


@pytest.mark.parametrize("labels", [("repository",), ()], ids=["by repository", "by fleet"])
@pytest.mark.parametrize("refreshes", [False, True], ids=["alike", "known by their resources"])
@pytest.mark.parametrize("name", WITHOUT_STACKS)
def test_a_story_gets_its_advice_without_stack_labels(assess, name, labels, refreshes):
    assert set(pick(assess(told(name, labels=labels, refreshes=refreshes)).advisories, *ADVICE)) == STORIES[name][1]


@pytest.mark.parametrize("name", ["the_flaky_stacks_upgrade_first", "a_faulty_stack_joins_on_a_newer_version"])
def test_without_labels_resources_tell_a_faulty_stack_from_the_others(assess, name):
    assert assess(told(name, labels=(), refreshes=True)).advisories == []


def test_without_labels_a_version_that_one_stack_always_had_is_judged_once_it_spreads(assess):
    fleet = Fleet(1, labels=())
    fleet.past(40)
    fleet.spread(fleet.new_stacks("team-a", 1), NEW, (0, 56), apply=12, crash=8)
    fleet.spread(fleet.stacks, NEW, (40, 56), apply=60, crash=40)
    assert pick(assess(fleet).advisories, "provider_version") == [NEW]


def test_runs_that_failed_otherwise_do_not_make_a_second_error_look_late(assess):
    fleet = Fleet(1)
    fleet.past(44)
    fleet.spread(fleet.stacks[:4], NEW, (50, 52), error=24)
    fleet.spread(fleet.stacks[2:6], NEW, (52, 54), old_error=24)
    assert [set(row["fingerprints"]) for row in assess(fleet).advisories] == [{"inconsistent result", "bad range"}]


def test_a_headline_names_only_the_types_that_break_in_its_kind_of_work(assess):
    fleet = Fleet(1)
    fleet.past(44)
    fleet.spread(fleet.stacks[4:], OLD, (44, 56), plan=48, apply=48)
    fleet.spread(fleet.stacks[:4], NEW, (44, 56), old_crash=24, net_plan_crash=12, plan=24)
    [advisory] = assess(fleet).advisories
    assert (len(advisory["signatures"]), advisory["work"], advisory["resource_types"]) == (2, "change", ["acme_disk"])


def test_an_advisory_is_early_then_confirmed(assess):
    fleet = told("the_first_stack_crashes_and_stays")
    assert pick(assess(fleet).advisories, "confidence") == ["early"]
    assert assess(fleet).regressions() == []
    fleet.spread(fleet.stacks[1:6], NEW, (56, 59), crash=5)
    assert pick(assess(fleet).advisories, "confidence") == ["confirmed"]
    assert pick(assess(fleet).regressions(), "provider_version") == [NEW]


def test_a_fault_that_begins_with_a_weekly_release_stays_early_until_stacks_go_back_and_are_well(assess):
    fleet = Fleet(2)
    weekly_releases(fleet, 49, apply=2, error=2)
    assert pick(assess(fleet).advisories, "provider_version", "confidence") == [("1.7.0", "early")]
    fleet.spread(fleet.stacks[:4], "1.6.0", (56, 59), apply=12)
    fleet.spread(fleet.stacks[4:], "1.7.0", (56, 59), apply=6, error=6)
    assert pick(assess(fleet).advisories, "provider_version", "confidence") == [("1.7.0", "confirmed")]


@pytest.mark.parametrize("seed", [2, 4, 6])
def test_an_advisory_goes_once_the_stacks_are_well_on_the_release(assess, seed):
    fleet = Fleet(seed)
    STORIES["the_runners_are_slow_for_six_days_after_everyone_upgraded"][0](fleet)
    assert assess(fleet).advisories == []


def test_an_advisory_becomes_an_incident_when_the_old_version_is_hit_too(assess):
    fleet = told("two_stacks_crash_once_each")
    assert (len(assess(fleet).advisories), assess(fleet).incidents) == (1, [])
    fleet.spread(fleet.stacks[2:], OLD, (56, 56.5), crash=8)
    assert assess(fleet).advisories == []
    assert pick(assess(fleet).incidents, "versions", "affected_runs", "ongoing") == [([OLD, NEW], 10, True)]


@pytest.mark.parametrize("seed", [2, 4, 6])
def test_plans_that_are_fast_again_clear_the_applies_that_were_slow_with_them(assess, seed):
    fleet = Fleet(seed)
    fleet.past(35)
    fleet.spread(fleet.stacks, NEW, (35, 41), plan=72, apply=24, slower=3)
    fleet.spread(fleet.stacks, NEW, (41, 56), plan=48)
    assert assess(fleet).advisories == []


def test_an_error_counts_with_and_without_its_detail(assess):
    fleet = Fleet(1)
    fleet.past()
    fleet.spread(fleet.stacks, NEW, (40, 56), apply=24, request_timed_out=16, request_failed=8)
    found = pick(assess(fleet).advisories, "affected_runs", "fingerprints", "message")
    assert found == [(24, ["request failed: timed out", "request failed"], "request failed")]


@pytest.mark.parametrize("address", ["data.acme_image.a", 'module.m["data.x"].ephemeral.acme_image.a'])
def test_any_good_apply_shows_that_a_data_source_works_again(assess, address):
    fleet = Fleet(1)
    fleet.past(50)
    fleet.retry(fleet.stacks[0], NEW, "error", 50.5, 4)
    for run in fleet.runs[-4:]:
        run.resources = {address: 1}
    assert pick(assess(fleet).advisories, "resource_types") == [["acme_image"]]
    fleet.run(fleet.stacks[0], NEW, "apply", 51)
    assert assess(fleet).advisories == []


def test_two_outages_a_day_apart_are_two_incidents(assess):
    fleet = Fleet(1)
    fleet.spread(fleet.stacks, OLD, (0, 50), apply=3000)
    fleet.spread(fleet.stacks, OLD, (50, 50 + HOUR), denied=30)
    fleet.spread(fleet.stacks, OLD, (50.1, 50.8), apply=240)
    fleet.spread(fleet.stacks, OLD, (50.9, 50.9 + HOUR), denied=24)
    assert pick(assess(fleet).incidents, "affected_runs", "ongoing") == [(24, True), (30, False)]


def test_only_the_users_of_the_type_who_have_yet_to_upgrade_are_exposed(assess):
    fleet = Fleet(1)
    hit, waiting, others = fleet.stacks[:2], fleet.stacks[2:5], fleet.stacks[5:]
    fleet.spread(hit + waiting, OLD, (0, 55), apply=100)
    fleet.spread(others, OLD, (0, 55), disk_apply=100)
    fleet.spread(hit, NEW, (55, 56), crash=2)
    [row] = assess(fleet).advisories
    assert (sorted(row["stacks"]), sorted(row["exposed_stacks"])) == tuple(
        sorted(map(" ".join, stacks)) for stacks in (hit, waiting)
    )
    counts = ("resource_types", "affected_runs", "runs", "baseline_affected_runs", "baseline_runs")
    assert pick([row], *counts) == [(["acme_box"], 2, 2, 0, 40)]


def test_a_stack_that_has_only_planned_with_the_release_is_still_exposed(assess):
    fleet = told("two_stacks_crash_once_each")
    fleet.spread(fleet.stacks, NEW, (56, 57), plan=12)
    fleet.run(fleet.stacks[2], NEW, "no_change", 57)
    [row] = assess(fleet).advisories
    assert sorted(row["exposed_stacks"]) == sorted(map(" ".join, fleet.stacks[3:]))


@pytest.mark.parametrize(
    ("days", "last_runs", "is_exposed"),
    [
        pytest.param(range(36), [], False, id="daily runs that stopped"),
        pytest.param(range(46), [], True, id="daily runs that paused for ten days"),
        pytest.param(range(0, 36, 8), [], True, id="seldom run"),
        pytest.param(range(10), [], True, id="set up and left alone"),
        pytest.param([-50, -40], [], False, id="no run in 90 days"),
        pytest.param(range(54), ["destroy"], False, id="destroyed"),
        pytest.param(range(54), ["destroy", "plan"], True, id="destroyed in part"),
        pytest.param(range(54), ["targeted_destroy"], True, id="destroyed with -target"),
        pytest.param(range(54), ["apply_destroy"], False, id="destroyed by apply"),
        pytest.param(range(54), ["plan_destroy", "saved_destroy"], False, id="destroyed by a saved plan"),
        pytest.param(range(54), ["plan", "saved_destroy"], True, id="destroyed by a saved plan with -target"),
        pytest.param(range(54), ["plan_destroy"], True, id="its destruction is only planned"),
        pytest.param(range(54), ["plan_destroy", "apply"], True, id="that plan is given up"),
        pytest.param(range(54), ["failed_destroy"], True, id="not quite destroyed"),
    ],
)
def test_a_stack_that_is_gone_is_not_exposed(assess, days, last_runs, is_exposed):
    fleet, stack = told("two_stacks_crash_once_each"), ("team-a", "old-name")
    fleet.seconds[stack] = 60
    for day in days:
        fleet.run(stack, OLD, "apply", day)
    for number, kind in enumerate(last_runs):
        fleet.run(stack, OLD, kind, 54 + number * HOUR)
    [row] = assess(fleet).advisories
    assert set(row["exposed_stacks"]) == set(map(" ".join, fleet.stacks[2:] + [stack] * is_exposed))


def test_a_run_that_is_dated_in_the_future_ends_no_stack_and_no_incident(assess):
    fleet, outage = told("two_stacks_crash_once_each"), told("an_outage_hits_both_versions", provider="dns")
    fleet.run(fleet.stacks[0], OLD, "plan", FUTURE)
    assessment = assess(fleet, outage)
    assert set(assessment.advisories[0]["exposed_stacks"]) == set(map(" ".join, fleet.stacks[2:]))
    assert pick(assessment.incidents, "ongoing") == [True]


def test_a_run_that_is_dated_in_the_future_is_not_the_latest_of_its_stack(assess):
    fleet = told("two_stacks_crash_once_each")
    upgraded, destroyed, *waiting = fleet.stacks[2:]
    fleet.run(upgraded, NEW, "no_change", 56)
    fleet.run(destroyed, OLD, "destroy", 56)
    fleet.spread([upgraded, destroyed], OLD, (FUTURE, FUTURE), apply=2)
    assert set(assess(fleet).advisories[0]["exposed_stacks"]) == set(map(" ".join, waiting))


def test_a_failure_that_is_dated_in_the_future_keeps_no_incident_going(assess):
    fleet = told("an_outage_hits_both_versions")
    fleet.run(fleet.stacks[0], OLD, "crash", FUTURE)
    fleet.run(fleet.stacks[0], OLD, "plan", 60)
    assert pick(assess(fleet).incidents, "ongoing") == [False]


def test_a_run_that_is_dated_in_the_future_makes_no_move(assess):
    fleet = told("a_drift_job_on_the_other_tool_always_fails")
    fleet.spread(fleet.stacks[:1], OLD, (0, 56), plan=20)
    fleet.run(fleet.stacks[0], OLD, "plan_error", FUTURE, **TOFU)
    assert assess(fleet).advisories == []


def test_a_destroy_ends_no_repository(assess):
    fleet = told("only_the_users_of_one_type_crash", labels=("repository",))
    stack = ("team-z", "preview")
    fleet.seconds[stack] = 60
    fleet.run(stack, OLD, "destroy", 55)
    assert pick(assess(fleet).advisories, "exposed_repositories") == [["team-z"]]


def test_a_stack_that_has_moved_to_the_other_tool_is_not_exposed(assess):
    fleet = told("the_core_crashes_and_came_with_a_provider")
    *waiting, moved = fleet.stacks[8:]
    fleet.run(moved, OLD, "apply", 50, **TOFU)
    fleet.run(waiting[0], OLD, "plan", 50, **TOFU)
    fleet.spread(waiting, OLD, (46, 49), plan=3)
    [row] = assess(fleet).advisories
    assert set(row["exposed_stacks"]) == set(map(" ".join, waiting))


def test_another_providers_work_on_the_same_type_proves_no_fix(assess):
    other = told("a_later_release_fixes_it", provider="cloud-beta")
    found = assess(told("a_later_release_has_changed_only_other_types"), other).advisories
    assert dict(pick(found, "provider", "recommended_version")) == {"cloud": OLD, "cloud-beta": "1.2.0"}


def test_releases_that_always_came_together_share_an_early_slowdown_advisory(assess):
    fleet = Fleet(1)
    fleet.past()
    fleet.spread(fleet.stacks, NEW, (40, 56), plan=96, slower=3, core=NEW_CORE)
    assert sorted(pick(assess(fleet).advisories, "provider", "confidence", "upgraded_with")) == [
        ("cloud", "early", ["terraform 1.10.0"]),
        ("terraform", "early", ["corp/cloud 1.1.0"]),
    ]


def test_a_move_and_a_provider_that_always_came_together_share_an_early_slowdown_advisory(assess):
    fleet = Fleet(1)
    fleet.past()
    fleet.spread(fleet.stacks, NEW, (40, 56), plan=96, slower=3, **TOFU)
    assert sorted(pick(assess(fleet).advisories, "provider", "confidence", "upgraded_with")) == [
        ("cloud", "early", ["opentofu 1.8.0"]),
        ("opentofu", "early", ["corp/cloud 1.1.0"]),
    ]


def test_the_tool_that_stacks_moved_from_is_a_baseline_and_no_release_of_the_new_one(assess):
    assessment = assess(told("the_core_crashes_after_a_move"))
    [row] = assessment.advisories
    assert (wording.advice(row), row["exposed_stacks"]) == ("Avoid opentofu 1.8.0; stay with terraform.", [])
    assert wording.comparison(row).endswith("(0.0%) with terraform.")
    assert assessment.releases == 3
    [row] = assess(told("a_release_of_the_new_tool_is_bad")).advisories
    assert wording.comparison(row).endswith("(0.0%) with terraform and 1.8.0.")


@pytest.mark.parametrize("labels", [("repository",), ()], ids=["by repository", "by fleet"])
@pytest.mark.parametrize("first_day", [1, 30])
def test_without_stack_labels_tools_that_run_side_by_side_are_no_move(assess, labels, first_day):
    fleet = Fleet(1, labels)
    on_terraform, on_opentofu = fleet.new_stacks("mono", 8), fleet.new_stacks("mono", 4)
    fleet.spread(on_terraform, OLD, (0, 56), apply=300)
    fleet.spread(on_opentofu, OLD, (first_day, 56), apply=100, error=40, **TOFU)
    assert assess(fleet).advisories == []
    assert pick(assess(told("the_core_crashes_after_a_move", labels=labels)).advisories, "provider") == ["opentofu"]


def test_without_stack_labels_a_move_is_found_while_other_stacks_stay(assess):
    found = assess(told("a_move_to_terraform_makes_an_unchanged_provider_fail", labels=())).advisories
    assert pick(found, "provider") == ["terraform"]


def test_a_provider_that_only_a_drift_job_uses_is_compared_with_its_own_past(assess):
    fleet, drift = Fleet(1), Fleet(1, provider="audit")
    fleet.past(56)
    drift.spread(drift.stacks[:4], OLD, (0, 40), plan=160, **TOFU)
    drift.spread(drift.stacks[:4], NEW, (40, 56), plan_crash=64, **TOFU)
    assert pick(assess(fleet, drift).advisories, *ADVICE) == [("audit", NEW, "crash", OLD)]


def test_an_incident_of_one_tool_counts_no_run_of_the_other(assess):
    fleet = told("a_move_ends_an_old_crash")
    fleet.spread(fleet.stacks, OLD, (20, 20.5), core_crash=24)
    assert pick(assess(fleet).incidents, "provider", "versions") == [("terraform", ["1.9.8"])]


@pytest.fixture(scope="module")
def troubled(tmp_path_factory):
    """A store with an early crash advisory for `cloud`, and an incident of `dns`."""
    fleets = told("the_first_stack_crashes_and_goes_back"), told("an_outage_hits_both_versions", provider="dns")
    return put(tmp_path_factory.mktemp("troubled") / "store", [run for fleet in fleets for run in fleet.runs])


def test_the_command_says_what_breaks_and_what_to_pin(troubled):
    advisory, incident = tflogs("advisories", "--store", troubled).stdout.split("\n\n")
    assert advisory.splitlines()[:4] == [
        "Early: corp/cloud 1.1.0 crashes when it changes acme_box.",
        "  Pin corp/cloud to 1.0.0.",
        "  It crashed this way in 3 of 3 runs that changed resources (100.0%), against 0 of 17 (0.0%) with 1.0.0.",
        "  Message: panic in create",
    ]
    suggested = shlex.split(advisory.partition("Latest run: tflogs ")[2].splitlines()[0])
    assert "panic in create" in tflogs(*suggested).stdout
    assert incident.startswith("Incident: A crash is hitting corp/dns 1.0.0, 1.1.0 in 30 of ")
    assert "a pin will not help" in incident
    assert tflogs("advisories", "--store", troubled, "--until", "2026-04-01").stdout.startswith("No advisory among")


def test_the_command_and_the_api_give_the_same_rows(troubled):
    store = api.Store(troubled)
    for frame, flags in ((store.advisories(), []), (store.incidents(), ["--incidents"])):
        [row] = rows("advisories", *flags, "--store", troubled)
        assert list(frame.columns) == list(row)
        assert (frame["last_run_id"].tolist(), frame["runs"].tolist()) == ([row["last_run_id"]], [row["runs"]])


def test_a_provider_narrows_the_list_and_not_the_evidence(troubled):
    [everything] = rows("advisories", "--store", troubled)
    assert rows("advisories", "--store", troubled, "--provider", "dns") == []
    assert api.Store(troubled).incidents(provider="cloud").empty
    for repository in (everything["repositories"][0], everything["exposed_repositories"][-1]):
        assert rows("advisories", "--store", troubled, "--repository", repository) == [everything]
    assert api.Store(troubled).advisories(repository="another").empty


@pytest.mark.parametrize("output", [[], ["--format", "json"], ["--renovate"]])
def test_each_output_warns_that_since_cuts_the_baseline_off(troubled, output):
    assert "no baseline" in tflogs("advisories", "--store", troubled, "--since", "2026-04-25", *output).stderr


def test_a_public_url_adds_links(troubled):
    text = tflogs("advisories", "--store", troubled, "--public-url", "https://tflogs.example.com").stdout
    assert "  https://tflogs.example.com/providers/corp/cloud#v1.1.0\n" in text
    assert "  https://tflogs.example.com/crashes/v1:dns:index:create\n" in text


def test_a_muted_advisory_is_listed_and_holds_no_release_back(troubled):
    arguments = ("advisories", "--store", troubled, "--mute", "cloud@1.1.0")
    assert pick(rows(*arguments), "muted") == [True]
    assert json.loads(tflogs(*arguments, "--renovate").stdout)["packageRules"] == []


def test_an_error_is_muted_and_given_a_ticket_by_its_fingerprint(store):
    key, runs = fingerprint("inconsistent result"), told("every_apply_fails").runs
    for run in runs:
        run.error = run.error and key
    known = ("--mute", key, "--ticket", f"{key}=https://tickets.example/7")
    found = rows("advisories", "--store", put(store, runs), *known)
    assert pick(found, "muted", "tickets") == [(True, ["https://tickets.example/7"])]


@pytest.mark.parametrize(("crashes", "confidence"), [(4, "early"), (10, "confirmed")])
def test_without_labels_a_few_daily_retries_confirm_nothing(store, crashes, confidence):
    put(store, [*runs_of("1.0.0", 500, keys=()), *retries("2.0.0", crashes, keys=(), minutes=1440)])
    assert pick(rows("advisories", "--store", store), "provider_version", "confidence") == [("2.0.0", confidence)]


def test_one_repository_among_many_confirms_nothing_even_without_stack_labels(store):
    only = ("repository",)
    crashes = retries("2.0.0", 4, keys=only, minutes=600)
    put(store, [*runs_of("1.0.0", 500, keys=only), *crashes])
    assert pick(rows("advisories", "--store", store), "provider_version", "confidence") == [("2.0.0", "early")]


def test_what_a_test_applies_is_not_taken_for_a_read(store):
    log = apply_with("acme", records=applying("acme_box.a", "Create")).replace(w.begin(), w.begin("test"))
    tflogs("ingest", "-", "--store", store, stdin=f"{log}Success! 1 passed, 0 failed.\n".encode())
    provider, _core = load_histories(Database(DeltaStore(store)), Period())
    assert provider.changed.tolist() == [MAYBE_CHANGED]


def test_a_release_that_spares_the_stacks_which_took_it_alone_is_not_confirmed(assess):
    fleet = Fleet(1)
    fleet.past()
    fleet.spread(fleet.stacks[:6], NEW, (40, 56), apply=60, error=60, core=NEW_CORE)
    fleet.spread(fleet.stacks[6:], NEW, (40, 56), apply=120)
    assert pick(assess(fleet).advisories, "provider", "confidence", "upgraded_with") == [
        ("cloud", "early", [f"terraform {NEW_CORE}"])
    ]


def test_an_error_that_another_provider_causes_is_no_incident_and_exposes_the_users_of_its_type(assess):
    assessment = assess(told("one_provider_makes_another_fail"))
    assert (assessment.incidents, len(assessment.advisories[0]["exposed_stacks"])) == ([], 6)


def test_a_release_that_crashes_only_in_new_stacks_is_not_cleared(assess):
    versions = assess(told("the_next_release_has_another_crash_and_runs_only_in_new_stacks")).versions()
    assert pick(versions, "verdict") == ["no baseline", "regression", "no baseline"]


def test_builds_of_one_version_are_in_the_order_of_their_numbers(assess):
    fleet = Fleet(1)
    fleet.past(version="2.0.0+build.9")
    fleet.spread(fleet.stacks, "2.0.0+build.10", (40, 56), apply=30, crash=30)
    assert pick(assess(fleet).advisories, *ADVICE) == [("cloud", "2.0.0+build.10", "crash", "2.0.0+build.9")]
