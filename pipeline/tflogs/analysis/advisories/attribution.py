"""Judges all components together, and tells apart releases that reached the same stacks at the same time."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tflogs.analysis.advisories.faults import FaultJudge, Findings
from tflogs.analysis.advisories.history import Component, History
from tflogs.analysis.advisories.questions import EARLY, Comparison
from tflogs.analysis.advisories.slowdowns import find_slowdowns
from tflogs.analysis.advisories.unlabelled import compares_different_stacks
from tflogs.store.query import Queries

# Of two releases that came together, one is cleared if it harmed a much smaller share of the stacks that took it.
_CLEARED_SHARE = 0.75
# Among many faults, chance makes some dense periods. To be an incident, one needs the more evidence the more there are.
_MIN_INCIDENT_EVIDENCE, _INCIDENT_EVIDENCE_PER_FAULT = 1000, 100


class Release(NamedTuple):
    component: Component
    version: str


class Blame(NamedTuple):
    """A release that is to blame for a fault."""

    comparison: Comparison
    confidence: str
    upgraded_with: list[Release]  # those that the evidence cannot tell from it

    @property
    def release(self) -> Release:
        return release_of(self.comparison)


def release_of(comparison: Comparison) -> Release:
    history = comparison.case.series.history
    return Release(history.component, history.versions[comparison.version])


def find_all(histories: list[History], database: Queries | None = None) -> Findings:
    """Judges every release for its own faults and its speed, and the core's for the faults of providers too."""
    found = Findings()
    cores = [one for one in histories if one.component.kind == "core" and len(one.versions) > 1]
    with ThreadPoolExecutor(1) as helper:  # slowdowns take long steps in numpy, during which Python is free
        slowdowns = helper.map(find_slowdowns, reversed(histories))
        faults = [_find_faults(history, cores, database) for history in histories]
    for findings in (*faults, *reversed(list(slowdowns))):
        found.extend(findings)
    found.blamed = [one for one in found.blamed if not compares_different_stacks(one, database)]
    needed = max(_MIN_INCIDENT_EVIDENCE, _INCIDENT_EVIDENCE_PER_FAULT * sum(len(one.faults) for one in histories))
    found.outbreaks = [(case, outbreak) for case, outbreak in found.outbreaks if outbreak.evidence >= needed]
    return found


def _find_faults(history: History, cores: list[History], database: Queries | None) -> Findings:
    found = FaultJudge(history, database=database).findings()
    if history.component.kind == "provider" and history.faults:
        in_outbreaks = {case.fault for case, _ in found.outbreaks}
        for core in cores:
            # Each of the provider's versions is compared with itself, so its own upgrades play no part.
            by_core = history.with_versions_of(core)
            judge = FaultJudge(by_core, history.version, database=database, in_outbreaks=in_outbreaks)
            found.blamed += judge.findings().blamed
    return found


def attribute(blamed: list[Comparison], histories: list[History]) -> list[Blame]:
    """Drops each finding that another release explains better."""
    rivals = [list(_rivals(one, histories)) for one in blamed]
    blames = []
    for one, own_rivals in zip(blamed, rivals, strict=True):
        is_explained = any(
            release_of(other) in own_rivals
            and other.case.fault == one.case.fault
            and (release_of(one) not in others_rivals or _share_hit(one) < _CLEARED_SHARE * _share_hit(other))
            for other, others_rivals in zip(blamed, rivals, strict=True)
        )
        if is_explained:
            continue
        # A crash belongs to the process that died, and a provider's error to that provider.
        symptom, kind = one.case.fault.symptom, release_of(one).component.kind
        is_own = symptom == "crash" or (symptom == "error" and kind == "provider")
        assert one.confidence
        blames.append(Blame(one, one.confidence, []) if is_own or not own_rivals else Blame(one, EARLY, own_rivals))
    return blames


def _rivals(comparison: Comparison, histories: list[History]) -> Iterator[Release]:
    """The releases of other components without whose arrival nothing shows this release to be worse."""
    trials = comparison.case.trials
    runs = trials.history.run[trials.use]
    for other in histories:
        if other.component == trials.history.component or len(other.versions) < 2:
            continue
        when_hit = other.versions_in(runs[comparison.hit])
        is_own = np.isin(when_hit, other.releases)
        if is_own.mean() <= 0.5:
            continue
        held = replace(comparison, case=replace(comparison.case, trials=trials.split(other.versions_in(runs))))
        if not held.looks_worse:
            yield Release(other.component, other.versions[np.bincount(when_hit[is_own]).argmax()])


def _share_hit(comparison: Comparison) -> float:
    series, trials = comparison.case.series, comparison.case.trials
    return len(np.unique(trials.stack[comparison.hit])) / len(
        np.unique(series.stack[series.version == comparison.version])
    )
