"""The public Python API: the store's tables and figures as pandas frames."""

import os
from collections.abc import Sequence

import pandas as pd
import pyarrow as pa

from tflogs.analysis import crashes, events, rates
from tflogs.analysis.advisories.assessment import Assessment
from tflogs.analysis.advisories.schemas import ADVISORIES, INCIDENTS, VERSIONS
from tflogs.analysis.frames import frame
from tflogs.analysis.relations import Scope
from tflogs.analysis.triage import Triage
from tflogs.errors import UsageError
from tflogs.store.delta import DeltaStore
from tflogs.store.query import Database, Period
from tflogs.tables import ENRICHED
from tflogs.text.times import Moment, parse_moment

Names = str | Sequence[str]


class Store:
    """A store, opened for reading. Each call sees all that was committed before it.

    `since` and `until` take what the command line takes, or a date or datetime. A time without a zone is in UTC.
    """

    def __init__(self, location: str | os.PathLike[str] | None = None) -> None:
        """`location` defaults to `TFLOGS_STORE`, else to `./tflogs-store`."""
        self._store = DeltaStore.existing(location or os.environ.get("TFLOGS_STORE") or "tflogs-store")

    def table(self, name: str, *, since: Moment | None = None, until: Moment | None = None) -> pd.DataFrame:
        """The rows of one table, by `seen_at`."""
        names = [table.name for table in ENRICHED]
        if name not in names:
            raise UsageError(f"no table {name!r}; there are {', '.join(sorted(names))}")
        return self.sql(f"select * from {name} where {_period(since, until).condition('seen_at')}")

    def sql(self, query: str) -> pd.DataFrame:
        """The result of a DuckDB query over the tables."""
        return frame(Database(self._store).read(query))

    def rates(
        self,
        *,
        since: Moment | None = None,
        until: Moment | None = None,
        by: Names = (),
        provider: Names = (),
        repository: Names = (),
        core: bool = False,
    ) -> pd.DataFrame:
        """What `tflogs rates --format json` prints; with `core`, the rates of Terraform and OpenTofu themselves."""
        scope = _scope(provider, repository)
        count = rates.core_rates if core else rates.rates
        return frame(count(Database(self._store), _period(since, until), _listed(by), scope).table())

    def crashes(
        self, *, since: Moment | None = None, until: Moment | None = None, provider: Names = (), repository: Names = ()
    ) -> pd.DataFrame:
        """What `tflogs crashes` prints."""
        scope = _scope(provider, repository)
        return frame(crashes.crashes(Database(self._store), _period(since, until), Triage(), scope))

    def advisories(
        self, *, since: Moment | None = None, until: Moment | None = None, provider: Names = (), repository: Names = ()
    ) -> pd.DataFrame:
        """What `tflogs advisories --format json` prints."""
        rows = _scope(provider, repository).concerned(self._assessment(since, until).advisories)
        return frame(pa.Table.from_pylist(rows, ADVISORIES))

    def incidents(
        self, *, since: Moment | None = None, until: Moment | None = None, provider: Names = (), repository: Names = ()
    ) -> pd.DataFrame:
        """What `tflogs advisories --incidents --format json` prints."""
        rows = _scope(provider, repository).concerned(self._assessment(since, until).incidents)
        return frame(pa.Table.from_pylist(rows, INCIDENTS))

    def regressions(self, *, since: Moment | None = None, until: Moment | None = None) -> pd.DataFrame:
        """What `tflogs regressions --format json` prints."""
        return frame(pa.Table.from_pylist(self._assessment(since, until).regressions(), VERSIONS))

    def events(self, run_id: str) -> pd.DataFrame:
        """The events of one run, in order. Only the days of its log are read."""
        return frame(events.of_run(self._store, run_id))

    def _assessment(self, since: Moment | None, until: Moment | None) -> Assessment:
        return Assessment(Database(self._store), _period(since, until), Triage())


def _listed(names: Names) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _scope(providers: Names, repositories: Names) -> Scope:
    return Scope.of(_listed(providers), _listed(repositories))


def _period(since: Moment | None, until: Moment | None) -> Period:
    period = Period(*(None if moment is None else parse_moment(moment) for moment in (since, until)))
    if period.since and period.until and period.since >= period.until:
        raise UsageError("since must be before until, which is not included")
    return period
