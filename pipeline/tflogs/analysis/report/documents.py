"""The files of a report: the page, its summary in Markdown, and its tables as CSV."""

import io
import re
from datetime import UTC, datetime
from typing import Any, NamedTuple

from tflogs.analysis.advisories.wording import Detail, release_name
from tflogs.analysis.charts import Axis, interval_scale, trend_charts
from tflogs.analysis.frames import records
from tflogs.analysis.pages import render
from tflogs.analysis.report.actions import Action, advisory_actions, other_actions, release_key
from tflogs.analysis.report.figures import TREND_WEEKS, gather
from tflogs.analysis.report.week import Week
from tflogs.analysis.triage import Triage
from tflogs.enrich.result import UNCOUNTED_REASONS
from tflogs.store.query import Database
from tflogs.tables import Row
from tflogs.text import counted, duration, markdown_text, one_line, percent, store_flag
from tflogs.text.csv_rows import write_csv
from tflogs.text.links import Links

PAGE = "index.html"
TEMPLATE = "report.html"
_MAX_LINE_CHARS = 500
_MAX_SUMMARY_RATES = 10
_ADVICE_HAS_CHANGED = "The advice has changed since the week's end. This is today's; the full report has the week's."
_URL = re.compile(r"https?://[\w.~:/?#@!$&'()*+,;=%-]+", re.ASCII)


class Line(NamedTuple):
    """A line of the summary in plain text."""

    text: str
    advisory: Row | None = None  # on which it advises


class WeeklyReport:
    """One week's report. With `links`, it leads to the pages."""

    def __init__(self, database: Database, week: Week, triage: Triage, links: Links | None = None) -> None:
        self.week, self._links = week, links
        self.title = f"Terraform provider crashes, {week.name}"
        self._figures = gather(database, week, triage)
        self._tables = {name: records(table) for name, table in self._figures.tables.items()}
        self._store_argument = store_flag(database.snapshot.store.location)
        self._advice = advisory_actions(self._tables, week, links, self._store_argument)
        self._actions = other_actions(self._tables, links, self._store_argument)
        self._is_partial = week.start <= datetime.now(UTC) < week.end

    def files(self) -> dict[str, bytes]:
        """Returns each file by its name. The page comes last, so that whoever finds it finds the rest."""
        page = render(TEMPLATE, **self.page_values())
        tables = {
            f"{name}.csv": _csv(list(self._figures.tables[name].columns), rows) for name, rows in self._tables.items()
        }
        return {name: text.encode() for name, text in {**tables, "summary.md": self._markdown(), PAGE: page}.items()}

    def overview(self) -> str:
        """Sums the week up in one sentence."""
        totals = self._tables["totals"][0]
        partial = " The week is not over." if self._is_partial else ""
        if self._figures.is_empty:
            return f"No runs were recorded in this week. If some were expected, check the collectors.{partial}"
        crashed = f"{totals['crashed_runs']:,} of {counted(totals['runs'], 'run')} crashed"
        if totals["untimed_crashed_runs"] and not totals["seconds_lost"]:
            return f"{crashed}.{partial}"
        at_least = "at least " if totals["untimed_crashed_runs"] else ""
        return f"{crashed}, which cost {at_least}{duration(totals['seconds_lost'])} of CI time.{partial}"

    def lines(self, advisories_now: list[Row]) -> list[Line]:
        """Returns the summary as plain text, for a message. It repeats no advice that has been taken back since."""
        if self._figures.is_empty:
            return [Line(self.overview())]
        advice, actions, note = self._advice, self._actions, []
        if not _pins(self._tables["advisories"]) <= _pins(advisories_now):
            tables = self._tables | {"advisories": advisories_now}
            advice = advisory_actions(tables, self.week, self._links, self._store_argument)
            actions = other_actions(tables, self._links, self._store_argument)
            note = [Line(_ADVICE_HAS_CHANGED)]
        summary = [*(_plain_lines(advice) or [Line(self._no_advisory())]), Line(self.overview())]
        return [*note, *summary, *(_plain_lines(actions) or [Line(self._nothing_else())])]

    def _no_advisory(self) -> str:
        no = "Mutes aside, no" if self._has_muted("advisories", "incidents") else "No"
        return f"{no} release that ran this week has an advisory, and no outside incident was seen."

    def _nothing_else(self) -> str:
        if self._advice:
            return "Nothing else to do."
        aside = "mutes aside, " if self._has_muted("signatures", "stuck_pipelines") else ""
        return f"Nothing to do: {aside}no new crash and no stuck pipeline."

    def _has_muted(self, *tables: str) -> bool:
        return any(row["muted"] for name in tables for row in self._tables[name])

    def page_values(self) -> dict[str, Any]:
        """Returns what `TEMPLATE` is rendered with."""
        weeks = [(self.week - back).name for back in reversed(range(TREND_WEEKS))]
        axis = Axis("week", weeks, [week[5:] for week in weeks])
        return dict(
            **self._tables,
            title=self.title,
            week=self.week,
            links=self._links,
            is_partial=self._is_partial,
            overview=self.overview(),
            actions=self._actions,
            advice=self._advice,
            no_advisory=self._no_advisory(),
            nothing_to_do=self._nothing_else(),
            charts=[] if self._figures.is_empty else trend_charts(self._tables["trends"], axis),
            verdicts={release_key(row): row["verdict"] for row in self._tables["versions"]},
            advised=set(map(release_key, self._tables["advisories"])),
            stuck=set(map(release_key, self._tables["stuck_pipelines"])),
            release_key=release_key,
            interval_scale=interval_scale,
            reasons={name: meaning.replace("`", "") for name, meaning in UNCOUNTED_REASONS.items()},
        )

    def _markdown(self) -> str:
        lines = [
            f"# {self.title}",
            "",
            f"{self.week.monday} to {self.week.sunday}, {self.week.zone}. {self.overview()}",
        ]
        if not self._figures.is_empty:
            lines += ["", "## Advisories", "", *(_markdown_lines(self._advice) or [self._no_advisory()])]
            lines += ["", "## What to do", "", *(_markdown_lines(self._actions) or [self._nothing_else()])]
        if crashing := [row for row in self._tables["rates"] if row["crashed_runs"]]:
            lines += ["", "## Versions with the most crashes", ""]
            lines += ["| provider | runs | crashed | rate | 95% interval | last week |", "| --- |" + " ---: |" * 5]
            lines += map(_rate_line, sorted(crashing, key=lambda row: -row["crashed_runs"])[:_MAX_SUMMARY_RATES])
        return "\n".join(lines) + "\n"


