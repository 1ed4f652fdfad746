"""Deletes at once the files outside the tables that hold text which must go, without waiting for a sweep.

The files of live writers are outside the tables too, so nothing goes for its age alone. Each purge covers the whole
store, so it also finishes one that was killed.
"""

import time
from collections.abc import Collection
from contextlib import suppress
from datetime import timedelta

import pyarrow.compute as pc

from tflogs.maintenance.sweep import DeltaLog, spent_chunks, text_names, unused_data, unused_raw
from tflogs.store.commits import Head, logged_changes
from tflogs.store.delta import DataFile, DeltaStore
from tflogs.store.heartbeats import is_served
from tflogs.store.inbox.inbox import Inbox
from tflogs.store.rows import delete_files, holds, is_among, read_sources
from tflogs.store.sources import StoredSource
from tflogs.tables import ENRICHED, SOURCES, TABLES, Table

# In place of the grace period, for the queries and commits that are under way.
MAX_SECONDS_BEFORE_PURGE = 5


def purge_replaced(store: DeltaStore, grace: timedelta) -> None:
    """Deletes every file that a commit has replaced, with the raw text that only such files name."""
    replaced = {
        f"{name}/{file.path}"
        for changes in logged_changes(store).values()
        for name, one in changes.items()
        for file in one.remove
    }
    # A sweep trims the log at the grace period, and no writer may take longer to commit a file.
    trimmed_at = DeltaLog(store, SOURCES.name, time.time()).trimmed_at
    if replaced and is_served(store):
        time.sleep(min(grace.total_seconds(), MAX_SECONDS_BEFORE_PURGE))
    head = Head(store)
    present = head.files(SOURCES)
    dead = {
        table: [
            _data_file(entry.name)
            for entry in unused_data(store, table, head.files(table))
            if entry.name in replaced or entry.modified_at < trimmed_at
        ]
        for table in TABLES.values()
    }
    store.delete_all(entry.name for entry in spent_chunks(store, present))
    texts = set(text_names(store, (), dead[SOURCES]).to_pylist())
    store.delete_all(
        one.name for one in unused_raw(store, present) if one.name in texts or one.modified_at < trimmed_at
    )
    for table, files in dead.items():
        delete_files(store, table, files)


def purge_erased(store: DeltaStore) -> None:
    """Deletes each file that holds something erased."""
    head = Head(store)
    present = {table: head.files(table) for table in TABLES.values()}
    is_touched = (pc.field("state") == "erased") | (pc.list_value_length(pc.field("erased_runs")) > 0)
    touched = {source.source_id: source for source in read_sources(store, present[SOURCES], is_touched)}
    unused = {table: _unused_files(store, table, files) for table, files in present.items()}
    inbox = Inbox(store)
    inbox.refresh()
    inbox.tidy(touched, force=True)
    store.delete_all(entry.name for entry in spent_chunks(store, present[SOURCES]))
    for table in ENRICHED:
        _delete_erased_rows(store, table, unused[table], touched.values())
    # In this order, a kill never leaves a file without the one that leads to it.
    outdated = _outdated_rows(store, unused[SOURCES], touched)
    replaced = {name for rows in outdated.values() for row in rows for name in (row.raw, row.stderr)}
    store.delete_all(entry.name for entry in unused_raw(store, present[SOURCES]) if entry.name in replaced)
    delete_files(store, SOURCES, outdated)


def count_uncommitted_texts(store: DeltaStore) -> int:
    """Counts the raw text that no purge can take: a writer may be about to commit it, or was killed before it could."""
    present = Head(store).files(SOURCES)
    return sum(1 for _entry in unused_raw(store, present, _unused_files(store, SOURCES, present)))


def _unused_files(store: DeltaStore, table: Table, present: list[DataFile]) -> list[DataFile]:
    """Returns the finished files that are outside a table."""
    return [_data_file(entry.name) for entry in unused_data(store, table, present) if "/." not in entry.name]


def _data_file(name: str) -> DataFile:
    return DataFile(name.partition("/")[2], size=0, rows=0)


def _delete_erased_rows(
    store: DeltaStore, table: Table, files: list[DataFile], sources: Collection[StoredSource]
) -> None:
    """Deletes those of the files that hold an erased row. No writer can commit one: what it builds on is replaced."""
    erased = is_among("source_id", (source.source_id for source in sources if not (source.has_rows or source.raw)))
    erased |= is_among("run_id", (run_id for source in sources for run_id in source.erased_runs))
    for file in files:
        with suppress(FileNotFoundError):
            if holds(store, table, file, erased):
                delete_files(store, table, [file])


def _outdated_rows(
    store: DeltaStore, files: list[DataFile], touched: dict[str, StoredSource]
) -> dict[DataFile, list[StoredSource]]:
    """Returns the files with earlier rows of those sources. Another row is that of a live writer."""
    outdated: dict[DataFile, list[StoredSource]] = {}
    ids = is_among("source_id", touched)
    for file in files:
        with suppress(FileNotFoundError):
            for row in read_sources(store, [file], ids):
                if row.batch < touched[row.source_id].batch:
                    outdated.setdefault(file, []).append(row)
    return outdated
