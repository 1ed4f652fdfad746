"""The page that shows a run's log, a few hundred events at a time."""

from datetime import datetime
from typing import NamedTuple

from tflogs.analysis.events import HAS_TEXT
from tflogs.store.query import Database
from tflogs.tables import Row
from tflogs.web.addresses import line_id
from tflogs.web.exchange import Reply
from tflogs.web.pages.run import run_database
from tflogs.web.visit import Visit

LEVELS = ("TRACE", "DEBUG", "INFO", "WARN", "ERROR")
_EVENTS_BEFORE, _PAGE_SIZE = 100, 300
# On each side of the place at which a page opens. A single event is shown even if it is longer.
_MAX_CHARS = 300_000
_MAX_RESOURCES, _MAX_PLACES = 500, 3

_EVENTS = """
select seq, line, stream, time, level, logger, message, truncated from events
where run_id = $run and {chosen} and seq {side} order by seq {order} limit {limit}
"""
# The event that holds a line. Several events can begin on one line of a JSON log.
_EVENT_AT = """
select seq, message from events where run_id = $run and coalesce(stream, 'log') = $stream and line <= $line
order by line desc, seq limit 1
"""
_FOLLOWERS = """
select seq, line, stream from events where run_id = $run and seq > $first and seq <= $last + 1
    and seq - 1 in (select unnest($seqs))
"""
_FAULTS = """
select 'crash' as kind, log_line, message as text, null as fingerprint from crashes
where run_id = $run and log_line is not null
union all
select 'error', log_line, summary, fingerprint from errors
where run_id = $run and log_line is not null and (error_class != 'crash' or fingerprint = $first)
order by fingerprint is not distinct from $first desc, kind, log_line limit $limit
"""
_CHOICES = f"""
select (select list(distinct provider order by provider) from plugins where run_id = $run and provider is not null)
        as providers,
    (select list(distinct name order by name)[:{_MAX_RESOURCES}] from spans where run_id = $run and kind = 'resource')
        as resources
"""


class Line(NamedTuple):
    text: str
    number: int | None  # None where the text has no line of its own in the file, as within a JSON record
    stream: str | None
    event: Row | None  # on an event's first line

    @property
    def id(self) -> str | None:
        return line_id(self.number, self.stream) if self.number else None


class Place(NamedTuple):
    """Where a crash or an error first shows."""

    kind: str
    line: int
    stream: str
    text: str | None


class LogFilter(NamedTuple):
    level: str  # the lowest that is shown; console text has none, and always is
    plugin: str
    resource: str
    text: str

    @property
    def condition(self) -> str:
        conditions = {
            "level": "(level is null or list_contains($level, level))",
            "plugin": "provider = $plugin",
            "resource": "resource = $resource",
            "text": HAS_TEXT,
        }
        return " and ".join(conditions[name] for name in self.parameters) or "true"

    @property
    def parameters(self) -> dict[str, object]:
        given: dict[str, object] = {name: value for name, value in self._asdict().items() if value}
        return given | {"level": list(LEVELS[LEVELS.index(self.level) :])} if self.level else given


class Window(NamedTuple):
    events: list[Row]
    has_earlier: bool
    has_later: bool


