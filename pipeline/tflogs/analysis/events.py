"""Finds events by their text, or by their run."""

import pyarrow as pa

from tflogs.errors import TflogsError
from tflogs.store.delta import DeltaStore
from tflogs.store.index import files_that_may_hold
from tflogs.store.query import Database, Period
from tflogs.tables import EVENTS, SOURCES, Row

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


class NoSuchRunError(TflogsError):
    """The store has no such run. `source` is its log's row of `sources`, if there is one."""

    def __init__(self, message: str, source: Row | None = None) -> None:
        super().__init__(message)
        self.source = source


def search(database: Database, text: str, period: Period, limit: int | None) -> pa.RecordBatchReader:
    """The earliest events that hold the text, whatever its case. No character in it is special."""
    return database.stream(_QUERY.format(period=period.condition("seen_at")), {"text": text, "limit": limit})


def around_source(store: DeltaStore, source_id: str) -> tuple[Database, Row | None]:
    """The store with only the days on which a log has rows, and that log's row of `sources`."""
    database = Database(store)
    files = files_that_may_hold(store, database.snapshot.files(SOURCES), source_id)
    database.narrow_to_days({file.day for file in files})
    query = "select state, erased_runs, days from sources where source_id = $source"
    source = next(iter(database.read(query, {"source": source_id}).to_pylist()), None)
    database.narrow_to_days(source["days"] if source else ())
    return database, source


def around_run(store: DeltaStore, run_id: str) -> Database:
    """The store, with only the days of the run's log."""
    database, source = around_source(store, run_id.rpartition("-")[0])
    if not len(database.read("select 1 from runs where run_id = $run", {"run": run_id})):
        raise NoSuchRunError(f"{store.location}: no run {run_id!r}", source)
    database.narrow_to_run(EVENTS, run_id)
    return database


def of_run(store: DeltaStore, run_id: str) -> pa.Table:
    """All events of one run, in order."""
    return around_run(store, run_id).read("select * from events where run_id = $run order by seq", {"run": run_id})
