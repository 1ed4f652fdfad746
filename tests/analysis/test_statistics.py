"""The formulas give what SciPy gives."""

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from scipy.stats import binomtest, false_discovery_control, hypergeom

from tflogs.analysis.statistics import fisher_p_value, q_values, wilson_interval

TALLIES = (st.integers(1, 40) | st.integers(1, 20_000)).flatmap(
    lambda runs: st.tuples(st.integers(0, runs), st.just(runs))
)


@given(TALLIES)
def test_wilsons_interval(tally):
    assert wilson_interval(*tally) == pytest.approx(tuple(binomtest(*tally).proportion_ci(method="wilson")))


@given(TALLIES, TALLIES)
@example((362, 3612), (45, 3796))
@example((101_000, 10_000_000), (100_000, 10_000_000))
def test_fishers_test(one, other):
    expected = hypergeom.sf(one[0] - 1, one[1] + other[1], one[0] + other[0], one[1])
    assert fisher_p_value(*one, *other) == pytest.approx(expected, rel=1e-7, abs=1e-300)


@pytest.mark.parametrize("counts", [(3, 3, 0, 3), (1, 1, 0, 19)])
def test_a_chance_of_one_in_twenty_is_exactly_the_level(counts):
    assert fisher_p_value(*counts) == 0.05


@given(st.lists(st.floats(0, 1) | st.sampled_from([0.01, 0.05])))
def test_benjamini_hochberg(p_values):
    assert q_values(p_values) == pytest.approx(false_discovery_control(p_values).tolist(), abs=1e-300)
