"""Changes all tables as one.

Delta commits are atomic per table. So a batch is first committed to `sources`, with a list of its changes to the
other tables, and that commit decides: only one writer can make batch n. The changes then go to each table in turn,
fenced by the batch's number. Whoever comes next finishes a batch whose writer died, and readers do not see a batch
until it has reached the last table.
"""

import msgspec
from deltalake import CommitProperties, DeltaTable, Transaction
from deltalake.exceptions import CommitFailedError
from deltalake.transaction import AddAction, RemoveAction

from tflogs.failures import TflogsError
from tflogs.store.folder import PARTITION, DataFile, Folder, data_files, delta_schema, now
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

    def __init__(self, folder: Folder) -> None:
        self.folder = folder
        self._sources = folder.delta(SOURCES.name)
        self.number = batch_number(self._sources)
        applied = batch_number(folder.delta(RUNS.name))
        if applied < self.number - 1 or (applied > self.number and self.is_current()):
            raise TflogsError(f"{folder.location}: its tables were copied at different times; restore a whole backup")
        if applied < self.number:
            # If this is a later batch, its writer has finished ours, and a commit from this head will be overtaken.
            _apply(folder, msgspec.json.decode(next(iter(self._sources.history(1)))[_APP], type=_Batch))

    def files(self, table: Table) -> list[DataFile]:
        return data_files(self._sources if table is SOURCES else self.folder.delta(table.name))

    def is_current(self) -> bool:
        return batch_number(self.folder.delta(SOURCES.name)) == self.number

    def commit(self, changes: dict[str, Change]) -> None:
        batch = _Batch(self.number + 1, changes)
        try:
            _commit(self._sources, SOURCES, batch, {_APP: msgspec.json.encode(batch).decode()})
        except CommitFailedError:
            if self.is_current():
                raise
            raise OvertakenError from None
        _apply(self.folder, batch)


class Snapshot:
    """The tables as they were after one whole batch."""

    def __init__(self, folder: Folder) -> None:
        self.folder = folder
        self._runs = folder.delta(RUNS.name)
        self.number = batch_number(self._runs)

    def files(self, table: Table) -> list[DataFile]:
        delta = self._runs if table is RUNS else self.folder.delta(table.name)
        while batch_number(delta) > self.number:
            delta.load_as_version(delta.version() - 1)
        return data_files(delta)


def batch_number(delta: DeltaTable) -> int:
    return delta.transaction_version(_APP) or 0


def _apply(folder: Folder, batch: _Batch) -> None:
    for table in ENRICHED:
        if table.name not in batch.changes and table is not RUNS:
            continue
        delta = folder.delta(table.name)
        try:
            if batch_number(delta) < batch.number:
                _commit(delta, table, batch, None)
        except CommitFailedError:
            if batch_number(folder.delta(table.name)) < batch.number:
                raise


def _commit(delta: DeltaTable, table: Table, batch: _Batch, metadata: dict[str, str] | None) -> None:
    change, milliseconds = batch.changes.get(table.name, Change()), now() // 1000
    is_new = change.data_change
    actions: list[AddAction | RemoveAction] = [
        AddAction(file.path, file.size, _partition(file), milliseconds, is_new, f'{{"numRecords":{file.rows}}}')
        for file in change.add
    ]
    actions += [RemoveAction(file.path, is_new, milliseconds, file.size, _partition(file)) for file in change.remove]
    properties = CommitProperties(metadata, max_commit_retries=0, app_transactions=[Transaction(_APP, batch.number)])
    delta.create_write_transaction(actions, "append", delta_schema(table), PARTITION, commit_properties=properties)


def _partition(file: DataFile) -> dict[str, str | None]:
    return {PARTITION: file.day}
