"""Describes findings as rows of `ADVISORIES`."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tflogs.analysis.advisories.attribution import Blame, Release
from tflogs.analysis.advisories.details import Details, ResourceTypes, TypeUsage, most_common
from tflogs.analysis.advisories.exposure import waiting_and_upgraded
from tflogs.analysis.advisories.history import History, Runs
from tflogs.analysis.advisories.questions import CONFIRMED, Comparison
from tflogs.analysis.advisories.recommendation import recommend
from tflogs.analysis.advisories.schemas import ADVISORIES
from tflogs.analysis.advisories.slowdowns import Slowdown
from tflogs.analysis.advisories.trials import CHANGE
from tflogs.analysis.advisories.wording import provider_name
from tflogs.analysis.arrays import Flags, Integers
from tflogs.analysis.triage import Triage
from tflogs.store.query import Period, Queries
from tflogs.tables import Row

_SYMPTOMS = ["crash", "error", "slowdown"]


@dataclass
class _Advisory:
    """All that one release is blamed for under one symptom, the surest and commonest fault first."""

    history: History
    blames: list[Blame]

    @property
    def main(self) -> Comparison:
        return self.blames[0].comparison

    @cached_property
    def hits(self) -> Integers:
        return np.unique(np.concatenate([one.comparison.hit_runs for one in self.blames]))


def advisory_rows(
    database: Queries,
    period: Period,
    triage: Triage,
    histories: list[History],
    blames: list[Blame],
    suspects: set[Release],
) -> list[Row]:
    """Lists the advisories: the confirmed ones first, and within each confidence the latest hit first.

    One of the `suspects` is a version to pin only if there is no other.
    """
    if not blames:
        return []
    by_component = {one.component: one for one in histories}
    grouped: dict[tuple[Release, str], list[Blame]] = defaultdict(list)
    for blame in sorted(blames, key=lambda one: (one.confidence != CONFIRMED, -one.comparison.hit.sum())):
        grouped[blame.release, blame.comparison.case.fault.symptom].append(blame)
    advisories = [_Advisory(by_component[release.component], own) for (release, _), own in grouped.items()]
    describer = _Describer(database, period, histories[0].runs, blames, suspects)
    rows = [describer.row(advisory, triage) for advisory in advisories]
    rows.sort(key=lambda row: (row["last_hit_at"], -_SYMPTOMS.index(row["symptom"])), reverse=True)
    return sorted(rows, key=lambda row: row["confidence"] != CONFIRMED)


class _Describer:
    """Makes the advisories' rows. It looks up the details of all their runs at once."""

    def __init__(
        self, database: Queries, period: Period, runs: Runs, blames: list[Blame], suspects: set[Release]
    ) -> None:
        self._blames, self._suspects = blames, suspects
        hits = [one.comparison.hit_runs for one in blames]
        # An advisory's hits are sorted, which decides the latest of runs that began at one moment.
        self._details = Details(database, runs, [*hits, *map(np.sort, hits)])
        types = (name for one in blames for name in self._types_of(one))
        histories = [one.comparison.case.series.history for one in blames if self._types_of(one)]
        components = {one for history in histories for one in (history.component, history.faults_from) if one}
        self._types = ResourceTypes(database, period, runs, types, components)

    def row(self, advisory: _Advisory, triage: Triage) -> Row:
        """Describes an advisory by its faults that are not muted, or else by all."""
        if unmuted := [one for one in advisory.blames if not self._is_muted(one, triage)]:
            advisory = replace(advisory, blames=unmuted)
        blames, main, release = advisory.blames, advisory.main, advisory.blames[0].release
        fault, of_release = main.case.fault, [one for one in self._blames if one.release == release]
        keys = list(dict.fromkeys(key for one in blames for key in self._keys_of(one)))
        all_types = self._types_of_all(blames)
        users = (
            self._types.usage(main.case.series.history, all_types).stacks if all(map(self._types_of, blames)) else None
        )
        row = {
            **release.component.columns,
            "provider_version": release.version,
            "symptom": fault.symptom,
            "confidence": blames[0].confidence,
            # One pin for all symptoms of the release, if there is one.
            "recommended_version": self._pin(of_release) or self._pin(blames),
            "work": main.case.work,
            "signatures": keys if fault.symptom == "crash" else [],
            "fingerprints": keys if fault.symptom == "error" else [],
            "message": self._details.message(fault, main.hit_runs),
            "resource_types": self._types_of_all(one for one in blames if one.comparison.case.work == main.case.work),
            **_counts(advisory),
            "seconds": main.seconds if isinstance(main, Slowdown) else None,
            "baseline_seconds": main.baseline_seconds if isinstance(main, Slowdown) else None,
            "p_value": main.p_value,
            "upgraded_with": [
                f"{provider_name(one.component.columns)} {one.version}" for one in blames[0].upgraded_with
            ],
            **self._details.hit_columns(advisory.hits),
            **_exposed(advisory, users),
            **_triaged(triage, release, keys),
        }
        return {name: row[name] for name in ADVISORIES.names}

    def _pin(self, blames: list[Blame]) -> str | None:
        """Returns the version that is free of all those faults of one release, if there is one."""
        component = blames[0].release.component
        findings = [(one.comparison.over_all_runs(), self._usage_of(one)) for one in blames]
        bad = {one.release.version for one in self._blames if one.release.component == component}
        doubtful = {one.version for one in self._suspects if one.component == component}
        return recommend(findings, bad | doubtful) or recommend(findings, bad)

    def _is_muted(self, blame: Blame, triage: Triage) -> bool:
        return _are_all_muted(triage, blame.release, self._keys_of(blame))

    def _keys_of(self, blame: Blame) -> list[str]:
        return self._details.keys(blame.comparison.case.fault, blame.comparison.hit_runs)

    def _types_of(self, blame: Blame) -> list[str]:
        return self._details.resource_types(blame.comparison.case.fault, blame.comparison.hit_runs)

    def _types_of_all(self, blames: Iterable[Blame]) -> list[str]:
        return list(dict.fromkeys(name for one in blames for name in self._types_of(one)))

    def _usage_of(self, blame: Blame) -> TypeUsage:
        usage = self._types.usage(blame.comparison.case.series.history, self._types_of(blame))
        return usage if blame.comparison.case.work == CHANGE else usage._replace(changed_by=set())


