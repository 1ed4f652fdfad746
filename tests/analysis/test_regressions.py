"""Which versions are findings, and what is said about them."""

import subprocess
import sys

import pytest
from scipy.stats import binomtest

import tflogs as api
from harness.synthetic import Run, write_loose
from tests.analysis.support import BOTH, MONDAY, NEW_BUG, put, regressed, retries, runs_of
from tests.support import pick, rows, tflogs
from tflogs.analysis.advisories.assessment import Assessment
from tflogs.analysis.crashes import latest_run
from tflogs.analysis.triage import Triage
from tflogs.store.delta import DeltaStore
from tflogs.store.query import Database, LooseTables, Period
from tflogs.store.signatures import DOCUMENT, Renames
from tflogs.store.state import StateDocument

LABELS = pytest.mark.parametrize("keys", [BOTH, ("repository",), ("stack",), ()])


@pytest.fixture
def evidence(tmp_path):
    def gather(*runs):
        write_loose(tmp_path, [run for some in runs for run in some])
        return Assessment(LooseTables(tmp_path), Period(), Triage())

    return gather


@pytest.fixture
def findings(evidence):
    def find(*runs):
        found = evidence(*runs).regressions()
        return pick(found, "provider_version", "baseline_version", "recommended_version")

    return find


def test_a_finding_has_its_evidence(fleet):
    [finding] = rows("regressions", "--store", fleet)
    assert pick([finding], "provider", "provider_version", "baseline_version", "recommended_version") == [
        ("dns", "2.10.0", "2.9.0", "2.9.0")
    ]
    assert pick([finding], "runs", "crashed_runs", "rate", "baseline_runs", "baseline_rate") == [
        (200, 30, 0.15, 220, 2 / 220)
    ]
    assert finding["new_signatures"] == [NEW_BUG]
    hit = """select distinct repository from runs join provider_runs using (run_id)
        where provider_version = '2.10.0' and crashed = 1 and counted"""
    assert sorted(finding["repositories"]) == sorted(pick(rows("sql", hit, "--store", fleet), "repository"))
    assert finding["p_value"] < finding["q_value"] < 0.001
    assert api.Store(fleet).regressions()["recommended_version"].tolist() == ["2.9.0"]


def test_the_text_names_stuck_pipelines_and_thin_versions_apart(fleet):
    text = tflogs("regressions", "--store", fleet).stdout
    assert text.startswith("Pin corp/dns to 2.9.0.\n")
    assert "corp/queue 3.1.0 crashed 50 times in a row in team-0 s0." in text
    assert "Too little data:\n  corp/queue 3.2.0\n" in text
    assert rows("regressions", "--store", fleet, "--until", "2026-W11") == []
    assert "The store has runs from 2026-03" in tflogs("regressions", "--store", fleet, "--since", "2027-01-01").stdout
    assert "in no baseline" in tflogs("regressions", "--store", fleet, "--since", "2026-W11").stderr


@pytest.mark.parametrize(
    "command", [["rates"], ["advisories"], ["regressions"], ["crashes"], ["sql", "from runs limit 1"]]
)
def test_a_command_that_needs_no_pandas_does_not_wait_for_it(fleet, command):
    whole = [sys.executable, "-X", "importtime", "-m", "tflogs", *command, "--store", fleet]
    imports = subprocess.run(whole, check=True, capture_output=True, text=True).stderr
    assert ("duckdb" in imports, "pandas.core" in imports) == (True, False)


def test_open_runs_enter_no_figure(fleet):
    [row] = [row for row in rows("rates", "--store", fleet) if row["provider_version"] == "2.10.0"]
    assert pick([row], "runs", "crashed_runs", "crashes_outside_rate") == [(200, 30, 7)]
    assert dict(pick(rows("crashes", "--store", fleet), "signature", "runs"))[NEW_BUG] == 28 + 7


def test_intervals_are_wilsons(fleet):
    for row in rows("rates", "--store", fleet, "--by", "repository"):
        expected = binomtest(row["crashed_runs"], row["runs"]).proportion_ci(method="wilson")
        assert (row["rate_low"], row["rate_high"]) == pytest.approx(tuple(expected))


@LABELS
def test_a_regression_is_found_whatever_the_labels(findings, keys):
    assert findings(regressed(keys)) == [("2.10.0", "2.9.0", "2.9.0")]