class _Log:
    def __init__(self, database: Database, run_id: str) -> None:
        self._database, self._run_id = database, run_id

    def rows(self, query: str, **parameters: object) -> list[Row]:
        found: list[Row] = self._database.read(query, {"run": self._run_id, **parameters}).to_pylist()
        return found

    def event_at(self, line: int, stream: str) -> Row | None:
        return next(iter(self.rows(_EVENT_AT, line=line, stream=stream)), None)

    def places(self, limit: int, first_error: str = "") -> list[Place]:
        """The crashes and then the errors, but the error with the fingerprint `first_error` before them all.

        A fault's line counts within the log, unless only the run's stderr shows its text there.
        """
        places = []
        for fault in self.rows(_FAULTS, first=first_error, limit=limit):
            line, text = fault["log_line"], fault["text"]
            is_in_stderr = self._shows(line, "stderr", text) and not self._shows(line, "log", text)
            places.append(Place(fault["kind"], line, "stderr" if is_in_stderr else "log", text))
        return places

    def _shows(self, line: int, stream: str, text: str | None) -> bool:
        event = self.event_at(line, stream)
        return bool(event and text and text.partition("\n")[0] in event["message"])

    def window(self, chosen: LogFilter, seq: int | None, before: int) -> Window:
        """Up to `before` events before `seq`, and the rest of a page from there on. Without `seq`, the log's end."""
        earlier, has_earlier = self._events(chosen, "is not null" if seq is None else f"< {seq}", "desc", before)
        later, has_later = ([], False) if seq is None else self._events(chosen, f">= {seq}", "", _PAGE_SIZE - before)
        return Window([*reversed(earlier), *later], has_earlier, has_later)

    def _events(self, chosen: LogFilter, side: str, order: str, count: int) -> tuple[list[Row], bool]:
        query = _EVENTS.format(chosen=chosen.condition, side=side, order=order, limit=count + 1)
        found, kept, size = self.rows(query, **chosen.parameters), [], 0
        for event in found[:count]:
            if size > _MAX_CHARS:
                break
            kept.append(event)
            size += len(event["message"])
        return kept, len(found) > len(kept)

    def lines(self, events: list[Row]) -> list[Line]:
        """Splits the events into lines, and gives each line's number to the first text that stands on it."""
        long = [event["seq"] for event in events if "\n" in event["message"]]
        found = self.rows(_FOLLOWERS, first=long[0], last=long[-1], seqs=long) if long else []
        followers = {row["seq"] - 1: row for row in found}
        lines, numbered = [], set()
        for event in events:
            texts, stream, follower = event["message"].split("\n"), event["stream"], followers.get(event["seq"])
            is_one_line = follower and follower["stream"] == stream and follower["line"] < event["line"] + len(texts)
            for offset, text in enumerate(texts):
                number = event["line"] + offset
                has_number = not (offset and is_one_line) and (stream, number) not in numbered
                lines.append(Line(text, number if has_number else None, stream, None if offset else event))
                if has_number:
                    numbered.add((stream, number))
        return lines


def log_page(visit: Visit) -> Reply:
    run_id = visit.request.name
    chosen = LogFilter(visit.choice("level", LEVELS), *map(visit.text, ("plugin", "resource", "q")))
    line, start, end = map(visit.number, ("line", "from", "before"))
    stream, wants_end = visit.choice("stream", ["log", "stderr"]) or "log", bool(visit.text("end"))
    log = _Log(run_database(visit.store, run_id), run_id)
    [run] = log.rows("select * exclude (labels) from runs where run_id = $run")
    is_open = run["uncounted_reason"] == "open"
    is_placed = wants_end or (line, start, end) != (None, None, None)
    if not is_placed and not any(chosen):
        if places := log.places(1, visit.text("error")):
            return Reply.redirect(visit.links.line(run_id, places[0].line, places[0].stream))
        if is_open or run["outcome"] != "ok":
            return Reply.redirect(visit.links.log(run_id, end=1) + "#end")
    if line is not None:
        event = log.event_at(line, stream)
        window = log.window(chosen, event["seq"] if event else 0, _EVENTS_BEFORE)
    elif wants_end or end is not None:
        window = log.window(chosen, end, _PAGE_SIZE)
    else:
        window = log.window(chosen, start or 0, 0)
    places = log.places(_MAX_PLACES)
    return visit.page(
        "log.html",
        run=run,
        window=window,
        lines=log.lines(window.events),
        places=places,
        faults={line_id(place.line, place.stream) for place in places},
        asked=line_id(line, stream) if line else None,
        chosen=chosen,
        choices=log.rows(_CHOICES)[0],
        levels=LEVELS,
        is_open=is_open,
        is_following=is_open and wants_end,
        is_pruned=not window.events and not log.rows("select 1 from events where run_id = $run limit 1"),
        clock=_clock,
    )


def _clock(time: datetime | None) -> str:
    return f"{time:%H:%M:%S.%f}"[:-3] if time else ""
