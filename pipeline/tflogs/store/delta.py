"""A store: its format version, and its Delta tables."""

import errno
import os
import re
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Self, TypeVar

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import CommitProperties, DeltaTable, Schema, Transaction
from deltalake.exceptions import CommitFailedError, DeltaError, TableNotFoundError
from deltalake.transaction import AddAction, RemoveAction

from tflogs.errors import DamagedFileError, TflogsError
from tflogs.store.copies import LocalCopies
from tflogs.store.objects import TEMPORARY_NAME, Entry, ObjectStore
from tflogs.store.scratch import delete_abandoned_folders, scratch_folder
from tflogs.tables import TABLES, Table

T = TypeVar("T")

FORMAT_VERSION = 1
PARTITION = "day"
# Starts the name of a file whose rows are provisional. They are replaced each time more of their log arrives.
LIVE = "live-"
_MARKER = "tflogs-store.json"
# What a new volume or a file manager leaves in a folder that is otherwise empty.
HARMLESS = ("lost+found", ".DS_Store", ".gitkeep", ".keep", ".snapshot", "Thumbs.db", "desktop.ini")
SEE_VERIFY = "run `tflogs verify`, which tells how to mend the store"
_MAX_TRIES_OF_A_COMMIT = 8
# deltalake puts each cause of an error on a line of its own, after a coloured arrow.
_NEXT_CAUSE = re.compile(r"\n\s*(?:\x1b\[\d+m)?↳(?:\x1b\[0m)? *")
# A server commits every few seconds. Opening a table reads each commit since the last checkpoint, and a checkpoint
# repeats each removal that it still remembers.
_DELTA_PROPERTIES = {"delta.checkpointInterval": "10", "delta.deletedFileRetentionDuration": "interval 1 minute"}


class _Marker(msgspec.Struct):
    format: int


class DataFile(msgspec.Struct, frozen=True):
    """A Parquet file of a table."""

    path: str  # relative to its table
    size: int
    rows: int

    @property
    def day(self) -> str:
        return self.path.partition("/")[0].removeprefix(f"{PARTITION}=")

    @property
    def is_live(self) -> bool:
        return self.path.partition("/")[2].startswith(LIVE)


class UnreadableLogError(TflogsError):
    """The Delta log of an open table cannot be read. A sweep may have trimmed it meanwhile."""


class SweptError(TflogsError):
    """Files that were published for a commit are gone."""


class _NotWrittenError(CommitFailedError):
    """A commit failed, and no other took its place."""


