"""Finds the stretch of time in which a fault's failures stand out most, by Kulldorff's scan statistic."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from tflogs.analysis.arrays import Flags, Floats, Integers, numbered, stable_order, starts_of

# The numbers of failures that a window can hold, each about a fifth more than the last.
_SIZES = np.unique(np.geomspace(2, 2**32, 125).round().astype(np.int64))


class Windows(NamedTuple):
    """One window for each fault."""

    start: Integers  # the time of its first failure
    end: Integers  # and of its last
    score: Floats  # by chance it is seldom above 0


def densest_windows(fault: Integers, cell: Integers, time: Integers, failed: Flags) -> Windows:
    """Takes runs that are numbered by their fault, from 0. Each fault needs two failures, and cells of its own.

    Within a cell, every run would be as likely to fail if time played no part.
    """
    rate = np.bincount(cell, failed) / np.maximum(np.bincount(cell), 1)
    order = np.argsort(time)
    order = order[stable_order(fault[order])]
    failures = np.flatnonzero(failed[order])
    fault, times = fault[order], time[order]
    # The failures to expect before, and up to, the moment of each failure.
    moment = numbered(times) + fault
    expected = np.bincount(moment, rate[cell[order]])
    through = expected.cumsum()[moment[failures]]
    before = through - expected[moment[failures]]

    fault, times = fault[failures], times[failures]
    totals = np.bincount(fault)
    first, last = _candidates(before, through, totals)
    fault, total, seen = fault[first], totals[fault[first]], last - first + 1
    expected = np.minimum(through[last] - before[first], seen)
    rest, expected_rest = total - seen, total - expected
    score = seen * np.log(seen / expected) + rest * np.log(np.maximum(rest, 1) / np.maximum(expected_rest, 1e-9))
    score[seen < 2] = 0
    best = _first_highest(score, np.bincount(fault))
    # Any of the failures could have opened a window.
    return Windows(times[first[best]], times[last[best]], score[best] - np.log(totals))


def _candidates(before: Floats, through: Floats, totals: Integers) -> tuple[Integers, Integers]:
    """The first and last failure of each window that could be the densest, in order."""
    # A window that is still open can have any size.
    firsts, lasts = [np.arange(len(before))], [(totals.cumsum() - 1).repeat(totals)]
    # Of the others with one size, that which should have had the fewest failures stands out most.
    for start, end in pairwise([0, *totals.cumsum().tolist()]):
        total = end - start
        reach = _SIZES[: _SIZES.searchsorted(total)] - 1
        padded = np.concatenate((through[start:end], np.full(total, np.inf)))
        expected = padded[reach[:, None] + firsts[0][:total]]
        expected -= before[start:end]
        firsts.append(start + expected.argmin(axis=1))
        lasts.append(firsts[-1] + reach)
    first, last = np.concatenate(firsts), np.concatenate(lasts)
    order = np.argsort(first * len(before) + last)
    return first[order], last[order]


def _first_highest(values: Floats, lengths: Integers) -> Integers:
    """The place of the highest value in each of some stretches, which follow each other."""
    starts = starts_of(lengths)
    highest = np.flatnonzero(values == np.maximum.reduceat(values, starts).repeat(lengths))
    return highest[highest.searchsorted(starts)]
