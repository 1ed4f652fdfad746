"""The tables of one week's report, all from one snapshot. DuckDB reduces the rows, and pandas relates the weeks."""

from dataclasses import dataclass
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pandas as pd
import pyarrow as pa

from tflogs.analysis.advisories.assessment import Assessment
from tflogs.analysis.advisories.schemas import ADVISORIES, INCIDENTS, PIPELINES, SIGNATURES, VERSIONS
from tflogs.analysis.crashes import crashes, with_muted
from tflogs.analysis.frames import frame, records
from tflogs.analysis.rates import core_rates, split_rates
from tflogs.analysis.relations import SETTLED, of_runs_in
from tflogs.analysis.report.week import Week
from tflogs.analysis.triage import Triage
from tflogs.store.query import Database, Period

TREND_WEEKS = 8
RELEASE = ["provider", "provider_namespace", "provider_version"]
_MAX_SLOW_RESOURCES = 100

TOTALS = """
select count(*) as runs,
    count(*) filter (uncounted_reason is null) as counted_runs,
    count(*) filter (outcome = 'crashed') as crashed_runs,
    count(*) filter (outcome = 'failed') as failed_runs,
    count(distinct repository) as repositories,
    count(*) filter (repository is null) as runs_without_repository,
    coalesce(sum(epoch(ended_at - started_at)), 0) as seconds,
    coalesce(sum(epoch(ended_at - started_at)) filter (outcome = 'crashed'), 0) as seconds_lost,
    count(*) filter (outcome = 'crashed' and (ended_at - started_at) is null) as untimed_crashed_runs
from runs where {within}
"""
_REPOSITORIES = """
select repository, count(*) as runs, count(*) filter (outcome = 'crashed') as crashed_runs,
    coalesce(sum(epoch(ended_at - started_at)) filter (outcome = 'crashed'), 0) as seconds_lost
from runs where {within} group by all order by seconds_lost desc, crashed_runs desc, repository
"""
UNCOUNTED = """
select uncounted_reason, count(*) as runs from runs where {within} and uncounted_reason is not null
group by all order by runs desc, uncounted_reason
"""
_ERRORS = """
select error_class, count(distinct run_id) as runs, arg_max(summary, (seen_at, run_id, log_line)) as latest_summary
from errors where {of_runs} group by all order by runs desc, error_class
"""
_RESOURCES = f"""
select r.repository, r.stack, s.name as resource, s.action, s.phase, count(*) as operations,
    median(duration_ms) / 1000 as median_seconds, max(duration_ms) / 1000 as longest_seconds,
    sum(duration_ms) / 1000 as seconds
from (from spans where {{since}} and {{of_runs}} and kind = 'resource' and duration_ms is not null) s
    join runs r using (run_id)
group by all order by median_seconds desc, repository, stack, resource, action, phase limit {_MAX_SLOW_RESOURCES}
"""


@dataclass
class Figures:
    """The tables of one week."""

    week: Week
    tables: dict[str, pd.DataFrame]  # by the names of their CSV files

    @property
    def is_empty(self) -> bool:
        return not records(self.tables["totals"])[0]["runs"]


def gather(database: Database, week: Week, triage: Triage) -> Figures:
    """Computes the tables of a week. No run that began after the week enters them."""

    def read(query: str, which: Week = week) -> pd.DataFrame:
        conditions = {
            "within": f"{_period(which).condition('seen_at')} and {SETTLED}",
            "of_runs": f"{of_runs_in(_period(which))} and {SETTLED}",
            "since": Period(which.start).condition("seen_at"),  # spares the reading of a large table's earlier days
        }
        return frame(database.read(query.format(**conditions)))

    def with_last_week(query: str, key: str) -> pd.DataFrame:
        last = read(query, week - 1)[[key, "runs"]].rename(columns={"runs": "last_week_runs"})
        both = read(query).merge(last, on=key, how="outer").fillna({"runs": 0, "last_week_runs": 0})
        return both.sort_values("runs", ascending=False, kind="stable")

    trends = _trends(database, week)
    tables = {
        "totals": pd.concat([read(TOTALS, one).assign(week=one.name) for one in (week, week - 1)], ignore_index=True),
        "rates": _with_change(trends, week),
        "core_rates": frame(core_rates(database, _period(week)).table()),
        "trends": trends,
        **_judgements(database, week, triage),
        "signatures": _signatures(database, week, triage),
        "error_classes": with_last_week(_ERRORS, "error_class"),
        "slowest_resources": read(_RESOURCES),
        "repositories": with_last_week(_REPOSITORIES, "repository").fillna({"crashed_runs": 0, "seconds_lost": 0}),
        "uncounted": read(UNCOUNTED),
    }
    return Figures(week, tables)


