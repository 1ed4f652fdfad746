"""Finds the moment at which a fault began, if that was not the upgrade.

Where releases come weekly, any outside cause begins within days of one. A stack that seldom runs cannot tell those days
apart, but all stacks together can.
"""

import numpy as np

from tflogs.analysis.advisories.sides import EARLY_EVIDENCE, Sides
from tflogs.analysis.arrays import Flags, Floats, Integers

# How much better a moment must divide the failures from the good runs than the upgrade does.
_MIN_EVIDENCE = 1000


def began_at_another_time(sides: Sides) -> bool:
    """Whether the stacks that were hit all got worse at one moment, and the release is no worse but for that."""
    trials = sides.case.unsplit
    is_new, is_old = trials.version == sides.version, sides.is_old(trials)
    was_hit = np.isin(trials.stack, sides.case.trials.stack[sides.hit])
    rows = np.flatnonzero(was_hit & (is_old | is_new) & ~trials.retry)
    by_time, by_version = rows[np.argsort(trials.time[rows], kind="stable")], rows[np.argsort(is_new[rows])]
    fits, fit_of_upgrade = _fits(trials.failed[by_time]), _fits(trials.failed[by_version])[is_old[rows].sum()]
    if fits.max() - fit_of_upgrade < np.log(_MIN_EVIDENCE):
        return False
    is_after = trials.time >= trials.time[by_time[fits.argmax()]]
    return not sides.shows_rise(trials.contrast(is_new, is_old, trials.group * 2 + is_after), EARLY_EVIDENCE)


def _fits(failed: Flags) -> Floats:
    """For each place, the log likelihood of these outcomes if the rate of failures changes there."""
    failures, runs = np.append(0, failed.cumsum()), np.arange(len(failed) + 1)
    return _fit(failures, runs) + _fit(failures[-1] - failures, runs[-1] - runs)


def _fit(failures: Integers, runs: Integers) -> Floats:
    counts = np.array([failures, runs - failures])
    fit: Floats = (counts * np.log(counts.clip(min=1) / runs.clip(min=1))).sum(axis=0)
    return fit
