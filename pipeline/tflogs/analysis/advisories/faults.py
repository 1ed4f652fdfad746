"""Puts each release of a component to the questions, for each of its crash signatures and error fingerprints."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field, replace
from functools import cache, partial

import numpy as np

from tflogs.analysis.advisories.history import UNCHANGED, Fault, History
from tflogs.analysis.advisories.old_versions import meanwhile
from tflogs.analysis.advisories.onset import CLEAR_LEAD
from tflogs.analysis.advisories.outbreaks import OPEN_END, Outbreak, find_outbreaks, set_apart
from tflogs.analysis.advisories.questions import CONFIRMED, Comparison
from tflogs.analysis.advisories.rollbacks import without_untried_runs
from tflogs.analysis.advisories.screening import Screening, Sighting
from tflogs.analysis.advisories.sides import (
    CLEAR_EVIDENCE,
    CONFIRMED_EVIDENCE,
    EARLY_EVIDENCE,
    RARELY_THE_RELEASE,
    Case,
)
from tflogs.analysis.advisories.trials import CHANGE, READ, Series, Trials
from tflogs.analysis.arrays import Flags, Integers, distinct
from tflogs.analysis.statistics import Contrast
from tflogs.store.query import Queries

ANY_CRASH = Fault("crash")
_MIN_NEW_STACKS_HIT = 4


@dataclass
class Findings:
    """What the questions have shown."""

    blamed: list[Comparison] = field(default_factory=list)
    cleared: list[Comparison] = field(default_factory=list)  # those with two or more crashes, and not to blame
    suspected: list[Comparison] = field(default_factory=list)  # not blamed for lack of evidence, and no pin either
    outages: list[Comparison] = field(default_factory=list)  # those that a cause outside explains
    outbreaks: list[tuple[Case, Outbreak]] = field(default_factory=list)

    def add(self, comparison: Comparison) -> None:
        if comparison.confidence:
            self.blamed.append(comparison)
        elif comparison.case.fault.symptom == "crash":
            self.cleared.append(comparison)
        if not comparison.confidence and comparison.is_suspect:
            self.suspected.append(comparison)
        if comparison.is_outage:
            self.outages.append(comparison)
        if comparison.looks_worse and comparison.old_versions_were_hit_too:
            self.outbreaks.append((comparison.case, Outbreak(*meanwhile(comparison), evidence=np.inf)))

    def drop_outages(self) -> None:
        """Clears each release whose fault was an outage in the other kind of work, if both kinds together say so."""
        leads = {(one.version, one.case.fault): one.outside_cause.lead for one in self.outages}
        self.blamed = [
            one
            for one in self.blamed
            if one.outside_cause.lead + leads.get((one.version, one.case.fault), -np.inf) < CLEAR_LEAD
        ]

    def extend(self, other: "Findings") -> None:
        self.blamed += other.blamed
        self.cleared += other.cleared
        self.suspected += other.suspected
        self.outages += other.outages
        self.outbreaks += other.outbreaks


class FaultJudge:
    """Judges the releases in one history.

    `in_outbreaks` are the faults that have outbreaks, if that is known. Without `screens`, every fault is questioned.
    Without a `database` to look its resources up in, any successful run shows that a stack has recovered.
    """

    def __init__(
        self,
        history: History,
        *,
        database: Queries | None = None,
        in_outbreaks: Collection[Fault] | None = None,
        screens: bool = True,
    ) -> None:
        self.history, self._database, self._in_outbreaks, self._screens = history, database, in_outbreaks, screens
        self.series = cache(partial(Series.doing, history))
        self._similar = cache(partial(_trials_of_similar, self.series))
        self._suspicious_classes = frozenset(history.fault_classes.values()) - RARELY_THE_RELEASE

    def findings(self, symptoms: Collection[str] = ("crash", "error")) -> Findings:
        """Faults are judged in the order of the versions that first had them, since a later one may rename them."""
        found = Findings()
        for symptom in symptoms:
            faults = [pair for pair in self.history.faults.items() if pair[0].symptom == symptom and len(pair[1]) > 1]
            sightings = [one for fault, uses in faults for one in self.sightings(fault, uses, min_failures=2)]
            cases, suspects = self._notable_cases(sightings, EARLY_EVIDENCE)
            for case, outbreaks in sorted(cases, key=lambda pair: pair[0].trials.version[pair[0].trials.failed].min()):
                found.outbreaks += [(case, one) for one in outbreaks]
                _judge_releases(case, outbreaks, suspects, found)
            if symptom == "crash":
                self._judge_all_crashes(sightings, cases, found)
        found.drop_outages()
        return found

    def sightings(self, fault: Fault, uses: Integers, min_failures: int = 1) -> Iterator[Sighting]:
        """One for each kind of work in which the fault occurred."""
        fault_class = self.history.fault_classes.get(fault, "crash")
        for work, failed in _by_work(self.history, uses).items():
            if len(failed) >= min_failures and len(rows := self.series(work).rows_of(failed)):
                yield Sighting(fault, fault_class, work, self.series(work), rows)

    def case(self, sighting: Sighting) -> tuple[Case, list[Outbreak]]:
        """The case of a sighting, with its outbreaks."""
        fault, fault_class, work, series, rows = sighting
        trials, own_class = series.trials(rows), frozenset([fault_class])
        if fault.symptom == "crash" and fault.key and work == CHANGE and self._database:
            trials = without_untried_runs(trials, series, fault, self._database)
        outbreaks = find_outbreaks(trials)
        if fault.symptom == "crash" and outbreaks and _came_with_one_release(outbreaks[0], trials, series):
            # It is the time after it that is unlike the rest, and that time is no incident.
            outbreaks = [Outbreak(int(trials.time[trials.failed].max()) + 1, OPEN_END, evidence=0)]
        similar = partial(self._similar, own_class, self.history.summaries.get(fault), work)
        suspicious = partial(self._similar, own_class | self._suspicious_classes, None, work)
        other_work = partial(self._in_other_work, fault, work)
        split = set_apart(trials, outbreaks)
        case = Case(fault, fault_class, work, series, split, trials, similar, suspicious, other_work, self._database)
        return case, outbreaks

    def _in_other_work(self, fault: Fault, work: str) -> Trials | None:
        sightings = self.sightings(fault, self.history.faults[fault]) if fault in self.history.faults else ()
        return next((one.series.trials(one.rows) for one in sightings if one.work != work), None)

    def _notable_cases(
        self, sightings: list[Sighting], evidence: int, tests: int | None = None
    ) -> tuple[list[tuple[Case, list[Outbreak]]], Integers]:
        """The cases that may show so much evidence, and for each version the number of faults that it is tested for.

        That number is `tests` if it is given.
        """
        suspects = np.full(len(self.history.versions), tests or 1)
        if not sightings:
            return [], suspects
        if not self._screens:
            every = list(map(self.case, sightings))
            return every, suspects if tests else _count_tests([_is_testable(one.trials) for one, _ in every])
        screening = Screening(sightings)
        if self._in_outbreaks is None:
            is_dense = screening.has_dense_period()
        else:
            is_dense = np.array([one.fault in self._in_outbreaks for one in sightings])
        cases = {place: self.case(sightings[place]) for place in np.flatnonzero(is_dense)}
        if not tests:  # failures that an outbreak explains can put no later version under test
            of_dense = [_is_testable(one.trials) for one, _ in cases.values()]
            suspects = _count_tests([*screening.is_testable()[~is_dense], *of_dense])
        for place in np.flatnonzero(screening.is_notable(evidence * suspects) & ~is_dense):
            cases[place] = self.case(sightings[place])
        return [cases[place] for place in sorted(cases)], suspects

    def _judge_all_crashes(
        self, sightings: list[Sighting], cases: list[tuple[Case, list[Outbreak]]], found: Findings
    ) -> None:
        """Looks for what no single signature shows: a rise that is spread over many, or over stacks without a past."""
        unexplained = self.history.crashed.copy()
        for case, outbreaks in cases:
            for outbreak in outbreaks:
                unexplained[case.unsplit.use[case.unsplit.failed & outbreak.holds(case.unsplit.time)]] = False
        confirmed = [one for one in found.blamed if one.confidence == CONFIRMED]
        for one in confirmed:
            unexplained[one.case.trials.use[one.hit]] = False
        has_several = sum(fault.symptom == "crash" for fault in self.history.faults) > 1
        of_any = list(self.sightings(ANY_CRASH, np.flatnonzero(unexplained), min_failures=3)) if has_several else []
        of_first_runs = [one for one in map(_in_first_runs, sightings) if len(one.rows) >= _MIN_NEW_STACKS_HIT]
        overall = Findings()
        for own, tests in ((of_any, 1), (of_first_runs, len(sightings))):
            notable, suspects = self._notable_cases(own, CONFIRMED_EVIDENCE, tests)
            for case, outbreaks in notable:
                _judge_releases(case, outbreaks, suspects, overall)
        blamed = {one.version for one in confirmed}
        found.blamed += [one for one in overall.blamed if one.confidence == CONFIRMED and one.version not in blamed]


def _came_with_one_release(outbreak: Outbreak, trials: Trials, series: Series) -> bool:
    """Whether only one release was hit, from its first runs on, while earlier versions ran well.

    Such a fault may stop because people work around it, which makes it no outage.
    """
    inside = outbreak.holds(trials.time) & ~trials.retry
    versions = distinct(trials.version[trials.failed])
    if len(versions) > 1:
        return False
    on_release, failures = trials.version == versions[0], int((inside & trials.failed).sum())
    if np.count_nonzero(on_release & (trials.time < outbreak.start)) * 4 > failures:
        return False
    old_runs = int((outbreak.holds(series.time) & (series.version < versions[0])).sum())
    return Contrast.of_totals(failures, int((inside & on_release).sum()), 0, old_runs).evidence() >= CLEAR_EVIDENCE


def _by_work(history: History, uses: Integers) -> dict[str, Integers]:
    only_read = history.changed[uses] == UNCHANGED
    return {CHANGE: uses[~only_read], READ: uses[only_read]}


def _trials_of_similar(
    series_doing: Callable[[str], Series], fault_classes: frozenset[str], summary: str | None, work: str
) -> Trials:
    """The trials of all faults that are of these classes, or have this summary."""
    series = series_doing(work)
    history = series.history
    uses = [
        uses
        for fault, uses in history.faults.items()
        if history.fault_classes[fault] in fault_classes or (summary and history.summaries.get(fault) == summary)
    ]
    return series.trials(series.rows_of(_by_work(history, distinct(np.concatenate(uses)))[work]))


def _in_first_runs(sighting: Sighting) -> Sighting:
    series = sighting.series.first_runs
    return sighting._replace(series=series, rows=series.rows_of(sighting.series.use[sighting.rows]))


def _is_testable(trials: Trials) -> Flags:
    """For each version, whether the groups that ran it have had the fault twice, on it or before it."""
    failures, runs = trials.counts
    is_testable: Flags = (failures.cumsum(axis=1) * (runs > 0)).sum(axis=0) >= 2
    return is_testable


def _count_tests(is_testable: list[Flags]) -> Integers:
    """For each version, the number of faults that it is tested for; at least 1."""
    counts: Integers = np.maximum(np.sum(is_testable, axis=0), 1)
    return counts


def _judge_releases(case: Case, outbreaks: list[Outbreak], suspects: Integers, found: Findings) -> None:
    """Goes from the oldest version on. A version with the fault leaves the baseline of those after it."""
    failures = np.bincount(case.trials.version[case.trials.failed], minlength=len(suspects))
    sound, bad, is_unfixed = np.ones(len(failures), bool), [], False
    hit_versions = np.flatnonzero(failures)
    for version in range(max(hit_versions[0], 1), hit_versions[-1] + 1):
        earlier = tuple(one for one in found.blamed if one.version < version)
        comparison = Comparison(case, version, sound.copy(), int(suspects[version]), is_unfixed, earlier)
        is_judged = failures[version] >= (1 if is_unfixed else 2)
        if is_judged:
            found.add(comparison)
        if is_unfixed and comparison.has_run_well:
            is_unfixed = False
        if is_judged and comparison.confidence:
            sound[version], is_unfixed = False, True
            bad.append(version)
            trials = case.series.trials(case.series.rows_of(case.unsplit.use[case.unsplit.failed]), bad)
            case = replace(case, trials=set_apart(trials, outbreaks), unsplit=trials)
        elif comparison.excess < -2 and comparison.contrast.reversed().evidence() >= CLEAR_EVIDENCE:
            # This version fixed the fault. If the fault comes back, the versions that had it must not excuse that.
            sound[:version] = False
