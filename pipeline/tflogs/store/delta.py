"""A store: its format version, and its Delta tables."""

import os
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from typing import Self

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import CommitProperties, DeltaTable, Transaction
from deltalake.exceptions import CommitFailedError, DeltaError
from deltalake.transaction import AddAction, RemoveAction

from tflogs.errors import TflogsError
from tflogs.store.objects import ObjectStore
from tflogs.tables import TABLES, Table

FORMAT_VERSION = 1
PARTITION = "day"
# Starts the name of a file whose rows are provisional. They are replaced each time more of their log arrives.
LIVE = "live-"
_MARKER = "tflogs-store.json"
# A server commits every few seconds. Opening a table reads each commit since the last checkpoint, and a checkpoint
# repeats each removal that it still remembers.
_DELTA_PROPERTIES = {"delta.checkpointInterval": "10", "delta.deletedFileRetentionDuration": "interval 1 minute"}


class _Marker(msgspec.Struct):
    format: int


class DataFile(msgspec.Struct, frozen=True):
    path: str  # relative to its table
    size: int
    rows: int

    @property
    def day(self) -> str:
        return self.path.partition("/")[0].removeprefix(f"{PARTITION}=")

    @property
    def is_live(self) -> bool:
        return self.path.partition("/")[2].startswith(LIVE)


class DeltaStore(ObjectStore):
    def __init__(self, location: str | os.PathLike[str]) -> None:
        super().__init__(location)
        self._opened: dict[str, DeltaTable] = {}

    @classmethod
    def existing(cls, location: str | os.PathLike[str]) -> Self:
        folder = cls(location)
        if not folder._has_marker():
            raise TflogsError(f"{location}: no store here; name one with --store, or make one with `tflogs ingest`")
        return folder

    @classmethod
    def existing_or_new(cls, location: str | os.PathLike[str]) -> Self:
        folder = cls(location)
        if not folder._has_marker():
            try:
                for table in TABLES.values():
                    folder._opened[table.name] = folder.create_delta(table.name, delta_schema(table), PARTITION)
                folder.write(_MARKER, msgspec.json.encode(_Marker(FORMAT_VERSION)))
            except OSError as error:
                raise TflogsError(f"{location}: cannot make a store: {_reason(error)}") from error
        return folder

    def _has_marker(self) -> bool:
        try:
            found = msgspec.json.decode(self.read(_MARKER), type=_Marker).format
        except FileNotFoundError:
            return False
        except (NotADirectoryError, PermissionError) as error:
            raise TflogsError(f"{self.location}: cannot open the store: {_reason(error)}") from error
        except msgspec.DecodeError as error:
            raise TflogsError(f"{self.location}/{_MARKER}: {error}") from None
        if found > FORMAT_VERSION:
            raise TflogsError(
                f"{self.location}: the store has format {found}, newer than {FORMAT_VERSION}; upgrade tflogs"
            )
        return True

    def create_delta(self, name: str, schema: pa.Schema, partition: str | None = None) -> DeltaTable:
        if self.is_local:
            self.filesystem.create_dir(self.path(name))
        with suppress(DeltaError):  # another writer got there first; any other failure shows when the table is opened
            DeltaTable.create(
                f"{self.location}/{name}",
                schema,
                mode="ignore",
                partition_by=partition,
                configuration=_DELTA_PROPERTIES,
                storage_options=self._delta_options(),
                commit_properties=CommitProperties(max_commit_retries=0),
            )
        self.sync([_log_entry(name, 0)])
        return self.delta(name)

    def commit(
        self,
        name: str,
        delta: DeltaTable,
        actions: list[AddAction | RemoveAction],
        metadata: dict[str, str],
        transactions: list[Transaction] | None = None,
    ) -> None:
        """Make the table's next version, durably. CommitFailedError means that this commit is not in the table."""
        version, mark = delta.version() + 1, uuid.uuid4().hex
        entry = _log_entry(name, version)
        properties = CommitProperties(
            {**metadata, "attempt": mark}, max_commit_retries=0, app_transactions=transactions
        )
        try:
            delta.create_write_transaction(
                actions, "append", delta.schema(), delta.metadata().partition_columns, commit_properties=properties
            )
        except CommitFailedError as error:
            # S3 can store a commit and yet answer with an error. The library's next try then loses to its own first.
            try:
                if mark.encode() not in self.read(entry):
                    raise
            except FileNotFoundError:
                raise error from None
        checkpoint = _log_entry(name, version, "checkpoint.parquet"), f"{name}/_delta_log/_last_checkpoint"
        self.sync([_log_entry(name, version - 1), entry, *checkpoint])  # the one before may have added columns

    def delta(self, name: str) -> DeltaTable:
        try:
            return DeltaTable(f"{self.location}/{name}", storage_options=self._delta_options())
        except DeltaError as error:
            raise TflogsError(f"{self.location}/{name}: cannot open the table: {error}") from error

    @contextmanager
    def latest(self, name: str) -> Iterator[DeltaTable]:
        """Lends the table. Opening one reads the names of all its files, and bringing it up to date only the new."""
        delta = self._opened.pop(name, None)
        try:
            if delta:
                delta.update_incremental()
        except DeltaError:  # opening it anew names the cause, if that lasts
            delta = None
        yield (delta := delta or self.delta(name))
        self._opened[name] = delta

    def _delta_options(self) -> dict[str, str] | None:
        options = {"AWS_REGION": self.s3.region} if self.s3.region else {}
        if self.s3.endpoint:
            options |= {"AWS_ENDPOINT_URL": self.s3.endpoint, "AWS_ALLOW_HTTP": "true"}
            if not os.environ.get("AWS_ACCESS_KEY_ID"):  # with an endpoint, the library reads no profile unless told to
                options["AWS_FORCE_CREDENTIAL_LOAD"] = "true"
        return options or None

    def check_unswept(self, names: Iterable[str]) -> None:
        """Upkeep takes files that wait too long for their commit for those of a killed writer."""
        if not all(info.is_file for info in self.filesystem.get_file_info(list(map(self.path, names)))):
            raise TflogsError(f"{self.location}: upkeep deleted files before they were committed; raise its --grace")

    def parquet(self, table: Table, file: DataFile) -> pq.ParquetFile:
        path = self.path(f"{table.name}/{file.path}")
        return pq.ParquetFile(path, filesystem=self.filesystem, pre_buffer=not self.is_local)


def _log_entry(table: str, version: int, kind: str = "json") -> str:
    return f"{table}/_delta_log/{version:020}.{kind}"


def _reason(error: OSError) -> str:
    return os.strerror(error.errno) if error.errno else str(error)


def delta_schema(table: Table) -> pa.Schema:
    return table.schema.append(pa.field(PARTITION, pa.date32()))


def data_files(delta: DeltaTable) -> list[DataFile]:
    actions = pa.RecordBatchReader.from_stream(delta.get_add_actions()).read_all()  # `pa.table` would load pandas
    columns = (actions[name].to_pylist() for name in ("path", "size_bytes", "num_records"))
    return sorted(map(DataFile, *columns), key=lambda file: file.path)


def now() -> int:
    """Microseconds since the epoch."""
    return int(datetime.now(UTC).timestamp() * 1e6)
