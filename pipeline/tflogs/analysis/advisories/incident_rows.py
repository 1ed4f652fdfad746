"""Describes the faults that came with no upgrade as rows of `INCIDENTS`."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tflogs.analysis.advisories.attribution import Blame
from tflogs.analysis.advisories.details import Details
from tflogs.analysis.advisories.history import Fault, History
from tflogs.analysis.advisories.outbreaks import Outbreak
from tflogs.analysis.advisories.schemas import INCIDENTS
from tflogs.analysis.advisories.sides import Case
from tflogs.analysis.advisories.trials import DAY, HOUR
from tflogs.analysis.arrays import Flags, Integers
from tflogs.analysis.triage import Triage
from tflogs.store.query import Queries
from tflogs.tables import Row

# A pause ends an incident if it is so long, and its good runs would have had so many failures at the incident's rate.
_MIN_PAUSE, _FAILURES_MISSED_IN_PAUSE = 3 * HOUR, 12


@dataclass
class _Incident:
    """One fault in one period, in both kinds of work."""

    history: History
    fault: Fault
    cases: list[Case]
    start: int
    end: int

    @cached_property
    def uses(self) -> Integers:
        """The uses that had the fault."""
        return self._own([one.unsplit.use[one.unsplit.failed & self._holds(one.unsplit.time)] for one in self.cases])

    @property
    def hits(self) -> Integers:
        return self.history.run[self.uses]

    @property
    def is_ongoing(self) -> bool:
        """Whether it is not known to be over, and has struck within a day of the fleet's latest run."""
        runs = self.history.runs
        times = runs.time[self.hits[~runs.is_misdated[self.hits]]]
        return bool(self.end >= runs.latest_time and (times > runs.latest_time - DAY).any())

    def runs(self) -> int:
        """The runs that could have had the fault, from its first hit to its last."""
        times = self.history.runs.time[self.hits]
        uses = [
            one.series.use[(one.series.time >= times.min()) & (one.series.time <= times.max())] for one in self.cases
        ]
        return len(self._own(uses))

    def split_at_pauses(self) -> Iterator["_Incident"]:
        """Two outages of one kind can be close enough to stand out together. Each must still raise its own alert."""
        times, outcomes = [], []
        for trials in (one.unsplit for one in self.cases):
            counted = self._holds(trials.time) & ~trials.retry
            times.append(trials.time[counted])
            outcomes.append(trials.failed[counted])
        time, failed = np.concatenate(times), np.concatenate(outcomes)
        order = np.argsort(time, kind="stable")
        time, failures = time[order], np.flatnonzero(failed[order])
        start = self.start
        if len(failures) > 1:
            rate = len(failures) / (failures[-1] - failures[0] + 1)
            is_pause = (np.diff(failures) * rate >= _FAILURES_MISSED_IN_PAUSE) & (np.diff(time[failures]) >= _MIN_PAUSE)
            for resumed in time[failures[1:][is_pause]].tolist():
                yield replace(self, start=start, end=resumed - 1)
                start = resumed
        yield replace(self, start=start)

    def _own(self, uses: list[Integers]) -> Integers:
        """Joins the uses, without those of the other core tool, which has its own incident."""
        joined = np.unique(np.concatenate(uses))
        return joined[np.isin(self.history.version[joined], self.history.releases)]

    def _holds(self, time: Integers) -> Flags:
        return (time >= self.start) & (time <= self.end)


def incident_rows(
    database: Queries, triage: Triage, outbreaks: list[tuple[Case, Outbreak]], blames: list[Blame]
) -> list[Row]:
    """Lists the incidents, the latest first. A fault of one stack is none, nor is one that a release is blamed for."""
    blamed = defaultdict(list)
    for blame in blames:
        blamed[blame.comparison.case.fault].append(blame.comparison.hit_runs)
    incidents = [
        one
        for merged in _merged(outbreaks)
        for one in merged.split_at_pauses()
        if _is_widespread(one) and sum(np.isin(one.hits, runs).sum() for runs in blamed[one.fault]) < len(one.hits) / 2
    ]
    # One cause can be told as several errors.
    incidents = list({(one.history.component, one.hits.tobytes()): one for one in reversed(incidents)}.values())
    if not incidents:
        return []
    runs = incidents[0].history.runs
    details, rows = Details(database, runs, [one.hits for one in incidents]), []
    for one in incidents:
        history, symptom, key = one.history, one.fault.symptom, next(iter(details.keys(one.fault, one.hits)), None)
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
            "ongoing": one.is_ongoing,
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
            if not any(case is known for known in last.cases):
                last.cases.append(case)
            last.end = max(last.end, outbreak.end)
        else:
            incidents.append(_Incident(history, case.fault, [case], outbreak.start, outbreak.end))
            latest[history.component, case.fault] = incidents[-1]
    return incidents


def _is_widespread(incident: _Incident) -> bool:
    return len(np.unique(incident.history.runs.stack[incident.hits])) > 1
