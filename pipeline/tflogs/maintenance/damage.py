"""Finds the files of a store that are lost, or cannot be read."""

from collections import deque
from collections.abc import Iterator

from tflogs.errors import DamagedFileError
from tflogs.store.commits import Snapshot
from tflogs.store.delta import DataFile, DeltaStore
from tflogs.store.raw import UNREADABLE, read_raw
from tflogs.store.sources import StoredSource
from tflogs.tables import TABLES, Table


def damaged_files(store: DeltaStore) -> Iterator[tuple[Table, DataFile, str]]:
    """Yields each file of a table that does not give its rows, with what is wrong with it."""
    for table in TABLES.values():
        damaged = {file: problem for file in Snapshot(store).files(table) if (problem := _damage(store, table, file))}
        for file in Snapshot(store).files(table) if damaged else ():  # an erasure may have taken one out meanwhile
            if file in damaged:
                yield table, file, damaged[file]


def _damage(store: DeltaStore, table: Table, file: DataFile) -> str | None:
    try:
        with store.parquet(table, file) as parquet:
            rows = sum(len(parquet.read_row_group(index)) for index in range(parquet.num_row_groups))
    except FileNotFoundError:
        return "is missing"
    except (DamagedFileError, OSError) as error:
        # pyarrow reports a bad page and a failed request alike, and only the first leaves the bytes readable.
        store.read(f"{table.name}/{file.path}")
        return f"is damaged ({error.__cause__})"
    return None if rows == file.rows else f"has {rows} rows, not {file.rows}"


def is_raw_text_lost(store: DeltaStore, source: StoredSource) -> bool:
    """Tells whether a file with a log's raw text is missing or damaged."""
    try:
        for name in source.text_files:
            deque(read_raw(store, name), maxlen=0)
    except UNREADABLE:
        return True
    return False
