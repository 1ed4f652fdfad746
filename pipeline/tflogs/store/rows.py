"""Reads and copies the rows of stored files, a row group at a time."""

from collections.abc import Iterable, Iterator

import pyarrow as pa
import pyarrow.compute as pc

from tflogs.store.delta import DataFile, DeltaStore
from tflogs.store.scratch import scratch_folder
from tflogs.store.sources import StoredSource, as_sources
from tflogs.store.writer import TableWriter
from tflogs.tables import SOURCES, Table

_ID_COLUMNS = ["source_id", "run_id"]


def is_among(column: str, values: Iterable[str]) -> pc.Expression:
    """Returns the condition that a column has one of those values."""
    return pc.field(column).isin(pa.array(list(values), pa.string()))


def holds(store: DeltaStore, table: Table, file: DataFile, ids: pc.Expression) -> bool:
    """Tells whether a file has a row that meets a condition on `source_id` and `run_id`."""
    with store.parquet(table, file) as parquet:
        return any(len(part.filter(ids)) for part in parquet.iter_batches(columns=_ID_COLUMNS, use_threads=False))


def read_rows(
    store: DeltaStore, table: Table, files: Iterable[DataFile], ids: pc.Expression | None = None
) -> Iterator[pa.Table]:
    """Yields the rows that meet a condition on `source_id` and `run_id`. Other row groups are not read whole."""
    for file in files:
        with store.parquet(table, file) as parquet:
            for index in range(parquet.num_row_groups):
                if ids is None:
                    yield table.from_stored(parquet.read_row_group(index, use_threads=False))
                elif count := len(parquet.read_row_group(index, _ID_COLUMNS, use_threads=False).filter(ids)):
                    rows = table.from_stored(parquet.read_row_group(index, use_threads=False))
                    yield rows if count == len(rows) else rows.filter(ids)


def read_sources(store: DeltaStore, files: Iterable[DataFile], where: pc.Expression) -> Iterator[StoredSource]:
    """Yields the sources in those files that meet a condition on any column."""
    for rows in read_rows(store, SOURCES, files):
        yield from as_sources(rows.filter(where))


def write_rows(store: DeltaStore, table: Table, parts: Iterable[pa.Table], *, live: bool = False) -> list[DataFile]:
    """Publishes the rows in files that belong to no table yet."""
    with scratch_folder() as scratch:
        writer = TableWriter(table, scratch, live=live)
        try:
            for part in parts:
                writer.add(part)
            return writer.publish(store)
        finally:
            writer.close()


def delete_files(store: DeltaStore, table: Table, files: Iterable[DataFile]) -> None:
    store.delete_all(f"{table.name}/{file.path}" for file in files)
