"""Sorts a component's runs into groups of like runs, and marks those that had one fault."""

from collections.abc import Collection
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from tflogs.analysis.advisories.baselines import Baselines
from tflogs.analysis.advisories.history import UNCHANGED, History
from tflogs.analysis.arrays import Flags, Integers, distinct, numbered, ranges, stable_order, starts_of
from tflogs.analysis.statistics import Contrast

HOUR = 3_600_000_000
DAY = 24 * HOUR
# The kinds of work. Every run reads: it validates, refreshes or plans. Only some go on to change resources.
CHANGE, READ = "change", "read"
# Without a stack label, only time tells a retry from another team's run.
_MAX_RETRY_GAP = HOUR


class Cells(NamedTuple):
    """The cells of a series. A cell is one group's runs on one version, and they are numbered in that order."""

    of_row: Integers
    rows: Integers  # those of each cell, joined
    sizes: Integers
    version: Integers
    per_group: Integers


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
        """Groups the uses by stack and by each of `kinds`, which have a small number for each of the uses.

        A side job does other work than the rest of its stack, so it has groups of its own.
        """
        runs, is_known = history.runs, history.version[uses] >= 0
        key = runs.stack[history.run[uses]]
        if runs.is_side_job.any():
            kinds = (*kinds, runs.is_side_job[history.run[uses]].astype(np.int64))
        for kind in kinds:
            key = key * (int(kind.max(initial=0)) + 1) + kind
        order = stable_order(key)
        order = order[is_known[order]]
        use, key = uses[order], key[order]
        run = history.run[use]
        return Series(history, use, numbered(key), runs.stack[run], history.version[use], runs.time[run])

    @staticmethod
    def doing(history: History, work: str) -> "Series":
        """The uses that could have had a fault in this kind of work.

        A run that dies while it reads never gets to change anything, so reading runs are told apart by their command
        alone.
        """
        if work == CHANGE:
            uses = np.flatnonzero(history.changed != UNCHANGED)
            return Series.of(history, uses, history.changed[uses])
        return Series.of(history, np.arange(len(history.run)), history.runs.command[history.run])

    @property
    def has_stack_label(self) -> Flags:
        return self.history.runs.has_stack_label[self.stack]

    @cached_property
    def succeeded(self) -> Flags:
        return self.history.runs.is_ok[self.history.run[self.use]]

    @cached_property
    def group_sizes(self) -> Integers:
        return np.bincount(self.group)

    @cached_property
    def group_starts(self) -> Integers:
        return starts_of(self.group_sizes)

    def take(self, rows: Integers | Flags) -> Self:
        """Some of the rows, with their groups numbered anew."""
        columns = {one.name: getattr(self, one.name)[rows] for one in fields(self) if one.name != "history"}
        columns["group"] = numbered(columns["group"])
        return replace(self, **columns)

    def rows_of(self, uses: Integers) -> Integers:
        """Where these uses stand in the series, in order. Those that are not in it are left out."""
        rows = self._row_of_use[uses]
        return np.sort(rows[rows >= 0])

    def trials(self, failed_rows: Integers, bad_versions: Collection[int] = ()) -> "Trials":
        """The groups in which a fault occurred. The others could not show which version is worse."""
        groups = distinct(self.group[failed_rows])
        sizes = self.group_sizes[groups]
        rows, group = ranges(self.group_starts[groups], sizes), np.arange(len(groups)).repeat(sizes)
        failed, retry = np.zeros((2, len(rows)), bool)
        failures = np.searchsorted(rows, failed_rows)
        failed[failures] = True
        retry[failures[self.is_retried(failed_rows, bad_versions)] + 1] = True
        columns = self.use[rows], group, self.stack[rows], self.version[rows], self.time[rows]
        return Trials(self.history, *columns, failed, retry)

    def is_retried(self, failed_rows: Integers, bad_versions: Collection[int] = ()) -> Flags:
        """Tells for each failure whether the run after it is a retry.

        A run is a retry if the run before it had the fault. That depends on no outcome of its own, so leaving retries
        out biases no rate. Going back to an older version is no retry, and nor is leaving one of `bad_versions`.
        """
        before, after = failed_rows, np.minimum(failed_rows + 1, len(self.use) - 1)
        is_next = (after > before) & (self.group[after] == self.group[before])
        is_labelled = self.history.runs.has_stack_label[self.stack[after]]
        is_soon = is_labelled | (self.time[after] - self.time[before] < _MAX_RETRY_GAP)
        is_bad = np.zeros(len(self.history.versions), bool)
        is_bad[list(bad_versions)] = True
        is_carried_over = (self.version[after] > self.version[before]) & ~is_bad[self.version[before]]
        is_retried: Flags = is_next & is_soon & ((self.version[after] == self.version[before]) | is_carried_over)
        return is_retried

    @cached_property
    def cells(self) -> Cells:
        key = self.group * len(self.history.versions) + self.version
        rows, of_row = stable_order(key), np.empty_like(key)
        of_row[rows] = numbered(key[rows])
        sizes = np.bincount(of_row)
        firsts = rows[starts_of(sizes)]
        return Cells(of_row, rows, sizes, self.version[firsts], np.bincount(self.group[firsts]))

    @cached_property
    def successes_before(self) -> Integers:
        """For each row, the successful runs that came before it in its cell."""
        cells, counts = self.cells, np.empty(len(self.use), np.int64)
        so_far = starts_of(self.succeeded[cells.rows].astype(np.int64))
        counts[cells.rows] = so_far - so_far[starts_of(cells.sizes)].repeat(cells.sizes)
        return counts

    @cached_property
    def first_runs(self) -> "FirstRuns":
        runs, stacks = self.history.runs, self.history.runs.stacks
        rows = self.group_starts[~runs.is_side_job[self.history.run[self.use[self.group_starts]]]]
        _, repository = np.unique([stacks[one].repository or "" for one in self.stack[rows]], return_inverse=True)
        order = np.lexsort((self.time[rows], repository))
        rows = rows[order]
        columns = self.use[rows], repository[order], self.stack[rows], self.version[rows], self.time[rows]
        return FirstRuns(self.history, *columns)

    @cached_property
    def _row_of_use(self) -> Integers:
        rows = np.full(len(self.history.run), -1)
        rows[self.use] = np.arange(len(self.use))
        return rows


class FirstRuns(Series):
    """The first run of each group of a series, but for side jobs. Those of one repository make a group.

    A stack that has only run one version, as a short-lived one has, cannot be compared with its own past. Nor can it be
    compared with another team's, which may crash for reasons of its own.
    """

    def is_retried(self, failed_rows: Integers, bad_versions: Collection[int] = ()) -> Flags:
        return np.zeros(len(failed_rows), bool)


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
        return replace(self, group=key).take(stable_order(key))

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
