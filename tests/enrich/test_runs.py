"""Where runs begin, how they end, and which of them enter a rate."""

import pytest

from tests.support import RECEIVED_AT, enrich, example, pick
from tests.support import written as w
from tflogs.agent.run.log_summary import LogSummary

HEALTHY = w.begin() + w.walk("Validate") + w.walk() + w.started() + w.exited()
NOTICE = "2026/03/02 11:00:00 [WARN] Log levels other than TRACE are currently unreliable\n  Use TF_LOG=TRACE\n"
OLD_START = "2026/03/02 11:00:00 [INFO] Terraform version: 0.12.31  \n"


def at_level(log, *levels):
    return b"".join(line for line in log.splitlines(keepends=True) if line[25:].startswith(levels))


def test_records_above_the_first_version_line_are_a_run_and_notices_are_not():
    tables = enrich(w.exited() + NOTICE + OLD_START + NOTICE + w.record("a") + NOTICE + OLD_START)
    assert pick(tables["runs"], "first_line", "tool_version") == [(1, None), (2, "0.12.31"), (8, "0.12.31")]
    assert pick(tables["events"], "run_id") == ["s-1", *["s-2"] * 4, "s-3", "s-3"]


@pytest.mark.parametrize(
    ("log", "outcome"),
    [
        (HEALTHY, "ok"),
        (w.begin() + w.walk() + w.started(), "incomplete"),
        (w.begin() + w.walk("Plan") + w.started() + w.exited() + "Plan: 1 to add, 0 to change\n", "incomplete"),
        (w.begin("plan") + "Plan: 1 to add, 0 to change\n" + w.box("Instance cannot be destroyed"), "failed"),
        (HEALTHY + "Apply complete! Resources: 1 added\nError: a later step failed\n", "ok"),
        (w.begin("plan") + "Error: Terraform exited with code 2.\n", "ok"),
        (HEALTHY + w.relayed("dump:")[:-1] + "\nError: retried: timestamp=2026-03-02T10:00:00.000Z\n", "ok"),
        (w.box("a") + "Interrupt received.\n", "interrupted"),
        (w.begin("test") + "Success! 2 passed, 0 failed.\n", "ok"),
        (w.begin("test") + "Failure! 1 passed, 1 failed.\n", "failed"),
    ],
)
def test_outcome(log, outcome):
    assert pick(enrich(log)["runs"], "outcome") == [outcome]


@pytest.mark.parametrize(
    ("levels", "reason"),
    [((b"[DEBUG", b"[INFO", b"[ERROR"), None), ((b"[INFO", b"[ERROR"), None), ((b"[ERROR",), "no_run_start")],
)
def test_a_crash_counts_only_at_a_level_that_shows_healthy_runs(levels, reason):
    tables = enrich(at_level(example("crashed-random-3.1.0"), *levels))
    assert pick(tables["runs"], "uncounted_reason") == [reason]
    assert pick(tables["provider_runs"], "provider_version", "crashed", "counted") == [("3.1.0", 1, reason is None)]


def test_a_healthy_run_does_not_count_at_a_level_that_would_hide_its_crash():
    launch = w.record("provider: configuring client automatic mTLS", "INFO")
    tables = enrich(w.begin(version="1.3.9") + launch + w.relayed("configuring server automatic mTLS"))
    assert pick(tables["runs"], "uncounted_reason") == ["log_level"]
    assert pick(tables["provider_runs"], "counted") == [False]


@pytest.mark.parametrize("level", ["off", "warn", "5"])
def test_a_healthy_run_whose_providers_log_nothing_is_outside_the_coverage(level):
    log = w.begin() + w.record(f"created provider logger: level={level}") + w.walk()
    assert pick(enrich(log)["runs"], "outcome", "uncounted_reason") == [("ok", "log_level")]
    assert pick(enrich(w.begin() + w.walk())["runs"], "uncounted_reason") == [None]


def test_a_crash_log_does_not_count():
    log = example("crashed-terraform-0.12")
    assert pick(enrich(log, path="infra/crash.log")["runs"], "uncounted_reason") == ["crash_log"]
    assert pick(enrich(log, path="infra/job.log")["runs"], "uncounted_reason") == [None]


def test_a_crash_of_an_unknown_provider_clears_no_provider():
    tables = enrich(w.begin() + w.walk() + w.started() + w.started(42, name="other") + w.lost())
    assert pick(tables["crashes"], "component", "provider") == [("provider", None)]
    assert pick(tables["provider_runs"], "counted") == [False, False]


