"""The formulas give what SciPy gives."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import binomtest, hypergeom, nchypergeom_fisher

from tflogs.analysis.statistics import ODDS_RATIOS, Contrast, wilson_interval

TALLIES = (st.integers(1, 40) | st.integers(1, 20_000)).flatmap(
    lambda runs: st.tuples(st.integers(0, runs), st.just(runs))
)
SMALL_TALLIES = st.integers(1, 12).flatmap(lambda runs: st.tuples(st.integers(0, runs), st.just(runs)))


@given(TALLIES)
def test_wilsons_interval(tally):
    assert wilson_interval(*tally) == pytest.approx(tuple(binomtest(*tally).proportion_ci(method="wilson")))


@settings(max_examples=30)
@given(st.lists(st.tuples(SMALL_TALLIES, SMALL_TALLIES), min_size=1, max_size=3))
def test_evidence_is_the_likelihood_ratio_of_the_hypergeometric_distributions(groups):
    def likelihood_ratio(odds):
        tables = [(new[0], new[1] + old[1], new[1], new[0] + old[0]) for new, old in groups if new[0] + old[0]]
        return np.prod([nchypergeom_fisher.pmf(*table, odds) / hypergeom.pmf(*table) for table in tables])

    expected = sum(weight * likelihood_ratio(odds) for odds, weight in ODDS_RATIOS.items())
    assert Contrast(*np.array([(*new, *old) for new, old in groups]).T).evidence() == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(("runs", "other_runs", "failures"), [(3, 25, 3), (40, 10, 12), (300, 5000, 20)])
def test_if_both_sides_are_alike_the_mean_evidence_is_one(runs, other_runs, failures):
    shares = range(max(failures - other_runs, 0), min(failures, runs) + 1)
    chances = hypergeom.pmf(shares, runs + other_runs, failures, runs)
    evidence = [Contrast.of_totals(share, runs, failures - share, other_runs).evidence() for share in shares]
    assert chances @ evidence == pytest.approx(1)


def test_overwhelming_evidence_is_still_a_number():
    assert 1e299 < Contrast.of_totals(50_000, 100_000, 0, 1_000_000).evidence() < float("inf")


def test_the_rate_ratio_is_not_misled_by_groups_of_unequal_risk():
    safe_group, risky_group = (1, 100, 9, 900), (450, 900, 50, 100)
    assert Contrast(*np.array([safe_group, risky_group]).T).rate_ratio() == pytest.approx(1)
