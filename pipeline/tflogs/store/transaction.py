"""The one way to change stored logs: new rows of `sources`, files to add, and rows to take out.

Parquet files never change, so taking rows out means copying a file without them. Such a copy is good for as long as the
file is in its table. A lost race for the commit therefore costs only the files that are new since, which lets a large
change get its turn beside a server that commits every few seconds.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from itertools import chain

import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from tflogs.store.catalog import Catalog
from tflogs.store.commits import Change, Changes, Head, commit_planned
from tflogs.store.delta import DataFile, DeltaStore
from tflogs.store.rows import holds, is_among, read_rows, write_rows
from tflogs.store.sources import StoredSource
from tflogs.tables import ENRICHED, SOURCES, Table

# A commit has a fixed cost, and a kill loses the work of one. Bulk work is cut at these sizes.
MAX_LOGS_IN_COMMIT, MAX_BYTES_IN_COMMIT = 2000, 2 << 30


class ConflictError(Exception):
    """Another writer has changed what a transaction builds on. Its work must be done again."""


@dataclass
class _Removal:
    """The rows to take out of one table."""

    source_ids: set[str] = field(default_factory=set)
    run_ids: set[str] = field(default_factory=set)
    days: set[str] = field(default_factory=set)  # of the runs; a source's row in `sources` names its own
    files: set[DataFile] = field(default_factory=set)  # these go whole, and are not read

    def update(self, other: "_Removal") -> None:
        self.source_ids |= other.source_ids
        self.run_ids |= other.run_ids
        self.days |= other.days
        self.files |= other.files

    def condition(self, more_source_ids: Iterable[str] = ()) -> pc.Expression:
        return is_among("source_id", [*self.source_ids, *more_source_ids]) | is_among("run_id", self.run_ids)


@dataclass
class Transaction:
    """Changes that go into the store with one commit. A worker on another machine may have prepared them.

    A source that was open loses its provisional rows, unless `keep_provisional` is called.
    """

    # By table. They are in the store already, and belong to no table until the commit.
    files: defaultdict[str, list[DataFile]] = field(default_factory=lambda: defaultdict(list))
    # The new state of each source. Until the commit, its `batch` is that of the row that it replaces, or 0.
    sources: dict[str, StoredSource] = field(default_factory=dict)
    # Further files that were published for it alone, such as new raw text, by their names in the store.
    staged: set[str] = field(default_factory=set)
    _removals: defaultdict[str, _Removal] = field(default_factory=lambda: defaultdict(_Removal))
    _kept_provisional: defaultdict[str, set[str]] = field(default_factory=lambda: defaultdict(set))

    @classmethod
    def of(cls, sources: Iterable[StoredSource]) -> "Transaction":
        """Returns a transaction that sets those sources."""
        return cls(sources={source.source_id: source for source in sources})

    def clear(self, source_id: str, tables: Iterable[Table] = ENRICHED) -> None:
        """Takes out the stored rows of a source, which must be among `sources`."""
        for table in tables:
            self._removals[table.name].source_ids.add(source_id)

    def clear_runs(self, run_ids: Collection[str], days: Collection[str]) -> None:
        """Takes out the stored rows of those runs, all of which lie on those days."""
        for table in ENRICHED:
            self._removals[table.name].update(_Removal(set(), set(run_ids), set(days)))

    def drop_file(self, table: Table, file: DataFile) -> None:
        """Takes out a file with all its rows, without reading it."""
        self._removals[table.name].files.add(file)

    def keep_provisional(self, source_id: str, table_names: Iterable[str]) -> None:
        """Leaves an open source's provisional rows in those tables, so that the tables need no commit."""
        for name in table_names:
            self._kept_provisional[name].add(source_id)

    def extend(self, other: "Transaction") -> None:
        self.sources |= other.sources
        self.staged |= other.staged
        for name, files in other.files.items():
            self.files[name] += files
        for name, removal in other._removals.items():
            self._removals[name].update(removal)
        for name, source_ids in other._kept_provisional.items():
            self._kept_provisional[name] |= source_ids

    def abandon(self, store: DeltaStore) -> None:
        """Deletes the files that it would have added."""
        of_tables = (f"{name}/{file.path}" for name, files in self.files.items() for file in files)
        store.delete_all({*of_tables, *self.staged})
        self.files.clear()
        self.staged.clear()

    def commit(
        self,
        catalog: Catalog,
        still_holds: Callable[[], bool] = lambda: True,
        rebase: Callable[[StoredSource], StoredSource | None] = lambda _stored: None,
    ) -> None:
        """Commits all changes. If it cannot, it abandons them and raises ConflictError.

        `still_holds` is asked before each try, with `catalog` at the state that the try builds on.
        `rebase` is given a source that another writer has changed, and may return its new state all the same.
        """
        planner = _Planner(self, catalog, still_holds, rebase)
        try:
            changes = commit_planned(planner.next_head, planner.plan)
        except ConflictError:
            planner.delete_unused({})
            self.abandon(catalog.store)
            raise
        planner.delete_unused(changes)
        self.sources = planner.sources
        catalog.forget_added()