@pytest.mark.parametrize("lag", [0, 5, 40, 100])
def test_interleaved_processes_are_flagged_and_not_counted(lag):
    first, second = (example(name).splitlines(keepends=True) for name in ("ok-random-3.6.3-1", "crashed-random-3.1.0"))
    mixed = [line for pair in zip(first[lag:], second, strict=False) for line in pair]
    tables = enrich(b"".join(first[:lag] + mixed + first[lag + len(second) :] + second[len(first) - lag :]))
    assert set(pick(tables["runs"], "uncounted_reason")) == {"interleaved"}
    assert set(pick(tables["provider_runs"], "counted")) == {False}


def test_of_a_killed_run_and_its_retry_only_the_retry_counts():
    tables = enrich(w.begin() + w.walk() + w.started() + HEALTHY)
    assert pick(tables["runs"], "outcome", "uncounted_reason") == [("incomplete", "no_run_end"), ("ok", None)]


def test_zoneless_times_take_the_zone_of_their_own_run():
    zoned = "2026-03-02T11:00:01.000{} [DEBUG] plugin: plugin exited\n"
    tables = enrich(OLD_START + zoned.format("+0530") + OLD_START + zoned.format("-0800") + OLD_START)
    assert [run["started_at"] and f"{run['started_at']:%H:%M}" for run in tables["runs"]] == ["05:30", "19:00", None]
    assert f"{tables['runs'][2]['seen_at']:%F %H:%M}" == "2026-03-02 11:00"


@pytest.mark.parametrize(
    "log", [w.box("No room"), "0000-01-01T00:00:00.000Z [INFO] a\n9999-13-40T00:00:00.000Z [INFO] b"]
)
def test_without_a_real_time_rows_are_seen_when_received(log):
    tables = enrich(log)
    assert {row["seen_at"].timestamp() * 1e6 for rows in tables.values() for row in rows} == {RECEIVED_AT}
    assert set(pick(tables["events"], "time")) == {None}


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        (w.path_of("google-beta", "3.0.1-rc9"), ("google-beta", "3.0.1-rc9", "registry.terraform.io/corp/google-beta")),
        (r"C:\My Code\.terraform\plugins\windows_amd64\terraform-provider-a_v1.0.0_x4.exe", ("a", "1.0.0", None)),
        ("x/example.com/Corp/a/2.0.0/linux_amd64/terraform-provider-a", ("a", "2.0.0", "example.com/corp/a")),
        ("/go/bin/terraform-provider-a", ("a", None, None)),
    ],
)
def test_provider_comes_from_its_path(path, expected):
    log = w.record(f"plugin: plugin process exited: path={path} pid=7")
    assert pick(enrich(log)["provider_runs"], "provider", "provider_version", "provider_source") == [expected]


def test_a_release_is_one_row_of_a_run_however_its_address_is_shown():
    crash = w.started(42) + w.relayed(w.trace()) + w.exited(42, "exit status 2")
    bare = (w.started(43) + w.exited(43)).replace(w.path_of(), "/bin/" + w.path_of().rpartition("/")[2])
    log = w.begin() + bare + w.started() + w.exited() + crash.replace("registry.terraform.io", "mirror.example")
    assert pick(enrich(log)["provider_runs"], "provider_source", "crashed") == [("registry.terraform.io/corp/acme", 1)]
    other = w.started(44, namespace="other") + w.exited(44, namespace="other")
    assert pick(enrich(log.replace(bare, other))["provider_runs"], "crashed") == [0, 1]


@pytest.mark.parametrize(
    ("logged", "version"),
    [
        ("1.11.0 rc1", "1.11.0-rc1"),
        ("1.12.0 alpha20250213", "1.12.0-alpha20250213"),
        ("1.9.0 dev", "1.9.0-dev"),
        ("0.12.0 beta1 ac4fff416318bf09", "0.12.0-beta1"),
        ("1.11.0 ", "1.11.0"),
        ("0.11.11  de4fff416318bf09", "0.11.11"),
        ("0.11.10 be850e9a55d33c43", "0.11.10"),
    ],
)
def test_a_pre_release_of_the_core_is_not_its_final_release(logged, version):
    log, summary = w.begin(version=logged), LogSummary()
    summary.feed(log.encode())
    assert pick(enrich(log)["runs"], "tool_version") == [release.version for release in summary.releases] == [version]


@pytest.mark.parametrize(
    ("words", "destroys"),
    [
        ("destroy -auto-approve", True),
        ("apply -destroy", True),
        ("destroy -target=acme_box.a", False),
        ("apply -destroy -exclude acme_box.a", False),
        ("destroy -target-file=targets", False),
        ("plan -destroy -out=plan", True),
        ("plan -destroy -target=acme_box.a", False),
        ("apply -destroy=false", False),
    ],
)
def test_only_a_whole_destroy_ends_a_stack(words, destroys):
    assert pick(enrich(w.begin('", "'.join(words.split())))["runs"], "destroys_stack") == [destroys]
