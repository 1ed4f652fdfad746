"""Finds the releases that have an earlier one's crash in stacks that are new or were renamed.

Such a stack has no past to be compared with. But a signature that came with a bad release speaks for itself, so the
past of the stacks which that release hit stands in.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from tflogs.analysis.advisories.attribution import Blame, release_of
from tflogs.analysis.advisories.questions import EARLY, Comparison
from tflogs.analysis.advisories.sides import EARLY_EVIDENCE, MAX_GAPS
from tflogs.analysis.arrays import Flags, distinct

_MIN_STACKS_HIT = 3


class _InNewStacks(Comparison):
    """Sets a release's runs in stacks without a past against all runs of the versions before the crash came."""

    @cached_property
    def in_baseline(self) -> Flags:
        return self.is_old(self.case.trials)

    @cached_property
    def evidence(self) -> float:
        trials = self.case.trials
        return trials.contrast(self._in_new_stacks, self.in_baseline, trials.group * 0).evidence()

    @property
    def has_the_crash(self) -> bool:
        """Whether it crashes clearly more, from its first runs to its last. Else the cause came or went on its own."""
        if self.evidence < EARLY_EVIDENCE * self.suspects:
            return False
        trials, rows = self.case.trials, self._in_new_stacks
        failures = np.flatnonzero(trials.failed[rows][np.argsort(trials.time[rows], kind="stable")])
        usual_gap = (failures[-1] - failures[0] + 1) / len(failures)
        return bool(max(failures[0], rows.sum() - 1 - failures[-1]) <= MAX_GAPS * usual_gap)

    @property
    def hits_most_new_stacks(self) -> bool:
        """Whether it crashes in most of them and in no other stack, which an outside cause would hit too."""
        series, hit = self.case.series, distinct(self.case.trials.stack[self.hit])
        new = np.setdiff1d(series.stack[series.version == self.version], series.stack[self.is_old(series)])
        return len(hit) >= _MIN_STACKS_HIT and 2 * len(hit) > len(new) and bool(np.isin(hit, new).all())

    @cached_property
    def _in_new_stacks(self) -> Flags:
        stack = self.case.trials.stack
        return self.on_release & ~np.isin(stack, stack[self.in_baseline])


def inherited_crashes(blames: list[Blame]) -> Iterator[Blame]:
    """Yields an early blame for each later release that `blames` lack. They must have been attributed."""
    blamed = {(one.release, one.comparison.case.fault) for one in blames}
    for blame in filter(_brought_a_new_crash, sorted(blames, key=lambda one: one.comparison.version)):
        first = blame.comparison
        if any(fault == first.case.fault and one.component != blame.release.component for one, fault in blamed):
            continue  # a release of another component causes it too
        trials, is_before = first.case.trials, np.arange(len(first.sound)) < first.version
        for version in distinct(trials.version[trials.failed & (trials.version > first.version)]).tolist():
            later = _InNewStacks(first.case, version, first.sound & is_before, first.suspects)
            if (key := (release_of(later), first.case.fault)) in blamed or not later.has_the_crash:
                continue
            if later.hits_most_new_stacks or not _is_fixed_by(version, first):
                blamed.add(key)
                yield Blame(later, EARLY, [])


def _is_fixed_by(version: int, first: Comparison) -> bool:
    """Whether that version, or one between the two, has done clearly better in the stacks that were hit."""
    trials = first.case.unsplit
    has_past = np.isin(trials.stack, trials.stack[first.is_old(trials)])
    shows_something = has_past & (trials.succeeded | trials.failed)
    return any(
        trials.contrast(trials.version == first.version, shows_something & (trials.version == later)).evidence()
        >= EARLY_EVIDENCE
        for later in range(first.version + 1, version + 1)
    )


def _brought_a_new_crash(blame: Blame) -> bool:
    """Whether a release alone is to blame for a signature of its own, which no earlier version had."""
    case, trials = blame.comparison.case, blame.comparison.case.unsplit
    is_own_signature = case.fault.symptom == "crash" and case.fault.key and not trials.history.faults_from
    came_earlier = (trials.failed & (trials.version < blame.comparison.version)).any()
    return bool(is_own_signature) and not blame.upgraded_with and not came_earlier
