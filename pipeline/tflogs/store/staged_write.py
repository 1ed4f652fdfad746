"""Collects new rows in a scratch folder, and publishes them as a transaction."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

import pyarrow as pa
from msgspec.structs import replace

from tflogs.store.days import day_name, day_of, distinct_days
from tflogs.store.delta import DeltaStore
from tflogs.store.sources import StoredSource
from tflogs.store.transaction import Transaction
from tflogs.store.writer import TableWriter
from tflogs.tables import EVENTS, TABLES, Row

# The size of a row group. All tables are written side by side, so these bound the memory.
_EVENTS_BYTES, _OTHERS_BYTES = 8 << 20, 2 << 20


class StagedWrite:
    """Nothing of it is in the store before `publish`, so it can be dropped at any time."""

    def __init__(self, scratch: Path) -> None:
        self.transaction = Transaction()
        self._scratch = scratch
        self._writers: dict[tuple[str, bool], TableWriter] = {}
        self._days: defaultdict[str, set[int]] = defaultdict(set)

    def add_rows(
        self, source_id: str, events: Iterable[pa.Table], rows: Mapping[str, list[Row]], *, provisional: bool = False
    ) -> None:
        """Adds a source's events, and its rows of the other tables by their names."""
        days = self._days[source_id]
        for part in events:
            days.update(distinct_days(part))
            self._writer(EVENTS.name, provisional).add(part)
        for name, table_rows in rows.items():
            if table_rows:
                days.update(day_of(row["seen_at"]) for row in table_rows)
                self._writer(name, provisional).add_rows(table_rows)

    def days_of(self, source_id: str) -> set[int]:
        """Returns the days of the rows that were added for a source."""
        return self._days[source_id]

    def absorb(self, other: "StagedWrite") -> None:
        """Takes over all that was added to another staged write in the same scratch folder."""
        self.transaction.extend(other.transaction)
        for source_id, days in other._days.items():
            self._days[source_id] |= days
        for key, writer in other._writers.items():
            self._writer(*key).absorb(writer)

    def clear(self, stored: StoredSource) -> None:
        """Takes out the rows that a source has in the store."""
        self.transaction.clear(stored.source_id)

    def set_source(self, source: StoredSource) -> StoredSource:
        """Sets a source's row, and returns it. The days of the rows that were added for it join its own."""
        days = {*source.days, *map(day_name, {day_of(source.seen_at), *self._days.pop(source.source_id, ())})}
        source = self.transaction.sources[source.source_id] = replace(source, days=sorted(days))
        return source

    def publish(self, store: DeltaStore) -> Transaction:
        """Moves the files into the store, where they wait for the transaction's commit."""
        published = store.each(lambda writer: writer.publish(store), self._writers.values())
        for (name, _provisional), files in zip(self._writers, published, strict=True):
            self.transaction.files[name] += files
        return self.transaction

    def discard(self) -> None:
        """Closes its scratch files."""
        for writer in self._writers.values():
            with suppress(OSError):  # a full disk must not hide the failure that led here
                writer.close()

    def _writer(self, name: str, provisional: bool) -> TableWriter:
        if (name, provisional) not in self._writers:
            size = _EVENTS_BYTES if name == EVENTS.name else _OTHERS_BYTES
            self._writers[name, provisional] = TableWriter(
                TABLES[name], self._scratch, live=provisional, group_bytes=size
            )
        return self._writers[name, provisional]
