"""Asks whether one release is to blame for one fault.

1. Within each stack, for the same kind of work, is it worse than the versions before it?
2. Did those versions stay well meanwhile?
3. Did the fault begin with the upgrade?

Evidence is a `Contrast.evidence`, divided by the number of faults that the release could have been blamed for.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tflogs.analysis.advisories.history import Fault
from tflogs.analysis.advisories.outbreaks import find_outbreaks, set_apart
from tflogs.analysis.advisories.trials import DAY, HOUR, Series, Trials
from tflogs.analysis.arrays import Flags, Integers
from tflogs.analysis.statistics import Contrast, least_excess, log_choose

EARLY, CONFIRMED = "early", "confirmed"
# The least is enough only for a fault that is new and strikes every time.
EARLY_EVIDENCE, CLEAR_EVIDENCE, CONFIRMED_EVIDENCE = 25, 150, 400
# A large fleet can prove a rise from 1.0% to 1.1%, which is no reason to roll back.
MIN_RATIO = {"crash": 1.5, "error": 2, "slowdown": 3}

# "Meanwhile" is from a little before a release's first failure until those who were hit have had time to go back.
_LEAD, _LAG = 6 * HOUR, 3 * DAY
# One failure of an old version, with a fault that it never had before, is about this much evidence.
_OLD_VERSIONS_HIT_EVIDENCE = 3
# Old versions that would have had so many failures at the release's rate must have done better, with this evidence.
_TELLING_FAILURES, _OLD_VERSIONS_WELL_EVIDENCE = 3, 10
# Times vary, so up to this share of any version's runs is slow. Nothing crashes or fails without a cause.
CHANCE_RATE = {"crash": 0, "error": 0, "slowdown": 0.1}
# The chance of a start as late as the one seen, if the release is at fault: what is prompt, doubtful and too late.
_PROMPT_START, _DOUBTFUL_START, _LATE_START = 0.3, 0.01, 0.001
# Once other faults of a class have gone, the class as a whole must have got worse.
_OTHERS_WENT_EVIDENCE, _MORE_FAIL_EVIDENCE = 3, 5
# By so many failures, an outage would have shown as an outbreak.
_MANY_FAILURES = 10
_BURST, _MANY_GOOD_RUNS = 9 * HOUR, 40

# For a single stack that keeps failing: the chance that it broke for a reason of its own just as it upgraded.
_MAX_COINCIDENCE, _MAX_COINCIDENCE_AFTER_ROLLBACK = 0.01, 0.2
# It must have been without the fault on the old versions from so many runs before.
_RUNS_WELL_BEFORE = 3
_MAX_GOOD_RUNS_FIRST, _MAX_GOOD_RUNS_FIRST_AFTER_ROLLBACK = 2, 5
# These errors mostly come from credentials, a cloud or a configuration. One stack must go back to show otherwise.
RARELY_THE_RELEASE = {"auth", "throttling", "quota", "timeout", "network", "not_found", "conflict", "configuration"}


@dataclass(frozen=True)
class Case:
    """A fault in one kind of work, with the runs that can show where it comes from."""

    fault: Fault
    fault_class: str
    work: str
    series: Series  # all runs that could have had it
    trials: Trials  # the groups that had it, with outbreaks set apart
    unsplit: Trials  # the same, with each stack's runs still in one group
    similar: Callable[[], Trials]  # the groups that had any fault of its class
    any_suspicious: Callable[[], Trials]  # those that had any fault that is not `RARELY_THE_RELEASE`
    other_work: Callable[[], Trials | None] = lambda: None  # those that had this fault in the other kind of work


@dataclass(frozen=True)
class Comparison:
    """One release against the versions before it, as to one fault."""

    case: Case
    version: int
    sound: Flags  # for each version, whether it may be in a baseline
    suspects: int = 1  # the number of faults that the release is tested for
    follows_bad_release: bool = False  # whether an earlier version is blamed for this fault, and none has fixed it

    @cached_property
    def contrast(self) -> Contrast:
        """The release and its baseline in each group that ran the release."""
        return self.case.trials.baselines(self.sound).contrast(self.version)

    @cached_property
    def excess(self) -> float:
        """The release's failures beyond its share, in standard deviations."""
        return float(self.case.trials.baselines(self.sound).excess[self.version])

    @cached_property
    def evidence(self) -> float:
        """How clearly the release is worse than its baseline, before the division by `suspects`."""
        is_worth_testing = self.excess > 1 and self.contrast.failures.sum() >= 2
        return self.contrast.evidence() if is_worth_testing else 1.0

    @cached_property
    def on_release(self) -> Flags:
        rows: Flags = self.case.trials.version == self.version
        return rows

    @cached_property
    def hit(self) -> Flags:
        return self.on_release & self.case.trials.failed

    @property
    def hit_runs(self) -> Integers:
        """The runs of the release that had the fault."""
        trials = self.case.trials
        return trials.history.run[trials.use[self.hit]]

    def over_all_runs(self) -> "Comparison":
        """The comparison with the runs of every version in its case, from which a version to pin can be picked."""
        return self

    @cached_property
    def in_baseline(self) -> Flags:
        trials = self.case.trials
        return trials.baselines(self.sound).cells(self.version)[trials.group, trials.version]

    @cached_property
    def confidence(self) -> str | None:
        """`EARLY` or `CONFIRMED` if the release is to blame."""
        if not self.looks_worse or self.old_versions_were_hit_too or self._old_versions_were_hit_in_other_work():
            return None
        if self._is_old_fault_renamed():
            return None
        if self._is_worse and self._is_beyond_chance() and self._began_with_upgrade():
            return CONFIRMED if self._holds_across_stacks() else EARLY
        return EARLY if self._stuck_stack_evidence or self._inherited_it else None

    @cached_property
    def looks_worse(self) -> bool:
        """The first question: whether it is worse than its baseline, within stacks and for like work."""
        return self._is_worse or bool(self._stuck_stack_evidence) or self._inherited_it

    @property
    def _inherited_it(self) -> bool:
        """Whether it shows a new fault of an earlier release, and has not run well where that strikes."""
        return self.follows_bad_release and self._strikes_every_time and bool(self.hit.any() and self.in_baseline.any())

    @property
    def p_value(self) -> float:
        """A bound on the chance of such evidence against a release that is as good as its baseline."""
        return 1 / max(self.evidence, self._stuck_stack_evidence, 1)

    @cached_property
    def meanwhile(self) -> tuple[int, int]:
        """The start and the end of the time in which the old versions must have stayed well."""
        times = self.case.trials.time[self.hit]
        return int(times.min()) - _LEAD, int(times.max()) + _LAG

    @cached_property
    def old_versions_were_hit_too(self) -> bool:
        """The second question: the old versions got worse at the same time, and the release is no worse than they."""
        trials, (start, end) = self.case.unsplit, self.meanwhile
        is_old, during = self._is_old(trials), (trials.time >= start) & (trials.time <= end)
        series, old_failures = self.case.series, np.count_nonzero(is_old & during & trials.failed)
        if not old_failures:
            return False
        old_runs = np.count_nonzero(self._is_old(series) & (series.time >= start) & (series.time <= end))
        if old_failures <= self._chance_rate * old_runs:
            return False
        old_versions_got_worse = trials.contrast(is_old & during, is_old & ~during).evidence()
        if old_versions_got_worse < _OLD_VERSIONS_HIT_EVIDENCE:
            return False
        side_by_side = trials.contrast((trials.version == self.version) & during, is_old & during, trials.group * 0)
        return not self._shows_rise(side_by_side, CLEAR_EVIDENCE)

    def _old_versions_were_hit_in_other_work(self) -> bool:
        """The second question, if only the release did this work: pull requests plan with it while others apply."""
        if (trials := self.case.other_work()) is None or not (self.hit & ~self.case.trials.retry).any():
            return False
        hits = self.case.trials.time[self.hit]
        is_old, during = self._is_old(trials), (trials.time >= hits.min() - HOUR) & (trials.time <= hits.max() + HOUR)
        old_versions = trials.contrast(is_old & during, is_old & ~during)
        if old_versions.evidence() < CLEAR_EVIDENCE:
            return False
        # Those failures did not count as this fault's, so their runs have passed for good ones.
        failures, runs, old_failures, old_runs = (int(counts.sum()) for counts in self._side_by_side)
        old_failures += int(old_versions.failures.sum())
        side_by_side = Contrast.of_totals(failures, runs, old_failures, max(old_runs, old_failures))
        return not self._shows_rise(side_by_side, CLEAR_EVIDENCE)

    def _is_old(self, series: Series) -> Flags:
        """The runs of earlier versions that have no advisory for this fault."""
        return (series.version < self.version) & self.sound[series.version]

    @property
    def _chance_rate(self) -> float:
        return CHANCE_RATE[self.case.fault.symptom]

    @property
    def _is_worse(self) -> bool:
        needed = EARLY_EVIDENCE * self.suspects
        return self.excess > least_excess(needed) and self.evidence >= needed and self._is_large(self.contrast)

    @property
    def _always_failed(self) -> bool:
        """Whether every run of the release failed, in the groups that have had the fault."""
        return not (self.on_release & self._ran_well).any()

    @cached_property
    def _ran_well(self) -> Flags:
        """The runs that show the fault to be absent. One that failed in another way may not have got that far."""
        return self.case.trials.succeeded & ~self.case.trials.failed

    @property
    def _strikes_every_time(self) -> bool:
        """Whether the release always failed, with a fault that the old versions never had."""
        unsplit = self.case.unsplit
        return self._always_failed and not (unsplit.failed & self._is_old(unsplit)).any()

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
        meanwhile = self._side_by_side
        failures = meanwhile.failures.sum()
        have_run_enough = meanwhile.other_runs.sum() * failures >= _TELLING_FAILURES * meanwhile.runs.sum()
        is_needed = have_run_enough or (self._ran_well_first and failures < 2 * _MANY_FAILURES)
        return bool(is_needed) and self._old_versions_stayed_well < _OLD_VERSIONS_WELL_EVIDENCE

    @cached_property
    def _ran_well_first(self) -> bool:
        """Whether the release had many runs in the fleet before its first failure."""
        series, first_failure = self.case.series, self.case.trials.time[self.hit].min()
        good_runs = np.count_nonzero((series.version == self.version) & (series.time < first_failure))
        return bool(good_runs >= _MANY_GOOD_RUNS)

    def _is_large(self, contrast: Contrast) -> bool:
        return contrast.rate_ratio() >= MIN_RATIO[self.case.fault.symptom]

    def _shows_rise(self, contrast: Contrast, evidence: float) -> bool:
        return contrast.evidence() >= evidence and self._is_large(contrast)

    def _holds_without(self, rows: Flags, evidence: float) -> bool:
        """Whether the release is still worse, with this much evidence, when these runs are left out."""
        return self._shows_rise(self.case.trials.contrast(self.on_release & ~rows, self.in_baseline & ~rows), evidence)

    def _worst_stretch(self, length: int) -> Flags:
        """The release's runs in the time of this length that has most failures, but for the first of those failures."""
        trials = self.case.trials
        times = np.sort(trials.time[self.hit & ~trials.retry])
        start = times[np.argmax(np.searchsorted(times, times + length) - np.arange(len(times)))]
        stretch: Flags = self.on_release & (trials.time > start) & (trials.time < start + length)
        return stretch

    @cached_property
    def _old_versions_stayed_well(self) -> float:
        """The evidence that the release did worse than the old versions of all stacks, while it was failing."""
        return self._side_by_side.evidence()

    @cached_property
    def _side_by_side(self) -> Contrast:
        """The release against the old versions of all stacks, from its first failure to its last."""
        series, trials = self.case.series, self.case.unsplit
        times = self.case.trials.time[self.hit & ~self.case.trials.retry]

        def tally(is_side: Callable[[Series], Flags]) -> tuple[int, int]:
            of_all, of_hit = (
                is_side(one) & (one.time >= times.min()) & (one.time <= times.max()) for one in (series, trials)
            )
            return int((of_hit & trials.failed & ~trials.retry).sum()), int(
                of_all.sum() - (of_hit & trials.retry).sum()
            )

        return Contrast.of_totals(*tally(lambda one: one.version == self.version), *tally(self._is_old))

    def _is_old_fault_renamed(self) -> bool:
        """Whether other faults of its class went as this one came, so that no more runs fail than before.

        A release that rewords an error, or renames a function, gives an old fault a new fingerprint or signature.
        """
        similar, own = self.case.similar(), self.case.unsplit
        is_other = similar.failed & ~np.isin(similar.use, own.use[own.failed])
        if not (is_other & self._is_old(similar)).any():
            return False
        similar = set_apart(similar, find_outbreaks(similar))
        others = replace(similar, failed=similar.failed & ~np.isin(similar.use, own.use[own.failed]))
        is_new, is_old = similar.version == self.version, self._is_old(similar)
        if others.contrast(is_old, is_new).evidence() < _OTHERS_WENT_EVIDENCE:
            return False
        overall = similar.contrast(is_new, is_old)
        return overall.evidence() < _MORE_FAIL_EVIDENCE or overall.rate_ratio() < MIN_RATIO["crash"]

    def _began_with_upgrade(self) -> bool:
        """The third question. The longer the release ran well before its first failure, the more else must show."""
        trials = self.case.trials
        first_failure = trials.time[self.hit & ~trials.retry].min()
        since = self.on_release & (trials.time >= first_failure)
        failures, later_runs, _, earlier_runs = trials.contrast(since, self.on_release & ~since)
        chance = np.exp((log_choose(later_runs, failures) - log_choose(later_runs + earlier_runs, failures)).sum())
        if failures.sum() >= _MANY_FAILURES:
            return bool(chance >= _LATE_START)
        if chance < _DOUBTFUL_START:
            return False
        # An outage that is only beginning looks like a bad release until it reaches an old version, or passes.
        return (
            (bool(chance >= _PROMPT_START) and not self._is_a_late_burst())
            or self._old_versions_stayed_well >= EARLY_EVIDENCE
            or self._holds_without(self._worst_stretch(_LAG), EARLY_EVIDENCE * self.suspects)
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
            may_be_one_stack = len(failed_in) < _MANY_FAILURES and self._always_failed
            return not may_be_one_stack and self._holds_without(self._worst_stretch(6 * HOUR), EARLY_EVIDENCE)
        return self._holds_without(trials.stack == worst, EARLY_EVIDENCE) and (
            self._holds_without(self._worst_stretch(DAY if self._ran_well_first else 6 * HOUR), EARLY_EVIDENCE)
            or self._old_versions_stayed_well >= EARLY_EVIDENCE
        )

    @cached_property
    def _stuck_stack_evidence(self) -> float:
        """The evidence of a stack that has failed time after time since it upgraded; 0 if there is none such.

        Its retries prove that something broke, and not what. So they count only if stacks seldom break like this.
        """
        trials = self.case.trials
        retries = trials.failed_retries
        for group in sorted(set(trials.group[retries[trials.version[retries] == self.version]].tolist())):
            rows = slice(trials.group_starts[group], trials.group_starts[group] + trials.group_sizes[group])
            if evidence := self._evidence_of_stuck(rows):
                return evidence
        return 0

    def _evidence_of_stuck(self, rows: slice) -> float:
        """The evidence of one group, retries included; 0 unless it broke as it upgraded and has not recovered."""
        trials = self.case.trials
        failed = trials.failed[rows]
        new = np.flatnonzero(self.on_release[rows] & (failed | self._ran_well[rows]))
        good_runs_first, failures = int(np.argmax(failed[new])), int(failed[new].sum())
        first_failure, last = new[good_runs_first], new[-1]
        if not failed[last] or trials.retry[rows][first_failure] or 2 * failures < len(new):
            return 0
        old = np.flatnonzero(self.in_baseline[rows])
        failed_nearby = failed[old[old >= first_failure - _RUNS_WELL_BEFORE]]
        if failed_nearby.sum() > np.ceil(self._chance_rate * len(failed_nearby)):
            return 0
        if self._was_broken_before(trials.stack[rows][0], trials.time[rows][first_failure]):
            return 0
        went_back = bool((old > last).any())
        if went_back:
            max_good_runs, max_coincidence = _MAX_GOOD_RUNS_FIRST_AFTER_ROLLBACK, _MAX_COINCIDENCE_AFTER_ROLLBACK
        elif self.case.fault_class in RARELY_THE_RELEASE:
            return 0
        else:
            max_good_runs, max_coincidence = _MAX_GOOD_RUNS_FIRST, _MAX_COINCIDENCE
        if good_runs_first > max_good_runs:
            return 0
        evidence = Contrast.of_totals(failures, len(new), int(failed[old].sum()), len(old)).evidence()
        if evidence < EARLY_EVIDENCE * self.suspects:
            return 0
        alike = self.case.similar if went_back else self.case.any_suspicious
        coincidence = self._coincidence(alike(), trials.time[rows][first_failure], good_runs_first, failures)
        return evidence if coincidence <= max_coincidence else 0

    def _was_broken_before(self, stack: int, broke_at: int) -> bool:
        """Whether an old version had the fault in this stack just before, whatever other branches ran in between."""
        trials = self.case.unsplit
        just_before = (trials.stack == stack) & (trials.time < broke_at) & (trials.time >= broke_at - _LAG)
        return not self._chance_rate and bool((just_before & trials.failed & self._is_old(trials)).any())

    def _coincidence(self, similar: Trials, broke_at: int, good_runs_first: int, failures: int) -> float:
        """The chance that one of the stacks that have upgraded would begin such a streak so soon, on any version."""
        series = self.case.series
        firsts, lengths = similar.streaks()
        # Other faults that come later, as in an outage, must not take an advisory back.
        is_own_class = np.isin(similar.use, (own := self.case.similar()).use[own.failed])
        counts = self._is_old(similar) & (is_own_class | (similar.time < broke_at))
        streaks = np.count_nonzero(counts[firsts] & (lengths >= min(failures, 3)))
        # A short history without a streak proves little, so it counts as half a streak in 100 more runs.
        streaks_per_run = (streaks + 0.5) / (np.count_nonzero(self._is_old(series)) + 100)
        runs_since_upgrade = np.bincount(series.group[series.version == self.version])
        return float(streaks_per_run * np.minimum(runs_since_upgrade, good_runs_first + 1).sum())
