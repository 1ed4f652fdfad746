"""Sets a release's runs beside those of the versions before it, as to one fault.

Evidence is a `Contrast.evidence`, divided by the number of faults that the release could have been blamed for.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tflogs.analysis.advisories.details import changed_only_other_types
from tflogs.analysis.advisories.history import Fault
from tflogs.analysis.advisories.trials import CHANGE, DAY, Series, Trials
from tflogs.analysis.arrays import Flags, Integers, starts_of
from tflogs.analysis.statistics import Contrast
from tflogs.store.query import Queries

# The least is enough only for a fault that is new and strikes every time.
EARLY_EVIDENCE, CLEAR_EVIDENCE, CONFIRMED_EVIDENCE = 25, 150, 400
# With this much, the old versions are seen to do better at the same time.
OLD_VERSIONS_WELL_EVIDENCE = 10
# A large fleet can prove a rise from 1.0% to 1.1%, which is no reason to roll back.
MIN_RATIO = {"crash": 1.5, "error": 2, "slowdown": 3}
# Times vary, so up to this share of any version's runs is slow. Nothing crashes or fails without a cause.
CHANCE_RATE = {"crash": 0, "error": 0, "slowdown": 0.1}
# What comes at random stays away for so many of its usual gaps less than once in 100 times.
MAX_GAPS = 5
# Those who are hit need about this long to go back.
LAG = 3 * DAY
# These errors mostly tell where and when a job ran.
OF_THE_SURROUNDINGS = {"auth", "throttling", "quota", "timeout", "network"}
# These mostly come from credentials, a cloud or a configuration. One stack must go back to show otherwise.
RARELY_THE_RELEASE = OF_THE_SURROUNDINGS | {"not_found", "conflict", "configuration"}


@dataclass(frozen=True)
class Case:
    """A fault in one kind of work, with the runs that can show where it comes from."""

    fault: Fault
    fault_class: str
    work: str
    series: Series  # all runs that could have had it
    trials: Trials  # the groups that had it, with outbreaks set apart
    unsplit: Trials  # the same, with each stack's runs still in one group
    similar: Callable[[], Trials]  # the groups that had any fault of its class, or with its summary
    any_suspicious: Callable[[], Trials]  # those that had any fault that is not `RARELY_THE_RELEASE`
    other_work: Callable[[], Trials | None] = lambda: None  # those that had this fault in the other kind of work
    database: Queries | None = None  # in which the resources of a few runs can be looked up


@dataclass(frozen=True)
class Sides:
    """The runs of one release and of its baseline, with the counts that the questions share."""

    case: Case
    version: int
    sound: Flags  # for each version, whether it may be in a baseline
    suspects: int = 1  # the number of faults that the release is tested for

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

    @cached_property
    def in_baseline(self) -> Flags:
        trials = self.case.trials
        return trials.baselines(self.sound).cells(self.version)[trials.group, trials.version]

    @cached_property
    def succeeded(self) -> Flags:
        """The release's successful runs without the fault. One that failed in another way may not have got that far."""
        return self.on_release & self.case.trials.succeeded & ~self.case.trials.failed

    @cached_property
    def ran_well(self) -> Flags:
        """The successful runs that show the fault to be absent. It may ask the store, so check all else first.

        Once a stack has had the fault, a run that changes only other resource types does not try again what failed.
        """
        trials, fault, database = self.case.trials, self.case.fault, self.case.database
        in_doubt = self.succeeded & self._is_after_the_fault
        if self.case.work != CHANGE or not fault.key or database is None or not in_doubt.any():
            return self.succeeded
        run = trials.history.run[trials.use]
        passed_by = changed_only_other_types(
            database, trials.history.runs, fault, run[self._new_failures], run[in_doubt]
        )
        return self.succeeded & ~np.isin(run, passed_by)

    @property
    def has_run_well(self) -> bool:
        """Whether any run of the release shows the fault to be absent, in the groups that have had it."""
        return bool((self.succeeded & ~self._is_after_the_fault).any() or self.ran_well.any())

    @cached_property
    def _new_failures(self) -> Flags:
        """The failures of the release, and of the earlier ones that are to blame."""
        trials = self.case.trials
        return trials.failed & (trials.version <= self.version) & ~self.is_old(trials)

    @cached_property
    def _is_after_the_fault(self) -> Flags:
        """The runs that come after one of those failures in their group."""
        trials, failures_before = self.case.trials, starts_of(self._new_failures.astype(np.int64))
        is_after: Flags = failures_before > failures_before[trials.group_starts[trials.group]]
        return is_after

    def is_old(self, series: Series) -> Flags:
        """The runs of earlier versions that have no advisory for this fault."""
        return (series.version < self.version) & self.sound[series.version]

    @cached_property
    def side_by_side(self) -> Contrast:
        """The release against the old versions of all stacks, from its first failure to its last."""
        times = self.case.trials.time[self.hit & ~self.case.trials.retry]
        if not len(times):
            return Contrast.of_totals(0, 0, 0, 0)
        return self.across_stacks_between(int(times.min()), int(times.max()))

    def across_stacks_between(self, start: int, end: int) -> Contrast:
        """The release against the old versions of all stacks, from one time up to and including another."""
        return self.across_stacks(lambda one: (one.time >= start) & (one.time <= end))

    def across_stacks(self, is_chosen: Callable[[Series], Flags]) -> Contrast:
        """The release against the old versions in some of the fleet's runs, also of stacks that were never hit."""
        series, trials = self.case.series, self.case.unsplit

        def tally(is_side: Callable[[Series], Flags]) -> tuple[int, int]:
            of_all, of_hit = (is_side(one) & is_chosen(one) for one in (series, trials))
            return int((of_hit & trials.failed & ~trials.retry).sum()), int(
                of_all.sum() - (of_hit & trials.retry).sum()
            )

        return Contrast.of_totals(*tally(lambda one: one.version == self.version), *tally(self.is_old))

    @property
    def chance_rate(self) -> float:
        return CHANCE_RATE[self.case.fault.symptom]

    def is_large(self, contrast: Contrast) -> bool:
        return contrast.rate_ratio() >= MIN_RATIO[self.case.fault.symptom]

    def shows_rise(self, contrast: Contrast, evidence: float) -> bool:
        return contrast.evidence() >= evidence and self.is_large(contrast)
