"""The quick ways to count many faults give what the plain ways give."""

from itertools import combinations

import numpy as np
import pytest

from harness import rollout
from harness.synthetic import write_loose
from tests.analysis.stories import STORIES, Fleet
from tflogs.analysis.advisories.faults import FaultJudge
from tflogs.analysis.advisories.loading import load_histories
from tflogs.analysis.advisories.screening import Screening
from tflogs.analysis.advisories.windows import densest_windows
from tflogs.analysis.arrays import stable_order
from tflogs.analysis.statistics import Contrast
from tflogs.store.query import LooseTables, Period

INCIDENT_EVIDENCE = 1000


def histories_of(runs, folder):
    write_loose(folder, runs)
    return load_histories(LooseTables(folder), Period())


def outcome(history, **arguments):
    found = FaultJudge(history, **arguments).findings()
    blamed = [(one.case.fault, one.case.work, one.version, one.confidence) for one in found.blamed]
    return blamed, [(case.fault, one) for case, one in found.outbreaks if one.evidence >= INCIDENT_EVIDENCE]


@pytest.mark.parametrize("name", STORIES)
def test_screening_changes_no_story(tmp_path, name):
    STORIES[name][0](fleet := Fleet(2))
    for history in histories_of(fleet.runs, tmp_path):
        assert outcome(history) == outcome(history, screens=False)


@pytest.mark.parametrize("release", ["rises", "breaks a type"])
def test_screening_passes_over_most_faults_of_a_large_fleet_and_loses_no_finding(tmp_path, release):
    [history] = histories_of(rollout.simulate(1, release), tmp_path)
    blamed, outbreaks = outcome(history)
    assert blamed
    assert (blamed, outbreaks) == outcome(history, screens=False)
    judge = FaultJudge(history)
    screening = Screening([one for fault, uses in history.faults.items() for one in judge.sightings(fault, uses, 2)])
    assert screening.is_notable(25 * screening.is_testable().sum(axis=0).clip(min=1)).mean() < 1 / 2


def test_dense_periods_are_the_same_in_batches_of_any_size(tmp_path, monkeypatch):
    [history] = histories_of(rollout.simulate(1), tmp_path)
    judge = FaultJudge(history)
    screening = Screening([one for fault, uses in history.faults.items() for one in judge.sightings(fault, uses, 2)])
    at_once = screening.has_dense_period().tolist()
    monkeypatch.setattr("tflogs.analysis.advisories.screening._ROWS_AT_ONCE", 50)
    assert screening.has_dense_period().tolist() == at_once
    assert set(at_once) == {False, True}


def best_score_by_trying_all(cell, time, failed):
    rate = np.array([failed[cell == one].mean() for one in cell])
    times, total, scores = np.sort(time[failed]), failed.sum(), []
    for first, last in combinations(range(total), 2):
        seen = last - first + 1
        expected = min(rate[(time >= times[first]) & (time <= times[last])].sum(), seen)
        rest = (total - seen) * np.log((total - seen) / (total - expected)) if seen < total else 0
        scores.append(seen * np.log(seen / expected) + rest)
    return max(scores) - np.log(total)


@pytest.mark.parametrize("seed", range(20))
def test_the_densest_windows_of_several_faults_are_found_at_once(seed):
    rng = np.random.default_rng(seed)
    fault = rng.permutation(np.arange(3).repeat(40))
    cell, time, failed = fault * 4 + rng.integers(0, 4, 120), rng.integers(0, 60, 120), np.zeros(120, bool)
    for one in range(3):  # up to seven failures, for which every size of window is tried
        failed[rng.choice(np.flatnonzero(fault == one), rng.integers(3, 8), replace=False)] = True
    expected = [
        best_score_by_trying_all(*(column[fault == one] for column in (cell, time, failed))) for one in range(3)
    ]
    assert densest_windows(fault, cell, time, failed).score == pytest.approx(expected)


def test_the_evidence_of_each_part_is_that_of_its_groups_alone():
    rng = np.random.default_rng(1)
    runs, other_runs, part = rng.integers(0, 30, 50), rng.integers(0, 30, 50), rng.integers(0, 5, 50)
    contrast = Contrast(rng.binomial(runs, 0.2), runs, rng.binomial(other_runs, 0.1), other_runs)
    expected = [contrast.take(part == one).evidence() for one in range(6)]
    assert contrast.evidence_in_parts(part, 6) == pytest.approx(expected)


@pytest.mark.parametrize("highest", [1, 100, 2**52, 2**62])
def test_a_stable_order_is_numpys(highest):
    keys = np.random.default_rng(1).integers(0, highest, 500).repeat(2)[np.random.default_rng(2).permutation(1000)]
    assert stable_order(keys).tolist() == np.argsort(keys, kind="stable").tolist()
