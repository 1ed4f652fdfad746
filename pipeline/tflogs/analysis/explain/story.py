"""Gathers what the tables say of one run."""

from dataclasses import dataclass, field

from tflogs.analysis.explain.cause import cause, tool_name
from tflogs.store.query import Queries
from tflogs.tables import Row
from tflogs.text import counted, duration, listed, one_line

_LAST_LINES = 8
_MOST_LISTED = 10
_SLOWEST = 5
_MOST_BARS = 300
_NOTABLE_SILENCE_SECONDS = 30

_OF_RUN = "run_id = $run"
# A crash that shows only on stderr has a line of that stream, and all of the log came before it.
_LAST_EVENTS = f"""
select line, level, message[:400] as message from events
where {_OF_RUN} and stream is distinct from 'stderr' and trim(message) <> '' and ($line is null or line < $line)
order by seq desc limit {_LAST_LINES}
"""
_IS_ON_STDERR = f"""
select 1 from events where {_OF_RUN} and stream = 'stderr' and line <= $line and contains(message, $message)
    and not exists (from events where {_OF_RUN} and stream <> 'stderr' and line <= $line and contains(message, $message))
"""
_SILENCE = f"""
select line, epoch(lead(time) over (order by seq) - time) as seconds from events
where {_OF_RUN} and time is not null and level is not null
qualify seconds >= {_NOTABLE_SILENCE_SECONDS} order by seconds desc, line limit 1
"""
_UNFINISHED = f"""
select *, count(*) over () as total from spans where {_OF_RUN} and duration_ms is null and kind <> 'walk'
    and phase is not distinct from $phase
order by kind, log_line limit {_MOST_LISTED}
"""
_RESOURCES = f"""
select *, count(*) over () as total from spans where {_OF_RUN} and kind = 'resource'
order by duration_ms desc nulls first, log_line limit {_MOST_BARS}
"""
_SLOWEST_RESOURCES = f"""
select * from spans where {_OF_RUN} and kind = 'resource' and duration_ms > 0
order by duration_ms desc, log_line limit {_SLOWEST}
"""


@dataclass
class Story:
    run: Row
    crashes: list[Row]
    errors: list[Row]  # the first few, each with their `total`; so too the next three
    in_flight: list[Row]
    plugins: list[Row]
    resources: list[Row]  # the unfinished, then the slowest
    slowest: list[Row]
    walks: list[Row]
    last_lines: list[Row]  # before the first crash, or before a log stops short
    silence: Row | None  # the longest, if it is notable
    fleet: list[str] = field(default_factory=list)

    @property
    def seconds(self) -> float | None:
        start, end = self.run["started_at"], self.run["ended_at"]
        return (end - start).total_seconds() if start and end else None

    @property
    def headline(self) -> str:
        run = self.run
        tool = " ".join(filter(None, (run["tool"], run["tool_version"], run["command"]))) or "run"
        after = f" after {duration(self.seconds)}" if self.seconds else ""
        return one_line(f"{tool}: {'still open' if _is_open(run) else run['outcome']}{after}")

    @property
    def cause(self) -> list[str]:
        run = self.run
        provisional = ["The log is still arriving, so all of this may change."] * _is_open(run)
        if self.crashes:
            return provisional + cause(self.crashes, tool_name(run))
        if run["outcome"] == "ok":
            return [*provisional, "The run succeeded."]
        opening = {
            "failed": f"No process crashed. The run failed{f' with exit code {code}' if (code := run['exit_code']) else ''}.",
            "interrupted": "No process crashed. The run was asked to stop, as when its job is cancelled.",
        }.get(run["outcome"], "The log stops before the run ends: it hangs, is still going, was killed, or was cut.")
        signal = [f"It was ended by {run['signal']}."] if run["signal"] else []
        return [*provisional, opening, *signal, *_with_rest(list(map(_error, self.errors)), self.errors)]

    def sections(self) -> dict[str, list[str]]:
        """The lines that follow the cause, by heading."""
        last = [f"{one['line']:>6}  {one['level'] or '':5} {one_line(one['message'], 160)}" for one in self.last_lines]
        others = [error for error in self.errors if error["error_class"] != "crash"] if self.crashes else []
        sections = {
            "Last lines before the crash" if self.crashes else "Last lines": last,
            "Other errors": list(map(_error, others)),
            "Still in flight": _with_rest(list(map(self._unfinished, self.in_flight)), self.in_flight),
            "In this fleet": self.fleet,
            "Where the time went": self._time(),
        }
        return {heading: lines for heading, lines in sections.items() if lines}

    def _unfinished(self, span: Row) -> str:
        start, end = span["started_at"], self.run["ended_at"]
        lasted = f", for {duration((end - start).total_seconds())}" if start and end and end > start else ""
        what = span["action"] or (span["kind"] == "rpc" and span["resource_type"])
        return one_line(f"{span['name']}{f' ({what})' if what else ''}, since line {span['log_line']}{lasted}")

    def _time(self) -> list[str]:
        def timed(spans: list[Row]) -> str:
            return listed([f"{one_line(one['name'])} {duration(one['duration_ms'] / 1000)}" for one in spans], 12)

        walks, silence = [walk for walk in self.walks if walk["duration_ms"]], self.silence
        lines = [f"Walks: {timed(walks)}"] if walks else []
        lines += [f"Slowest resources: {timed(self.slowest)}"] if self.slowest else []
        return lines + (
            [f"Longest silence: {duration(silence['seconds'])} after line {silence['line']}"] if silence else []
        )


