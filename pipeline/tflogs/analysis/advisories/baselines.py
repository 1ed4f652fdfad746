"""Finds the earlier runs with which each group's runs on a release are compared."""

import numpy as np

from tflogs.analysis.arrays import Flags, Integers, is_first, starts_of
from tflogs.analysis.statistics import Contrast

# A group's baseline reaches back over whole versions until it has so many runs.
BASELINE_RUNS = 100


def against_baselines(group: Integers, failures: Integers, runs: Integers, sound: Flags) -> tuple[Contrast, Integers]:
    """Sets each cell against its baseline. A cell is a group's runs on one version, and they come in that order.

    A baseline is a stretch of the `sound` cells before its own. Returns the first cell of each stretch too.
    """
    runs_before, failures_before = (starts_of(counts * sound) for counts in (runs, failures))
    far_enough = runs_before.searchsorted(runs_before - BASELINE_RUNS, "right") - 1
    first = np.maximum(far_enough, np.maximum.accumulate(np.arange(len(group)) * is_first(group)))
    return Contrast(failures, runs, failures_before - failures_before[first], runs_before - runs_before[first]), first


class Baselines:
    """The baselines of all versions, as to one fault.

    `failures` and `runs` are matrices of groups by versions. Only the versions that are `sound` can be in a baseline.
    """

    def __init__(self, failures: Integers, runs: Integers, sound: Flags) -> None:
        self._sound_runs, width = runs * sound, len(sound)
        cells = self._group, self._version = np.nonzero(runs)
        self._all, first = against_baselines(self._group, failures[cells], runs[cells], sound[self._version])
        self._first_version = self._version[first]
        self.excess = self._all.excess(self._version, width)  # of each version

    def contrast(self, version: int) -> Contrast:
        """The version and its baseline in each group that ran it."""
        return self._all.take(self._version == version)

    def cells(self, version: int) -> Flags:
        """A matrix of groups by versions that marks the baseline of one version."""
        ran_it, versions = self._version == version, np.arange(self._sound_runs.shape[1])
        cells = np.zeros(self._sound_runs.shape, bool)
        cells[self._group[ran_it]] = (versions >= self._first_version[ran_it, None]) & (versions < version)
        cells &= self._sound_runs > 0
        return cells
