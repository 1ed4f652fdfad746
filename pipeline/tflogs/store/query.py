"""DuckDB over one snapshot of the tables."""

import glob
import re
from collections.abc import Container, Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from typing import Any, NamedTuple

import duckdb
import pyarrow as pa

from tflogs.failures import TflogsError
from tflogs.store.commits import Snapshot
from tflogs.store.folder import Folder
from tflogs.tables import EVENTS, TABLES, Table

_ROWS_AT_ONCE = 10_000


class Period(NamedTuple):
    """From `since` up to, and not including, `until`. Both are in UTC."""

    since: datetime | None = None
    until: datetime | None = None

    def condition(self, column: str) -> str:
        bounds = ((">=", self.since), ("<", self.until))
        return (
            " and ".join(f"{column} {sign} timestamptz '{time.isoformat()}'" for sign, time in bounds if time) or "true"
        )


class Database:
    """Each table is a view, which is set up when a query first names it."""

    def __init__(self, folder: Folder, event_days: Container[str] | None = None) -> None:
        """`event_days` leaves the events of other days unread, for a caller that knows where to look."""
        self.snapshot = Snapshot(folder)
        self._event_days = event_days
        self._connection = duckdb.connect(config={"autoinstall_known_extensions": False, "temp_directory": ""})
        self._connection.execute("set TimeZone = 'UTC'; set enable_progress_bar = false")
        self._views: set[str] = set()

    def read(self, query: str, parameters: Mapping[str, Any] | None = None) -> pa.Table:
        with _as_user_error():
            return self._execute(query, parameters).to_arrow_table()

    def stream(self, query: str, parameters: Mapping[str, Any] | None = None) -> pa.RecordBatchReader:
        """For a result that may not fit in memory."""
        with _as_user_error():
            reader: pa.RecordBatchReader = self._execute(query, parameters).to_arrow_reader(_ROWS_AT_ONCE)
        return pa.RecordBatchReader.from_batches(reader.schema, _batches(reader))

    def _execute(self, query: str, parameters: Mapping[str, Any] | None) -> duckdb.DuckDBPyRelation:
        named = set(re.findall(r"\w+", query.lower()))
        lists_tables = named & {"show", "describe", "information_schema", "duckdb_views", "duckdb_columns"}
        for name in (TABLES.keys() if lists_tables else TABLES.keys() & named) - self._views:
            self._create_view(TABLES[name])
        result = self._connection.sql(query, params=parameters or None)
        return self._connection.sql("select true as done") if result is None else result

    def _create_view(self, table: Table) -> None:
        folder, days = self.snapshot.folder, self._event_days if table is EVENTS else None
        files = [file for file in self.snapshot.files(table) if days is None or file.day in days]
        paths = [folder.path(f"{table.name}/{file.path}") for file in files]
        if not paths:
            relation = self._connection.from_arrow(table.schema.empty_table())
        elif folder.is_local:
            relation = self._connection.read_parquet(list(map(glob.escape, paths)), hive_partitioning=False)
        else:  # DuckDB's own S3 reader is an extension that it would have to download
            from pyarrow import dataset

            relation = self._connection.from_arrow(dataset.dataset(paths, table.schema, filesystem=folder.filesystem))
        relation.create_view(table.name)
        self._views.add(table.name)


def _batches(reader: pa.RecordBatchReader) -> Iterator[pa.RecordBatch]:
    with _as_user_error():
        yield from reader


@contextmanager
def _as_user_error() -> Iterator[None]:
    try:
        yield
    except duckdb.Error as error:
        raise TflogsError(str(error)) from error
