"""When, where and with which versions one crash or error has happened."""

from collections import Counter
from typing import NamedTuple

from tflogs.analysis.advisories.wording import release_name
from tflogs.analysis.charts import Axis, Chart, column_chart, version_styles
from tflogs.analysis.rates import DIMENSIONS
from tflogs.analysis.relations import SETTLED
from tflogs.tables import Row
from tflogs.text.versions import sort_key
from tflogs.web import figures
from tflogs.web.figures import StoreView
from tflogs.web.filters import Filters
from tflogs.web.pages.runs import Fault
from tflogs.web.visit import Visit

_TREND_WEEKS = 26
# A fault without a provider is the core's, unless it is the crash of a provider that the log does not name.
_HITS = f"""
create temp table hits as
select distinct run_id, p.seen_at, r.seen_at as run_began_at, r.repository,
    case when is_core then 'core' else 'provider' end as component,
    case when is_core then r.tool else provider end as provider, provider_namespace,
    case when is_core then r.tool_version else provider_version end as provider_version
from (from ({{rows}}) where {{chosen}} and {SETTLED}) p join runs r using (run_id)
"""
_RELEASES = """
select component, provider, provider_namespace, provider_version, count(*) as runs,
    min(seen_at) as first_seen, max(seen_at) as last_seen
from hits group by all
"""
_REPOSITORIES = """
select repository, count(distinct run_id) as runs from hits where repository is not null
group by all order by runs desc, repository
"""
_OVER_TIME = """
select provider, provider_version, {period} as {name}, count(*) as runs
from (select provider, provider_version, run_began_at as seen_at from hits) p group by all
"""


class Occurrences(NamedTuple):
    releases: list[Row]  # the newest version first
    repositories: list[Row]  # the most hit first
    chart: Chart


def occurrences(visit: Visit, fault: Fault) -> Occurrences:
    axis = visit.fetch(figures.span, figures.of_any_provider(visit.filters)).axis(_TREND_WEEKS)
    releases, repositories, over_time = visit.fetch(_count, visit.filters, fault, axis.column)
    return Occurrences(releases, repositories, _chart(over_time, axis))


def _count(view: StoreView, filters: Filters, fault: Fault, by: str) -> tuple[list[Row], list[Row], list[Row]]:
    hits = _HITS.format(rows=fault.rows, chosen=filters.fault_condition("is_core"))
    view.rows(hits, **fault.parameters, **filters.scope.parameters)
    releases = sorted(
        view.rows(_RELEASES), key=lambda row: (row["provider"] or "", sort_key(row["provider_version"])), reverse=True
    )
    return releases, view.rows(_REPOSITORIES), view.rows(_OVER_TIME.format(period=DIMENSIONS[by], name=by))


def _chart(rows: list[Row], axis: Axis) -> Chart:
    if len({row["provider"] for row in rows}) > 1:  # an error can come from several providers
        rows = [row | {"provider_version": release_name(row | {"provider_namespace": None}).strip()} for row in rows]
    runs: Counter[str | None] = Counter()
    for row in axis.rows_on_it(rows):
        runs[row["provider_version"]] += row["runs"]
    return column_chart(
        f"Runs hit, by {axis.column}", rows, axis, version_styles(name for name, _ in runs.most_common())
    )
