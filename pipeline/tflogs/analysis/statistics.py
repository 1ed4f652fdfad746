"""Three formulas that the tests compare with SciPy's. Loading SciPy takes as long as counting a million runs."""

from collections.abc import Sequence
from math import sqrt
from statistics import NormalDist

import numpy as np

_Z = NormalDist().inv_cdf(0.975)


def wilson_interval(crashed: int, runs: int) -> tuple[float, float]:
    """At 95%."""
    centre, spread = crashed + _Z**2 / 2, _Z * sqrt(crashed * (runs - crashed) / runs + _Z**2 / 4)
    low, high = ((centre + side * spread) / (runs + _Z**2) for side in (-1, 1))
    return low if crashed else 0.0, high if crashed < runs else 1.0


def fisher_p_value(crashed: int, runs: int, other_crashed: int, other_runs: int) -> float:
    """The chance that `crashed` or more of all the crashes fall on the first runs, if all runs are alike."""
    crashes = crashed + other_crashed
    fewest = max(crashes - other_runs, 0)
    counts = np.arange(fewest, min(crashes, runs), dtype=float)
    # How much likelier one more crash is than each count.
    steps = (crashes - counts) * (runs - counts) / ((counts + 1) * (other_runs - crashes + counts + 1))
    logs = np.append(0, np.log(steps).cumsum())
    chances = np.exp(logs - logs.max())
    # Rounded, so that a chance of exactly 1 in 20 is no more than 0.05.
    return float(f"{chances[crashed - fewest :].sum() / chances.sum():.9g}")


def q_values(p_values: Sequence[float]) -> list[float]:
    """Adjusted by the Benjamini-Hochberg procedure."""
    falling, adjusted = np.argsort(p_values)[::-1], np.array(p_values)
    ranks = np.arange(len(falling), 0, -1)
    adjusted[falling] = np.minimum.accumulate(adjusted[falling] * (len(ranks) / ranks))
    return list(map(float, adjusted))
