"""Commits for upkeep, which must get a turn beside a server that commits every few seconds.

Files never change, so what is worked out for one holds for as long as it is in its table. A lost race costs only the
files that are new since, and the commit itself.
"""

from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

import msgspec
import pyarrow.compute as pc

from tflogs.maintenance.rows import delete_files, holds, is_among, read_rows, read_sources, write_rows
from tflogs.store.commits import Change, Head, OvertakenError
from tflogs.store.days import day_name, day_of
from tflogs.store.delta import DataFile, DeltaStore
from tflogs.store.sources import StoredSource
from tflogs.store.transaction import ConflictError
from tflogs.tables import SOURCES, TABLES, Table

Changes = dict[str, Change]


def commit(folder: DeltaStore, plan: Callable[[Head], Changes]) -> Changes:
    """Commit what `plan` makes of the latest state, and return it. It is asked again after a lost race."""
    while True:
        head = Head(folder)
        try:
            changes = {name: change for name, change in plan(head).items() if change.add or change.remove}
        except FileNotFoundError:  # an erasure deletes files without a grace period
            if head.is_current():
                raise
            continue
        folder.check_unswept(f"{name}/{file.path}" for name, change in changes.items() for file in change.add)
        with suppress(OvertakenError):
            if changes:
                head.commit(changes)
            return changes


def unless_changed(revised: Collection[StoredSource]) -> Callable[[StoredSource], StoredSource]:
    """For `Revision.revise`. Each of the new rows still has the `batch` of the row that it was made from."""
    by_id = {source.source_id: source for source in revised}

    def revise(stored: StoredSource) -> StoredSource:
        if by_id[stored.source_id].batch != stored.batch:
            raise ConflictError
        return by_id[stored.source_id]

    return revise


@dataclass
class Revision:
    """New rows in `sources` for stored sources, none of which is open afterwards, with changes to their other rows."""

    folder: DeltaStore
    sources: Collection[StoredSource]
    revise: Callable[[StoredSource], StoredSource]  # from the row at the time of the commit; may raise ConflictError
    # The rows to take out of each table, by `source_id` and `run_id`.
    unwanted: Mapping[Table, pc.Expression] = field(default_factory=dict)
    added: Mapping[str, list[DataFile]] = field(default_factory=dict)
    check: Callable[[Changes], None] = lambda _changes: None  # may raise ConflictError
    # For each file that was looked at, its copies without the outdated rows; None if it has no such row.
    _copies: dict[tuple[str, DataFile], list[DataFile] | None] = field(default_factory=dict)
    _rows: dict[DataFile, list[StoredSource]] = field(default_factory=dict)
    _written: list[tuple[str, DataFile]] = field(default_factory=list)

    def commit(self) -> None:
        self._written += ((name, file) for name, files in self.added.items() for file in files)
        try:
            changes = commit(self.folder, self._plan)
        except ConflictError:
            self._delete_unused({})
            raise
        self._delete_unused(changes)

    def _plan(self, head: Head) -> Changes:
        ids = is_among("source_id", (source.source_id for source in self.sources))
        received = {day_name(day_of(source.seen_at)) for source in self.sources}
        changes = {SOURCES.name: self._without(head, SOURCES, received, ids)}
        for file in set(changes[SOURCES.name].remove) - self._rows.keys():
            self._rows[file] = list(read_sources(self.folder, [file], ids))
        stored = [source for file in changes[SOURCES.name].remove for source in self._rows[file]]
        if len(stored) != len(self.sources):
            raise ConflictError
        rows = [msgspec.structs.replace(self.revise(source), batch=head.number + 1).as_row() for source in stored]
        days = {day for source in stored for day in source.days}
        changes |= {table.name: self._without(head, table, days, ids) for table, ids in self.unwanted.items()}
        for name, files in self.added.items():
            changes.setdefault(name, Change()).add.extend(files)
        self.check(changes)
        new_text = {row[stream] for row in rows for stream in ("raw", "stderr")} - {None}
        self.folder.check_unswept(new_text.difference(*((source.raw, source.stderr) for source in stored)))
        files = write_rows(self.folder, SOURCES, [SOURCES.from_rows(rows)])
        self._written += ((SOURCES.name, file) for file in files)
        changes[SOURCES.name].add += files
        return changes

    def _without(self, head: Head, table: Table, days: set[str], unwanted: pc.Expression) -> Change:
        change = Change()
        for file in (file for file in head.files(table) if file.day in days):
            if (table.name, file) not in self._copies:
                self._copies[table.name, file] = self._copy(table, file, unwanted)
            if (copies := self._copies[table.name, file]) is not None:
                change.add += copies
                change.remove.append(file)
        return change

    def _copy(self, table: Table, file: DataFile, unwanted: pc.Expression) -> list[DataFile] | None:
        if not holds(self.folder, table, file, unwanted):
            return None
        copies = write_rows(self.folder, table, read_rows(self.folder, table, [file], ~unwanted), live=file.is_live)
        self._written += ((table.name, copy) for copy in copies)
        return copies

    def _delete_unused(self, committed: Changes) -> None:
        used = {(name, file) for name, change in committed.items() for file in change.add}
        for name, file in set(self._written) - used:
            delete_files(self.folder, TABLES[name], [file])
