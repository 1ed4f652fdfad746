"""Finds the earlier runs with which each group's runs on a release are compared."""

import numpy as np

from tflogs.analysis.statistics import Contrast, Flags, Integers

# A group's baseline reaches back over whole versions until it has so many runs.
BASELINE_RUNS = 100


class Baselines:
    """The baselines of all versions, as to one fault. A large fleet has thousands of faults, so they are found at once.

    `failures` and `runs` are matrices of groups by versions. Only the versions that are `sound` can be in a baseline.
    """

    def __init__(self, failures: Integers, runs: Integers, sound: Flags) -> None:
        self._sound_runs, width = runs * sound, len(sound)
        # Each matrix is read as one row, in which a baseline is the stretch from `first` up to a group's own cell.
        runs_before, failures_before = (np.append(0, (counts * sound).cumsum()) for counts in (runs, failures))
        own = np.flatnonzero(runs)
        self._group, self._version = np.divmod(own, width)
        far_enough = runs_before.searchsorted(runs_before[own] - BASELINE_RUNS, "right") - 1
        first = np.maximum(far_enough, own - self._version)
        self._first_version = first - self._group * width
        self._all = Contrast(
            failures.take(own),
            runs.take(own),
            failures_before[own] - failures_before[first],
            runs_before[own] - runs_before[first],
        )
        self.excess = self._all.excess(self._version, width)  # of each version

    def contrast(self, version: int) -> Contrast:
        """The version and its baseline in each group that ran it."""
        return Contrast(*(column[self._version == version] for column in self._all))

    def cells(self, version: int) -> Flags:
        """A matrix of groups by versions that marks the baseline of one version."""
        ran_it, versions = self._version == version, np.arange(self._sound_runs.shape[1])
        cells = np.zeros(self._sound_runs.shape, bool)
        cells[self._group[ran_it]] = (versions >= self._first_version[ran_it, None]) & (versions < version)
        cells &= self._sound_runs > 0
        return cells
