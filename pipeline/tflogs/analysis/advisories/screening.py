"""Picks out the few faults that are worth the questions. A large fleet has thousands, so all are counted at once.

A fault passes if it shows a fraction of the evidence that an advisory or an incident needs.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from tflogs.analysis.advisories.baselines import against_baselines
from tflogs.analysis.advisories.history import Fault
from tflogs.analysis.advisories.outbreaks import MIN_FAILURES
from tflogs.analysis.advisories.sides import CLEAR_EVIDENCE, RARELY_THE_RELEASE
from tflogs.analysis.advisories.stuck_stacks import MAX_GOOD_RUNS_FIRST_AFTER_ROLLBACK
from tflogs.analysis.advisories.trials import Series
from tflogs.analysis.advisories.windows import densest_windows
from tflogs.analysis.arrays import Flags, Floats, Integers, distinct, is_first, numbered, places_in, ranges, starts_of
from tflogs.analysis.statistics import Contrast, least_excess

# Setting a weak outbreak apart changes the evidence a little. A strong one passes its fault by itself.
_SHARE_OF_EVIDENCE = 1 / 5
# Without labels a fleet is one group, and each fault needs all its runs.
_ROWS_AT_ONCE = 100_000


class Sighting(NamedTuple):
    """A fault in one kind of work."""

    fault: Fault
    fault_class: str
    work: str
    series: Series
    rows: Integers  # those that had the fault, in order


class Screening:
    """Some sightings in one history. Each answer has a row for each of them."""

    def __init__(self, sightings: Sequence[Sighting]) -> None:
        self._sightings = sightings
        places: dict[int, list[int]] = {}  # of the sightings in each series
        for place, one in enumerate(sightings):
            places.setdefault(id(one.series), []).append(place)
        self._counts = [_Counts([sightings[place] for place in own]) for own in places.values()]
        self._order = np.argsort([place for own in places.values() for place in own])

    def has_dense_period(self) -> Flags:
        """Whether there may be an outbreak. Among many faults, chance makes some dense periods."""
        bar = np.log(len(self._sightings[0].series.history.faults))
        return self._joined(counts.window_scores() > bar for counts in self._counts)

    def is_testable(self) -> Flags:
        """For each version too, whether the stacks that ran it have had the fault twice, on it or before it."""
        return self._joined(counts.is_testable() for counts in self._counts)

    def is_notable(self, needed: Integers) -> Flags:
        """Whether a release may be to blame, given the evidence that each version needs."""
        return self._joined(counts.shows_change(needed) | counts.has_stuck_stack() for counts in self._counts)

    def _joined(self, answers: Iterable[Flags]) -> Flags:
        return np.concatenate(list(answers))[self._order]


class _Counts:
    """The runs and failures of several sightings in one series.

    Each sighting has its own copy of the cells of each group that it hit. All those copies follow each other.
    """

    def __init__(self, sightings: Sequence[Sighting]) -> None:
        series = self._series = sightings[0].series
        self._sightings, self._shape = sightings, (len(sightings), len(series.history.versions))
        cells, row = series.cells, np.concatenate([one.rows for one in sightings])
        sighting = np.arange(len(sightings)).repeat([len(one.rows) for one in sightings])
        is_retried = series.is_retried(row)
        self._failures = sighting * len(series.use) + row  # in order
        self._retries = self._failures[is_retried] + 1
        is_retry = places_in(self._retries, self._failures) >= 0

        hit_group = numbered(sighting * len(series.group_sizes) + series.group[row])
        firsts = is_first(hit_group)
        groups = series.group[row[firsts]]
        lengths, first_cells = cells.per_group[groups], starts_of(cells.per_group)[groups]
        self._cell, self._hit_group = ranges(first_cells, lengths), np.arange(len(groups)).repeat(lengths)
        self._sighting, self._group = sighting[firsts].repeat(lengths), groups.repeat(lengths)
        to_copy = (starts_of(lengths) - first_cells)[hit_group]

        def count(rows: Integers, which: Flags) -> Integers:
            return np.bincount(cells.of_row[rows[which]] + to_copy[which], minlength=len(self._cell))

        self._failed, self._failed_retries = count(row, ~is_retry), count(row, is_retry)
        self._failed_soon = count(row, ~is_retry & (series.successes_before[row] <= MAX_GOOD_RUNS_FIRST_AFTER_ROLLBACK))
        self._runs = cells.sizes[self._cell] - count(row + 1, is_retried)
        self._part = self._sighting * self._shape[1] + cells.version[self._cell]

    def is_testable(self) -> Flags:
        before = starts_of(self._failed)
        so_far = before + self._failed - np.maximum.accumulate(before * is_first(self._hit_group))
        failures = np.bincount(self._part, so_far * (self._runs > 0), np.prod(self._shape))
        is_testable: Flags = failures.reshape(self._shape) >= 2
        return is_testable

    def shows_change(self, needed: Integers) -> Flags:
        """For each sighting, whether a version is worse than its baseline, or so much better that it has a fix."""
        has_runs = np.flatnonzero(self._runs)
        contrast, _ = against_baselines(
            self._hit_group[has_runs], self._failed[has_runs], self._runs[has_runs], np.ones(len(has_runs), bool)
        )
        part, parts = self._part[has_runs], int(np.prod(self._shape))
        excess = contrast.excess(part, parts)

        def evidence(sides: Contrast, is_worth_testing: Flags) -> Floats:
            chosen = np.flatnonzero(is_worth_testing[part])
            return sides.take(chosen).evidence_in_parts(part[chosen], parts).reshape(self._shape)

        enough = needed * _SHARE_OF_EVIDENCE
        is_worse = evidence(contrast, excess > np.tile(list(map(least_excess, enough)), self._shape[0])) >= enough
        is_better = evidence(contrast.reversed(), excess < -2) >= CLEAR_EVIDENCE * _SHARE_OF_EVIDENCE
        shows_change: Flags = np.count_nonzero(is_worse | is_better, axis=1) > 0
        return shows_change

    def has_stuck_stack(self) -> Flags:
        """For each sighting, whether a stack has failed time after time in a way that a release could be blamed for."""
        series, stuck = self._series, np.flatnonzero((self._failed_retries > 0) & (self._failed_soon > 0))
        went_back = np.zeros(len(series.group_sizes), bool)
        went_back[series.group[1:][(series.version[1:] < series.version[:-1]) & ~is_first(series.group)[1:]]] = True
        is_suspicious = np.array([one.fault_class not in RARELY_THE_RELEASE for one in self._sightings])
        stuck = stuck[is_suspicious[self._sighting[stuck]] | went_back[self._group[stuck]]]
        return np.bincount(self._sighting[stuck], minlength=len(self._sightings)) > 0

    def window_scores(self) -> Floats:
        """For each sighting, the score of its densest period."""
        scores = np.zeros(len(self._sightings))
        has_enough = np.bincount(self._sighting, self._failed) >= MIN_FAILURES
        hit = np.flatnonzero((self._failed > 0) & has_enough[self._sighting])
        rows = np.bincount(self._sighting[hit], self._series.cells.sizes[self._cell[hit]], len(scores))
        batch = (rows.astype(np.int64).cumsum() // _ROWS_AT_ONCE)[self._sighting[hit]]
        for some in np.split(hit, np.flatnonzero(is_first(batch)))[1:]:
            scores[distinct(self._sighting[some])] = self._window_scores(some)
        return scores

    def _window_scores(self, hit: Integers) -> Floats:
        """The scores of some sightings, given those of their cells that have a failure."""
        cells = self._series.cells
        sizes = cells.sizes[self._cell[hit]]
        row, cell = cells.rows[ranges(starts_of(cells.sizes)[self._cell[hit]], sizes)], hit.repeat(sizes)
        key = self._sighting[cell] * len(self._series.use) + row
        counted = places_in(self._retries, key) < 0
        row, cell, failed = row[counted], cell[counted], places_in(self._failures, key[counted]) >= 0
        return densest_windows(numbered(self._sighting[cell]), cell, self._series.time[row], failed).score
