"""Asks whether one release is to blame for one fault.

1. Within each stack, for the same kind of work, is it worse than the versions before it?
2. Did those versions stay well meanwhile?
3. Did the fault begin with the upgrade?
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tflogs.analysis.advisories import old_versions
from tflogs.analysis.advisories.onset import Spell, is_explained_by, likeliest_spell
from tflogs.analysis.advisories.outbreaks import find_outbreaks, set_apart
from tflogs.analysis.advisories.sides import (
    CLEAR_EVIDENCE,
    CONFIRMED_EVIDENCE,
    EARLY_EVIDENCE,
    LAG,
    MIN_RATIO,
    OF_THE_SURROUNDINGS,
    OLD_VERSIONS_WELL_EVIDENCE,
    Sides,
)
from tflogs.analysis.advisories.stuck_stacks import stuck_stack_evidence
from tflogs.analysis.advisories.trials import DAY, HOUR
from tflogs.analysis.arrays import Flags
from tflogs.analysis.statistics import least_excess, log_choose

EARLY, CONFIRMED = "early", "confirmed"
# So many times as well as an outside cause must the upgrade explain a confirmed fault. Few outages crash a provider.
_MIN_ODDS_OF_UPGRADE = {"crash": 2, "error": 10, "slowdown": 10}
# Old versions that would have had so many failures at the release's rate must have done better.
_TELLING_FAILURES = 3
# The chance of a start as late as the one seen, if the release is at fault: what is prompt, doubtful and too late.
_PROMPT_START, _DOUBTFUL_START, _LATE_START = 0.3, 0.01, 0.001
# Once other faults of a class have gone, the class as a whole must have got worse.
_OTHERS_WENT_EVIDENCE, _MORE_FAIL_EVIDENCE = 3, 5
# By so many failures, an outage would have shown as an outbreak.
_MANY_FAILURES = 10
_BURST, _MANY_GOOD_RUNS = 9 * HOUR, 40


@dataclass(frozen=True)
class Comparison(Sides):
    """The answers for one release and one fault."""

    follows_bad_release: bool = False  # whether an earlier version is blamed for this fault, and none has fixed it
    earlier_blames: tuple["Comparison", ...] = ()  # of this component, for any fault

    def over_all_runs(self) -> "Comparison":
        """The comparison with the runs of every version in its case, from which a version to pin can be picked."""
        return self

    @cached_property
    def confidence(self) -> str | None:
        """`EARLY` or `CONFIRMED` if the release is to blame."""
        if not self.looks_worse or self._has_another_cause:
            return None
        if self._is_worse and self._is_beyond_chance() and self._began_with_upgrade() and not self._may_be_a_rush():
            return CONFIRMED if self._holds_across_stacks() and self._is_no_coincidence() else EARLY
        return EARLY if self._stuck_stack_evidence or self._inherited_it else None

    @property
    def is_suspect(self) -> bool:
        """Whether it is worse from its upgrade on, and nothing else explains that. It may take more to blame it."""
        return self._is_worse and not self._has_another_cause and self._began_with_upgrade()

    @cached_property
    def is_outage(self) -> bool:
        """Whether it looks worse only because of a cause outside, which began or ended at another time."""
        return self.looks_worse and is_explained_by(self.outside_cause, self)

    @cached_property
    def _has_another_cause(self) -> bool:
        return (
            self.old_versions_were_hit_too
            or old_versions.were_hit_in_other_work(self)
            or self._is_old_fault_renamed()
            or self.is_outage
        )

    @cached_property
    def looks_worse(self) -> bool:
        """The first question: whether it is worse than its baseline, within stacks and for like work."""
        return self._is_worse or bool(self._stuck_stack_evidence) or self._inherited_it

    @property
    def _inherited_it(self) -> bool:
        """Whether it shows the fault of an earlier release: often enough, or without a good run where that strikes."""
        if not (self.follows_bad_release and self.hit.any() and self.in_baseline.any()):
            return False
        return self._is_worse or self._strikes_every_time

    @property
    def p_value(self) -> float:
        """A bound on the chance of such evidence against a release that is as good as its baseline."""
        return 1 / max(self.evidence, self._stuck_stack_evidence, 1)

    @cached_property
    def old_versions_were_hit_too(self) -> bool:
        """The second question."""
        return old_versions.were_hit_too(self)

    @cached_property
    def _stuck_stack_evidence(self) -> float:
        return stuck_stack_evidence(self)

    @property
    def _is_worse(self) -> bool:
        needed = EARLY_EVIDENCE * self.suspects
        return self.excess > least_excess(needed) and self.evidence >= needed and self.is_large(self.contrast)

    @property
    def _strikes_every_time(self) -> bool:
        """Whether the release always failed, with a fault that the old versions never had."""
        unsplit = self.case.unsplit
        return not (unsplit.failed & self.is_old(unsplit)).any() and not self.has_run_well

    def _is_beyond_chance(self) -> bool:
        """Whether the failures are more than a large fleet shows by chance, at some time in a release's life.

        Two failures in one stack can be the plan and the apply of one broken configuration.
        """
        trials, strikes_every_time = self.case.trials, self._strikes_every_time
        failures = self.hit & ~trials.retry
        if np.count_nonzero(failures) == 2:
            return strikes_every_time and len(np.unique(trials.stack[failures])) == 2
        return strikes_every_time or (self.evidence >= CLEAR_EVIDENCE * self.suspects and not self._lacks_a_control())

    def _lacks_a_control(self) -> bool:
        """Whether the old versions have yet to show that they do better meanwhile, in a case that calls for it.

        It does if they have run enough to show that, or if a few failures came after the release had long run well.
        """
        meanwhile = self.side_by_side
        failures = meanwhile.failures.sum()
        have_run_enough = meanwhile.other_runs.sum() * failures >= _TELLING_FAILURES * meanwhile.runs.sum()
        is_needed = have_run_enough or (self._ran_well_first and failures < 2 * _MANY_FAILURES)
        return bool(is_needed) and self._old_versions_stayed_well < OLD_VERSIONS_WELL_EVIDENCE

    @cached_property
    def _ran_well_first(self) -> bool:
        """Whether the release had many runs in the fleet before its first failure."""
        series, first_failure = self.case.series, self.case.trials.time[self.hit].min()
        good_runs = np.count_nonzero((series.version == self.version) & (series.time < first_failure))
        return bool(good_runs >= _MANY_GOOD_RUNS)

    def _holds_without(self, rows: Flags, evidence: float) -> bool:
        """Whether the release is still worse, with this much evidence, when these runs are left out."""
        return self.shows_rise(self.case.trials.contrast(self.on_release & ~rows, self.in_baseline & ~rows), evidence)

    def _worst_stretch(self, length: int) -> Flags:
        """The release's runs in the time of this length that has most failures, but for the first of those failures."""
        time, start = self.case.trials.time, self._start_of_worst(length)
        stretch: Flags = self.on_release & (time > start) & (time < start + length)
        return stretch

    def _start_of_worst(self, length: int) -> int:
        times = np.sort(self.case.trials.time[self.hit & ~self.case.trials.retry])
        return int(times[np.argmax(np.searchsorted(times, times + length) - np.arange(len(times)))])

    def _may_be_a_rush(self) -> bool:
        """Whether the evidence lies within one hour, for a fault that load can cause.

        A bot plans a release in all stacks at once, and those plans slow each other down and are throttled.
        """
        if self.case.fault_class not in {*OF_THE_SURROUNDINGS, "slowdown"}:
            return False
        trials, start = self.case.trials, self._start_of_worst(HOUR)
        in_that_hour = self.on_release & (trials.time >= start) & (trials.time < start + HOUR)
        if self._holds_without(in_that_hour, EARLY_EVIDENCE):
            return False
        later = self.on_release & (trials.time >= start + _BURST)
        if len(np.unique(trials.stack[later & trials.failed])) >= 2 and trials.failed[later].mean() > 0.5:
            return False  # the stacks still have it, in runs that count as retries
        end = int(trials.time[in_that_hour & trials.failed].max())
        return self.across_stacks_between(start, end).evidence() < CLEAR_EVIDENCE

    @cached_property
    def _old_versions_stayed_well(self) -> float:
        """The evidence that the release did worse than the old versions of all stacks, while it was failing."""
        return self.side_by_side.evidence()

    def _is_old_fault_renamed(self) -> bool:
        """Whether similar faults went as this one came, so that no more runs fail than before.

        A release that rewords an error, or renames a function, gives an old fault a new fingerprint or signature.
        That is no excuse if an earlier release is to blame for the old one.
        """
        similar, own = self.case.similar(), self.case.unsplit
        blamed = [one.case.trials.use[one.hit] for one in self.earlier_blames]
        explained = np.concatenate([own.use[own.failed], *blamed])
        is_other = similar.failed & ~np.isin(similar.use, explained)
        if not (is_other & self.is_old(similar)).any():
            return False
        similar = set_apart(similar, find_outbreaks(similar))
        others = replace(similar, failed=similar.failed & ~np.isin(similar.use, explained))
        is_new, is_old = similar.version == self.version, self.is_old(similar)
        if others.contrast(is_old, is_new).evidence() < _OTHERS_WENT_EVIDENCE:
            return False
        overall = similar.contrast(is_new, is_old)
        return overall.evidence() < _MORE_FAIL_EVIDENCE or overall.rate_ratio() < MIN_RATIO["crash"]

    def _began_with_upgrade(self) -> bool:
        """The third question. The longer the release ran well before its first failure, the more else must show."""
        trials = self.case.trials
        first_failure = trials.time[self.hit & ~trials.retry].min()
        since = self.on_release & (trials.time >= first_failure)
        failures, later_runs, _, earlier_runs = trials.contrast(since, self.succeeded & ~since)
        chance = np.exp((log_choose(later_runs, failures) - log_choose(later_runs + earlier_runs, failures)).sum())
        if failures.sum() >= _MANY_FAILURES:
            return bool(chance >= _LATE_START)
        if chance < _DOUBTFUL_START:
            return False
        # An outage that is only beginning looks like a bad release until it reaches an old version, or passes.
        return (
            (bool(chance >= _PROMPT_START) and not self._is_a_late_burst())
            or self._old_versions_stayed_well >= EARLY_EVIDENCE
            or self._holds_without(self._worst_stretch(LAG), EARLY_EVIDENCE * self.suspects)
        )

    @cached_property
    def outside_cause(self) -> Spell:
        """When a cause outside would have struck, and how well it would explain the failures."""
        return likeliest_spell(self)

    def _is_no_coincidence(self) -> bool:
        """Whether an outside cause is unlikely to have begun just as the fault came, with this release or before."""
        odds = _MIN_ODDS_OF_UPGRADE[self.case.fault.symptom]
        return any(
            one.outside_cause.lead <= -np.log(odds) or one._old_versions_stayed_well >= EARLY_EVIDENCE
            for one in (self, *self.earlier_blames)
            if one.case.fault == self.case.fault
        )

    def _is_a_late_burst(self) -> bool:
        """Whether all failures came within hours, after the release had long run well in other stacks."""
        trials = self.case.trials
        return bool(np.ptp(trials.time[self.hit & ~trials.retry]) < _BURST) and self._ran_well_first

    def _holds_across_stacks(self) -> bool:
        """Whether the evidence is strong, and rests neither on one stack nor on one bad day."""
        trials, series = self.case.trials, self.case.series
        failed_in = trials.stack[self.hit & ~trials.retry]
        if len(failed_in) < 3 or self.evidence < CONFIRMED_EVIDENCE * self.suspects:
            return False
        worst = np.bincount(failed_in).argmax()
        is_most_of_fleet = np.mean(series.stack == worst) > 0.5
        if is_most_of_fleet and not trials.history.runs.has_stack_label[worst]:
            # Without labels, a few failures in a row can be one stack that tries again each day.
            may_be_one_stack = len(failed_in) < _MANY_FAILURES and not self.has_run_well
            return not may_be_one_stack and self._holds_without(self._worst_stretch(6 * HOUR), EARLY_EVIDENCE)
        return self._holds_without(trials.stack == worst, EARLY_EVIDENCE) and (
            self._holds_without(self._worst_stretch(DAY if self._ran_well_first else 6 * HOUR), EARLY_EVIDENCE)
            or self._old_versions_stayed_well >= EARLY_EVIDENCE
        )
