"""Parses stored sources again from their raw text, and compares the result with the tables."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import duckdb
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from tflogs.load.parsing import LogParser
from tflogs.load.staged_log import StagedLog, as_enriched, process_end
from tflogs.store.commits import Snapshot
from tflogs.store.delta import PARTITION, DataFile, DeltaStore
from tflogs.store.horizon import events_from
from tflogs.store.query import Period
from tflogs.store.raw import UNREADABLE, read_raw
from tflogs.store.rows import is_among, read_rows, read_sources, write_rows
from tflogs.store.scratch import scratch_folder
from tflogs.store.sources import StoredSource
from tflogs.store.staged_write import StagedWrite
from tflogs.store.transaction import MAX_BYTES_IN_COMMIT, MAX_LOGS_IN_COMMIT
from tflogs.tables import ENRICHED, EVENTS, SOURCES, TABLES, Table

TableFiles = Mapping[str, list[DataFile]]
_IS_ENDED = pc.field("state").isin(["closed", "duplicate"])
_BYTES_WORTH_A_QUERY = 1 << 20


class SourceGroup(NamedTuple):
    """The sources of one task, by id. Whoever works on them reads their rows afresh."""

    source_ids: list[str]
    received: set[str]  # the days of `sources` that hold them
    size: int


class RowsPlace(NamedTuple):
    """Names the rows of one source in one table on one day."""

    source_id: str
    table: str
    day: str


class RowsDigest(NamedTuple):
    """Stands for some rows, in any order."""

    rows: int = 0
    hash: int = 0


def partition_sources(store: DeltaStore, period: Period, count: int = 1) -> list[SourceGroup]:
    """Returns the ended sources that were received in the period, in at least `count` groups if they suffice."""
    chosen = _IS_ENDED
    chosen &= pc.field("seen_at") >= period.since if period.since else pc.scalar(True)
    chosen &= pc.field("seen_at") < period.until if period.until else pc.scalar(True)
    found = [
        (file.day, source.source_id, source.size if source.raw else 0)
        for file in Snapshot(store).files(SOURCES)
        for source in read_sources(store, [file], chosen)
    ]
    max_sources = min(MAX_LOGS_IN_COMMIT, -(-len(found) // count))
    groups: list[SourceGroup] = []
    for day, source_id, size in sorted(found):  # the order of compacted files, so that a commit replaces few
        if not groups or len(groups[-1].source_ids) == max_sources or groups[-1].size >= MAX_BYTES_IN_COMMIT:
            groups.append(SourceGroup([], set(), 0))
        groups[-1].source_ids.append(source_id)
        groups[-1].received.add(day)
        groups[-1] = groups[-1]._replace(size=groups[-1].size + size)
    return groups


class Rebuild:
    """The rows that a group of sources has, beside those that it would get today."""

    def __init__(self, store: DeltaStore, group: SourceGroup, scratch: Path) -> None:
        snapshot = Snapshot(store)
        self.store, self._scratch = store, scratch
        self._scratch_tables = DeltaStore(scratch / "tables", needs_marker=False)
        self.events_from = events_from(store)
        self._stored_files = {name: snapshot.files(table) for name, table in TABLES.items()}
        files = (file for file in self._stored_files[SOURCES.name] if file.day in group.received)
        chosen = is_among("source_id", group.source_ids) & _IS_ENDED
        self.stored = {source.source_id: source for source in read_sources(store, files, chosen)}
        self.rebuilt: dict[str, StoredSource] = {}
        self.unreadable: list[tuple[StoredSource, str]] = []  # each with the cause
        self.differences: dict[RowsPlace, tuple[RowsDigest, RowsDigest]] = {}  # as stored, and as rebuilt
        self._files: TableFiles = {}
        self._digests: dict[RowsPlace, RowsDigest] = {}

    @classmethod
    @contextmanager
    def open(
        cls,
        store: DeltaStore,
        group: SourceGroup,
        prepare: Callable[[StoredSource], StoredSource] = lambda source: source,
    ) -> Iterator["Rebuild"]:
        """Yields the finished comparison. `prepare` can give a source other text first."""
        with scratch_folder() as scratch:
            rebuild, write = cls(store, group, scratch), StagedWrite(scratch)
            try:
                rebuild._parse_all(write, prepare)
            finally:
                write.discard()
            rebuild._compare()
            yield rebuild

    @property
    def pruned(self) -> list[str]:
        """The ids of the sources that have rows and no text."""
        return [id for id, source in self.stored.items() if source.has_rows and not source.raw]

    def stored_rows(self, table: Table, source_ids: Collection[str]) -> Iterator[pa.Table]:
        files = self._files_of(table, source_ids)
        return read_rows(self.store, table, files, is_among("source_id", source_ids))

    def rebuilt_rows(self, table: Table, source_ids: Collection[str]) -> Iterator[pa.Table]:
        for file in self._files.get(table.name, ()):
            ids = (id for id in source_ids if RowsPlace(id, table.name, file.day) in self._digests)
            yield from read_rows(self._scratch_tables, table, [file], is_among("source_id", ids))

    def publish(self, source_ids: Collection[str]) -> TableFiles:
        """Writes the rebuilt rows of those sources to the store, in files that belong to no table yet."""
        return {table.name: write_rows(self.store, table, self.rebuilt_rows(table, source_ids)) for table in ENRICHED}

    def _files_of(self, table: Table, source_ids: Collection[str]) -> list[DataFile]:
        days = {day for source_id in source_ids for day in self.stored[source_id].days}
        return [file for file in self._stored_files[table.name] if file.day in days and not file.is_live]

    def _parse_all(self, write: StagedWrite, prepare: Callable[[StoredSource], StoredSource]) -> None:
        for stored in (source for source in self.stored.values() if source.raw):
            try:
                source = prepare(stored)
                self.rebuilt[source.source_id] = self._parse(source, write) if source.has_rows else source
            except UNREADABLE as error:
                self.unreadable.append((stored, "missing" if isinstance(error, OSError) else f"damaged ({error})"))
        self._check_not_replaced([source for source, _cause in self.unreadable])
        self._files = write.publish(self._scratch_tables).files

    def _check_not_replaced(self, sources: list[StoredSource]) -> None:
        """Raises FileNotFoundError if one of them has other text by now. Its old text is then purged, and not lost."""
        if not sources:
            return
        ids = is_among("source_id", (source.source_id for source in sources))
        for source in read_sources(self.store, Snapshot(self.store).files(SOURCES), ids):
            if source.text_files != self.stored[source.source_id].text_files:
                raise FileNotFoundError(f"{self.store.location}: another command has just changed {source.source}")

    def _parse(self, source: StoredSource, write: StagedWrite) -> StoredSource:
        """Adds a source's rows, and returns its row of `sources` for them."""
        assert source.raw
        staged = StagedLog(LogParser(as_enriched(source)), self._scratch)
        try:
            for text in read_raw(self.store, source.raw):
                staged.feed(text)
            staged.finish(process_end(self.store, source, source.stderr))
            write.absorb(staged.write)
        finally:
            staged.write.discard()
        return write.set_source(replace(staged.progress_of(source), days=[]))

    def _compare(self) -> None:
        ids = self.rebuilt.keys()
        stored_files = {table.name: self._files_of(table, ids) for table in ENRICHED}
        with duckdb.connect(config={"autoinstall_known_extensions": False, "threads": "1"}) as connection:
            stored = _digests(connection, self.store, stored_files, ids)
            rebuilt = _digests(connection, self._scratch_tables, self._files, ids)
        self._digests = {
            place: digest
            for place, digest in rebuilt.items()
            if place.table != EVENTS.name or place.day >= self.events_from or place in stored  # else they were pruned
        }
        for place in sorted(stored.keys() | self._digests.keys()):
            if stored.get(place) != self._digests.get(place):
                self.differences[place] = stored.get(place, RowsDigest()), self._digests.get(place, RowsDigest())


