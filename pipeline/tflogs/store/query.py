"""DuckDB over one snapshot of the tables."""

import glob
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import duckdb
import pyarrow as pa
from pyarrow.fs import LocalFileSystem

from tflogs.errors import TflogsError
from tflogs.store.commits import Snapshot
from tflogs.store.copies import LocalFile
from tflogs.store.delta import DataFile, DeltaStore
from tflogs.tables import ENRICHED, EVENTS, TABLES, Table

Rows = TypeVar("Rows", pa.Table, pa.RecordBatch)

_ROWS_AT_ONCE = 10_000


class Period(NamedTuple):
    """From `since` up to, and not including, `until`. Both are in UTC."""

    since: datetime | None = None
    until: datetime | None = None

    def includes(self, microseconds: int) -> bool:
        seconds = microseconds / 1e6
        return not (
            (self.since and seconds < self.since.timestamp()) or (self.until and seconds >= self.until.timestamp())
        )

    def condition(self, column: str) -> str:
        """Returns the SQL condition that a column is in the period."""
        bounds = ((">=", self.since), ("<", self.until))
        return (
            " and ".join(f"{column} {sign} timestamptz '{time.isoformat()}'" for sign, time in bounds if time) or "true"
        )


class Queries(ABC):
    """Runs SQL over the tables. Each table is a view, which is set up when a query first names it."""

    def __init__(self) -> None:
        self._connection = duckdb.connect(config={"autoinstall_known_extensions": False, "temp_directory": ""})
        self._connection.execute("set TimeZone = 'UTC'; set enable_progress_bar = false")
        self._views: set[str] = set()

    def read(self, query: str, parameters: Mapping[str, Any] | None = None) -> pa.Table:
        with _as_user_error():
            return _with_durations(self._execute(query, parameters).to_arrow_table())

    def stream(self, query: str, parameters: Mapping[str, Any] | None = None) -> pa.RecordBatchReader:
        """Returns a result in batches, for one that may not fit in memory."""
        with _as_user_error():
            reader: pa.RecordBatchReader = self._execute(query, parameters).to_arrow_reader(_ROWS_AT_ONCE)
        return pa.RecordBatchReader.from_batches(_with_durations(reader.schema.empty_table()).schema, _batches(reader))

    def _execute(self, query: str, parameters: Mapping[str, Any] | None) -> duckdb.DuckDBPyRelation:
        named = set(re.findall(r"\w+", query.lower()))
        lists_tables = named & {"show", "describe", "information_schema", "duckdb_views", "duckdb_columns"}
        for name in (TABLES.keys() if lists_tables else TABLES.keys() & named) - self._views:
            self._relation(TABLES[name]).create_view(name)
            self._views.add(name)
        result = self._connection.sql(query, params=parameters or None)
        return self._connection.sql("select true as done") if result is None else result

    @abstractmethod
    def _relation(self, table: Table) -> duckdb.DuckDBPyRelation: ...

    def _local(self, table: Table, paths: list[str]) -> duckdb.DuckDBPyRelation:
        if not paths:
            return self._connection.from_arrow(pa.Table.from_batches([], table.schema))
        return self._connection.read_parquet(list(map(glob.escape, paths)), hive_partitioning=False)


