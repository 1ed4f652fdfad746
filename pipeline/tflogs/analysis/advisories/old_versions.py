"""The second question: whether the old versions got the fault at the same time, so that its cause is outside."""

import numpy as np

from tflogs.analysis.advisories.sides import CLEAR_EVIDENCE, LAG, OLD_VERSIONS_WELL_EVIDENCE, Sides
from tflogs.analysis.advisories.trials import HOUR
from tflogs.analysis.arrays import Flags, distinct
from tflogs.analysis.statistics import Contrast

# "Meanwhile" is from a little before a release's first failure until those who were hit have had time to go back.
_LEAD = 6 * HOUR
# One failure of an old version, with a fault that it never had before, is about this much evidence.
_HIT_EVIDENCE = 3
_MAX_FAILURES_OF_A_ROLLBACK = 3


def meanwhile(sides: Sides) -> tuple[int, int]:
    """The start and the end of the time in which the old versions must have stayed well."""
    times, trials = sides.case.trials.time[sides.hit], sides.case.unsplit
    start = int(times.min()) - _LEAD
    if trials.time.min() >= start:  # the first hours of a store must leave some runs to compare with
        start = int(trials.time[trials.failed].min())
    return start, int(times.max()) + LAG


def were_hit_too(sides: Sides) -> bool:
    """Whether the old versions got worse at the same time, and the release is no worse than they."""
    trials, (start, end) = sides.case.unsplit, meanwhile(sides)
    is_old, during = sides.is_old(trials), (trials.time >= start) & (trials.time <= end)
    series, old_failures = sides.case.series, is_old & during & trials.failed
    if not old_failures.any():
        return False
    old_runs = np.count_nonzero(sides.is_old(series) & (series.time >= start) & (series.time <= end))
    if np.count_nonzero(old_failures) <= sides.chance_rate * old_runs:
        return False
    old_versions_got_worse = trials.contrast(is_old & during, is_old & ~during).evidence()
    if old_versions_got_worse < _HIT_EVIDENCE:
        return False
    side_by_side = trials.contrast((trials.version == sides.version) & during, is_old & during, trials.group * 0)
    if sides.shows_rise(side_by_side, CLEAR_EVIDENCE):
        return False
    return not _is_one_failed_rollback(sides, old_failures)


def _is_one_failed_rollback(sides: Sides, old_failures: Flags) -> bool:
    """Whether the old versions only failed briefly in one stack that had gone back, and did better in the others.

    That stack may fail on a state that the release has written.
    """
    trials, hits = sides.case.unsplit, sides.case.trials.take(sides.hit)
    stack, *others = distinct(trials.stack[old_failures])
    times = trials.time[old_failures]
    has_gone_back = ((hits.stack == stack) & (hits.time < times.min())).any()
    if others or not has_gone_back or len(times) > _MAX_FAILURES_OF_A_ROLLBACK or sides.has_run_well:
        return False
    start, end = hits.time.min(), max(hits.time.max(), times.max())
    elsewhere = sides.across_stacks(lambda one: (one.stack != stack) & (one.time >= start) & (one.time <= end))
    return sides.shows_rise(elsewhere, OLD_VERSIONS_WELL_EVIDENCE)


def were_hit_in_other_work(sides: Sides) -> bool:
    """The same, if only the release did this work: pull requests plan with it while others apply."""
    if (trials := sides.case.other_work()) is None or not (sides.hit & ~sides.case.trials.retry).any():
        return False
    hits = sides.case.trials.time[sides.hit]
    is_old, during = sides.is_old(trials), (trials.time >= hits.min() - HOUR) & (trials.time <= hits.max() + HOUR)
    old_versions = trials.contrast(is_old & during, is_old & ~during)
    if old_versions.evidence() < CLEAR_EVIDENCE:
        return False
    # Those failures did not count as this fault's, so their runs have passed for good ones.
    failures, runs, old_failures, old_runs = (int(counts.sum()) for counts in sides.side_by_side)
    old_failures += int(old_versions.failures.sum())
    side_by_side = Contrast.of_totals(failures, runs, old_failures, max(old_runs, old_failures))
    return not sides.shows_rise(side_by_side, CLEAR_EVIDENCE)
