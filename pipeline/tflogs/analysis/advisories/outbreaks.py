"""Finds the periods in which a fault hit stacks that had not changed their version.

Each stack and version is compared with itself at other times, so an upgrade alone never makes such a period.
"""

from typing import NamedTuple

import numpy as np

from tflogs.analysis.advisories.trials import HOUR, Trials
from tflogs.analysis.statistics import Flags, Integers

OPEN_END = np.iinfo(np.int64).max
# The bar is low, since a period that is set apart in error only costs some evidence against a release.
_MIN_EVIDENCE = 10
# A period that holds much of one version's runs, and hardly hit another, could cost all the evidence.
_MUCH_OF_A_VERSION, _MIN_EVIDENCE_FOR_MUCH = 1 / 3, 1000
_MIN_FAILURES = 3
_MAX_PERIODS = 20
# The numbers of failures that a window can hold, each about a fifth more than the last.
_WINDOW_SIZES = np.unique(np.geomspace(2, 2**32, 125).round().astype(np.int64))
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
    left = ~trials.retry
    while len(outbreaks) < _MAX_PERIODS and (failures := np.count_nonzero(left & trials.failed)) >= _MIN_FAILURES:
        window = _densest_window(cell[left], trials.time[left], trials.failed[left])
        if window is None:
            break
        start, end = window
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


def _densest_window(cell: Integers, time: Integers, failed: Flags) -> tuple[int, int] | None:
    """The times of the first and last failure of the window that stands out most, by Kulldorff's scan statistic.

    Returns None if no window stands out enough to be worth the exact test.
    """
    runs = np.bincount(cell)
    rate = np.bincount(cell[failed], minlength=len(runs)) / np.maximum(runs, 1)
    telling = rate[cell] > 0
    times = np.sort(time[failed])
    total = len(times)
    # The failures to expect before, and up to, the time of each failure, if time played no part.
    order = np.argsort(time[telling])
    all_times, expected_sum = time[telling][order], np.append(0, np.cumsum(rate[cell[telling][order]]))
    before, through = (expected_sum[np.searchsorted(all_times, times, side)] for side in ("left", "right"))

    sizes = _WINDOW_SIZES[: np.searchsorted(_WINDOW_SIZES, total) + 1]
    first = np.arange(total)[:, None]
    last = np.minimum(first + sizes - 1, total - 1)
    seen = last - first + 1
    expected = np.minimum(through[last] - before[first], seen)
    rest, expected_rest = total - seen, total - expected
    score = seen * np.log(seen / expected) + rest * np.log(np.maximum(rest, 1) / np.maximum(expected_rest, 1e-9))
    score[seen < 2] = 0
    best = np.unravel_index(np.argmax(score), score.shape)
    return (int(times[best[0]]), int(times[last[best]])) if score[best] > np.log(total) else None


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
