"""Sorts a component's runs into groups of like runs, and marks those that had one fault."""

from collections.abc import Collection
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Self

import numpy as np

from tflogs.analysis.advisories.baselines import Baselines
from tflogs.analysis.advisories.history import UNCHANGED, History
from tflogs.analysis.statistics import Contrast, Flags, Integers, ranges

HOUR = 3_600_000_000
DAY = 24 * HOUR
# The kinds of work. Every run reads: it validates, refreshes or plans. Only some go on to change resources.
CHANGE, READ = "change", "read"
# Without a stack label, only time tells a retry from another team's run.
_MAX_RETRY_GAP = HOUR


@dataclass(frozen=True)
class Series:
    """Uses of a component, in the order of group and time. A group is one stack's runs of one kind."""

    history: History
    use: Integers
    group: Integers
    stack: Integers
    version: Integers
    time: Integers

    @staticmethod
    def of(history: History, uses: Integers, *kinds: Integers) -> "Series":
        """Groups the uses by stack and by each of `kinds`, which have a small number for each of the uses."""
        runs, is_known = history.runs, history.version[uses] >= 0
        key = runs.stack[history.run[uses]]
        for kind in kinds:
            key = key * (int(kind.max(initial=0)) + 1) + kind
        order = np.argsort(key, kind="stable")
        order = order[is_known[order]]
        use, key = uses[order], key[order]
        run = history.run[use]
        return Series(history, use, _numbered(key), runs.stack[run], history.version[use], runs.time[run])

    @staticmethod
    def doing(history: History, work: str, *kinds: Integers) -> "Series":
        """The uses that could have had a fault in this kind of work. `kinds` have a number for every use.

        A run that dies while it reads never gets to change anything, so reading runs are told apart by their command
        alone.
        """
        if work == CHANGE:
            uses = np.flatnonzero(history.changed != UNCHANGED)
            return Series.of(history, uses, history.changed[uses], *(kind[uses] for kind in kinds))
        return Series.of(history, np.arange(len(history.run)), history.runs.command[history.run], *kinds)

    @property
    def has_stack_label(self) -> Flags:
        return self.history.runs.has_stack_label[self.stack]

    @cached_property
    def group_sizes(self) -> Integers:
        return np.bincount(self.group)

    @cached_property
    def group_starts(self) -> Integers:
        return np.cumsum(self.group_sizes) - self.group_sizes

    def take(self, rows: Integers | Flags) -> Self:
        """Some of the rows, with their groups numbered anew."""
        columns = {one.name: getattr(self, one.name)[rows] for one in fields(self) if one.name != "history"}
        columns["group"] = _numbered(columns["group"])
        return replace(self, **columns)

    def rows_of(self, uses: Integers) -> Integers:
        """Where these uses stand in the series, in order. Those that are not in it are left out."""
        rows = self._row_of_use[uses]
        return np.sort(rows[rows >= 0])

    def trials(self, failed_rows: Integers, bad_versions: Collection[int] = ()) -> "Trials":
        """The groups in which a fault occurred. The others could not show which version is worse.

        A run is a retry if the run before it had the fault. That depends on no outcome of its own, so leaving retries
        out biases no rate. Going back to an older version is no retry, and nor is leaving one of `bad_versions`.
        """
        groups = np.unique(self.group[failed_rows])
        sizes = self.group_sizes[groups]
        rows, group = ranges(self.group_starts[groups], sizes), np.arange(len(groups)).repeat(sizes)
        hit = Series(self.history, self.use[rows], group, self.stack[rows], self.version[rows], self.time[rows])
        failed, retry = np.zeros((2, len(rows)), bool)
        failures = np.searchsorted(rows, failed_rows)
        failed[failures] = True

        before = failures[failures + 1 < len(rows)]
        after = before + 1
        is_soon = self.history.runs.has_stack_label[hit.stack[after]] | (
            hit.time[after] - hit.time[before] < _MAX_RETRY_GAP
        )
        is_bad = np.zeros(len(self.history.versions), bool)
        is_bad[list(bad_versions)] = True
        is_carried_over = (hit.version[after] > hit.version[before]) & ~is_bad[hit.version[before]]
        is_same = hit.version[after] == hit.version[before]
        retry[after] = (hit.group[after] == hit.group[before]) & is_soon & (is_same | is_carried_over)
        return Trials(self.history, hit.use, hit.group, hit.stack, hit.version, hit.time, failed, retry)

    @cached_property
    def _row_of_use(self) -> Integers:
        rows = np.full(len(self.history.run), -1)
        rows[self.use] = np.arange(len(self.use))
        return rows


@dataclass(frozen=True)
class Trials(Series):
    """A series with the outcome of each run as to one fault."""

    failed: Flags
    retry: Flags

    @cached_property
    def counts(self) -> tuple[Integers, Integers]:
        """The failures and the runs without retries, each as a matrix of groups by versions."""
        shape = len(self.group_sizes), len(self.history.versions)
        cell, counted = self.group * shape[1] + self.version, ~self.retry
        failures, runs = (
            np.bincount(cell[rows], minlength=shape[0] * shape[1]) for rows in (counted & self.failed, counted)
        )
        return failures.reshape(shape), runs.reshape(shape)

    @cached_property
    def failed_retries(self) -> Integers:
        return np.flatnonzero(self.failed & self.retry)

    def baselines(self, sound: Flags) -> Baselines:
        """Each version's baseline among the `sound` ones. Most versions of a fault ask for the same."""
        if (key := sound.tobytes()) not in self._baselines:
            self._baselines[key] = Baselines(*self.counts, sound)
        return self._baselines[key]

    @cached_property
    def _baselines(self) -> dict[bytes, Baselines]:
        return {}

    def split(self, kind: Integers) -> "Trials":
        """Divides each group by a further trait of its runs, given as a number from -1 on."""
        key = self.group * (int(kind.max(initial=0)) + 2) + kind + 1
        return replace(self, group=key).take(np.argsort(key, kind="stable"))

    def contrast(self, side: Flags, other_side: Flags, group: Integers | None = None) -> Contrast:
        """Counts two sets of runs without their retries, in the series' own groups unless others are given."""
        group = self.group if group is None else group
        size, counted = int(group.max(initial=0)) + 1, ~self.retry
        masks = (side & self.failed, side, other_side & self.failed, other_side)
        return Contrast(*(np.bincount(group[mask & counted], minlength=size) for mask in masks))

    def streaks(self) -> tuple[Integers, Integers]:
        """The first row and the length of each unbroken row of failures on one version."""
        rows = np.flatnonzero(self.failed)
        continues = self.retry[rows] & (self.version[rows] == self.version[rows - 1])
        firsts = np.flatnonzero(~continues)
        return rows[firsts], np.diff(firsts, append=len(rows))


def _numbered(keys: Integers) -> Integers:
    """Numbers the stretches of equal keys from 0."""
    numbers = np.zeros(len(keys), np.int64)
    np.cumsum(keys[1:] != keys[:-1], out=numbers[1:])
    return numbers