@LABELS
@pytest.mark.parametrize("healthy", [150, 4000], ids=["quiet", "with other runs between the retries"])
def test_a_retried_pipeline_is_no_regression(findings, keys, healthy):
    before, after = runs_of("1.0.0", healthy, keys=keys), runs_of("1.1.0", healthy, week=1, keys=keys)
    assert findings(before, after, retries("1.1.0", keys=keys)) == []


@pytest.mark.parametrize("keys", [BOTH, ("repository",)])
def test_nor_is_one_that_crashes_for_days(findings, keys):
    stuck = retries("1.1.0", 30, keys=keys, minutes=180)
    assert findings(runs_of("1.0.0", 200, keys=keys), runs_of("1.1.0", 200, week=1, keys=keys), stuck) == []


def test_a_healthy_plan_does_not_end_a_streak(evidence):
    plans = retries("1.0.0", 20, minutes=2.9, crash=None, command="plan")
    assert evidence(plans, retries("1.0.0", 20)).stuck_pipelines()[0]["crashed_runs"] == 20


def test_a_busy_fleet_without_labels_shows_its_regression(findings):
    before, after = (
        runs_of("1.0.0", 3000, ["a"] * 30, keys=(), hours=24),
        runs_of("1.1.0", 3000, ["a"] * 300, week=1, keys=(), hours=24),
    )
    assert findings(before, after) == [("1.1.0", "1.0.0", "1.0.0")]


def test_registries_share_a_provider_and_namespaces_do_not(store):
    runs = regressed()
    for number, run in enumerate(runs):
        run.registry = ["example.com/corp", "example.org/corp", None][number % 3]
    columns = ("provider_namespace", "runs", "crashed_runs")
    assert pick(rows("regressions", "--store", put(store, runs)), *columns) == [("corp", 200, 30)]
    assert pick(rows("rates", "--store", store), *columns) == [("corp", 220, 2), ("corp", 200, 30)]
    put(store, [Run(MONDAY, {"dns": "2.10.0"}, registry="example.com/fork")])
    assert pick(rows("rates", "--store", store, "--by", "provider"), *columns[:2]) == [
        ("corp", 280),
        ("fork", 1),
        (None, 140),
    ]


def test_retries_in_the_baseline_hide_nothing(findings):
    assert findings(regressed(), retries("2.9.0", week=0)) == [("2.10.0", "2.9.0", "2.9.0")]


def test_one_crash_in_three_is_too_little_and_eight_in_eight_is_not(evidence, findings):
    versions = evidence(runs_of("1.0.0", 1000), runs_of("1.1.0", 3, ["a"], week=1)).versions()
    assert pick(versions, "verdict") == ["no baseline", "too little data"]
    assert findings(runs_of("1.0.0", 200), runs_of("1.1.0", 8, ["a"] * 8, week=1)) == [("1.1.0", "1.0.0", "1.0.0")]


def test_a_slight_rise_is_no_regression_however_sure(findings):
    assert findings(runs_of("1.0.0", 4000, ["a"] * 400), runs_of("1.1.0", 4000, ["a"] * 520, week=1)) == []


@pytest.mark.parametrize(
    ("later", "expected"),
    [
        (("2.10.1", 100, ["newBug"] * 15), [("2.10.0", "2.9.0", "2.9.0"), ("2.10.1", "2.9.0", "2.9.0")]),
        (("2.10.1", 100), [("2.10.0", "2.9.0", "2.10.1")]),
        (("2.10.1", 10), [("2.10.0", "2.9.0", "2.9.0")]),
        (("2.10.1", 35, ["newBug"]), [("2.10.0", "2.9.0", "2.9.0")]),
        (("2.11.0-rc1", 100), [("2.10.0", "2.9.0", "2.9.0")]),
        (("dev", 100, ["newBug"] * 50), [("2.10.0", "2.9.0", "2.9.0")]),
        (("2.9.1", 5), [("2.10.0", "2.9.1", "2.9.0")]),
    ],
)
def test_the_baseline_and_the_version_to_pin(findings, later, expected):
    assert findings(regressed(), runs_of(*later, week=2)) == expected


def test_a_crash_is_fixed_and_comes_back(evidence):
    fixed = [runs_of("1.0.0", 200, ["a"] * 20 + ["rare"]), runs_of("1.1.0", 200, week=1)]
    assert pick(evidence(*fixed).signature_histories(), "status", "fixed_in", "free_versions") == [
        ("fixed", "1.1.0", ["1.1.0"]),
        ("present", None, []),
    ]
    back = evidence(*fixed, runs_of("1.2.0", 200, ["a"] * 20, week=2))
    assert pick(back.signature_histories(), "status", "returned_in")[0] == ("returned", "1.2.0")
    assert pick(back.versions(), "new_signatures", "returned_signatures")[2] == ([], ["v1:dns:index:a"])