class _Planner:
    """Works out what a transaction changes in each table, for each state of the store that it is tried on."""

    def __init__(
        self,
        transaction: Transaction,
        catalog: Catalog,
        still_holds: Callable[[], bool],
        rebase: Callable[[StoredSource], StoredSource | None],
    ) -> None:
        self._transaction, self._catalog, self._store = transaction, catalog, catalog.store
        self._still_holds, self._rebase = still_holds, rebase
        self.sources: dict[str, StoredSource] = {}  # as the latest try would commit them
        # For each final file that was looked at, its copies without the outdated rows; None if it has no such row.
        self._copies: dict[tuple[str, DataFile], list[DataFile] | None] = {}
        self._written: set[str] = set()

    def next_head(self) -> Head:
        return self._catalog.refresh()

    def plan(self, head: Head) -> Changes:
        if not self._still_holds():
            raise ConflictError
        by_file = self._catalog.by_file(set(self._transaction.sources))
        stored = {source.source_id: source for source in chain.from_iterable(by_file.values())}
        self.sources = {
            source_id: replace(self._built_on(source, stored.get(source_id)), batch=head.number + 1)
            for source_id, source in self._transaction.sources.items()
        }
        self._store.check_unswept(_new_text(self.sources.values(), stored))
        changes = {table.name: self._change_of(table, head, stored.values()) for table in ENRICHED}
        return {SOURCES.name: self._change_of_sources(list(by_file)), **changes}

    def delete_unused(self, committed: Changes) -> None:
        """Deletes the files that were written for tries that failed."""
        used = {f"{name}/{file.path}" for name, change in committed.items() for file in change.add}
        self._store.delete_all(self._written - used)

    def _built_on(self, source: StoredSource, stored: StoredSource | None) -> StoredSource:
        if source.batch == (stored.batch if stored else 0):
            return source
        if stored and (rebased := self._rebase(stored)):
            return rebased
        raise ConflictError

    def _change_of_sources(self, holding: list[DataFile]) -> Change:
        """Replaces the files that hold the old rows. Open sources are in live files, and the others in final ones."""
        outdated = is_among("source_id", self.sources)
        change = self._without(SOURCES, [file for file in holding if not file.is_live], outdated)
        change.remove += (live := [file for file in holding if file.is_live])
        still_open = [source.as_row() for source in self.sources.values() if source.state == "open"]
        ended = [source.as_row() for source in self.sources.values() if source.state != "open"]
        others = read_rows(self._store, SOURCES, live, ~outdated)
        change.add += self._write(SOURCES, [*others, SOURCES.from_rows(still_open)], live=True)
        change.add += self._write(SOURCES, [SOURCES.from_rows(ended)], live=False)
        return change

    def _change_of(self, table: Table, head: Head, stored: Collection[StoredSource]) -> Change:
        removal, kept = self._transaction._removals[table.name], self._transaction._kept_provisional[table.name]
        was_open = [source for source in stored if source.state == "open" and source.source_id not in kept]
        days = removal.days.union(*(source.days for source in stored if source.source_id in removal.source_ids))
        live_days = days.union(*(source.days for source in was_open))
        present = head.files(table) if live_days or removal.files else []
        files = [one for one in present if one not in removal.files]
        change = self._without(
            table, [one for one in files if not one.is_live and one.day in days], removal.condition()
        )
        # Live files are small, and their other rows are gathered in one, so that they stay few.
        outdated = removal.condition(source.source_id for source in was_open)
        live = [
            one for one in files if one.is_live and one.day in live_days and holds(self._store, table, one, outdated)
        ]
        change.remove += [*live, *removal.files.intersection(present)]
        change.add += self._write(table, read_rows(self._store, table, live, ~outdated), live=True) if live else []
        change.add += self._transaction.files.get(table.name, [])
        return change

    def _without(self, table: Table, files: list[DataFile], outdated: pc.Expression) -> Change:
        """Replaces each of those final files that holds outdated rows by a copy without them."""
        change = Change()
        for file in files:
            if (table.name, file) not in self._copies:
                others = read_rows(self._store, table, [file], ~outdated)
                is_touched = holds(self._store, table, file, outdated)
                self._copies[table.name, file] = self._write(table, others, live=False) if is_touched else None
            if (copies := self._copies[table.name, file]) is not None:
                change.add += copies
                change.remove.append(file)
        return change

    def _write(self, table: Table, parts: Iterable[pa.Table], *, live: bool) -> list[DataFile]:
        files = write_rows(self._store, table, parts, live=live)
        self._written.update(f"{table.name}/{file.path}" for file in files)
        return files


def _new_text(sources: Collection[StoredSource], stored: dict[str, StoredSource]) -> list[str]:
    """Returns raw text that a sweep could have taken: all that replaces other text, and the oldest of new logs."""
    of_new_logs = [source.raw for source in sources if source.raw and source.source_id not in stored]
    replacing = {name for source in sources if source.source_id in stored for name in source.text_files}
    return [*of_new_logs[:1], *replacing.difference(*(source.text_files for source in stored.values()))]
