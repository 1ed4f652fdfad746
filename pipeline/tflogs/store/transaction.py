"""The changes that go into the store with one commit.

A `Draft` is written, perhaps by a worker on another machine, and published as a `Batch`. Its files belong to no table
until `commit` has checked that no other writer got in its way.
"""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from tflogs.store.catalog import Catalog
from tflogs.store.commits import Change, Head, OvertakenError
from tflogs.store.days import day_name, day_of, distinct_days
from tflogs.store.delta import DataFile, DeltaStore
from tflogs.store.sources import StoredSource
from tflogs.store.writer import TableWriter
from tflogs.tables import ENRICHED, EVENTS, SOURCES, Row, Table

# Of a row group. All tables are written side by side.
_EVENTS_BYTES, _OTHERS_BYTES = 8 << 20, 2 << 20


class ConflictError(Exception):
    """Another writer has changed what this batch builds on. Its work must be done again."""


@dataclass
class Batch:
    files: dict[str, list[DataFile]] = field(default_factory=dict)
    # The new state of each source. Its `batch` is still that of the row that it replaces, or 0.
    sources: dict[str, StoredSource] = field(default_factory=dict)
    # The sources that lose all their earlier rows, with the days of those. The others lose only provisional rows.
    cleared: dict[str, list[str]] = field(default_factory=dict)

    def extend(self, other: "Batch") -> None:
        for name, files in other.files.items():
            self.files.setdefault(name, []).extend(files)
        self.sources |= other.sources
        self.cleared |= other.cleared

    def abandon(self, folder: DeltaStore) -> None:
        _delete(folder, self.files)

    def commit(self, catalog: Catalog, still_holds: Callable[[], bool] = lambda: True) -> None:
        """`still_holds` can ask more of `catalog`, which is brought up to date before each try."""
        while True:
            head = catalog.refresh()
            stored = {source.source_id: source for source in catalog.by_id(self.sources)}
            stale = any((stored[id].batch if id in stored else 0) != new.batch for id, new in self.sources.items())
            if stale or not still_holds():
                raise ConflictError
            self._check_files(catalog.folder)
            with TemporaryDirectory(prefix="tflogs-") as scratch:
                changes = self._replacements(head, list(stored.values()), Path(scratch))
            added = {name: list(change.add) for name, change in changes.items()}
            for name, files in self.files.items():
                changes.setdefault(name, Change()).add.extend(files)
            try:
                head.commit({name: change for name, change in changes.items() if change.add or change.remove})
            except OvertakenError:
                _delete(head.folder, added)
            else:
                self.sources = {id: _in_batch(source, head.number + 1) for id, source in self.sources.items()}
                return

    def _check_files(self, folder: DeltaStore) -> None:
        """The first raw text is the oldest."""
        new_raw = [source.raw for source in self.sources.values() if source.raw and not source.batch]
        names = [*new_raw[:1], *(f"{name}/{file.path}" for name, files in self.files.items() for file in files)]
        folder.check_unswept(names)

    def _replacements(self, head: Head, stored: list[StoredSource], scratch: Path) -> dict[str, Change]:
        """The new rows of `sources`, and each file that holds outdated rows, written again without them."""
        was_open = {source.source_id: source.days for source in stored if source.state == "open"}
        was_closed = {
            source.source_id: [day_name(day_of(source.seen_at))] for source in stored if source.state != "open"
        }
        changes = {}
        for table in (SOURCES, *(ENRICHED if was_open or self.cleared else ())):
            change = changes[table.name] = Change()
            files = head.files(table) if stored else []
            for live, outdated in ((True, was_open), (False, was_closed if table is SOURCES else self.cleared)):
                writer = TableWriter(table, scratch, live=live)
                change.remove += _copy_without(
                    outdated, head.folder, table, [one for one in files if one.is_live == live], writer
                )
                if table is SOURCES:
                    fitting = (source for source in self.sources.values() if (source.state == "open") == live)
                    writer.add_rows([_in_batch(source, head.number + 1).as_row() for source in fitting])
                change.add += writer.publish(head.folder)
        return changes


class Draft:
    def __init__(self, scratch: Path) -> None:
        self._writers = {
            (table.name, live): TableWriter(
                table, scratch, live=live, group_bytes=_EVENTS_BYTES if table is EVENTS else _OTHERS_BYTES
            )
            for table in ENRICHED
            for live in (False, True)
        }
        self._batch = Batch()
        self._days: dict[str, set[int]] = {}

    def add_rows(
        self, source_id: str, events: Iterable[pa.Table], rows: Mapping[str, list[Row]], *, provisional: bool = False
    ) -> None:
        days = self._days.setdefault(source_id, set())
        for part in events:
            days.update(distinct_days(part))
            self._writers[EVENTS.name, provisional].add(part)
        for name, table_rows in rows.items():
            days.update(day_of(row["seen_at"]) for row in table_rows)
            self._writers[name, provisional].add_rows(table_rows)

    def absorb(self, other: "Draft") -> None:
        """Take over the rows that were added to another draft in the same scratch folder."""
        for source_id, days in other._days.items():
            self._days.setdefault(source_id, set()).update(days)
        for key, writer in other._writers.items():
            self._writers[key].absorb(writer)

    def clear(self, stored: StoredSource) -> None:
        """Take out the rows that a source has in the store."""
        self._batch.cleared[stored.source_id] = stored.days

    def set_source(self, source: StoredSource) -> StoredSource:
        """Call this after the source's rows are added: their days join its own."""
        days = {*source.days, *map(day_name, {day_of(source.seen_at), *self._days.pop(source.source_id, ())})}
        source = self._batch.sources[source.source_id] = msgspec.structs.replace(source, days=sorted(days))
        return source

    def publish(self, folder: DeltaStore) -> Batch:
        for (name, _live), writer in self._writers.items():
            self._batch.files.setdefault(name, []).extend(writer.publish(folder))
        return self._batch

    def discard(self) -> None:
        for writer in self._writers.values():
            with suppress(OSError):  # a full disk must not hide the failure that led here
                writer.close()


def _in_batch(source: StoredSource, number: int) -> StoredSource:
    return msgspec.structs.replace(source, batch=number)


def _copy_without(
    outdated: Mapping[str, list[str]], folder: DeltaStore, table: Table, files: list[DataFile], writer: TableWriter
) -> list[DataFile]:
    """Copy the other rows of each file that holds rows of those sources, and return those files."""
    unwanted = pa.array(list(outdated), pa.string())
    days = {day for source_days in outdated.values() for day in source_days}
    replaced = []
    for file in (file for file in files if file.day in days):
        with folder.parquet(table, file) as parquet:
            ids = parquet.iter_batches(columns=["source_id"])
            if any(pc.any(pc.is_in(part["source_id"], unwanted)).as_py() for part in ids):
                replaced.append(file)
                for group in map(parquet.read_row_group, range(parquet.num_row_groups)):
                    writer.add(table.from_stored(group.filter(pc.invert(pc.is_in(group["source_id"], unwanted)))))
    return replaced


def _delete(folder: DeltaStore, files: Mapping[str, list[DataFile]]) -> None:
    for name, table_files in files.items():
        for file in table_files:
            folder.delete(f"{name}/{file.path}")