class Database(Queries):
    """The tables of a store, as they were when this was made."""

    def __init__(self, store: DeltaStore, days: Container[str] | None = None) -> None:
        """`days` leaves the rows of other days unread, for a caller that knows where to look."""
        super().__init__()
        self.snapshot = Snapshot(store)
        self._days: Container[str] | None = None
        self._copies_in_use: list[LocalFile] = []
        if days is not None:
            self.narrow_to_days(days)

    def narrow_to_days(self, days: Container[str]) -> None:
        """Lets later queries read only the rows of those days."""
        self._days = days
        self._views.clear()
        # The footers of these few files are worth keeping. Those of a few years would take hundreds of MB.
        self._connection.execute("set parquet_metadata_cache = true")

    def narrow_to_run(self, table: Table, run_id: str) -> None:
        """Narrows a table to the time of one run. Later queries then skip most of the row groups of a busy day."""
        rows = self._relation(table)
        of_run = rows.filter(duckdb.ColumnExpression("run_id") == duckdb.ConstantExpression(run_id))
        with _as_user_error():
            [(first, last)] = of_run.aggregate("min(seen_at)::varchar, max(seen_at)::varchar").fetchall()
        during = f"seen_at between timestamptz '{first}' and timestamptz '{last}'" if first else "false"
        rows.filter(during).create_view(table.name)
        self._views.add(table.name)

    def add_recent_view(self, name: str, table: Table, since: datetime) -> None:
        """Adds a view of a table that has its provisional rows, and the others from that day on."""
        first_day = since.astimezone(UTC).date().isoformat()
        self._of_files(table, lambda file: file.is_live or file.day >= first_day).create_view(name)

    def drop_outdated_copies(self) -> None:
        """Drops the local copies of files that have left their tables, as those of an erased run have."""
        if copies := self.snapshot.store.copies:
            for name in copies.tables:
                copies.keep_only(name, {file.path for file in self.snapshot.files(TABLES[name])})

    def _relation(self, table: Table) -> duckdb.DuckDBPyRelation:
        return self._of_files(table, lambda file: self._days is None or file.day in self._days)

    def _of_files(self, table: Table, is_wanted: Callable[[DataFile], bool]) -> duckdb.DuckDBPyRelation:
        store = self.snapshot.store
        files, are_even = self.snapshot.files_and_evenness(table)
        sizes = {file.path: file.size for file in files if is_wanted(file)}
        if store.copies and table is not EVENTS and (copies := store.copies.fetch(table.name, sizes)):
            self._copies_in_use += copies
            paths, filesystem = [str(copy.path) for copy in copies], LocalFileSystem()
        else:
            paths, filesystem = [store.path(f"{table.name}/{path}") for path in sizes], store.filesystem
        if (isinstance(filesystem, LocalFileSystem) and are_even) or not paths:
            return self._local(table, paths)
        # It fills in missing columns, and DuckDB's own S3 reader is an extension that would have to be downloaded.
        from pyarrow import dataset

        return self._connection.from_arrow(dataset.dataset(paths, table.schema, filesystem=filesystem))


class LooseTables(Queries):
    """Tables that belong to no store, each as `<name>.parquet` in a local folder."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self._folder = folder

    def _relation(self, table: Table) -> duckdb.DuckDBPyRelation:
        return self._local(table, list(map(str, self._folder.glob(f"{table.name}.parquet"))))


def _batches(reader: pa.RecordBatchReader) -> Iterator[pa.RecordBatch]:
    with _as_user_error():
        yield from map(_with_durations, reader)


def _with_durations(rows: Rows) -> Rows:
    """Turns each column of intervals into one of durations. A month is 30 days, as in DuckDB's `epoch`."""
    for place, field in enumerate(rows.schema):
        if field.type == pa.month_day_nano_interval():
            intervals = rows.column(place).to_pylist()
            lengths = [one and timedelta(30 * one.months + one.days, 0, one.nanoseconds // 1000) for one in intervals]
            rows = rows.set_column(place, field.name, pa.array(lengths, pa.duration("us")))
    return rows


@contextmanager
def _as_user_error() -> Iterator[None]:
    try:
        yield
    except OverflowError:
        raise TflogsError("an interval in the result is too long; cast it to varchar") from None
    except duckdb.Error as error:
        # DuckDB would suggest one of its own, since a view is only set up when it is named.
        unknown = re.match(r"Catalog Error: Table with name (.+) does not exist", str(error))
        message = (
            f"there is no table {unknown[1]!r}; there are {', '.join(sorted(table.name for table in ENRICHED))}"
            if unknown
            else str(error)
        )
        raise TflogsError(message) from error