class DeltaStore(ObjectStore):
    """A folder or an S3 prefix with the tables of tflogs in it."""

    def __init__(self, location: str | os.PathLike[str], *, needs_marker: bool = True) -> None:
        """Without `needs_marker`, it also works in a folder that is no store, or none yet."""
        super().__init__(location)
        self._needs_marker = needs_marker
        self._opened: dict[str, DeltaTable] = {}
        self.copies: LocalCopies | None = None
        # Whether the next writer must compare the batches of all tables, which costs requests. A command does so once,
        # and its workers and jobs rely on that.
        self.is_unchecked = False

    @classmethod
    def existing(cls, location: str | os.PathLike[str]) -> Self:
        """Opens a store, and fails if there is none."""
        store = cls(location)
        if not store._has_marker():
            raise TflogsError(f"{location}: no store here; name one with --store, or make one with `tflogs ingest`")
        store.is_unchecked = True
        return store

    @classmethod
    def existing_or_new(cls, location: str | os.PathLike[str]) -> Self:
        """Opens a store, or makes one in a place that is missing or empty."""
        store = cls(location, needs_marker=False)
        if store._has_marker():
            store.is_unchecked = True
        else:
            try:
                store._create()
            except OSError as error:
                raise TflogsError(f"{location}: cannot make a store: {_reason(error)}") from error
        store._needs_marker = True
        return store

    def _create(self) -> None:
        """Makes the tables and then the marker. Several processes may do that at once, and any may be killed."""
        self._check_prefix()
        if foreign := next(filter(self._is_foreign, self.children("")), None):
            if self._has_marker():  # another process has made the store meanwhile, and begun to fill it
                return
            raise TflogsError(
                f"{self.location}: it is no store and holds other things, such as {foreign!r}; "
                "name a new or empty folder with --store"
            )
        for table in TABLES.values():
            self._opened[table.name] = self.create_delta(table.name, delta_schema(table), PARTITION)
        self.write(_MARKER, msgspec.json.encode(_Marker(FORMAT_VERSION)))

    def _is_foreign(self, name: str) -> bool:
        """Tells whether an entry at the root is something other than a part of a store that is being made."""
        if name not in TABLES:
            return name not in HARMLESS and not TEMPORARY_NAME.fullmatch(name)
        try:
            return not set(self.children(name)) <= {"_delta_log"}
        except NotADirectoryError:
            return True

    def _has_marker(self) -> bool:
        try:
            found = msgspec.json.decode(self.read(_MARKER), type=_Marker).format
        except OSError as error:
            cause = self.s3.why_unreadable(self.path(_MARKER)) if self.s3 else None
            if isinstance(error, FileNotFoundError) and not cause:
                return False
            cause = cause or _reason(error) + ("; check AWS_ENDPOINT_URL and AWS_REGION" if self.s3 else "")
            raise TflogsError(f"{self.location}: cannot open the store: {cause}") from error
        except msgspec.DecodeError as error:
            raise TflogsError(f"{self.location}/{_MARKER}: {error}") from None
        if found > FORMAT_VERSION:
            raise TflogsError(
                f"{self.location}: the store has format {found}, newer than {FORMAT_VERSION}; upgrade tflogs"
            )
        return True

    def _check_in_place(self) -> None:
        """Raises OSError if the store has left its folder. A lost mount leaves an empty folder, or none."""
        if self.is_local and self._needs_marker and not Path(self.path(_MARKER)).exists():
            # Not FileNotFoundError, which callers take for a file that another process has tidied away.
            raise OSError(errno.ENODEV, "the store is gone; is its volume mounted?", self.location)

    @contextmanager
    def keeping_copies(self) -> Iterator[None]:
        """Lets queries read local copies of the tables while this lasts, if the store is in S3.

        It first deletes the copies, and the scratch files of upkeep, that killed processes have left.
        """
        delete_abandoned_folders()
        if self.is_local:
            yield
            return
        with scratch_folder() as folder:
            self.copies = LocalCopies(self, folder)
            try:
                yield
            finally:
                self.copies = None

    def created_at(self) -> float:
        """Returns when the store was made or restored, in seconds since the epoch."""
        return float(self.filesystem.get_file_info(self.path(_MARKER)).mtime_ns / 1e9)

    def create_delta(self, name: str, schema: pa.Schema, partition: str | None = None) -> DeltaTable:
        """Opens a Delta table, which it makes first if it is missing."""
        self._check_in_place()
        if self.is_local:
            self.filesystem.create_dir(self.path(name))

        def create() -> DeltaTable:
            try:
                return DeltaTable.create(
                    f"{self.location}/{name}",
                    schema,
                    mode="ignore",
                    partition_by=partition,
                    configuration=_DELTA_PROPERTIES,
                    storage_options=self._delta_options(),
                    commit_properties=CommitProperties(max_commit_retries=0),
                )
            except DeltaError:  # another writer got there first; any other failure shows when the table is opened
                return self.delta(name)

        with naming_failures(f"{self.location}/{name}"):
            delta = self._retried(create, lambda error: isinstance(error.__cause__, TableNotFoundError))
        self.sync([_log_entry(name, 0)])
        return delta

    def commit(
        self,
        name: str,
        delta: DeltaTable,
        actions: list[AddAction | RemoveAction],
        metadata: dict[str, str],
        transactions: list[Transaction] | None = None,
    ) -> None:
        """Makes the table's next version, durably. CommitFailedError means that another writer has made it."""
        version, attempt_id = delta.version() + 1, uuid.uuid4().hex
        entry = _log_entry(name, version)
        properties = CommitProperties(
            {**metadata, "attempt": attempt_id}, max_commit_retries=0, app_transactions=transactions
        )
        partitions = delta.metadata().partition_columns
        self._make_version(
            entry,
            attempt_id,
            lambda: delta.create_write_transaction(
                actions, "append", delta.schema(), partitions, commit_properties=properties
            ),
        )
        checkpoint = _log_entry(name, version, "checkpoint.parquet"), f"{name}/_delta_log/_last_checkpoint"
        self.sync([_log_entry(name, version - 1), entry, *checkpoint])  # the one before may have added columns

    def add_columns(self, name: str, delta: DeltaTable, fields: list[pa.Field]) -> None:
        """Makes the table's next version with those columns at its end. It fails as `commit` does."""
        # A retry by the library could step over another writer's commit of the same batch.
        once, columns = CommitProperties(max_commit_retries=0), Schema.from_arrow(pa.schema(fields)).fields
        entry = _log_entry(name, delta.version() + 1)
        self._make_version(entry, None, lambda: delta.alter.add_columns(columns, commit_properties=once))

    def _make_version(self, entry: str, attempt_id: str | None, write: Callable[[], object]) -> None:
        """Calls `write`, which makes that entry of a Delta log, and finds out what a failure of it means.

        S3 can store a commit and yet answer with an error; the library's next try then loses to its own first.
        S3 also answers 409 ConditionalRequestConflict while another write of the entry is under way, which may fail
        too, and asks for a retry.
        """

        def attempt() -> None:
            try:
                write()
            except CommitFailedError as error:
                try:
                    winner = self.read(entry)
                except FileNotFoundError:
                    raise _NotWrittenError(str(error)) from error
                if not attempt_id or attempt_id.encode() not in winner:
                    raise

        self._check_in_place()
        with self._naming_failed_write(entry):
            self._retried(attempt, lambda error: isinstance(error, _NotWrittenError))

    def checkpoint(self, name: str) -> None:
        """Sums a table's log up in one file, so that readers need not read each commit."""
        with self._naming_failed_write(f"{name}/_delta_log"):
            self.delta(name).create_checkpoint()

    @contextmanager
    def _naming_failed_write(self, name: str) -> Iterator[None]:
        """Words any failure of deltalake to write as one line, but for a lost race, which the caller handles."""
        place = f"{self.location}/{name}"
        try:
            with naming_failures(place):
                yield
        except CommitFailedError:
            raise
        except (DeltaError, OSError) as error:
            for number in (errno.ENOSPC, errno.EDQUOT):
                if f"(os error {number})" in str(error):
                    advice = "make room on the disk, and run the command again"
                    raise OSError(number, f"{os.strerror(number)}; {advice}", place) from error
            if isinstance(error, OSError):
                raise
            raise TflogsError(f"{place}: cannot write: {_one_line(error)}") from error

    def _retried(self, call: Callable[[], T], is_passing: Callable[[BaseException], bool]) -> T:
        """Calls again, after a pause, while S3 gives a failure that passes. A disk's answer is final."""
        if self.is_local:
            return call()
        from tenacity import Retrying, retry_if_exception, stop_after_attempt, wait_random_exponential

        return Retrying(
            retry=retry_if_exception(is_passing),
            wait=wait_random_exponential(multiplier=0.05),
            stop=stop_after_attempt(_MAX_TRIES_OF_A_COMMIT),
            reraise=True,
        )(call)

    def delta(self, name: str) -> DeltaTable:
        """Opens a table anew."""
        try:
            with naming_failures(f"{self.location}/{name}"):
                return DeltaTable(f"{self.location}/{name}", storage_options=self._delta_options())
        except DeltaError as error:
            raise TflogsError(f"{self.location}/{name}: cannot open the table: {_one_line(error)}") from error

    @contextmanager
    def latest(self, name: str) -> Iterator[DeltaTable]:
        """Lends the latest version of a table. It is kept open, since an update reads only the new commits."""
        self._check_in_place()
        delta = self._opened.pop(name, None)
        try:
            if delta:
                delta.update_incremental()
        except (DeltaError, OSError):  # opening it anew names the cause, if that lasts
            delta = None
        yield (delta := delta or self.delta(name))
        self._opened[name] = delta

    def last_commit(self, name: str) -> Entry | None:
        """Returns the file of a table's latest commit, without opening the table."""
        return max((entry for entry in self.list(f"{name}/_delta_log") if entry.name.endswith(".json")), default=None)

    def _delta_options(self) -> dict[str, str] | None:
        return self.s3.delta_options() if self.s3 else None

    def check_unswept(self, names: Iterable[str]) -> None:
        """Fails if one of those files is gone: a sweep takes files that stay uncommitted for a killed writer's."""
        if not all(info.is_file for info in self.filesystem.get_file_info(list(map(self.path, names)))):
            raise SweptError(f"{self.location}: upkeep deleted files before they were committed; raise its --grace")

    @contextmanager
    def parquet(self, table: Table, file: DataFile) -> Iterator[pq.ParquetFile]:
        """Opens a file of a table. A failure to read it within the block names the file."""
        name = f"{table.name}/{file.path}"
        try:
            with (
                self.noticing_deletion(name),
                pq.ParquetFile(
                    self.path(name),
                    filesystem=self.filesystem,
                    pre_buffer=not self.is_local,
                    page_checksum_verification=True,
                ) as parquet,
            ):
                yield parquet
        except pa.ArrowInvalid as error:
            raise DamagedFileError(f"{self.location}/{name} is damaged ({_one_line(error)}); {SEE_VERIFY}") from error
        except OSError as error:
            if isinstance(error, FileNotFoundError):
                raise FileNotFoundError(f"{self.location}/{name} is missing; {SEE_VERIFY}") from error
            # A bad page or a failed request: pyarrow reports them alike.
            raise OSError(f"{self.location}/{name} cannot be read ({_reason(error)}); {SEE_VERIFY}") from error


