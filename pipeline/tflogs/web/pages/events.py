"""Searches the text of all logs, the latest events first.

No index stands behind this, so one page reads a bounded number of events and says how far back it got.
"""

import re
from collections import Counter
from datetime import UTC, date, datetime, time, timedelta
from typing import NamedTuple

from tflogs.analysis.events import HAS_TEXT
from tflogs.store.query import Period
from tflogs.tables import EVENTS, Row
from tflogs.web.exchange import Reply
from tflogs.web.figures import StoreView
from tflogs.web.filters import Filters
from tflogs.web.pages.runs import Cursor
from tflogs.web.visit import Visit

MAX_EVENTS_READ = 1_000_000
_PAGE_SIZE = 100
_CONTEXT_CHARS = 160
_DAY, _TICK = timedelta(days=1), timedelta(microseconds=1)

_ID = "source_id || '-' || lpad(seq::varchar, 12, '0')"
_SEARCH = f"""
select e.*, r.repository, r.stack from (
    select run_id, seen_at, {_ID} as id, line, stream, level, message from events
    where {{chosen}} and {HAS_TEXT} and (seen_at < $time or {_ID} < $id)
    order by seen_at desc, id desc limit {_PAGE_SIZE + 1}
) e left join runs r using (run_id) order by e.seen_at desc, id desc
"""


class Excerpt(NamedTuple):
    """The part of a message around the text that was found."""

    before: str
    match: str
    after: str


class Matches(NamedTuple):
    events: list[Row]  # each with an `excerpt`
    next: Cursor | None  # where the search goes on; None if it has reached the period's start
    is_full: bool  # whether it stopped because it had found enough


def event_search(visit: Visit) -> Reply:
    text, before = visit.text("q"), Cursor.parse(visit.text("before")) if visit.text("before") else None
    return visit.page("events.html", matches=visit.fetch(_search, visit.filters, text, before) if text else None)


def _search(view: StoreView, filters: Filters, text: str, before: Cursor | None) -> Matches:
    per_day: Counter[date] = Counter()
    for file in view.database.snapshot.files(EVENTS):
        per_day[date.fromisoformat(file.day)] += file.rows
    if not per_day:
        return Matches([], None, is_full=False)
    since, until = filters.period
    earliest = max(filter(None, (since, _midnight(min(per_day)))))
    latest = min(filter(None, (until, _midnight(max(per_day)) + _DAY)))
    end = min(before or Cursor(latest, ""), Cursor(latest, ""))
    start = max(_reach(per_day, end.time), earliest)
    chosen = f"{Period(start, end.time + _TICK).condition('seen_at')} and {filters.scope.condition}"
    rows = view.rows(_SEARCH.format(chosen=chosen), text=text, **end._asdict(), **filters.scope.parameters)
    events: list[Row] = [row | {"excerpt": _excerpt(row.pop("message"), text)} for row in rows[:_PAGE_SIZE]]
    if len(rows) > _PAGE_SIZE:
        return Matches(events, Cursor(events[-1]["seen_at"], events[-1]["id"]), is_full=True)
    return Matches(events, Cursor(start, "") if start > earliest else None, is_full=False)


def _reach(per_day: Counter[date], end: datetime) -> datetime:
    """How far back from `end` about `MAX_EVENTS_READ` events go, if a day's events are spread evenly over it."""
    left = float(MAX_EVENTS_READ)
    for day in sorted((day for day in per_day if per_day[day] and _midnight(day) < end), reverse=True):
        day_end = min(_midnight(day) + _DAY, end)
        events = per_day[day] * (day_end - _midnight(day)) / _DAY
        if events > left:
            return day_end - _DAY * (left / per_day[day]) - _TICK
        left -= events
    return datetime.min.replace(tzinfo=UTC)


def _midnight(day: date) -> datetime:
    return datetime.combine(day, time(), UTC)


def _excerpt(message: str, text: str) -> Excerpt:
    found = re.search(re.escape(text), message, re.IGNORECASE)
    start, end = found.span() if found else (0, 0)  # an event also matches by its resource's address
    before, after = message[max(start - _CONTEXT_CHARS, 0) : start], message[end : end + _CONTEXT_CHARS]
    return Excerpt(
        f"…{before}" if len(before) < start else before,
        message[start:end],
        f"{after}…" if end + len(after) < len(message) else after,
    )