def test_mutes_and_tickets_follow_a_renamed_signature(store, tmp_path):
    put(store, regressed())
    (tmp_path / "t.toml").write_text('mute = ["v0:a"]\n[ticket]\n"v0:a" = "https://example.com/?id=1"\n')
    arguments = ["--config", tmp_path / "t.toml", "regressions", "--store", store]
    assert pick(rows(*arguments), "muted", "tickets") == [(False, [])]
    assert not (store / "ledgers").exists()
    StateDocument(DeltaStore(store), DOCUMENT, Renames).update(
        lambda _: Renames(renamed={"v0:a": ["v0:b"], "v0:b": ["v0:a", NEW_BUG]})
    )
    assert pick(rows(*arguments), "muted", "tickets", "crashed_runs") == [(True, ["https://example.com/?id=1"], 30)]
    assert "muted https://example.com/?id=1" in tflogs(*arguments[:2], "crashes", "--store", store).stdout
    database = Database(DeltaStore(store))
    assert latest_run(database, "v0:a") == latest_run(database, NEW_BUG)
    tflogs("regressions", "--store", store, "--ticket", "a=javascript:alert(1)", status=2)


def test_a_finding_says_since_when(evidence):
    runs = regressed()
    crashed = sorted(run.at for run in runs if run.crash and run.versions == {"dns": "2.10.0"})
    finding = evidence(runs).versions()[-1]
    assert (finding["first_crash_at"], finding["last_crash_at"]) == (crashed[0], crashed[-1])


def test_rates_and_crashes_narrow_to_a_provider_and_a_repository(tmp_path):
    runs = [*regressed(), *runs_of("1.0.0", 90, ["other"] * 40, provider="cloud")]
    store = ("--store", put(tmp_path / "store", runs))
    chosen = [run for run in runs if "dns" in run.versions and run.labels["repository"] in ("team-1", "team-2")]
    crashed = sum(bool(run.crash) for run in chosen)
    scope = (*store, "--provider", "dns", "--repository", "team-1", "--repository", "team-2")
    assert pick(rows("rates", *scope, "--by", "provider"), "provider", "runs", "crashed_runs") == [
        ("dns", len(chosen), crashed)
    ]
    assert sum(pick(rows("crashes", *scope), "runs")) == crashed > 0
    reader, names = api.Store(store[1]), {"provider": "dns", "repository": ["team-1", "team-2"]}
    assert reader.rates(by="provider", **names)["runs"].tolist() == [len(chosen)]
    assert reader.crashes(**names)["runs"].sum() == crashed
    assert "fits the given provider" in tflogs("crashes", *store, "--provider", "none' or true --").stdout
    assert "short name" in tflogs("rates", *store, "--provider", "corp/dns", status=2).stderr
    for command in ("rates", "crashes"):
        assert "short name" in tflogs(command, "--store", tmp_path / "none", "--provider", "corp/dns", status=2).stderr


def test_a_crash_outside_the_rates_shows_that_its_version_has_no_fix(evidence):
    later = runs_of("2.10.1", 100, week=2)
    pasted = Run(MONDAY, {"dns": "2.10.1"}, "newBug", uncounted_reason="no_run_start")
    found = evidence(regressed(), later, [pasted])
    [history] = [row for row in found.signature_histories() if row["signature"] == NEW_BUG]
    assert (history["status"], history["versions"], history["free_versions"]) == (
        "present",
        ["2.10.0", "2.10.1"],
        ["2.9.0"],
    )
    assert pick(found.advisories, "recommended_version") == ["2.9.0"]
    pasted.uncounted_reason = "open"
    assert pick(evidence(regressed(), later, [pasted]).advisories, "recommended_version") == ["2.10.1"]


def test_a_crash_outside_the_rates_on_an_earlier_version_leaves_a_fix_as_it_is(evidence):
    runs = [runs_of("1.0.0", 2000), runs_of("1.1.0", 200, ["a"] * 40, week=1), runs_of("1.2.0", 200, week=2)]
    pasted = Run(MONDAY, {"dns": "1.0.0"}, "a", uncounted_reason="no_run_start")
    histories = evidence(*runs, [pasted]).signature_histories()
    assert pick(histories, "fixed_in", "versions") == [("1.2.0", ["1.0.0", "1.1.0"])]
