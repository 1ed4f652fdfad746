"""Reads and copies the rows of stored files, a row group at a time."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa
import pyarrow.compute as pc

from tflogs.store.delta import DataFile, DeltaStore
from tflogs.store.sources import StoredSource, as_sources
from tflogs.store.writer import TableWriter
from tflogs.tables import SOURCES, Table


def is_among(column: str, values: Iterable[str]) -> pc.Expression:
    return pc.field(column).isin(pa.array(list(values), pa.string()))


def holds(folder: DeltaStore, table: Table, file: DataFile, ids: pc.Expression) -> bool:
    """`ids` is a condition on `source_id` and `run_id`."""
    with folder.parquet(table, file) as parquet:
        return any(len(part.filter(ids)) for part in parquet.iter_batches(columns=["source_id", "run_id"]))


def read_rows(
    folder: DeltaStore, table: Table, files: Iterable[DataFile], ids: pc.Expression | None = None
) -> Iterator[pa.Table]:
    """`ids` is a condition on `source_id` and `run_id`. Of a row group that it rules out, only those are read."""
    for file in files:
        with folder.parquet(table, file) as parquet:
            for index in range(parquet.num_row_groups):
                if ids is None or len(parquet.read_row_group(index, ["source_id", "run_id"]).filter(ids)):
                    rows = table.from_stored(parquet.read_row_group(index, use_threads=False))
                    yield rows if ids is None else rows.filter(ids)


def read_sources(folder: DeltaStore, files: Iterable[DataFile], where: pc.Expression) -> Iterator[StoredSource]:
    for rows in read_rows(folder, SOURCES, files):
        yield from as_sources(rows.filter(where))


def write_rows(folder: DeltaStore, table: Table, parts: Iterable[pa.Table], *, live: bool = False) -> list[DataFile]:
    """Publish the rows in files that belong to no table yet."""
    with TemporaryDirectory(prefix="tflogs-") as scratch:
        writer = TableWriter(table, Path(scratch), live=live)
        try:
            for part in parts:
                writer.add(part)
            return writer.publish(folder)
        finally:
            writer.close()


def delete_files(folder: DeltaStore, table: Table, files: Iterable[DataFile]) -> None:
    folder.delete_all(f"{table.name}/{file.path}" for file in files)
