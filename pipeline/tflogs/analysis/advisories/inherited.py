"""Finds the releases that have an earlier one's crash in stacks that are new or were renamed.

Such a stack has no past to be compared with. But a signature that came with a bad release speaks for itself, so the
past of the stacks which that release hit stands in.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from tflogs.analysis.advisories.attribution import Blame
from tflogs.analysis.advisories.questions import EARLY, Comparison
from tflogs.analysis.advisories.sides import EARLY_EVIDENCE
from tflogs.analysis.arrays import Flags, distinct


class _InNewStacks(Comparison):
    """Sets a release's runs in stacks without a past against all runs of the versions before the crash came."""

    @cached_property
    def in_baseline(self) -> Flags:
        return self.is_old(self.case.trials)

    @cached_property
    def evidence(self) -> float:
        trials = self.case.trials
        has_no_past = ~np.isin(trials.stack, trials.stack[self.in_baseline])
        return trials.contrast(self.on_release & has_no_past, self.in_baseline, trials.group * 0).evidence()


def inherited_crashes(blames: list[Blame]) -> Iterator[Blame]:
    """Yields an early blame for each later release that `blames` lack. They must have been attributed."""
    blamed = {(one.release, one.comparison.case.fault) for one in blames}
    for blame in filter(_brought_a_new_crash, sorted(blames, key=lambda one: one.comparison.version)):
        first = blame.comparison
        trials, is_before = first.case.trials, np.arange(len(first.sound)) < first.version
        for version in distinct(trials.version[trials.failed & (trials.version > first.version)]).tolist():
            heir = Blame(_InNewStacks(first.case, version, first.sound & is_before, first.suspects), EARLY, [])
            key = heir.release, first.case.fault
            if key not in blamed and heir.comparison.evidence >= EARLY_EVIDENCE * first.suspects:
                blamed.add(key)
                yield heir


def _brought_a_new_crash(blame: Blame) -> bool:
    """Whether a release alone is to blame for a signature of its own, which no earlier version had."""
    case, trials = blame.comparison.case, blame.comparison.case.unsplit
    is_own_signature = case.fault.symptom == "crash" and case.fault.key and not trials.history.faults_from
    came_earlier = (trials.failed & (trials.version < blame.comparison.version)).any()
    return bool(is_own_signature) and not blame.upgraded_with and not came_earlier