def _pins(advisories: list[Row]) -> set[tuple[str | None, ...]]:
    """Returns each release that is advised against, with the version to pin."""
    return {(*release_key(row), row["recommended_version"]) for row in advisories if not row["muted"]}


def _plain_lines(actions: list[Action]) -> list[Line]:
    lines = []
    for action in actions:
        texts = [f"• {one_line(action.title, _MAX_LINE_CHARS)}"]
        texts += [f"    {one_line(str(detail), _MAX_LINE_CHARS)}" for detail in action.details]
        if action.url:
            texts.append(f"    Page: {action.url}")
        lines += [Line(text, action.advisory) for text in texts]
    return lines


def _markdown_lines(actions: list[Action]) -> list[str]:
    lines = []
    for action in actions:
        title = markdown_text(action.title)
        lines.append(f"- **[{title}]({action.url})**" if action.url else f"- **{title}**")
        lines += [f"  - {_markdown_detail(detail)}" for detail in action.details]
    return lines


def _markdown_detail(detail: str | Detail) -> str:
    """Escapes a line, but not its links: GitHub would take the escapes into them."""
    if isinstance(detail, str) or not detail.are_links:
        return markdown_text(str(detail))
    links = [f"<{one}>" if _URL.fullmatch(one) else markdown_text(one) for one in detail.values]
    return str(Detail(detail.label, links))


def _rate_line(row: Row) -> str:
    interval = f"{percent(row['rate_low'])} to {percent(row['rate_high'])}"
    last = "" if row["last_week_rate"] is None else percent(row["last_week_rate"])
    cells = [release_name(row), f"{row['runs']:,}", f"{row['crashed_runs']:,}", percent(row["rate"]), interval, last]
    return f"| {' | '.join(map(markdown_text, cells))} |"


def _csv(columns: list[str], rows: list[Row]) -> str:
    out = io.StringIO()
    write_csv(out, columns, (row.values() for row in rows))
    return out.getvalue()
