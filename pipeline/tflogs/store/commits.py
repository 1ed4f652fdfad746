"""Changes all tables as one.

Delta commits are atomic per table. So a batch is first committed to `sources`, with a list of its changes to the
other tables, and that commit decides: only one writer can make batch n. The changes then go to each table in turn,
fenced by the batch's number. Whoever comes next finishes a batch whose writer died, and readers do not see a batch
until it has reached the last table.

A table that a batch does not change gets no commit. So that a table which lags by right can be told from one that was
copied too early, `runs` also keeps the number of the last batch that changed each other table.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

import msgspec
from deltalake import DeltaTable, Transaction
from deltalake.exceptions import CommitFailedError
from deltalake.transaction import AddAction, RemoveAction

from tflogs.errors import TflogsError
from tflogs.store.delta import PARTITION, SEE_VERIFY, DataFile, DeltaStore, SweptError, data_files, now, reading
from tflogs.tables import ENRICHED, RUNS, SOURCES, Table

T = TypeVar("T")

_APP = "tflogs"
_MAX_PURGES_MET = 2


class Change(msgspec.Struct):
    """What a batch does to one table."""

    add: list[DataFile] = []
    remove: list[DataFile] = []
    data_change: bool = True  # false if the same rows only move to other files


Changes = dict[str, Change]  # by the table's name


class _Batch(msgspec.Struct):
    number: int
    changes: Changes


class OvertakenError(Exception):
    """Another writer committed first. Nothing of this batch is in any table."""


class Head:
    """The store with every committed batch in place: the state on which the next batch builds."""

    def __init__(self, store: DeltaStore) -> None:
        self.store = store
        self.number, applied = _latest_number(store, SOURCES), _latest_number(store, RUNS)
        is_torn = applied < self.number - 1 or (applied > self.number and self.is_current())
        if is_torn or (store.is_unchecked and tables_at_wrong_batch(store)):
            raise TflogsError(f"{store.location}: its tables were copied at different times; restore a whole backup")
        store.is_unchecked = False
        if applied < self.number:
            # If this is a later batch, its writer has finished ours, and a commit from this head will be overtaken.
            with store.latest(SOURCES.name) as sources, reading(sources):
                batch = msgspec.json.decode(next(iter(sources.history(1)))[_APP], type=_Batch)
            _apply(store, batch)

    def files(self, table: Table) -> list[DataFile]:
        """Returns a table's files. Those of `sources` are of exactly this batch; the others may be of a later one."""
        with self.store.latest(table.name) as delta:
            if table is not SOURCES or batch_number(delta) == self.number:
                return data_files(delta)
        return _files_after(self.number, self.store.delta(table.name))

    def is_current(self) -> bool:
        return _latest_number(self.store, SOURCES) == self.number

    def commit(self, changes: Changes) -> None:
        """Makes the next batch, or raises OvertakenError."""
        batch = _Batch(self.number + 1, changes)
        try:
            with self.store.latest(SOURCES.name) as sources:
                if batch_number(sources) != self.number:
                    raise OvertakenError
                _commit(self.store, sources, SOURCES, batch, {_APP: msgspec.json.encode(batch).decode()})
        except CommitFailedError:
            if self.is_current():
                raise
            raise OvertakenError from None
        _apply(self.store, batch)


class Snapshot:
    """The tables as they were after one whole batch. It only reads."""

    def __init__(self, store: DeltaStore) -> None:
        self.store = store
        self._runs = store.delta(RUNS.name)
        self.number = batch_number(self._runs)
        self._listed: dict[str, tuple[list[DataFile], bool]] = {}

    def files(self, table: Table) -> list[DataFile]:
        return self.files_and_evenness(table)[0]

    def files_and_evenness(self, table: Table) -> tuple[list[DataFile], bool]:
        """Returns a table's files, and whether each has exactly the columns that are declared now."""
        if table.name not in self._listed:
            delta = self._runs if table is RUNS else self.store.delta(table.name)
            if table is not RUNS and batch_number(delta) < _last_change(self._runs, table):
                raise TflogsError(f"{self.store.location}/{table.name} is behind the other tables; {SEE_VERIFY}")
            columns = [field.name for field in delta.schema().fields]
            self._listed[table.name] = _files_after(self.number, delta), columns == [*table.schema.names, PARTITION]
        return self._listed[table.name]


