"""The weekly reports: each as the store shows its week now, and as the schedule wrote it."""

import re
from datetime import UTC, date, datetime
from typing import Any

from tflogs.analysis.report.documents import PAGE, TEMPLATE, WeeklyReport
from tflogs.analysis.report.week import Week
from tflogs.notify.schedule import REPORTS
from tflogs.tables import Row
from tflogs.text.links import Links
from tflogs.web.exchange import Reply
from tflogs.web.figures import StoreView
from tflogs.web.visit import PageNotFoundError, Visit

_STORED_PAGE = re.compile(rf"{REPORTS}/([^/]+)/{re.escape(PAGE)}")
# Every time zone is a whole number of quarter hours from UTC, so no week begins within one of these.
_QUARTER_HOURS = """
select epoch_ms(seen_at) // 900000 * 900 as start, count(*) as runs, count(*) filter (outcome = 'crashed') as crashed
from runs where uncounted_reason is distinct from 'open' group by all
"""


def report_list(visit: Visit) -> Reply:
    return visit.page("reports.html", weeks=visit.fetch(_weeks), stored=visit.fetch(_stored_weeks, by_minute=True))


def report_page(visit: Visit) -> Reply:
    week = Week.named(visit.request.name, visit.settings.zone)
    return visit.page(TEMPLATE, **visit.fetch(_report_values, week) | {"links": visit.links})


def stored_report(visit: Visit) -> Reply:
    week = Week.named(visit.request.name, visit.settings.zone)
    try:
        return Reply(visit.store.read(f"{REPORTS}/{week.name}/{PAGE}").decode(), is_stored_report=True)
    except FileNotFoundError:
        raise PageNotFoundError(
            "No such report",
            f"The schedule has stored no report for {week.name}. The list of reports makes one for any week.",
        ) from None


def _report_values(view: StoreView, week: Week) -> dict[str, Any]:
    return WeeklyReport(view.database, week, view.triage, Links(view.settings.base)).page_values()


def _weeks(view: StoreView) -> list[Row]:
    """The weeks that have runs, the latest first."""
    weeks: dict[date, Row] = {}
    for row in view.rows(_QUARTER_HOURS):
        week = Week.around(datetime.fromtimestamp(row["start"], UTC), view.settings.zone)
        counts = weeks.setdefault(week.monday, {"week": week, "runs": 0, "crashed_runs": 0})
        counts["runs"] += row["runs"]
        counts["crashed_runs"] += row["crashed"]
    # A clock that was never set gives a year that has no report.
    return [weeks[monday] for monday in sorted(weeks, reverse=True) if 2000 < monday.year < 2999]


def _stored_weeks(view: StoreView) -> set[str]:
    names = (entry.name for entry in view.store.list(REPORTS, recursive=True))
    return {found[1] for name in names if (found := _STORED_PAGE.fullmatch(name))}
