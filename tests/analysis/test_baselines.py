import numpy as np
import pytest

from tflogs.analysis.advisories.baselines import BASELINE_RUNS, Baselines
from tflogs.analysis.statistics import least_excess


def made_up_counts(seed):
    rng = np.random.default_rng(seed)
    shape = rng.integers(1, 8, 2)
    runs = rng.choice([0, 0, 1, 3, 50, 99, 100, 150], shape)
    return rng.binomial(runs, rng.random(shape[1]) ** 3), runs, rng.random(shape[1]) < 0.8


def baseline_by_walking_back(runs, sound, version):
    found = []
    for earlier in reversed(range(version)):
        if sound[earlier] and runs[earlier] and runs[found].sum() < BASELINE_RUNS:
            found.insert(0, earlier)
    return found


@pytest.mark.parametrize("seed", range(40))
def test_a_baseline_reaches_back_over_whole_sound_versions(seed):
    failures, runs, sound = made_up_counts(seed)
    baselines = Baselines(failures, runs, sound)
    for version in range(len(sound)):
        expected = []
        for group, marked in enumerate(baselines.cells(version)):
            old = baseline_by_walking_back(runs[group], sound, version) if runs[group, version] else []
            assert np.flatnonzero(marked).tolist() == old
            if runs[group, version]:
                own = failures[group, version], runs[group, version]
                expected.append((*own, failures[group, old].sum(), runs[group, old].sum()))
        assert list(zip(*baselines.contrast(version), strict=True)) == expected


def test_the_quick_guide_passes_over_no_version_with_enough_evidence():
    tested = 0
    for seed in range(1000):
        baselines = Baselines(*made_up_counts(seed))
        for version, excess in enumerate(baselines.excess):
            if (evidence := baselines.contrast(version).evidence()) >= 25:
                assert excess > least_excess(evidence)
                tested += 1
    assert tested > 100
