"""Finds events by their text, or by their run."""

import pyarrow as pa

from tflogs.errors import TflogsError
from tflogs.store.delta import DeltaStore
from tflogs.store.query import Database, Period
from tflogs.tables import EVENTS

# Whether an event holds `$text`, in any case, or belongs to the resource with that address.
HAS_TEXT = "(contains(lower(message), lower($text)) or resource = $text)"

_QUERY = f"""
select e.run_id, r.source, e.line, e.time, e.level, e.provider, e.provider_version, e.phase, e.resource, e.message
from (
    select * from events
    where {{period}} and {HAS_TEXT}
    order by seen_at, source_id, seq
    limit $limit
) e join runs r using (run_id)
order by e.seen_at, e.source_id, e.seq
"""


def search(database: Database, text: str, period: Period, limit: int | None) -> pa.RecordBatchReader:
    """The earliest events that hold the text, whatever its case. No character in it is special."""
    return database.stream(_QUERY.format(period=period.condition("seen_at")), {"text": text, "limit": limit})


def days_of_run(store: DeltaStore, run_id: str) -> list[str]:
    """The days on which the run's log has rows."""
    query = "select unnest(days) from sources where source_id = $source"
    days: list[str] = Database(store).read(query, {"source": run_id.rpartition("-")[0]})[0].to_pylist()
    return days


def around_run(store: DeltaStore, run_id: str, days: list[str] | None = None) -> Database:
    """The store, with only the `days_of_run`."""
    days = days or days_of_run(store, run_id)
    database = Database(store, days)
    if not days or not len(database.read("select 1 from runs where run_id = $run", {"run": run_id})):
        raise TflogsError(f"{store.location}: no run {run_id!r}")
    database.narrow_to_run(EVENTS, run_id)
    return database


def of_run(store: DeltaStore, run_id: str) -> pa.Table:
    """All events of one run, in order."""
    return around_run(store, run_id).read("select * from events where run_id = $run order by seq", {"run": run_id})