def chosen_runs(tables: Queries, most: int | None) -> tuple[list[str], int]:
    """The ids of the runs that most need explaining, in the log's order, and the number of all runs."""
    query = """select run_id, first_line, count(*) over () as total from runs
        order by outcome <> 'crashed', outcome = 'ok', first_line desc limit $most"""
    runs = sorted(tables.read(query, {"most": most}).to_pylist(), key=lambda run: run["first_line"])
    return [run["run_id"] for run in runs], runs[0]["total"] if runs else 0


def story(tables: Queries, run_id: str) -> Story:
    def rows(query: str, **parameters: object) -> list[Row]:
        found: list[Row] = tables.read(query, {"run": run_id, **parameters}).to_pylist(maps_as_pydicts="lossy")
        return found

    def first(table: str, order: str, most: int) -> list[Row]:
        return rows(f"select *, count(*) over () as total from {table} where {_OF_RUN} order by {order} limit {most}")

    [run] = rows(f"select * from runs where {_OF_RUN}")
    crashes = rows(f"select * from crashes where {_OF_RUN} order by log_line")
    stops_short = run["outcome"] in ("incomplete", "interrupted")
    shows_lines = bool(crashes) or run["outcome"] == "incomplete"
    line = crashes[0]["log_line"] if crashes else None
    if line and rows(_IS_ON_STDERR, line=line, message=crashes[0]["message"]):
        line = None
    return Story(
        run=run,
        crashes=crashes,
        errors=first("errors", "log_line", _MOST_LISTED),
        in_flight=rows(_UNFINISHED, phase=(run["phases"] or [None])[-1]) if stops_short else [],
        plugins=first("plugins", "exit_error is null, started_at", _MOST_BARS),
        resources=rows(_RESOURCES),
        slowest=rows(_SLOWEST_RESOURCES),
        walks=rows(f"select * from spans where {_OF_RUN} and kind = 'walk' order by log_line limit {_MOST_BARS}"),
        last_lines=rows(_LAST_EVENTS, line=line)[::-1] if shows_lines else [],
        silence=next(iter(rows(_SILENCE)), None),
    )


def _is_open(run: Row) -> bool:
    return bool(run["uncounted_reason"] == "open")


def _error(error: Row) -> str:
    hit = f" on {listed(error['resources'], 3)}" if error["resources"] else ""
    return one_line(f"Error ({error['error_class']}){hit}, at line {error['log_line']}: {error['summary']}", 500)


def _with_rest(lines: list[str], rows: list[Row]) -> list[str]:
    rest = rows[0]["total"] - len(rows) if rows else 0
    return [*lines, f"And {counted(rest, 'other')}."] if rest else lines
