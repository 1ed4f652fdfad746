"""Finds events by their text."""

import pyarrow as pa

from tflogs.store.query import Database, Period

_QUERY = """
select e.run_id, r.source, e.line, e.time, e.level, e.provider, e.provider_version, e.phase, e.resource, e.message
from (
    select * from events
    where {period} and (contains(lower(message), lower($text)) or resource = $text)
    order by seen_at, source_id, seq
    limit $limit
) e join runs r using (run_id)
order by e.seen_at, e.source_id, e.seq
"""


def search(database: Database, text: str, period: Period, limit: int | None) -> pa.RecordBatchReader:
    """The earliest events that hold the text, whatever its case. No character in it is special."""
    return database.stream(_QUERY.format(period=period.condition("seen_at")), {"text": text, "limit": limit})