def commit_planned(latest: Callable[[], Head], plan: Callable[[Head], Changes]) -> Changes:
    """Commits what `plan` makes of the latest state, and returns it. After a lost race, both are asked again."""
    while True:
        head = latest()
        try:
            changes = {name: change for name, change in plan(head).items() if change.add or change.remove}
            head.store.check_unswept(f"{name}/{file.path}" for name, change in changes.items() for file in change.add)
        except (FileNotFoundError, SweptError):  # an erasure deletes files without a grace period
            if head.is_current():
                raise
            continue
        with suppress(OvertakenError):
            if changes:
                head.commit(changes)
            return changes


def beside_purges(store: DeltaStore, work: Callable[[], T]) -> T:
    """Does the work, and does it again if it misses a file that a batch may have replaced meanwhile."""
    for _try in range(_MAX_PURGES_MET):
        number = _latest_number(store, RUNS)
        try:
            return work()
        except FileNotFoundError:
            if _latest_number(store, RUNS) == number:
                raise
    return work()


def logged_changes(store: DeltaStore) -> dict[int, Changes]:
    """Returns the changes of each batch that the log of `sources` still has, by the batch's number."""
    with reading(sources := store.delta(SOURCES.name)):
        commits = [commit for commit in sources.history() if _APP in commit]
    batches = (msgspec.json.decode(commit[_APP], type=_Batch) for commit in commits)
    return {batch.number: batch.changes for batch in batches}


def tables_at_wrong_batch(store: DeltaStore) -> dict[str, str]:
    """Returns what is wrong with each table that is behind or ahead of the others, by the table's name.

    The bounds are read before and after the tables, to allow for live writers.
    """
    at_least = {RUNS.name: _latest_number(store, SOURCES) - 1}
    with store.latest(RUNS.name) as runs:
        at_least |= {table.name: _last_change(runs, table) for table in ENRICHED if table is not RUNS}
    numbers = {table.name: _latest_number(store, table) for table in ENRICHED}
    at_most = _latest_number(store, SOURCES)
    return {
        name: f"is at batch {number} and sources at {at_most}"
        for name, number in numbers.items()
        if not at_least[name] <= number <= at_most
    }


def batch_number(delta: DeltaTable) -> int:
    """Returns the number of the last batch that has reached the loaded version of a table."""
    with reading(delta):
        return delta.transaction_version(_APP) or 0


def _files_after(number: int, delta: DeltaTable) -> list[DataFile]:
    while batch_number(delta) > number:
        with reading(delta):
            delta.load_as_version(delta.version() - 1)
    return data_files(delta)


def _latest_number(store: DeltaStore, table: Table) -> int:
    with store.latest(table.name) as delta:
        return batch_number(delta)


def _apply(store: DeltaStore, batch: _Batch) -> None:
    """Commits a decided batch to each table that it changes, and to `runs`, which shows it to readers."""
    for table in ENRICHED:
        if table.name not in batch.changes and table is not RUNS:
            continue
        try:
            with store.latest(table.name) as delta:
                if batch_number(delta) < batch.number:
                    _commit(store, delta, table, batch, {})
        except CommitFailedError:
            if _latest_number(store, table) < batch.number:
                raise


def _commit(store: DeltaStore, delta: DeltaTable, table: Table, batch: _Batch, metadata: dict[str, str]) -> None:
    known = {field.name for field in delta.schema().fields}
    if added := [field for field in table.schema if field.name not in known]:
        store.add_columns(table.name, delta, added)
    change, milliseconds = batch.changes.get(table.name, Change()), now() // 1000
    is_new = change.data_change
    actions: list[AddAction | RemoveAction] = [
        AddAction(file.path, file.size, _partition(file), milliseconds, is_new, f'{{"numRecords":{file.rows}}}')
        for file in change.add
    ]
    actions += [RemoveAction(file.path, is_new, milliseconds, file.size, _partition(file)) for file in change.remove]
    others = batch.changes.keys() - {SOURCES.name, RUNS.name} if table is RUNS else ()
    numbered = [_APP, *map(_last_change_of, others)]
    store.commit(table.name, delta, actions, metadata, [Transaction(app_id, batch.number) for app_id in numbered])


def _last_change(runs: DeltaTable, table: Table) -> int:
    """Returns the number of the last batch that changed a table, as the loaded version of `runs` has it."""
    with reading(runs):
        return runs.transaction_version(_last_change_of(table.name)) or 0


def _last_change_of(table_name: str) -> str:
    """Returns the id under which `runs` keeps the number of the last batch that changed a table."""
    return f"{_APP}:{table_name}"


def _partition(file: DataFile) -> dict[str, str | None]:
    return {PARTITION: file.day}
