"""Asks whether one release is to blame for one fault.

1. Within each stack, for the same kind of work, is it worse than the versions before it?
2. Did those versions stay well meanwhile?
3. Did the fault begin with the upgrade?

Evidence is a `Contrast.evidence`, divided by the number of faults that the release could have been blamed for.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tflogs.analysis.advisories.history import Fault
from tflogs.analysis.advisories.trials import DAY, HOUR, Series, Trials
from tflogs.analysis.statistics import Contrast, Flags, Integers, log_choose

EARLY, CONFIRMED = "early", "confirmed"
EARLY_EVIDENCE, CONFIRMED_EVIDENCE = 25, 100
# A large fleet can prove a rise from 1.0% to 1.1%, which is no reason to roll back.
MIN_RATIO = {"crash": 1.5, "error": 2, "slowdown": 3}
# A stack's baseline reaches back over whole versions until it has so many runs.
BASELINE_RUNS = 100

# "Meanwhile" is from a little before a release's first failure until those who were hit have had time to go back.
_LEAD, _LAG = 6 * HOUR, 3 * DAY
# One failure of an old version, with a fault that it never had before, is about this much evidence.
_OLD_VERSIONS_HIT_EVIDENCE = 3
# The chance of a start as late as the one seen, if the release is at fault: what is prompt, doubtful and too late.
_PROMPT_START, _DOUBTFUL_START, _LATE_START = 0.3, 0.01, 0.001
# By so many failures, an outage would have shown as an outbreak.
_MANY_FAILURES = 10

# For a single stack that keeps failing: the chance that it broke for a reason of its own just as it upgraded.
_MAX_COINCIDENCE, _MAX_COINCIDENCE_AFTER_ROLLBACK = 0.01, 0.2
_MAX_GOOD_RUNS_FIRST, _MAX_GOOD_RUNS_FIRST_AFTER_ROLLBACK = 2, 5
# These errors mostly come from credentials, a cloud or a configuration. One stack must go back to show otherwise.
_RARELY_THE_RELEASE = {"auth", "throttling", "quota", "timeout", "network", "not_found", "conflict", "configuration"}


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


@dataclass(frozen=True)
class Comparison:
    """One release against the versions before it, as to one fault."""

    case: Case
    version: int
    sound: Flags  # for each version, whether it may be in a baseline
    suspects: int = 1  # the number of faults that the release is tested for

    @cached_property
    def contrast(self) -> Contrast:
        """The release and its baseline in each group that ran the release."""
        failures, runs = self.case.trials.counts
        groups, baseline = self._baseline_cells
        old_failures, old_runs = (
            (counts[groups, : self.version] * baseline).sum(axis=1) for counts in (failures, runs)
        )
        return Contrast(failures[groups, self.version], runs[groups, self.version], old_failures, old_runs)

    @cached_property
    def evidence(self) -> float:
        """How clearly the release is worse than its baseline, before the division by `suspects`."""
        is_worth_testing = self.contrast.failures.sum() >= 2 and self.contrast.excess() > 1
        return self.contrast.evidence() if is_worth_testing else 1.0

    @cached_property
    def on_release(self) -> Flags:
        rows: Flags = self.case.trials.version == self.version
        return rows

    @cached_property
    def hit(self) -> Flags:
        return self.on_release & self.case.trials.failed

    @cached_property
    def in_baseline(self) -> Flags:
        trials = self.case.trials
        groups, baseline = self._baseline_cells
        cells = np.zeros(trials.counts[0].shape, bool)
        cells[groups, : self.version] = baseline
        return cells[trials.group, trials.version]

    @cached_property
    def confidence(self) -> str | None:
        """`EARLY` or `CONFIRMED` if the release is to blame."""
        if not self.looks_worse or self.old_versions_were_hit_too:
            return None
        if self._is_worse and self._began_with_upgrade():
            return CONFIRMED if self._holds_across_stacks() else EARLY
        return EARLY if self._stuck_stack_evidence else None

    @cached_property
    def looks_worse(self) -> bool:
        """The first question."""
        return self._is_worse or bool(self._stuck_stack_evidence)

    @property
    def p_value(self) -> float:
        """A bound on the chance of such evidence against a release that is as good as its baseline."""
        return 1 / max(self.evidence, self._stuck_stack_evidence, 1)

    @cached_property
    def meanwhile(self) -> tuple[int, int]:
        times = self.case.trials.time[self.hit]
        return int(times.min()) - _LEAD, int(times.max()) + _LAG

    @cached_property
    def old_versions_were_hit_too(self) -> bool:
        """The second question: the old versions got worse at the same time, and the release is no worse than they."""
        trials, (start, end) = self.case.unsplit, self.meanwhile
        is_old, during = self._is_old(trials), (trials.time >= start) & (trials.time <= end)
        if not (is_old & during & trials.failed).any():
            return False
        if trials.contrast(is_old & during, is_old & ~during).evidence() < _OLD_VERSIONS_HIT_EVIDENCE:
            return False
        side_by_side = trials.contrast((trials.version == self.version) & during, is_old & during, trials.group * 0)
        return not self._shows_rise(side_by_side, CONFIRMED_EVIDENCE)

    @cached_property
    def _baseline_cells(self) -> tuple[Integers, Flags]:
        """The groups that ran the release, and for each the earlier versions that make its baseline."""
        runs = self.case.trials.counts[1]
        groups = np.flatnonzero(runs[:, self.version])
        earlier = runs[groups, : self.version] * self.sound[: self.version]
        on_later_versions = earlier.sum(axis=1, keepdims=True) - earlier.cumsum(axis=1)
        return groups, (earlier > 0) & (on_later_versions < BASELINE_RUNS)

    def _is_old(self, series: Series) -> Flags:
        return (series.version < self.version) & self.sound[series.version]

    @property
    def _is_worse(self) -> bool:
        return self.evidence >= EARLY_EVIDENCE * self.suspects and self._is_large(self.contrast)

    def _is_large(self, contrast: Contrast) -> bool:
        return contrast.rate_ratio() >= MIN_RATIO[self.case.fault.symptom]

    def _shows_rise(self, contrast: Contrast, evidence: float) -> bool:
        return contrast.evidence() >= evidence and self._is_large(contrast)

    def _holds_without(self, rows: Flags, evidence: float) -> bool:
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
        series, trials = self.case.series, self.case.unsplit
        times = self.case.trials.time[self.hit & ~self.case.trials.retry]

        def tally(is_side: Callable[[Series], Flags]) -> tuple[int, int]:
            of_all, of_hit = (
                is_side(one) & (one.time >= times.min()) & (one.time <= times.max()) for one in (series, trials)
            )
            return int((of_hit & trials.failed & ~trials.retry).sum()), int(
                of_all.sum() - (of_hit & trials.retry).sum()
            )

        return Contrast.of_totals(*tally(lambda one: one.version == self.version), *tally(self._is_old)).evidence()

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
            bool(chance >= _PROMPT_START)
            or self._old_versions_stayed_well >= EARLY_EVIDENCE
            or self._holds_without(self._worst_stretch(DAY), EARLY_EVIDENCE * self.suspects)
        )

    def _holds_across_stacks(self) -> bool:
        """Whether the evidence is strong, and rests neither on one stack nor on one bad afternoon."""
        trials, series = self.case.trials, self.case.series
        failed_in = trials.stack[self.hit & ~trials.retry]
        if len(failed_in) < 3 or self.evidence < CONFIRMED_EVIDENCE * self.suspects:
            return False
        outlasts_afternoon = self._holds_without(self._worst_stretch(6 * HOUR), EARLY_EVIDENCE)
        worst = np.bincount(failed_in).argmax()
        is_most_of_fleet = np.mean(series.stack[series.version == self.version] == worst) > 0.5
        if is_most_of_fleet and not trials.history.runs.has_stack_label[worst]:
            return outlasts_afternoon
        return self._holds_without(trials.stack == worst, EARLY_EVIDENCE) and (
            outlasts_afternoon or self._old_versions_stayed_well >= EARLY_EVIDENCE
        )

    @cached_property
    def _stuck_stack_evidence(self) -> float:
        """The evidence of a stack that has failed time after time since it upgraded; 0 if there is none such.

        Its retries prove that something broke, and not what. So they count only if stacks seldom break like this.
        """
        trials = self.case.trials
        if not (self.hit & trials.retry).any():
            return 0
        for group in np.unique(trials.group[self.hit & trials.retry]):
            rows = slice(trials.group_starts[group], trials.group_starts[group] + trials.group_sizes[group])
            if evidence := self._evidence_of_stuck(rows):
                return evidence
        return 0

    def _evidence_of_stuck(self, rows: slice) -> float:
        trials = self.case.trials
        new, failed = np.flatnonzero(self.on_release[rows]), trials.failed[rows]
        good_runs_first, failures = int(np.argmax(failed[new])), int(failed[new].sum())
        first_failure, last = new[good_runs_first], new[-1]
        if not failed[last] or trials.retry[rows][first_failure] or 2 * failures < len(new):
            return 0
        old = np.flatnonzero(self.in_baseline[rows])
        if failed[old[old > first_failure]].any():
            return 0
        went_back = bool((old > last).any())
        if went_back:
            max_good_runs, max_coincidence = _MAX_GOOD_RUNS_FIRST_AFTER_ROLLBACK, _MAX_COINCIDENCE_AFTER_ROLLBACK
        elif self.case.fault_class in _RARELY_THE_RELEASE:
            return 0
        else:
            max_good_runs, max_coincidence = _MAX_GOOD_RUNS_FIRST, _MAX_COINCIDENCE
        if good_runs_first > max_good_runs:
            return 0
        evidence = Contrast.of_totals(failures, len(new), int(failed[old].sum()), len(old)).evidence()
        if evidence < EARLY_EVIDENCE * self.suspects:
            return 0
        return evidence if self._coincidence(good_runs_first, failures) <= max_coincidence else 0

    def _coincidence(self, good_runs_first: int, failures: int) -> float:
        """The chance that one of the stacks that have upgraded would begin such a streak so soon, on any version."""
        series, similar = self.case.series, self.case.similar()
        firsts, lengths = similar.streaks()
        streaks = np.count_nonzero(self._is_old(similar)[firsts] & (lengths >= min(failures, 3)))
        # A short history without a streak proves little, so it counts as half a streak in 100 more runs.
        streaks_per_run = (streaks + 0.5) / (np.count_nonzero(self._is_old(series)) + 100)
        runs_since_upgrade = np.bincount(series.group[series.version == self.version])
        return float(streaks_per_run * np.minimum(runs_since_upgrade, good_runs_first + 1).sum())
