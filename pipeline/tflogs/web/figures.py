"""The queries that several pages share, for `Visit.fetch`. They call what the commands call."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import NamedTuple

from tflogs.analysis import rates
from tflogs.analysis.advisories.assessment import Assessment
from tflogs.analysis.charts import Axis
from tflogs.analysis.crashes import crashes, with_muted
from tflogs.analysis.relations import SETTLED, with_namespace
from tflogs.analysis.report.figures import TOTALS, UNCOUNTED
from tflogs.analysis.triage import Triage
from tflogs.store.delta import DeltaStore
from tflogs.store.query import Database
from tflogs.tables import Row
from tflogs.web.exchange import SiteSettings
from tflogs.web.filters import Filters

# A period that is longer is drawn by weeks.
_MAX_DAYS_DRAWN = 21

_PROVIDERS = f"""
with seen as materialized (
    select provider, provider_source, count(*) as uses, max(seen_at)::date as last_day from (
        select provider, provider_source, seen_at from provider_runs
        union all select provider, provider_source, seen_at from crashes
    ) where provider is not null group by all
)
select provider, provider_namespace, arg_max(provider_source, (last_day, uses)) as provider_source
from {with_namespace("seen", "seen")} group by all order by all
"""
_PLACES = """
select list(distinct repository order by repository) filter (repository is not null) as repositories,
    list(distinct tool order by tool) filter (tool is not null) as tools, max(newest) as newest
from (select repository, tool, max(seen_at) as newest from runs group by all)
"""
_SPAN = "select min(seen_at) as first, max(seen_at) as last from runs where {within}"


@dataclass
class StoreView:
    """What one query reads. Each has its own connection, since it may run in the background."""

    store: DeltaStore
    settings: SiteSettings

    @cached_property
    def database(self) -> Database:
        return Database(self.store)

    @cached_property
    def triage(self) -> Triage:
        return Triage.of(self.store, self.settings.muted, self.settings.tickets)

    def rows(self, query: str, **parameters: object) -> list[Row]:
        found: list[Row] = self.database.read(query, parameters).to_pylist()
        return found


class Inventory(NamedTuple):
    """The names that the store knows."""

    providers: list[Row]  # `provider`, `provider_namespace`, and the commonest `provider_source`
    repositories: list[str]
    tools: list[str]
    newest: datetime | None  # the time of the latest run; None in an empty store

    @property
    def provider_names(self) -> list[str]:
        return sorted({row["provider"] for row in self.providers})


def inventory(view: StoreView) -> Inventory:
    [places] = view.rows(_PLACES)
    return Inventory(view.rows(_PROVIDERS), places["repositories"] or [], places["tools"] or [], places["newest"])


class Advice(NamedTuple):
    """The lists of an `Assessment`."""

    advisories: list[Row]
    incidents: list[Row]
    stuck_pipelines: list[Row]
    signature_histories: list[Row]


def advice(view: StoreView, filters: Filters) -> Advice:
    """Pass `up_to(filters)`: a release is judged on all runs before the period's end, which hold its baseline."""
    found = Assessment(view.database, filters.period, view.triage)
    stuck = with_muted(view.database, found.stuck_pipelines(), view.triage)
    return Advice(found.advisories, found.incidents, stuck, found.signature_histories())


def up_to(filters: Filters) -> Filters:
    return Filters(until=filters.until)


def of_any_provider(filters: Filters) -> Filters:
    """The rates of all providers cost little more than those of one, and serve every page."""
    return replace(filters, provider="")


def release_rates(view: StoreView, filters: Filters, component: str, by: str | None) -> list[Row]:
    """The rows of `tflogs rates`, each with its `component`, which is `provider` or `core`."""
    count = rates.core_rates if component == "core" else rates.rates
    rows = count(view.database, filters.period, [by] if by else [], filters.scope).rows
    return [row | {"component": component} for row in rows]


def crash_groups(view: StoreView, filters: Filters) -> list[Row]:
    """The rows of `tflogs crashes`."""
    rows: list[Row] = crashes(view.database, filters.period, view.triage, filters.scope).to_pylist()
    return rows


def totals(view: StoreView, filters: Filters) -> Row:
    """The report's totals for the chosen runs, with `uncounted` runs by their reason."""
    within, parameters = f"{filters.run_condition} and {SETTLED}", filters.scope.parameters
    [row] = view.rows(TOTALS.format(within=within), **parameters)
    return row | {"uncounted": view.rows(UNCOUNTED.format(within=within), **parameters)}


class Span(NamedTuple):
    """The times of the first and the last of the chosen runs."""

    first: datetime
    last: datetime

    def axis(self, max_weeks: int) -> Axis:
        """The days or the latest weeks of the span, named as `tflogs rates --by` names them."""
        first, last = self.first.date(), self.last.date()
        if (last - first).days < _MAX_DAYS_DRAWN:
            days = [first + timedelta(days=number) for number in range((last - first).days + 1)]
            return Axis("day", days, [f"{day:%m-%d}" for day in days])
        count = min(((last - first).days + first.weekday()) // 7 + 1, max_weeks)
        weeks = [f"{last - timedelta(weeks=back):%G-W%V}" for back in reversed(range(count))]
        return Axis("week", weeks, [week[5:] for week in weeks])


def span(view: StoreView, filters: Filters) -> Span:
    """It ends today at the latest, so that one runner with a wrong clock does not empty every chart."""
    [row] = view.rows(_SPAN.format(within=filters.run_condition), **filters.scope.parameters)
    now = datetime.now(UTC)
    first = row["first"] or now
    return Span(first, max(first, min(row["last"] or now, now)))


def release_of(row: Row) -> tuple[str | None, ...]:
    """What makes two rows speak of one release. A row without `component` is a provider's."""
    return row.get("component", "provider"), row["provider"], row["provider_namespace"], row["provider_version"]
