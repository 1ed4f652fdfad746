"""What a fleet's runs show of its releases, as plain rows."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import Self

from tflogs.analysis.advisories import regressions, signatures
from tflogs.analysis.advisories.advisory_rows import advisory_rows
from tflogs.analysis.advisories.attribution import Blame, Release, attribute, find_all, release_of
from tflogs.analysis.advisories.details import run_names
from tflogs.analysis.advisories.faults import FaultJudge, Findings
from tflogs.analysis.advisories.history import Component
from tflogs.analysis.advisories.incident_rows import incident_rows
from tflogs.analysis.advisories.inherited import inherited_crashes
from tflogs.analysis.advisories.loading import load_histories
from tflogs.analysis.advisories.new_stacks import failing_without_a_past
from tflogs.analysis.advisories.trials import Trials
from tflogs.analysis.advisories.uncounted import UncountedCrashes
from tflogs.analysis.triage import Triage
from tflogs.store.query import Database, Period, Queries
from tflogs.tables import Row


class Assessment:
    """Reads the period's runs once, and works out each list when it is first asked for. `schemas` has the columns."""

    def __init__(self, database: Queries, period: Period, triage: Triage) -> None:
        self._database, self._period, self._triage = database, period, triage
        self._histories = load_histories(database, period)
        self._providers = [one for one in self._histories if one.component.kind == "provider"]

    @classmethod
    def of(
        cls, database: Database, period: Period, muted: Iterable[str] = (), tickets: Mapping[str, str] | None = None
    ) -> Self:
        """Assesses a store, with the mutes and tickets as a user writes them."""
        return cls(database, period, Triage.of(database.snapshot.store, muted, tickets))

    @property
    def provider_releases(self) -> int:
        """The number of provider versions that counted runs show."""
        return sum(len(one.versions) for one in self._providers)

    @property
    def releases(self) -> int:
        """The same, with the versions of the core."""
        return sum(len(one.releases) for one in self._histories)

    @cached_property
    def advisories(self) -> list[Row]:
        """A row of `ADVISORIES` for each release and symptom, the confirmed ones first."""
        suspects = {*map(release_of, self._findings.suspected), *self._unfixed_releases(), *self._failing_releases()}
        return advisory_rows(self._database, self._period, self._triage, self._histories, self._blames, suspects)

    @cached_property
    def incidents(self) -> list[Row]:
        """A row of `INCIDENTS` for each time that a fault hit several stacks without an upgrade, the latest first."""
        return incident_rows(self._database, self._triage, self._findings.outbreaks, self._blames)

    def versions(self) -> list[Row]:
        """A row of `VERSIONS` for each version of each provider."""
        return self._versions

    def regressions(self) -> list[Row]:
        """The rows of `versions` for the confirmed crash advisories of providers."""
        return [row for row in self.versions() if row["verdict"] == "regression"]

    def signature_histories(self) -> list[Row]:
        """A row of `SIGNATURES` for each signature of a provider's counted crashes."""
        return [row for rows in self._signature_histories.values() for row in rows]

    def stuck_pipelines(self) -> list[Row]:
        """A row of `PIPELINES` for each streak of five or more crashes, the longest first."""
        streaks = [streak for trials in self._crash_trials for streak in regressions.stuck_pipelines(trials)]
        if not streaks:
            return []
        names = run_names(self._database, self._histories[0].runs, (run for run, _ in streaks))
        rows = [row | names[run] for run, row in streaks]
        return sorted(rows, key=lambda row: (row["crashed_runs"], row["last_seen"]), reverse=True)

    def _unfixed_releases(self) -> Iterator[Release]:
        """Yields the releases after a bad one in which a run that enters no rate had its crash."""
        for blame in self._blames:
            case = blame.comparison.case
            if case.fault.symptom != "crash":
                continue
            for version in self._uncounted.versions(case.series.history, case.fault):
                if version > blame.comparison.version:
                    yield blame.release._replace(version=case.series.history.versions[version])

    def _failing_releases(self) -> Iterator[Release]:
        """Yields the releases that fail in new stacks, of the components that need a version to pin."""
        for history in self._histories:
            if bad := {one.release.version for one in self._blames if one.release.component == history.component}:
                yield from (Release(history.component, version) for version in failing_without_a_past(history, bad))

    @cached_property
    def _versions(self) -> list[Row]:
        rows: list[Row] = []
        for trials in self._crash_trials:
            component = trials.history.component
            advisories = {
                row["provider_version"]: row
                for row in self.advisories
                if row["symptom"] == "crash" and component.columns.items() <= row.items()
            }
            # Every version has a p-value, however little it shows.
            tested = FaultJudge(trials.history, database=self._database, screens=False).findings(["crash"])
            of_crashes = [*tested.blamed, *tested.cleared]
            histories = self._signature_histories[component] if advisories else []
            rows += regressions.version_rows(trials, advisories, of_crashes, histories, self._triage)
        return rows

    @cached_property
    def _findings(self) -> Findings:
        return find_all(self._histories, self._database)

    @cached_property
    def _blames(self) -> list[Blame]:
        blames = attribute(self._findings.blamed, self._histories)
        return [*blames, *inherited_crashes(blames)]

    @cached_property
    def _crash_trials(self) -> list[Trials]:
        return list(map(regressions.crash_trials, self._providers))

    @cached_property
    def _signature_histories(self) -> dict[Component, list[Row]]:
        return {one.component: signatures.signature_histories(one, self._uncounted) for one in self._providers}

    @cached_property
    def _uncounted(self) -> UncountedCrashes:
        return UncountedCrashes(self._database, self._period)
