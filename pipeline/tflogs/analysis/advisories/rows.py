"""Describes findings as rows of `ADVISORIES` and `INCIDENTS`."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tflogs.analysis.advisories.attribution import Blame, Release
from tflogs.analysis.advisories.details import Details, ResourceTypes, most_common
from tflogs.analysis.advisories.history import Fault, History
from tflogs.analysis.advisories.incidents import Outbreak
from tflogs.analysis.advisories.questions import CONFIRMED, Case, Comparison
from tflogs.analysis.advisories.recommendation import TypeUsage, recommend
from tflogs.analysis.advisories.schemas import ADVISORIES, INCIDENTS
from tflogs.analysis.advisories.slowdowns import Slowdown
from tflogs.analysis.advisories.trials import CHANGE, DAY
from tflogs.analysis.advisories.wording import provider_name
from tflogs.analysis.statistics import Flags, Integers
from tflogs.analysis.triage import Triage
from tflogs.store.query import Period, Queries
from tflogs.tables import Row

_SYMPTOMS = ["crash", "error", "slowdown"]
# A stack that has not run for so long is taken to be gone.
_MAX_IDLE = 90 * DAY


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
        return np.unique(np.concatenate([_hit_runs(one.comparison) for one in self.blames]))


def advisory_rows(
    database: Queries, period: Period, triage: Triage, histories: list[History], blames: list[Blame]
) -> list[Row]:
    """The confirmed ones first, and among them the latest hit first."""
    if not blames:
        return []
    by_component, runs = {one.component: one for one in histories}, histories[0].runs
    grouped: dict[tuple[Release, str], list[Blame]] = defaultdict(list)
    for blame in sorted(blames, key=lambda one: (one.confidence != CONFIRMED, -one.comparison.hit.sum())):
        grouped[blame.release, blame.comparison.case.fault.symptom].append(blame)
    advisories = [_Advisory(by_component[release.component], own) for (release, _), own in grouped.items()]
    hits = [_hit_runs(one.comparison) for one in blames]
    details = Details(database, runs, [*hits, *(one.hits for one in advisories)])

    def types_of(blame: Blame) -> list[str]:
        return details.resource_types(blame.comparison.case.fault, _hit_runs(blame.comparison))

    types = ResourceTypes(database, period, runs, (name for one in blames for name in types_of(one)))

    def usage_of(blame: Blame) -> TypeUsage:
        usage = types.usage(blame.comparison.case.series.history, types_of(blame))
        return usage if blame.comparison.case.work == CHANGE else usage._replace(changed_by=set())

    def pin(own: list[Blame]) -> str | None:
        bad = {one.release.version for one in blames if one.release.component == own[0].release.component}
        return recommend([(one.comparison, usage_of(one)) for one in own], bad)

    rows = []
    for advisory in advisories:
        main, release, fault = advisory.main, advisory.blames[0].release, advisory.main.case.fault
        keys = list(dict.fromkeys(key for one in advisory.blames if (key := one.comparison.case.fault.key)))
        resource_types = list(dict.fromkeys(name for one in advisory.blames for name in types_of(one)))
        users = types.usage(advisory.history, resource_types).stacks if all(map(types_of, advisory.blames)) else None
        row = {
            **release.component.columns,
            "provider_version": release.version,
            "symptom": fault.symptom,
            "confidence": advisory.blames[0].confidence,
            # One pin for all symptoms of the release, if there is one.
            "recommended_version": pin([one for one in blames if one.release == release]) or pin(advisory.blames),
            "work": main.case.work,
            "signatures": keys if fault.symptom == "crash" else [],
            "fingerprints": keys if fault.symptom == "error" else [],
            "message": details.message(fault, _hit_runs(main)),
            "resource_types": resource_types,
            **_counts(advisory),
            "seconds": main.seconds if isinstance(main, Slowdown) else None,
            "baseline_seconds": main.baseline_seconds if isinstance(main, Slowdown) else None,
            "p_value": main.p_value,
            "upgraded_with": [
                f"{provider_name(one.component.columns)} {one.version}" for one in advisory.blames[0].upgraded_with
            ],
            **details.hit_columns(advisory.hits),
            **_exposed(advisory, users),
            **_triaged(triage, release, keys),
        }
        rows.append({name: row[name] for name in ADVISORIES.names})
    rows.sort(key=lambda row: (row["last_hit_at"], -_SYMPTOMS.index(row["symptom"])), reverse=True)
    return sorted(rows, key=lambda row: row["confidence"] != CONFIRMED)


def _hit_runs(comparison: Comparison) -> Integers:
    trials = comparison.case.trials
    return trials.history.run[trials.use[comparison.hit]]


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
    """The stacks that have yet to upgrade. `users` are those of the resource types, if the fault has any."""
    history, runs = advisory.main.case.series.history, advisory.history.runs
    stack, time = runs.stack[history.run], runs.time[history.run]
    active = stack[(history.version >= 0) & (time > runs.time.max() - _MAX_IDLE)]
    waiting = np.setdiff1d(active, stack[history.version >= advisory.main.version])
    stacks = [runs.stacks[one] for one in (waiting if users is None else waiting[np.isin(waiting, users)])]
    return {
        "exposed_repositories": most_common(one.repository for one in stacks),
        "exposed_stacks": most_common(map(str, stacks)),
    }


def _triaged(triage: Triage, release: Release, keys: list[str]) -> Row:
    """An advisory is muted by the key of its release, or when all its signatures are."""
    own_key, namespace = f"{release.component.name}@{release.version}", release.component.namespace
    are_all_muted = bool(keys) and all(triage.is_muted(key, namespace) for key in keys)
    return {
        "muted": triage.is_muted(own_key, namespace) or are_all_muted,
        "tickets": list(dict.fromkeys(filter(None, (triage.ticket(key, namespace) for key in (own_key, *keys))))),
    }


@dataclass
class _Incident:
    history: History
    fault: Fault
    cases: list[Case]
    start: int
    end: int

    @cached_property
    def uses(self) -> Integers:
        """Those that had the fault."""
        return np.unique(
            np.concatenate([one.unsplit.use[one.unsplit.failed & self._holds(one.unsplit.time)] for one in self.cases])
        )

    @property
    def hits(self) -> Integers:
        return self.history.run[self.uses]

    def runs(self) -> int:
        """The runs that could have had the fault, from its first hit to its last."""
        times = self.history.runs.time[self.hits]
        uses = [
            one.series.use[(one.series.time >= times.min()) & (one.series.time <= times.max())] for one in self.cases
        ]
        return len(np.unique(np.concatenate(uses)))

    def _holds(self, time: Integers) -> Flags:
        return (time >= self.start) & (time <= self.end)


def incident_rows(
    database: Queries, triage: Triage, outbreaks: list[tuple[Case, Outbreak]], blames: list[Blame]
) -> list[Row]:
    """The latest first. A fault of a single stack is no incident, and nor is one that a release is blamed for."""
    blamed = defaultdict(list)
    for blame in blames:
        blamed[blame.comparison.case.fault].append(_hit_runs(blame.comparison))
    incidents = [
        one
        for one in _merged(outbreaks)
        if _is_widespread(one) and sum(np.isin(one.hits, runs).sum() for runs in blamed[one.fault]) < len(one.hits) / 2
    ]
    # One cause can be told as several errors.
    incidents = list({(one.history.component, one.hits.tobytes()): one for one in reversed(incidents)}.values())
    if not incidents:
        return []
    runs = incidents[0].history.runs
    details, rows = Details(database, runs, [one.hits for one in incidents]), []
    for one in incidents:
        history, (symptom, key) = one.history, one.fault
        namespace = history.component.namespace
        row = {
            **history.component.columns,
            "symptom": symptom,
            "signature": key if symptom == "crash" else None,
            "fingerprint": key if symptom == "error" else None,
            "message": details.message(one.fault, one.hits),
            "versions": [history.versions[version] for version in np.unique(history.version[one.uses])],
            "runs": one.runs(),
            "affected_runs": len(one.uses),
            "ongoing": bool(one.end >= runs.time.max() and runs.time[one.hits].max() > runs.time.max() - DAY),
            **details.hit_columns(one.hits),
            "muted": bool(key and triage.is_muted(key, namespace)),
            "tickets": list(filter(None, [key and triage.ticket(key, namespace)])),
        }
        rows.append({name: row[name] for name in INCIDENTS.names})
    return sorted(rows, key=lambda row: row["last_hit_at"], reverse=True)


def _merged(outbreaks: list[tuple[Case, Outbreak]]) -> list[_Incident]:
    """Joins the outbreaks of one fault that overlap, as those of its two kinds of work do."""
    latest: dict[object, _Incident] = {}
    incidents = []
    for case, outbreak in sorted(outbreaks, key=lambda pair: pair[1].start):
        history = case.series.history
        last = latest.get((history.component, case.fault))
        if last and outbreak.start <= last.end:
            last.cases.append(case)
            last.end = max(last.end, outbreak.end)
        else:
            incidents.append(_Incident(history, case.fault, [case], outbreak.start, outbreak.end))
            latest[history.component, case.fault] = incidents[-1]
    return incidents


def _is_widespread(incident: _Incident) -> bool:
    return len(np.unique(incident.history.runs.stack[incident.hits])) > 1
