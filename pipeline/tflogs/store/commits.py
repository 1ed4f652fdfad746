"""Changes all tables as one.

Delta commits are atomic per table. So a batch is first committed to `sources`, with a list of its changes to the
other tables, and that commit decides: only one writer can make batch n. The changes then go to each table in turn,
fenced by the batch's number. Whoever comes next finishes a batch whose writer died, and readers do not see a batch
until it has reached the last table.
"""

import msgspec
from deltalake import DeltaTable, Transaction
from deltalake.exceptions import CommitFailedError
from deltalake.transaction import AddAction, RemoveAction

from tflogs.errors import TflogsError
from tflogs.store.delta import PARTITION, DataFile, DeltaStore, data_files, now
from tflogs.tables import ENRICHED, RUNS, SOURCES, Table

_APP = "tflogs"


class Change(msgspec.Struct):
    add: list[DataFile] = []
    remove: list[DataFile] = []
    data_change: bool = True  # false if the same rows only move to other files


class _Batch(msgspec.Struct):
    number: int
    changes: dict[str, Change]


class OvertakenError(Exception):
    """Another writer committed first. Nothing of this batch is in any table."""


class Head:
    """The store with every committed batch in place: the state on which the next batch builds."""

    def __init__(self, folder: DeltaStore) -> None:
        self.folder = folder
        self.number, applied = _latest_number(folder, SOURCES), _latest_number(folder, RUNS)
        if applied < self.number - 1 or (applied > self.number and self.is_current()):
            raise TflogsError(f"{folder.location}: its tables were copied at different times; restore a whole backup")
        if applied < self.number:
            # If this is a later batch, its writer has finished ours, and a commit from this head will be overtaken.
            with folder.latest(SOURCES.name) as sources:
                batch = msgspec.json.decode(next(iter(sources.history(1)))[_APP], type=_Batch)
            _apply(folder, batch)

    def files(self, table: Table) -> list[DataFile]:
        with self.folder.latest(table.name) as delta:
            if table is not SOURCES or batch_number(delta) == self.number:
                return data_files(delta)
        return _files_after(self.number, self.folder.delta(table.name))

    def is_current(self) -> bool:
        return _latest_number(self.folder, SOURCES) == self.number

    def commit(self, changes: dict[str, Change]) -> None:
        batch = _Batch(self.number + 1, changes)
        try:
            with self.folder.latest(SOURCES.name) as sources:
                if batch_number(sources) != self.number:
                    raise OvertakenError
                _commit(self.folder, sources, SOURCES, batch, {_APP: msgspec.json.encode(batch).decode()})
        except CommitFailedError:
            if self.is_current():
                raise
            raise OvertakenError from None
        _apply(self.folder, batch)


class Snapshot:
    """The tables as they were after one whole batch."""

    def __init__(self, folder: DeltaStore) -> None:
        self.folder = folder
        self._runs = folder.delta(RUNS.name)
        self.number = batch_number(self._runs)

    def files(self, table: Table) -> list[DataFile]:
        return self.files_and_evenness(table)[0]

    def files_and_evenness(self, table: Table) -> tuple[list[DataFile], bool]:
        """The files are even if each has exactly the columns that are declared now."""
        delta = self._runs if table is RUNS else self.folder.delta(table.name)
        columns = [field.name for field in delta.schema().fields]
        return _files_after(self.number, delta), columns == [*table.schema.names, PARTITION]


def _files_after(number: int, delta: DeltaTable) -> list[DataFile]:
    while batch_number(delta) > number:
        delta.load_as_version(delta.version() - 1)
    return data_files(delta)


def _latest_number(folder: DeltaStore, table: Table) -> int:
    with folder.latest(table.name) as delta:
        return batch_number(delta)


def batch_number(delta: DeltaTable) -> int:
    return delta.transaction_version(_APP) or 0


def _apply(folder: DeltaStore, batch: _Batch) -> None:
    for table in ENRICHED:
        if table.name not in batch.changes and table is not RUNS:
            continue
        try:
            with folder.latest(table.name) as delta:
                if batch_number(delta) < batch.number:
                    _commit(folder, delta, table, batch, {})
        except CommitFailedError:
            if _latest_number(folder, table) < batch.number:
                raise


def _commit(folder: DeltaStore, delta: DeltaTable, table: Table, batch: _Batch, metadata: dict[str, str]) -> None:
    known = {field.name for field in delta.schema().fields}
    if added := [field for field in table.schema if field.name not in known]:
        folder.add_columns(table.name, delta, added)
    change, milliseconds = batch.changes.get(table.name, Change()), now() // 1000
    is_new = change.data_change
    actions: list[AddAction | RemoveAction] = [
        AddAction(file.path, file.size, _partition(file), milliseconds, is_new, f'{{"numRecords":{file.rows}}}')
        for file in change.add
    ]
    actions += [RemoveAction(file.path, is_new, milliseconds, file.size, _partition(file)) for file in change.remove]
    folder.commit(table.name, delta, actions, metadata, [Transaction(_APP, batch.number)])


def _partition(file: DataFile) -> dict[str, str | None]:
    return {PARTITION: file.day}