def latest_week(database: Database, zone: ZoneInfo) -> Week:
    """Returns the week of the newest run that is not dated in the future, or the present one if there is none."""
    now = datetime.now(UTC)
    # A log without times is dated by its arrival, which says nothing of when the fleet last ran.
    query = f"select coalesce(max(started_at), max(seen_at)) from runs where {Period(until=now).condition('seen_at')}"
    return Week.around(database.read(query)[0][0].as_py() or now, zone)


def _period(week: Week) -> Period:
    return Period(week.start, week.end)


def _trends(database: Database, week: Week) -> pd.DataFrame:
    """Returns the rates of each release in this week and in those before it."""
    weeks = [week - back for back in range(TREND_WEEKS)]
    cases = " ".join(f"when {Period(one.start).condition('p.seen_at')} then '{one.name}'" for one in weeks)
    return frame(split_rates(database, Period(weeks[-1].start, week.end), {"week": f"case {cases} end"}).table())


def _with_change(trends: pd.DataFrame, week: Week) -> pd.DataFrame:
    """Returns this week's rates, each with last week's beside it."""
    figures = ["runs", "crashed_runs", "rate"]
    last = trends.loc[trends["week"] == (week - 1).name, [*RELEASE, *figures]]
    last = last.rename(columns={name: f"last_week_{name}" for name in figures})
    rates = trends[trends["week"] == week.name].merge(last, on=RELEASE, how="left")
    return rates.assign(change=rates["rate"] - rates["last_week_rate"])


def _judgements(database: Database, week: Week, triage: Triage) -> dict[str, pd.DataFrame]:
    """Returns the advisories and related lists, as they stood at the week's end."""
    assessment = Assessment(database, Period(until=week.end), triage)
    versions = frame(pa.Table.from_pylist(assessment.versions(), VERSIONS))
    stuck = with_muted(database, assessment.stuck_pipelines(), triage)
    streaks = frame(pa.Table.from_pylist(stuck, PIPELINES.append(pa.field("muted", pa.bool_()))))
    incidents = [row for row in assessment.incidents if row["last_hit_at"] >= week.start]
    return {
        "advisories": frame(pa.Table.from_pylist(assessment.advisories, ADVISORIES)),
        "incidents": frame(pa.Table.from_pylist(incidents, INCIDENTS)),
        "versions": versions,
        "regressions": versions[versions["verdict"] == "regression"],
        "signature_histories": frame(pa.Table.from_pylist(assessment.signature_histories(), SIGNATURES)),
        "stuck_pipelines": streaks[streaks["last_seen"] >= week.start],
    }


def _signatures(database: Database, week: Week, triage: Triage) -> pd.DataFrame:
    """Returns this week's crash signatures, with last week's count and whether they are new."""
    now, last, earlier = (
        frame(crashes(database, period, triage)).set_index("key", drop=False)
        for period in (_period(week), _period(week - 1), Period(until=week.start))
    )
    return now.drop(columns="first_seen").assign(
        first_seen=earlier["first_seen"].reindex(now.index).fillna(now["first_seen"]),
        last_week_runs=last["runs"].reindex(now.index, fill_value=0),
        new=~now.index.isin(earlier.index),
    )
