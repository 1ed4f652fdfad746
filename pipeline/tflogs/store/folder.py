"""The store's folder: its format version, its Delta tables, and how a finished file gets in."""

import os
import shutil
import uuid
from contextlib import suppress
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Self

import msgspec
import pyarrow as pa
from deltalake import CommitProperties, DeltaTable
from deltalake.exceptions import DeltaError

from tflogs.failures import TflogsError, UsageError
from tflogs.tables import TABLES, Table

FORMAT_VERSION = 1
PARTITION = "day"
_MARKER = "tflogs-store.json"


class _Marker(msgspec.Struct):
    format: int


class DataFile(msgspec.Struct, frozen=True):
    path: str  # relative to its table
    size: int
    rows: int

    @property
    def day(self) -> date:
        return date.fromisoformat(self.path.partition("/")[0].removeprefix(f"{PARTITION}="))


class Folder:
    def __init__(self, location: str | os.PathLike[str]) -> None:
        if "://" in str(location):
            raise UsageError(f"{location}: a store must be a folder")
        self.root = Path(location).expanduser().resolve()

    @classmethod
    def open(cls, location: str | os.PathLike[str]) -> Self:
        folder = cls(location)
        try:
            found = msgspec.json.decode((folder.root / _MARKER).read_bytes(), type=_Marker).format
        except FileNotFoundError:
            raise TflogsError(f"{location}: no store here; `tflogs ingest` makes one") from None
        except msgspec.DecodeError as error:
            raise TflogsError(f"{folder.root / _MARKER}: {error}") from None
        if found > FORMAT_VERSION:
            raise TflogsError(f"{location}: the store has format {found}, newer than {FORMAT_VERSION}; upgrade tflogs")
        return folder

    @classmethod
    def open_or_create(cls, location: str | os.PathLike[str]) -> Self:
        folder = cls(location)
        if not (folder.root / _MARKER).exists():
            for table in TABLES.values():
                folder._create(table)
            draft = folder.root / f".{uuid.uuid4().hex}"
            draft.write_bytes(msgspec.json.encode(_Marker(FORMAT_VERSION)))
            folder.publish(draft, _MARKER)
        return cls.open(location)

    def _create(self, table: Table) -> None:
        path = self.root / table.name
        path.mkdir(parents=True, exist_ok=True)
        with suppress(DeltaError):  # another writer got there first; any other failure shows when the table is opened
            DeltaTable.create(
                path,
                delta_schema(table),
                mode="ignore",
                partition_by=PARTITION,
                description=f"One row per {table.row}",
                commit_properties=CommitProperties(max_commit_retries=0),
            )
        self.delta(table)

    def delta(self, table: Table) -> DeltaTable:
        try:
            return DeltaTable(self.root / table.name)
        except DeltaError as error:
            raise TflogsError(f"{self.root / table.name}: cannot open the table: {error}") from error

    def publish(self, finished: Path, name: str) -> None:
        """Move a file in, so that it is durable and never seen in part."""
        target = self.root / name
        target.parent.mkdir(parents=True, exist_ok=True)
        hidden = target.with_name(f".{uuid.uuid4().hex}")
        shutil.move(finished, hidden)
        with hidden.open("rb+") as file:
            os.fsync(file.fileno())
        hidden.replace(target)

    def withdraw(self, name: str, destination: Path) -> None:
        """Take back a published file that no commit refers to."""
        shutil.move(self.root / name, destination)


def delta_schema(table: Table) -> pa.Schema:
    return table.schema.append(pa.field(PARTITION, pa.date32()))


def data_files(delta: DeltaTable) -> list[DataFile]:
    actions = pa.table(delta.get_add_actions())
    columns = (actions[name].to_pylist() for name in ("path", "size_bytes", "num_records"))
    return sorted(map(DataFile, *columns), key=lambda file: file.path)


def now() -> int:
    """Microseconds since the epoch."""
    return int(datetime.now(UTC).timestamp() * 1e6)
