"""Finds the periods in which a fault hit stacks that had not changed their version.

Each stack and version is compared with itself at other times, so an upgrade alone never makes such a period.
"""

from typing import NamedTuple

import numpy as np

from tflogs.analysis.advisories.trials import HOUR, Trials
from tflogs.analysis.advisories.windows import densest_windows
from tflogs.analysis.arrays import Flags, Integers

OPEN_END = np.iinfo(np.int64).max
# The bar is low, since a period that is set apart in error only costs some evidence against a release.
_MIN_EVIDENCE = 10
# A period that holds much of one version's runs, and hardly hit another, could cost all the evidence.
_MUCH_OF_A_VERSION, _MIN_EVIDENCE_FOR_MUCH = 1 / 3, 1000
MIN_FAILURES = 3
_MAX_PERIODS = 20
_MAX_TAIL = 6 * HOUR
# A period is over once the runs after it, which would have had so many failures at its rate, have had few.
_EXPECTED_FAILURES, _MAX_FAILURES_AFTER = 8, 2


class Outbreak(NamedTuple):
    """A period with far more failures than the same stacks and versions have at other times."""

    start: int
    end: int  # included; `OPEN_END` until later runs show that it is over
    evidence: float

    def holds(self, time: Integers) -> Flags:
        return (time >= self.start) & (time <= self.end)


def find_outbreaks(trials: Trials) -> list[Outbreak]:
    """Finds the outbreaks, the clearest first. A later one can surround an earlier one, and stands for the rest."""
    outbreaks: list[Outbreak] = []
    cell = trials.group * len(trials.history.versions) + trials.version
    # On a version that has never run well, runs that failed in another way show no better time.
    has_run_well = np.isin(trials.version, trials.version[trials.succeeded & ~trials.failed], kind="table")
    left = ~trials.retry & (trials.failed | has_run_well)
    while len(outbreaks) < _MAX_PERIODS and (failures := np.count_nonzero(left & trials.failed)) >= MIN_FAILURES:
        telling = left & np.isin(cell, cell[left & trials.failed], kind="table")
        window = densest_windows(cell[telling] * 0, cell[telling], trials.time[telling], trials.failed[telling])
        if window.score[0] <= 0:  # not worth the exact test
            break
        start, end = int(window.start[0]), int(window.end[0])
        inside = left & (trials.time >= start) & (trials.time <= end)
        # The window was chosen to open with a failure, and any failure could have opened it. Neither is evidence.
        chosen = np.flatnonzero(inside & trials.failed & (trials.time == start))[0]
        tested = inside.copy()
        tested[chosen] = False
        evidence = trials.contrast(tested, left & ~inside, cell).evidence() / failures
        if evidence < _MIN_EVIDENCE:
            break
        end = _through_retries(trials, end)
        outbreak = Outbreak(start, _end(trials, inside, left & (trials.time > end), end), evidence)
        if evidence < _MIN_EVIDENCE_FOR_MUCH and _is_much_of_one_version(trials, left & outbreak.holds(trials.time)):
            break
        outbreaks.append(outbreak)
        left = left & ~outbreak.holds(trials.time)
    return outbreaks


def set_apart(trials: Trials, outbreaks: list[Outbreak]) -> Trials:
    """Splits the groups, so that a run within an outbreak is compared only with others within it."""
    if not outbreaks:
        return trials
    period = np.full(len(trials.time), -1)
    for number, outbreak in reversed(list(enumerate(outbreaks))):
        period[outbreak.holds(trials.time)] = number
    return trials.split(period)


def _is_much_of_one_version(trials: Trials, inside: Flags) -> bool:
    failures = np.bincount(trials.version[inside & trials.failed])
    on_worst_version = ~trials.retry & (trials.version == failures.argmax())
    return bool(failures.sum() - failures.max() < 2 and inside[on_worst_version].mean() > _MUCH_OF_A_VERSION)


def _through_retries(trials: Trials, end: int) -> int:
    """The time of the last failed retry of a run that failed by `end`, unless a stack stays broken long after."""
    firsts, lengths = trials.streaks()
    ends = trials.time[firsts + lengths - 1][trials.time[firsts] <= end]
    return int(ends[ends <= end + _MAX_TAIL].max(initial=end))


def _end(trials: Trials, inside: Flags, later: Flags, last_failure: int) -> int:
    """The time of an outbreak's last failure if enough good runs have followed it, else `OPEN_END`."""
    needed = int(np.ceil(_EXPECTED_FAILURES / trials.failed[inside].mean()))
    following = trials.failed[later][np.argsort(trials.time[later])[:needed]]
    is_over = len(following) == needed and following.sum() <= _MAX_FAILURES_AFTER
    return last_failure if is_over else OPEN_END
