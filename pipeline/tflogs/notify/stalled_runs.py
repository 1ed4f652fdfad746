"""Finds the runs that hang, and those whose runner has vanished."""

from datetime import datetime, timedelta

from tflogs.notify.alerts import REMEMBERED, AlertFinding, Kind, job_lines
from tflogs.notify.context import CheckContext
from tflogs.notify.routes import routed_channels
from tflogs.store.query import Database
from tflogs.tables import SOURCES, Row
from tflogs.text import counted, duration, listed

# A run hangs once it takes this many times as long as nearly all good runs of its stack and command.
_HANG_FACTOR = 3
_USUAL_QUANTILE = 0.95
_MIN_GOOD_RUNS, _MAX_GOOD_RUNS = 5, 50
# A log that is open and has been silent for so long is no longer followed by anyone.
_ABANDONED = timedelta(hours=1)

# The last run of each log that a collector has not finished. Its age is the longer of two times that no slow clock
# can stretch: from its first record to its last, and from the arrival of its start to its runner's latest heartbeat.
_UNFINISHED = """
with unfinished as (
    select source_id, state, seen_at as received_at, shipment -> 'process' as process,
        make_timestamptz((shipment ->> 'heard_at')::bigint) as heard_at,
        make_timestamptz((shipment ->> 'read_at')::bigint) as read_at
    from recent_sources
    where (state = 'open' or (state = 'closed' and seen_at > $since)) and not (shipment ->> 'finished')::boolean
)
select run_id, state, repository, stack, command, outcome, uncounted_reason, job_url, runner, received_at, heard_at,
    json_type(process) = 'OBJECT' as is_wrapped,
    coalesce(process ->> 'exit_code', process ->> 'signal') is not null as has_ended,
    is_wrapped and (process ->> 'tool') is null as is_in_script,
    coalesce(coalesce(read_at, heard_at) - ended_at < $abandoned, false) as is_current,
    greatest(
        epoch(ended_at - started_at),
        case when is_wrapped then epoch(heard_at - received_at) - epoch(seen_at - min(seen_at) over log) end,
        0
    ) as seconds
from unfinished join runs using (source_id)
window log as (partition by source_id)
qualify first_line = max(first_line) over log
"""

_HANGING = f"""
with running as materialized (
    from ({_UNFINISHED})
    where uncounted_reason = 'open' and not has_ended and (is_wrapped or is_current) and heard_at > $now - $abandoned
        and seconds >= $min_seconds and coalesce(repository, stack) is not null
        and (outcome = 'incomplete' or not is_in_script)  -- a script may go on after its Terraform has ended
),
good_runs as (
    select running.run_id, epoch(r.ended_at - r.started_at) as seconds
    from running join runs r
        on (r.repository, r.stack, r.command) is not distinct from (running.repository, running.stack, running.command)
    where r.outcome = 'ok' and r.uncounted_reason is distinct from 'open' and r.ended_at >= r.started_at
    qualify row_number() over (partition by running.run_id order by r.seen_at desc) <= {_MAX_GOOD_RUNS}
),
usual as (
    select run_id, count(*) as good_runs, median(seconds) as median_seconds,
        quantile_disc(seconds, {_USUAL_QUANTILE}) as usual_seconds
    from good_runs group by run_id
)
from running join usual using (run_id)
where good_runs >= {_MIN_GOOD_RUNS} and seconds > {_HANG_FACTOR} * usual_seconds
order by seconds desc, run_id
"""

# `tflogs run` sends a heartbeat each minute, and the server closes a log that has been silent for `--idle-timeout`.
_VANISHED = f"""
from ({_UNFINISHED}) where state = 'closed' and is_wrapped and not has_ended and outcome != 'ok'
order by heard_at desc, run_id
"""

_UNFINISHED_RESOURCES = """
select run_id, list(name order by started_at, name) as resources from spans
where list_contains($runs, run_id) and kind = 'resource' and duration_ms is null group by run_id
"""


def hanging_and_vanished(database: Database, now: datetime, min_hang: timedelta) -> tuple[list[Row], list[Row]]:
    """Returns the runs that hang now, and those whose runner has vanished lately."""
    # A run leaves this window before its notice is forgotten, so it is never told of twice.
    since = now - REMEMBERED + timedelta(days=1)
    database.add_recent_view("recent_sources", SOURCES, since)
    window = {"since": since, "abandoned": _ABANDONED}
    hanging = database.read(_HANGING, {**window, "now": now, "min_seconds": min_hang.total_seconds()}).to_pylist()
    return hanging, database.read(_VANISHED, window).to_pylist()


def stalled_runs(context: CheckContext, now: datetime, min_hang: timedelta) -> list[tuple[AlertFinding, datetime]]:
    """Returns each finding with the time at which its log first arrived. No run hangs before it is `min_hang` old."""
    database, routes, links = context.database, context.routes, context.links
    is_first_check = context.state.batch is None
    hanging, vanished = hanging_and_vanished(database, now, min_hang)
    if not (ids := [run["run_id"] for run in hanging + vanished]):
        return []
    channels = routed_channels(database, routes, "select unnest($runs) as run_id, run_id as key", {"runs": ids})
    found = database.read(_UNFINISHED_RESOURCES, {"runs": ids}).to_pylist()
    resources = {row["run_id"]: [f"Not finished: {listed(row['resources'])}"] for row in found}
    return [
        (
            AlertFinding(
                kind=kind,
                key=f"{kind.name.lower()} {run['run_id']}",
                lines=[
                    *words(run),
                    *resources.get(run["run_id"], ()),
                    *job_lines(run["run_id"], run["job_url"], context.store_argument),
                ],
                routed_to=channels[run["run_id"]],
                url=links.run(run["run_id"]) if links else None,
                is_history=is_first_check and kind is Kind.VANISHED,
            ),
            run["received_at"],
        )
        for kind, runs, words in ((Kind.HANG, hanging, hang_lines), (Kind.VANISHED, vanished, vanished_lines))
        for run in runs
    ]


def _name(run: Row) -> str:
    place = " ".join(filter(None, (run["repository"], run["stack"])))
    return (run["command"] or "a run") + (f" in {place}" if place else "")


def hang_lines(run: Row) -> list[str]:
    return [
        f"Hanging run: {_name(run)} has been running for {duration(run['seconds'])}.",
        f"It usually takes {duration(run['median_seconds'])}, by its last {counted(run['good_runs'], 'good run')}.",
    ]


def vanished_lines(run: Row) -> list[str]:
    runner = f"The runner {run['runner']}" if run["runner"] else "The runner"
    return [
        f"Vanished runner: {_name(run)} has no end.",
        f"{runner} was last heard at {run['heard_at']:%Y-%m-%d %H:%M} UTC, {duration(run['seconds'])} into the run.",
        "If the job is gone too, the state may still be locked, and may lack what the run had changed.",
    ]
