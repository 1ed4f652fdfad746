"""Gathers what the tables say of one run."""

import re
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
# What the provider SDK adds to each record would push its own fields out of sight.
_BOILERPLATE = re.compile(
    r" (?:@caller|@module|tf_proto_version|tf_provider_addr|tf_req_id|tf_mux_provider|timestamp)=\S+"
)

_WALKING_COMMANDS = ("plan", "apply", "destroy", "refresh", "validate", "import", None)
_NO_ENDS = (
    "This log does not show when a resource is done, so those in flight may have finished. The latest come first. "
    "TF_LOG=TRACE shows each end."
)
_NO_TRACE = (
    "This log has no stack trace that shows where it died. Run the job again with TF_LOG=DEBUG and keep all of its "
    "stderr, or wrap it in `tflogs run`."
)

_OF_RUN = "run_id = $run"
_LAST_EVENTS = f"""
select line, level, message from events
where {_OF_RUN} and stream is distinct from 'stderr' and ($line is null or line < $line) and trim(message) <> ''
order by seq desc limit {_LAST_LINES}
"""
_STREAMS_THAT_SHOW = f"""
select distinct stream from events
where {_OF_RUN} and line <= $line and $line <= line + len(string_split(message, chr(10)))
    and contains(message, $message)
"""
_SILENCE = f"""
select line, epoch(lead(time) over (order by seq) - time) as seconds from events
where {_OF_RUN} and time is not null and level is not null
qualify seconds >= {_NOTABLE_SILENCE_SECONDS} order by seconds desc, line limit 1
"""
_UNFINISHED = f"""
select *, count(*) over () as total from spans where {_OF_RUN} and duration_ms is null and kind <> 'walk'
    and phase is not distinct from $phase
order by kind, case when $shows_ends then log_line else -log_line end limit {_MOST_LISTED}
"""
_ANY_END = f"select 1 from spans where {_OF_RUN} and kind = 'resource' and duration_ms is not null limit 1"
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
    shows_ends: bool  # of resources; below TRACE, only console text does
    fleet: list[str] = field(default_factory=list)

    @property
    def seconds(self) -> float | None:
        """A fragment does not show how long its run took."""
        start, end = self.run["started_at"], self.run["ended_at"]
        is_whole = start and end and self.run["uncounted_reason"] != "no_run_start"
        return (end - start).total_seconds() if is_whole else None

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
        errors = _with_rest(list(map(_error, self.errors)), self.errors)
        doubt = not self.shows_ends and any(span["kind"] == "resource" for span in self.in_flight)
        return [*provisional, *_ending(run), *errors, *[_NO_ENDS] * doubt]

    def sections(self) -> dict[str, list[str]]:
        """The lines that follow the cause, by heading."""
        last = [f"{one['line']:>6}  {one['level'] or '':5} {one['message']}" for one in self.last_lines]
        others = [error for error in self.errors if error["error_class"] != "crash"] if self.crashes else []
        sections = {
            "Last lines before the crash" if self.crashes else "Last lines": last,
            "Other errors": list(map(_error, others)),
            "Still in flight": _with_rest(list(map(self._unfinished, self.in_flight)), self.in_flight),
            "In this fleet": self.fleet,
            "Where the time went": self._time(),
            "What next": self._next_steps(),
        }
        return {heading: lines for heading, lines in sections.items() if lines}

    def _next_steps(self) -> list[str]:
        if any(crash["function"] or "goroutine " in (crash["trace"] or "") for crash in self.crashes):
            return ["`tflogs explain` with --issue writes a bug report for the maintainers."]
        # A killed process leaves no trace, and a log that is counted would have shown one.
        could_show_more = any(crash["kind"] != "killed" for crash in self.crashes) and self.run["uncounted_reason"]
        return [_NO_TRACE] if could_show_more and not _is_open(self.run) else []

    def _unfinished(self, span: Row) -> str:
        start, end = span["started_at"], self.run["ended_at"]
        lasted = f", for {duration((end - start).total_seconds())}" if start and end and end > start else ""
        return one_line(f"{span_label(span)}, since line {span['log_line']}{lasted}")

    def _time(self) -> list[str]:
        def timed(spans: list[Row]) -> str:
            return listed([f"{one_line(span_label(one))} {duration(one['duration_ms'] / 1000)}" for one in spans], 12)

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
    if line and rows(_STREAMS_THAT_SHOW, line=line, message=crashes[0]["message"]) == [{"stream": "stderr"}]:
        line = None  # it counts within stderr, and all of the log came before the crash
    shows_ends = run["log_level"] == "TRACE" or bool(rows(_ANY_END))
    last_phase = (run["phases"] or [None])[-1]
    return Story(
        run=run,
        crashes=crashes,
        errors=first("errors", "log_line", _MOST_LISTED),
        in_flight=rows(_UNFINISHED, phase=last_phase, shows_ends=shows_ends) if stops_short else [],
        plugins=first("plugins", "exit_error is null, started_at", _MOST_BARS),
        resources=rows(_RESOURCES),
        slowest=rows(_SLOWEST_RESOURCES),
        walks=rows(f"select * from spans where {_OF_RUN} and kind = 'walk' order by log_line limit {_MOST_BARS}"),
        last_lines=_last_lines(rows(_LAST_EVENTS, line=line), line) if shows_lines else [],
        silence=next(iter(rows(_SILENCE)), None),
        shows_ends=shows_ends,
    )