def _digests(
    connection: duckdb.DuckDBPyConnection, store: DeltaStore, files: TableFiles, source_ids: Collection[str]
) -> dict[RowsPlace, RowsDigest]:
    """Returns a digest of those sources' rows in each place. `seq` is left out, since erasing a run moves it."""
    digests: dict[RowsPlace, RowsDigest] = {}
    ids = is_among("source_id", source_ids)
    for table in ENRICHED:
        columns = ", ".join(f'"{name}"' for name in table.schema.names if name != "seq")
        for rows in _rows_with_days(store, table, files.get(table.name, ()), ids):
            sums = connection.from_arrow(rows).aggregate(f"source_id, {PARTITION}, count(*), sum(hash({columns}))")
            for source_id, day, count, total in sums.fetchall():
                place = RowsPlace(source_id, table.name, day)
                before = digests.get(place, RowsDigest())
                digests[place] = RowsDigest(before.rows + count, before.hash + total)
    return digests


def _rows_with_days(
    store: DeltaStore, table: Table, files: Iterable[DataFile], ids: pc.Expression
) -> Iterator[pa.Table]:
    """Yields the rows that meet a condition, with a column for the day of their file. Small files come together."""
    parts, size = [], 0
    for file in files:
        for rows in read_rows(store, table, [file], ids):
            parts.append(rows.append_column(PARTITION, pa.repeat(file.day, len(rows))))
            size += rows.get_total_buffer_size()
            if size >= _BYTES_WORTH_A_QUERY:
                yield pa.concat_tables(parts)
                parts, size = [], 0
    if parts:
        yield pa.concat_tables(parts)
