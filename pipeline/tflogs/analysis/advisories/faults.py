"""Puts each release of a component to the questions, for each of its crash signatures and error fingerprints."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from functools import cache, partial

import numpy as np

from tflogs.analysis.advisories.history import UNCHANGED, Fault, History
from tflogs.analysis.advisories.outbreaks import Outbreak, find_outbreaks, set_apart
from tflogs.analysis.advisories.questions import CLEAR_EVIDENCE, CONFIRMED, RARELY_THE_RELEASE, Case, Comparison
from tflogs.analysis.advisories.trials import CHANGE, READ, Series, Trials
from tflogs.analysis.statistics import Integers

ANY_CRASH = Fault("crash")
_MIN_NEW_STACKS_HIT = 4


@dataclass
class Findings:
    """What the questions have shown."""

    blamed: list[Comparison] = field(default_factory=list)
    cleared: list[Comparison] = field(default_factory=list)  # those with two or more crashes, and not to blame
    outbreaks: list[tuple[Case, Outbreak]] = field(default_factory=list)

    def add(self, comparison: Comparison) -> None:
        if comparison.confidence:
            self.blamed.append(comparison)
        elif comparison.case.fault.symptom == "crash":
            self.cleared.append(comparison)
        if comparison.looks_worse and comparison.old_versions_were_hit_too:
            self.outbreaks.append((comparison.case, Outbreak(*comparison.meanwhile, evidence=np.inf)))

    def extend(self, other: "Findings") -> None:
        self.blamed += other.blamed
        self.cleared += other.cleared
        self.outbreaks += other.outbreaks


class FaultJudge:
    """Judges the releases in one history. With `held`, a number for each use, only uses that agree in it are alike."""

    def __init__(self, history: History, *held: Integers) -> None:
        self.history = history
        self.series = cache(lambda work: Series.doing(history, work, *held))
        self._similar = cache(self._trials_of_classes)
        self._suspicious_classes = frozenset(history.fault_classes.values()) - RARELY_THE_RELEASE

    def findings(self, symptoms: Collection[str] = ("crash", "error")) -> Findings:
        found = Findings()
        for symptom in symptoms:
            faults = [
                fault for fault, uses in self.history.faults.items() if fault.symptom == symptom and len(uses) > 1
            ]
            cases = [pair for fault in faults for pair in self.cases(fault, self.history.faults[fault], min_failures=2)]
            suspects = sum((_is_testable(case.trials) for case, _ in cases), np.zeros(len(self.history.versions), int))
            for case, outbreaks in cases:
                found.outbreaks += [(case, one) for one in outbreaks]
                _judge_releases(case, outbreaks, suspects, found)
            if symptom == "crash":
                self._judge_all_crashes(cases, found)
        return found

    def cases(self, fault: Fault, uses: Integers, min_failures: int = 1) -> Iterator[tuple[Case, list[Outbreak]]]:
        """A case for each kind of work in which the fault occurred, with its outbreaks."""
        fault_class = self.history.fault_classes.get(fault, "crash")
        for work, failed in self._by_work(uses).items():
            if len(failed) >= min_failures and len(rows := self.series(work).rows_of(failed)):
                trials = self.series(work).trials(rows)
                outbreaks, own_class = find_outbreaks(trials), frozenset([fault_class])
                alike = (
                    partial(self._similar, own_class | more, work) for more in (own_class, self._suspicious_classes)
                )
                split = set_apart(trials, outbreaks)
                yield Case(fault, fault_class, work, self.series(work), split, trials, *alike), outbreaks

    def _by_work(self, uses: Integers) -> dict[str, Integers]:
        only_read = self.history.changed[uses] == UNCHANGED
        return {CHANGE: uses[~only_read], READ: uses[only_read]}

    def _trials_of_classes(self, fault_classes: frozenset[str], work: str) -> Trials:
        history, series = self.history, self.series(work)
        uses = [uses for fault, uses in history.faults.items() if history.fault_classes[fault] in fault_classes]
        return series.trials(series.rows_of(self._by_work(np.unique(np.concatenate(uses)))[work]))

    def _judge_all_crashes(self, cases: list[tuple[Case, list[Outbreak]]], found: Findings) -> None:
        """Looks for what no single signature shows: a rise that is spread over many, or over stacks without a past."""
        explained = [
            case.unsplit.use[case.unsplit.failed & one.holds(case.unsplit.time)] for case, some in cases for one in some
        ]
        explained += [one.case.trials.use[one.hit] for one in found.blamed if one.confidence == CONFIRMED]
        crashed = np.setdiff1d(np.flatnonzero(self.history.crashed), np.concatenate([np.zeros(0, int), *explained]))
        suspects = np.ones(len(self.history.versions), int)
        overall = Findings()
        if sum(fault.symptom == "crash" for fault in self.history.faults) > 1:
            for case, outbreaks in self.cases(ANY_CRASH, crashed, min_failures=3):
                _judge_releases(case, outbreaks, suspects, overall)
        for case, _ in cases:
            if first_runs := _first_runs(case):
                _judge_releases(*first_runs, suspects * len(cases), overall)
        blamed = {one.version for one in found.blamed if one.confidence == CONFIRMED}
        found.blamed += [one for one in overall.blamed if one.confidence == CONFIRMED and one.version not in blamed]


def _is_testable(trials: Trials) -> Integers:
    """For each version, 1 if the stacks that ran it have had the fault twice, on it or before it."""
    failures, runs = trials.counts
    testable: Integers = ((failures.cumsum(axis=1) * (runs > 0)).sum(axis=0) >= 2).astype(int)
    return testable


def _judge_releases(case: Case, outbreaks: list[Outbreak], suspects: Integers, found: Findings) -> None:
    """Goes from the oldest version on. A version with the fault leaves the baseline of those after it."""
    failures = np.bincount(case.trials.version[case.trials.failed], minlength=len(suspects))
    sound, bad = np.ones(len(failures), bool), []
    hit_versions = np.flatnonzero(failures)
    for version in range(max(hit_versions[0], 1), hit_versions[-1] + 1):
        comparison = Comparison(case, version, sound.copy(), max(int(suspects[version]), 1))
        if failures[version] >= 2:
            found.add(comparison)
        if failures[version] >= 2 and comparison.confidence:
            sound[version] = False
            bad.append(version)
            trials = case.series.trials(case.series.rows_of(case.unsplit.use[case.unsplit.failed]), bad)
            case = replace(case, trials=set_apart(trials, outbreaks), unsplit=trials)
        elif comparison.excess < -2 and comparison.contrast.reversed().evidence() >= CLEAR_EVIDENCE:
            # This version fixed the fault. If the fault comes back, the versions that had it must not excuse that.
            sound[:version] = False


def _first_runs(case: Case) -> tuple[Case, list[Outbreak]] | None:
    """The case anew from each stack's first run alone, all in one group, if the fault hit many of those.

    A stack that has only run one version, as a short-lived one has, cannot be compared with its own past.
    """
    trials, series = case.unsplit, case.series
    firsts = trials.group_starts[trials.failed[trials.group_starts]]
    if len(firsts) < _MIN_NEW_STACKS_HIT:
        return None
    rows = series.group_starts[np.argsort(series.time[series.group_starts], kind="stable")]
    pooled = replace(series, group=np.zeros_like(series.group)).take(rows)
    failed = np.isin(pooled.use, trials.use[firsts])
    columns = pooled.use, pooled.group, pooled.stack, pooled.version, pooled.time
    unsplit = Trials(series.history, *columns, failed, np.zeros_like(failed))
    outbreaks = find_outbreaks(unsplit)
    return replace(case, series=pooled, trials=set_apart(unsplit, outbreaks), unsplit=unsplit), outbreaks