def _counts(advisory: _Advisory) -> Row:
    """The runs of the main fault's kind of work, retries included, in the stacks that have run the release."""
    main, history = advisory.main, advisory.history
    series, trials = main.case.series, main.case.trials
    baseline = np.unique(trials.version[main.in_baseline])
    on_release = series.version == main.version
    stacks = np.union1d(series.stack[on_release], trials.stack[main.in_baseline])
    before = np.isin(series.version, baseline) & np.isin(series.stack, stacks)
    alike = [one.comparison.case.unsplit for one in advisory.blames if one.comparison.case.work == main.case.work]
    affected = np.isin(
        series.history.run[series.use], np.concatenate([one.history.run[one.use[one.failed]] for one in alike])
    )

    def tally(prefix: str, rows: Flags, uses: Flags) -> Row:
        runs, affected_runs = int(rows.sum()), int((rows & affected).sum())
        return {
            f"{prefix}runs": runs,
            f"{prefix}affected_runs": affected_runs,
            f"{prefix}rate": affected_runs / runs,
            f"{prefix}total_runs": int(uses.sum()),
            f"{prefix}total_crashed_runs": int((uses & history.crashed).sum()),
        }

    return {
        **tally("", on_release, history.version == main.version),
        **tally("baseline_", before, np.isin(history.version, baseline)),
        "baseline_versions": [history.versions[one] for one in baseline],
    }


def _exposed(advisory: _Advisory, users: list[int] | None) -> Row:
    """The stacks that may yet be hit. `users` are those of the resource types, if the fault has any."""
    main, runs = advisory.main, advisory.history.runs

    def columns(prefix: str, found: Integers) -> Row:
        spared = np.setdiff1d(found, runs.stack[advisory.hits])
        stacks = [runs.stacks[one] for one in (spared if users is None else spared[np.isin(spared, users)])]
        return {
            f"{prefix}_repositories": most_common(one.repository for one in stacks),
            f"{prefix}_stacks": most_common(map(str, stacks)),
        }

    waiting, upgraded = waiting_and_upgraded(main.case.series.history, main.version)
    return columns("exposed", waiting) | columns("upgraded", upgraded)


def _are_all_muted(triage: Triage, release: Release, keys: list[str]) -> bool:
    return bool(keys) and all(triage.is_muted(key, release.component.namespace) for key in keys)


def _triaged(triage: Triage, release: Release, keys: list[str]) -> Row:
    """An advisory is muted by the key of its release, or when all its signatures are."""
    own_key, namespace = f"{release.component.name}@{release.version}", release.component.namespace
    return {
        "muted": triage.is_muted(own_key, namespace) or _are_all_muted(triage, release, keys),
        "tickets": list(dict.fromkeys(filter(None, (triage.ticket(key, namespace) for key in (own_key, *keys))))),
    }
