"""Writes rows as Parquet files, one day to a file, in a scratch folder from which they are published."""

import uuid
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tflogs.parse.arrays.selection import select_rows
from tflogs.store.days import day_name, days_of, distinct_days
from tflogs.store.delta import LIVE, PARTITION, DataFile, DeltaStore
from tflogs.tables import KEYWORD, SOURCES, TIME, Row, Table

_ROW_GROUP_BYTES = 12 << 20
_MAX_PENDING_ROWS = 2000
# Writing one more Arrow chunk costs as much as copying so many bytes, so smaller chunks are joined first.
_BYTES_WORTH_A_PART = 256 << 10
_MAX_OPEN_FILES = 16
# Each page sets zstd up anew, and the row groups are small enough to bound them.
_ROWS_AT_ONCE, _MAX_ROWS_IN_PAGE = 1 << 13, 1 << 20
# The catalog reads a whole row group to get one source.
_SOURCES_IN_ROW_GROUP = 2048
_RISING_COLUMNS = ("seq", "line", "log_line")


class TableWriter:
    """Writes one table. With `live`, its files are those of provisional rows."""

    def __init__(self, table: Table, scratch: Path, *, live: bool = False, group_bytes: int = _ROW_GROUP_BYTES) -> None:
        self._group_bytes = group_bytes
        self._max_rows_in_group = _SOURCES_IN_ROW_GROUP if table is SOURCES else None
        self._table, self._scratch = table, scratch
        self._prefix = LIVE if live else ""
        self._rows: list[Row] = []
        self._buffer: list[pa.Table] = []
        self._buffered_bytes = 0
        self._open: dict[int, tuple[Path, pq.ParquetWriter]] = {}
        self._finished: list[tuple[Path, int]] = []

    def add_rows(self, rows: list[Row]) -> None:
        self._rows += rows
        if len(self._rows) >= _MAX_PENDING_ROWS:
            self._convert_rows()

    def add(self, rows: pa.Table) -> None:
        if not len(rows):
            return
        self._buffer.append(rows)
        self._buffered_bytes += rows.get_total_buffer_size()
        if self._buffered_bytes >= self._group_bytes:
            self._flush()

    def absorb(self, other: "TableWriter") -> None:
        """Takes another writer's rows over. If they are too few for a file of their own, they join this one's."""
        if other._open or other._finished:
            other._finish()
            self._finished += other._finished
            return
        for rows in other._buffer:
            self.add(rows)
        self.add_rows(other._rows)

    def publish(self, store: DeltaStore) -> list[DataFile]:
        """Moves the finished files into the store, where they belong to no table yet."""
        self._finish()
        published = []
        for path, day in self._finished:
            file = DataFile(
                f"{PARTITION}={day_name(day)}/{path.name}", path.stat().st_size, pq.read_metadata(path).num_rows
            )
            store.publish(path, f"{self._table.name}/{file.path}")
            published.append(file)
        self._finished.clear()
        return published

    def close(self) -> None:
        for day, (path, writer) in self._open.items():
            writer.close()
            self._finished.append((path, day))
        self._open.clear()

    def _finish(self) -> None:
        self._convert_rows()
        self._flush()
        self.close()

    def _convert_rows(self) -> None:
        rows, self._rows = self._rows, []
        if rows:
            self.add(self._table.from_rows(rows))

    def _flush(self) -> None:
        if self._buffer:
            rows = pa.concat_tables(self._buffer)
            are_small = self._buffered_bytes < len(self._buffer) * _BYTES_WORTH_A_PART
            self._buffer, self._buffered_bytes = [], 0
            for day, part in _by_day(rows):
                # Parquet gives its dictionary up at a chunk that brings another.
                part = part.combine_chunks() if are_small else part.unify_dictionaries()
                self._writer(day, part.schema).write_table(part, self._max_rows_in_group)

    def _writer(self, day: int, schema: pa.Schema) -> pq.ParquetWriter:
        if day not in self._open:
            if len(self._open) == _MAX_OPEN_FILES:
                self.close()
            path = self._scratch / f"{self._prefix}{uuid.uuid4().hex}.parquet"
            columns = self._table.columns
            rising = [one.name for one in columns if one.type is TIME or one.name in _RISING_COLUMNS]
            writer = pq.ParquetWriter(
                path,
                schema,
                compression="zstd",
                write_batch_size=_ROWS_AT_ONCE,
                max_rows_per_page=_MAX_ROWS_IN_PAGE,
                use_dictionary=[one.name for one in columns if one.type is KEYWORD or one.name == "pid"],
                column_encoding=dict.fromkeys(rising, "DELTA_BINARY_PACKED"),
                write_statistics=[one.name for one in columns if one.name in ("run_id", "seen_at")],
                store_schema=False,
                write_page_checksum=True,
            )
            self._open[day] = path, writer
        return self._open[day][1]


def _by_day(rows: pa.Table) -> Iterator[tuple[int, pa.Table]]:
    if len(only := distinct_days(rows)) == 1:
        yield only[0], rows
        return
    days, rows = days_of(rows), rows.combine_chunks()
    order = np.argsort(days, kind="stable")
    for which in np.split(order, np.flatnonzero(np.diff(days[order])) + 1) if len(order) else ():
        yield int(days[which[0]]), select_rows(rows, which)