def _last_lines(latest_first: list[Row], before: int | None) -> list[Row]:
    """A record shows as its first line, and a stretch of console text as all of its lines."""
    lines = [
        {"line": number, "level": event["level"], "message": one_line(_BOILERPLATE.sub("", text), 160)}
        for event in reversed(latest_first)
        for number, text in enumerate(event["message"].split("\n")[: 1 if event["level"] else None], event["line"])
        if text.strip() and (before is None or number < before)
    ]
    return lines[-_LAST_LINES:]


def span_label(span: Row) -> str:
    what = (
        span["resource_type"] if span["kind"] == "rpc" else span["kind"] != "walk" and (span["action"] or span["phase"])
    )
    return f"{span['name']} ({what})" if what else span["name"]


def _is_open(run: Row) -> bool:
    return bool(run["uncounted_reason"] == "open")


def _ending(run: Row) -> list[str]:
    """Of a run in which nothing is seen to crash, and that is not seen to succeed."""
    signal = [f"It was ended by {run['signal']}."] if run["signal"] else []
    if run["outcome"] == "failed":
        code = f" with exit code {run['exit_code']}" if run["exit_code"] else ""
        return [f"No process crashed. The run failed{code}.", *signal]
    if run["outcome"] == "interrupted":
        return ["No process crashed. The run was asked to stop, as when its job is cancelled.", *signal]
    if signal:
        return ["The log stops before the run ends.", *signal]
    if run["command"] not in _WALKING_COMMANDS:
        return ["The log shows no error, but this command does not log how it ends. `tflogs run` records that."]
    return [
        "The log stops before the run ends: it hangs, is still going, was killed, or was cut.",
        f"Or {tool_name(run)} itself panicked, which only its stderr shows. `tflogs run` records that.",
    ]


def _error(error: Row) -> str:
    hit = f" on {listed(error['resources'], 3)}" if error["resources"] else ""
    text = " — ".join(filter(None, (error["summary"], error["detail"])))
    return one_line(f"Error ({error['error_class']}){hit}, at line {error['log_line']}: {text}", 400)


def _with_rest(lines: list[str], rows: list[Row]) -> list[str]:
    rest = rows[0]["total"] - len(rows) if rows else 0
    return [*lines, f"And {counted(rest, 'other')}."] if rest else lines
