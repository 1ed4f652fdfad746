"""Judges all components together, and tells apart releases that reached the same stacks at the same time."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tflogs.analysis.advisories.faults import FaultJudge, Findings
from tflogs.analysis.advisories.history import Component, History
from tflogs.analysis.advisories.moves import without_bad_former
from tflogs.analysis.advisories.onset import CLEAR_LEAD, fit_of_versions
from tflogs.analysis.advisories.other_providers import ended_with_rollback
from tflogs.analysis.advisories.questions import CONFIRMED, EARLY, Comparison
from tflogs.analysis.advisories.slowdowns import find_slowdowns
from tflogs.analysis.advisories.unlabelled import compares_different_stacks
from tflogs.analysis.statistics import Contrast
from tflogs.store.query import Queries

# Of two releases that came together, one is cleared if it harmed a much smaller share of the stacks that took it.
_CLEARED_SHARE = 0.75
# Stacks that took one alone and were spared may just not use what breaks. So they favour the other, and clear nothing.
_SPARED_EVIDENCE, _SLIGHT_LEAD = 20, 0.1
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
    """Judges every release for its own faults and its speed, and for the faults of providers that ran with it."""
    found = Findings()
    with ThreadPoolExecutor(1) as helper:  # slowdowns take long steps in numpy, during which Python is free
        slowdowns = helper.map(find_slowdowns, reversed(histories))
        faults = [_find_faults(history, histories, database) for history in histories]
    for findings in (*faults, *reversed(list(slowdowns))):
        found.extend(findings)
    for history in (one for one in histories if one.releases.start):
        found.blamed += _after_bad_former_tool(history, found.blamed, database)
    found.blamed = [one for one in found.blamed if not compares_different_stacks(one, database)]
    needed = max(_MIN_INCIDENT_EVIDENCE, _INCIDENT_EVIDENCE_PER_FAULT * sum(len(one.faults) for one in histories))
    found.outbreaks = [(case, outbreak) for case, outbreak in found.outbreaks if outbreak.evidence >= needed]
    return found


def _find_faults(history: History, histories: list[History], database: Queries | None) -> Findings:
    found = FaultJudge(history, database=database).findings()
    if history.component.kind != "provider" or not history.faults:
        return found
    in_outbreaks = {case.fault for case, _ in found.outbreaks}
    notable = in_outbreaks | {one.case.fault for one in found.blamed}
    errors = {key: uses for key, uses in history.faults.items() if key.symptom == "error" and key in notable}
    for other in (one for one in histories if one is not history and len(one.versions) > 1):
        if other.component.kind == "core":
            judge = FaultJudge(history.with_versions_of(other), database=database, in_outbreaks=in_outbreaks)
            found.blamed += judge.findings().blamed
        elif ended := {
            key: uses
            for key, uses in errors.items()
            if ended_with_rollback(history.run[uses], history.fault_classes[key], other)
        }:
            judge = FaultJudge(replace(history.with_versions_of(other), faults=ended), database=database)
            found.blamed += [one for one in judge.findings(["error"]).blamed if one.confidence == CONFIRMED]
    return found


def _after_bad_former_tool(history: History, blamed: list[Comparison], database: Queries | None) -> list[Comparison]:
    """Finds the further blames of a core to which stacks have moved from a bad release of the other tool."""
    of_former = (one for one in blamed if release_of(one).component == Component("core", history.versions[0]))
    formers = [(one.case.series.history, one.version) for one in of_former]
    bad_runs = [former.run[former.version == version] for former, version in formers if not former.faults_from]
    if not (cleaned := without_bad_former(history, np.concatenate(bad_runs)) if bad_runs else None):
        return []
    known = {(release_of(one), one.case.fault) for one in blamed}
    found = FaultJudge(cleaned, database=database).findings().blamed
    return [one for one in found if (release_of(one), one.case.fault) not in known]


def attribute(blamed: list[Comparison], histories: list[History]) -> list[Blame]:
    """Drops each finding that another release explains better, and names the rivals that may explain it as well."""
    rivals = [dict(_rivals(one, histories)) for one in blamed]
    blames = []
    for one, leads in zip(blamed, rivals, strict=True):
        release, owner = release_of(one), _owner(one)
        # The owner keeps a fault if the runs favour no rival. Any other release needs a clear lead.
        margin = 0 if release.component == owner else CLEAR_LEAD
        undecided = [rival for rival, lead in leads.items() if lead > -margin]
        loses_on_the_runs = any(leads[rival] >= CLEAR_LEAD or rival.component == owner for rival in undecided)
        loses_to_a_finding = any(
            release_of(other) in undecided
            and other.case.fault == one.case.fault
            and (release not in others_rivals or (not owner and _share_hit(one) < _CLEARED_SHARE * _share_hit(other)))
            for other, others_rivals in zip(blamed, rivals, strict=True)
        )
        is_bystander = owner not in (None, release.component) and release.component.kind == "provider"
        if not loses_on_the_runs and not loses_to_a_finding and not (is_bystander and undecided):
            assert one.confidence
            blames.append(Blame(one, EARLY if undecided else one.confidence, undecided))
    return blames


def _owner(comparison: Comparison) -> Component | None:
    """The component that a fault is first laid to: the process that died, or the provider that gave the error."""
    history, symptom = comparison.case.series.history, comparison.case.fault.symptom
    source = history.faults_from or history.component
    return source if symptom == "crash" or (symptom == "error" and source.kind == "provider") else None


def _rivals(comparison: Comparison, histories: list[History]) -> Iterator[tuple[Release, float]]:
    """The releases of other components without whose arrival nothing shows this release to be worse.

    Each comes with the log of how much better its component's versions explain the failures.
    """
    trials = comparison.case.trials
    runs = trials.history.run[trials.use]
    for other in histories:
        if other.component == trials.history.component or len(other.versions) < 2:
            continue
        when_hit = other.versions_in(runs[comparison.hit])
        is_own = np.isin(when_hit, other.releases)
        if is_own.mean() <= 0.5:
            continue
        versions = other.versions_in(runs)
        held = replace(comparison, case=replace(comparison.case, trials=trials.split(versions)))
        if not held.looks_worse:
            rows = (versions >= 0) & ~trials.retry
            fit, own_fit = (fit_of_versions(one[rows], trials.failed[rows]) for one in (versions, trials.version))
            rival, lead = int(np.bincount(when_hit[is_own]).argmax()), fit - own_fit
            may_be_the_cores = other.component.kind == "core" and comparison.case.fault.symptom == "error"
            if (
                may_be_the_cores
                and -CLEAR_LEAD < lead < _SLIGHT_LEAD
                and _spares_stacks_without(comparison, other, rival)
            ):
                lead = _SLIGHT_LEAD
            yield Release(other.component, other.versions[rival]), lead


def _spares_stacks_without(comparison: Comparison, other: History, rival: int) -> bool:
    """Whether the release has hit clearly fewer of the stacks that took it without the rival version."""
    series = comparison.case.series
    rows = np.flatnonzero(series.version == comparison.version)
    with_rival = np.unique(series.stack[rows[other.versions_in(series.history.run[series.use[rows]]) == rival]])
    alone, hit = np.setdiff1d(series.stack[rows], with_rival), comparison.case.trials.stack[comparison.hit]
    counts = (count for stacks in (with_rival, alone) for count in (int(np.isin(stacks, hit).sum()), len(stacks)))
    return Contrast.of_totals(*counts).evidence() >= _SPARED_EVIDENCE


def _share_hit(comparison: Comparison) -> float:
    series, trials = comparison.case.series, comparison.case.trials
    return len(np.unique(trials.stack[comparison.hit])) / len(
        np.unique(series.stack[series.version == comparison.version])
    )