def _log_entry(table: str, version: int, kind: str = "json") -> str:
    return f"{table}/_delta_log/{version:020}.{kind}"


def _reason(error: OSError) -> str:
    return os.strerror(error.errno) if error.errno else _one_line(error)


def _one_line(error: Exception) -> str:
    return _NEXT_CAUSE.sub(": ", str(error)).replace("\n", " ").strip()


def delta_schema(table: Table) -> pa.Schema:
    return table.schema.append(pa.field(PARTITION, pa.date32()))


@contextmanager
def naming_failures(place: str) -> Iterator[None]:
    """Words a failure of deltalake's storage as one line that says where it happened."""
    try:
        yield
    except OSError as error:
        if _NEXT_CAUSE.search(str(error)):
            raise OSError(f"{place}: {_reason(error)}") from error
        raise


@contextmanager
def reading(delta: DeltaTable) -> Iterator[None]:
    """Words a failure to read the log of an open table as one line that names it."""
    try:
        with naming_failures(delta.table_uri):
            yield
    except DeltaError as error:
        raise UnreadableLogError(f"{delta.table_uri}: cannot read the table: {_one_line(error)}") from error


def data_files(delta: DeltaTable) -> list[DataFile]:
    """Returns the files of the loaded version, sorted by path and so by day."""
    actions = pa.RecordBatchReader.from_stream(delta.get_add_actions()).read_all()  # `pa.table` would load pandas
    columns = (actions[name].to_pylist() for name in ("path", "size_bytes", "num_records"))
    return sorted(map(DataFile, *columns), key=lambda file: file.path)


def now() -> int:
    """Returns the time in microseconds since the epoch."""
    return int(datetime.now(UTC).timestamp() * 1e6)
