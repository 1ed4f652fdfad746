"""The formulas that the tests compare with SciPy's. Loading SciPy takes as long as counting a million runs."""

from functools import cache
from math import inf, log, sqrt
from statistics import NormalDist
from typing import NamedTuple, Self

import numpy as np

from tflogs.analysis.arrays import Flags, Floats, Integers, ranges, starts_of

_Z = NormalDist().inv_cdf(0.975)
# The rises that a comparison looks for, as odds ratios with their weights. The last stands for "it always fails".
ODDS_RATIOS = {2: 0.1, 4: 0.15, 10: 0.2, 40: 0.15, 1000: 0.4}
_LOG_RATIOS, _LOG_WEIGHTS = np.log(list(ODDS_RATIOS)), np.log(list(ODDS_RATIOS.values()))
_MAX_LOG_EVIDENCE = 690  # about 1e300, which a float still holds


def wilson_interval(crashed: int, runs: int) -> tuple[float, float]:
    """The 95% interval of a rate."""
    centre, spread = crashed + _Z**2 / 2, _Z * sqrt(crashed * (runs - crashed) / runs + _Z**2 / 4)
    low, high = ((centre + side * spread) / (runs + _Z**2) for side in (-1, 1))
    return low if crashed else 0.0, high if crashed < runs else 1.0


class Contrast(NamedTuple):
    """The failures and runs of two sides, with one entry for each group of like runs."""

    failures: Integers
    runs: Integers
    other_failures: Integers
    other_runs: Integers

    @classmethod
    def of_totals(cls, failures: int, runs: int, other_failures: int, other_runs: int) -> Self:
        """A contrast with a single group."""
        return cls(*np.array([[failures], [runs], [other_failures], [other_runs]]))

    def reversed(self) -> "Contrast":
        return Contrast(self.other_failures, self.other_runs, self.failures, self.runs)

    def informative(self) -> "Contrast":
        """The groups that have a failure, and runs on both sides. The others tell nothing."""
        return self.take(self._is_informative())

    def take(self, groups: Flags | Integers) -> "Contrast":
        return Contrast(*(column[groups] for column in self))

    def rate_ratio(self) -> float:
        """How many times as often the first side fails, by the Mantel-Haenszel estimate."""
        failures, runs, other_failures, other_runs = self.informative()
        above, below = failures * other_runs / (runs + other_runs), other_failures * runs / (runs + other_runs)
        return float(above.sum() / below.sum()) if below.any() else inf if above.any() else 1.0

    def excess(self, part: Integers, parts: int) -> Floats:
        """The first side's failures beyond its share, in standard deviations. It is quick, and only a rough guide.

        `part` puts each group into one of so many parts, and each part gets a result.
        """
        total, all_failures = (self.runs + self.other_runs).astype(float), self.failures + self.other_failures
        expected = all_failures * self.runs / total
        variances = expected * self.other_runs / total * (total - all_failures) / np.maximum(total - 1, 1)
        beyond, variance = (np.bincount(part, terms, parts) for terms in (self.failures - expected, variances))
        result: Floats = beyond / np.sqrt(np.where(variance > 0, variance, inf))
        return result

    def evidence(self) -> float:
        """How many times better "the first side fails more" explains the counts than "both sides are alike".

        This is an e-value: the likelihood ratio of the noncentral to the central hypergeometric distribution,
        multiplied over the groups and averaged over `ODDS_RATIOS`. If the sides are alike its mean is 1, so it is
        100 or more at most once in 100 times. Unlike a p-value it drifts down as more such runs arrive, which is
        why it can be looked at after every batch.
        """
        return float(self.evidence_in_parts(np.zeros(len(self.runs), np.int64), 1)[0])

    def evidence_in_parts(self, part: Integers, parts: int) -> Floats:
        """The `evidence` of each of so many parts, into one of which `part` puts each group."""
        kept = np.flatnonzero(self._is_informative())
        failures, runs, other_failures, other_runs = self.take(kept)
        if not len(runs):
            return np.ones(parts)
        # Every way in which a group's failures could have been shared between its sides.
        total = failures + other_failures
        fewest = np.maximum(total - other_runs, 0)
        ways = np.minimum(total, runs) - fewest + 1
        group, shares = np.repeat(np.arange(len(runs)), ways), ranges(fewest, ways)
        log_chances = (
            log_choose(runs[group], shares)
            + log_choose(other_runs[group], total[group] - shares)
            - log_choose(runs + other_runs, total)[group]
        )
        tilted = log_chances + np.outer(_LOG_RATIOS, shares)
        of_groups = np.outer(_LOG_RATIOS, failures) - np.logaddexp.reduceat(tilted, starts_of(ways), axis=1)
        of_parts = np.array([np.bincount(part[kept], log_ratios, parts) for log_ratios in of_groups])
        result: Floats = np.exp(np.logaddexp.reduce(of_parts + _LOG_WEIGHTS[:, None]).clip(max=_MAX_LOG_EVIDENCE))
        return result

    def _is_informative(self) -> Flags:
        return (self.failures + self.other_failures > 0) & (self.runs > 0) & (self.other_runs > 0)


def least_excess(evidence: float) -> float:
    """The `excess` from which a contrast is worth the exact test for so much evidence.

    The logarithm of evidence is about half the square of the excess, and at most its square. This allows twice that.
    """
    return sqrt(log(evidence) / 2)


def log_choose(count: Integers, chosen: Integers) -> Floats:
    """The logarithms of binomial coefficients."""
    table = _log_factorials(1 << int(count.max(initial=1)).bit_length())
    result: Floats = table[count] - table[chosen] - table[count - chosen]
    return result


@cache
def _log_factorials(size: int) -> Floats:
    return np.append(0, np.log(np.arange(1, size)).cumsum())
