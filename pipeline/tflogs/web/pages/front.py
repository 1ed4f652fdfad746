"""The front page: what to do now, the crash rates with their trends, and how much of the fleet is covered."""

from datetime import UTC, datetime, timedelta
from itertools import groupby
from typing import NamedTuple

from tflogs.analysis.advisories.wording import provider_name
from tflogs.analysis.charts import Axis, interval_scale, trend_charts
from tflogs.enrich.result import UNCOUNTED_REASONS
from tflogs.notify.stalled_runs import hang_lines, hanging_and_vanished, vanished_lines
from tflogs.tables import Row
from tflogs.web import figures
from tflogs.web.exchange import Reply
from tflogs.web.figures import StoreView, release_of
from tflogs.web.filters import Filters
from tflogs.web.pages.repositories import repository_totals
from tflogs.web.visit import Visit

# What happened within this time before the period's last run still needs attention.
_RECENT = timedelta(days=7)
_TREND_WEEKS = 8
_MAX_RATES, _NEWEST_VERSIONS = 30, 2
_MAX_CRASHES = 8


class StalledRun(NamedTuple):
    run: Row
    lines: list[str]


def front_page(visit: Visit) -> Reply:
    filters = visit.filters
    span = visit.fetch(figures.span, figures.of_any_provider(filters))
    axis, recently = span.axis(_TREND_WEEKS), span.last - _RECENT
    rates, trends = _rates(visit, None), _rates(visit, axis.column)
    advice = visit.fetch(figures.advice, figures.up_to(filters))
    pressing, earlier = _split_advisories(advice.advisories, filters, _in_use(trends, axis), recently)
    advised = {release_of(row) for row in advice.advisories}
    shown = rates if visit.choice("versions", ["all"]) else _latest_versions(rates, set(map(release_of, pressing)))
    crashes = visit.fetch(figures.crash_groups, filters)
    return visit.page(
        "front.html",
        advisories=pressing,
        earlier_advisories=earlier,
        incidents=[
            row
            for row in filters.scope.concerned(advice.incidents)
            if not row["muted"] and row["last_hit_at"] >= recently
        ],
        stuck_pipelines=[
            row
            for row in advice.stuck_pipelines
            if row["ongoing"]
            and not row["muted"]
            and row["last_seen"] >= recently
            and filters.provider in ("", row["provider"])
            and filters.repository in ("", row["repository"])
        ],
        stalled=[] if filters.until or filters.provider else _stalled(visit, recently),
        totals=visit.fetch(figures.totals, filters),
        rates=shown,
        hidden_rates=len(rates) - len(shown),
        scale=interval_scale(shown),
        advised=advised,
        release_of=release_of,
        axis=axis,
        charts=trend_charts(trends, axis),
        components={provider_name(row): row | {"provider_version": None} for row in rates},
        crashes=sorted(crashes, key=lambda row: row["last_seen"], reverse=True)[:_MAX_CRASHES],
        all_crashes=len(crashes),
        silent=[
            row["repository"]
            for row in visit.fetch(repository_totals, filters)
            if row["repository"] and row["last_seen"] < recently
        ],
        reasons={name: meaning.replace("`", "") for name, meaning in UNCOUNTED_REASONS.items()},
    )


def _rates(visit: Visit, by: str | None) -> list[Row]:
    """The providers' rows, and then the core's."""
    wide, provider = figures.of_any_provider(visit.filters), visit.filters.provider
    rows = visit.fetch(figures.release_rates, wide, "provider", by)
    if provider:
        return [row for row in rows if row["provider"] == provider]
    return rows + visit.fetch(figures.release_rates, wide, "core", by)


def _in_use(trends: list[Row], axis: Axis) -> set[tuple[str | None, ...]]:
    """The releases that ran in the last two weeks of the period, or at all in a short one."""
    latest = axis.periods[-2:] if axis.column == "week" else axis.periods
    return {release_of(row) for row in trends if row[axis.column] in latest}


def _split_advisories(
    advisories: list[Row], filters: Filters, in_use: set[tuple[str | None, ...]], recently: datetime
) -> tuple[list[Row], list[Row]]:
    """Returns those that call for action, and those that are muted or whose release is no longer in use."""
    pressing, earlier = [], []
    for row in filters.scope.concerned(advisories):
        may_be_hit = filters.repository in (*row["exposed_repositories"], *row["upgraded_repositories"])
        is_current = may_be_hit or release_of(row) in in_use or row["last_hit_at"] >= recently
        if is_current and not row["muted"]:
            pressing.append(row)
        else:
            earlier.append(row)
    return pressing, earlier


def _latest_versions(rates: list[Row], pressing: set[tuple[str | None, ...]]) -> list[Row]:
    """Shortens a long table to each provider's newest versions, and those that call for action."""
    if len(rates) <= _MAX_RATES:
        return rates
    shown: list[Row] = []
    for _component, group in groupby(rates, lambda row: release_of(row)[:3]):
        rows = list(group)
        newest = [row for row in rows if row["provider_version"]][-_NEWEST_VERSIONS:] or rows
        shown += (row for row in rows if row in newest or release_of(row) in pressing)
    return shown


def _stalled(visit: Visit, recently: datetime) -> list[StalledRun]:
    return [
        one
        for one in visit.fetch(_stalled_runs, by_minute=True)
        if one.run["heard_at"] >= recently and visit.filters.repository in ("", one.run["repository"])
    ]


def _stalled_runs(view: StoreView) -> list[StalledRun]:
    hanging, vanished = hanging_and_vanished(view.database, datetime.now(UTC), view.settings.min_hang)
    return [
        *(StalledRun(run, hang_lines(run)) for run in hanging),
        *(StalledRun(run, vanished_lines(run)) for run in vanished),
    ]
