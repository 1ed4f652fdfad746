"""Weighs a single stack that keeps failing after an upgrade.

Its retries prove that something broke, and not what. So they count only if stacks seldom break like this.
"""

import numpy as np

from tflogs.analysis.advisories.sides import EARLY_EVIDENCE, LAG, RARELY_THE_RELEASE, Sides
from tflogs.analysis.advisories.trials import Trials
from tflogs.analysis.statistics import Contrast

# The chance that the stack broke for a reason of its own just as it upgraded.
_MAX_COINCIDENCE, _MAX_COINCIDENCE_AFTER_ROLLBACK = 0.01, 0.2
# It must have been without the fault on the old versions from so many runs before.
_RUNS_WELL_BEFORE = 3
_MAX_GOOD_RUNS_FIRST, MAX_GOOD_RUNS_FIRST_AFTER_ROLLBACK = 2, 5


def stuck_stack_evidence(sides: Sides) -> float:
    """The evidence of a stack that has failed time after time since it upgraded; 0 if there is none such."""
    trials = sides.case.trials
    retries = trials.failed_retries
    for group in sorted(set(trials.group[retries[trials.version[retries] == sides.version]].tolist())):
        rows = slice(trials.group_starts[group], trials.group_starts[group] + trials.group_sizes[group])
        if evidence := _evidence_of_stuck(sides, rows):
            return evidence
    return 0


def _evidence_of_stuck(sides: Sides, rows: slice) -> float:
    """The evidence of one group, retries included; 0 unless it broke as it upgraded and has not recovered."""
    trials = sides.case.trials
    failed = trials.failed[rows]
    hits = np.flatnonzero(sides.hit[rows])
    first_failure, last_failure, failures = hits[0], hits[-1], len(hits)
    good_runs_first = int(sides.succeeded[rows][:first_failure].sum())
    if trials.retry[rows][first_failure]:
        return 0
    old = np.flatnonzero(sides.in_baseline[rows])
    failed_nearby = failed[old[old >= first_failure - _RUNS_WELL_BEFORE]]
    if failed_nearby.sum() > np.ceil(sides.chance_rate * len(failed_nearby)):
        return 0
    if _was_broken_before(sides, trials.stack[rows][0], trials.time[rows][first_failure]):
        return 0
    went_back = bool((old > last_failure).any())
    if went_back:
        max_good_runs, max_coincidence = MAX_GOOD_RUNS_FIRST_AFTER_ROLLBACK, _MAX_COINCIDENCE_AFTER_ROLLBACK
    elif sides.case.fault_class in RARELY_THE_RELEASE:
        return 0
    else:
        max_good_runs, max_coincidence = _MAX_GOOD_RUNS_FIRST, _MAX_COINCIDENCE
    if good_runs_first > max_good_runs:
        return 0

    def evidence(good_runs: int) -> float:
        found = Contrast.of_totals(failures, failures + good_runs, int(failed[old].sum()), len(old)).evidence()
        return found if good_runs <= failures and found >= EARLY_EVIDENCE * sides.suspects else 0

    if not evidence(good_runs_first):
        return 0
    alike = sides.case.similar if went_back else sides.case.any_suspicious
    if _coincidence(sides, alike(), trials.time[rows][first_failure], good_runs_first, failures) > max_coincidence:
        return 0
    ran_well = sides.ran_well[rows]
    return 0 if ran_well[last_failure:].any() else evidence(int(ran_well.sum()))


def _was_broken_before(sides: Sides, stack: int, broke_at: int) -> bool:
    """Whether an old version had the fault in this stack just before, whatever other branches ran in between."""
    trials = sides.case.unsplit
    just_before = (trials.stack == stack) & (trials.time < broke_at) & (trials.time >= broke_at - LAG)
    return not sides.chance_rate and bool((just_before & trials.failed & sides.is_old(trials)).any())


def _coincidence(sides: Sides, similar: Trials, broke_at: int, good_runs_first: int, failures: int) -> float:
    """The chance that one of the stacks that have upgraded would begin such a streak so soon, on any version."""
    series = sides.case.series
    firsts, lengths = similar.streaks()
    # Other faults that come later, as in an outage, must not take an advisory back.
    is_own_class = np.isin(similar.use, (own := sides.case.similar()).use[own.failed])
    counts = sides.is_old(similar) & (is_own_class | (similar.time < broke_at))
    streaks = np.count_nonzero(counts[firsts] & (lengths >= min(failures, 3)))
    # A short history without a streak proves little, so it counts as half a streak in 100 more runs.
    streaks_per_run = (streaks + 0.5) / (np.count_nonzero(sides.is_old(series)) + 100)
    runs_since_upgrade = np.bincount(series.group[series.version == sides.version])
    return float(streaks_per_run * np.minimum(runs_since_upgrade, good_runs_first + 1).sum())
