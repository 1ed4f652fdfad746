"""Deletes at once each file outside the tables that holds something erased.

It covers every erasure in the store, so it also finishes one that was killed. The files of live writers are outside
the tables too, so nothing goes for its age alone.
"""

from collections.abc import Collection
from contextlib import suppress

import pyarrow.compute as pc

from tflogs.maintenance.rows import delete_files, holds, is_among, read_sources
from tflogs.maintenance.sweep import spent_chunks, unused_data, unused_raw
from tflogs.store.commits import Head
from tflogs.store.delta import DataFile, DeltaStore
from tflogs.store.inbox.inbox import Inbox
from tflogs.store.sources import StoredSource
from tflogs.tables import ENRICHED, SOURCES, TABLES, Table


def purge(folder: DeltaStore) -> None:
    head = Head(folder)
    present = {table: head.files(table) for table in TABLES.values()}
    is_touched = (pc.field("state") == "erased") | (pc.list_value_length(pc.field("erased_runs")) > 0)
    touched = {source.source_id: source for source in read_sources(folder, present[SOURCES], is_touched)}
    unused = {
        table: [_data_file(entry.name) for entry in unused_data(folder, table, files) if "/." not in entry.name]
        for table, files in present.items()
    }
    inbox = Inbox(folder)
    inbox.refresh()
    inbox.tidy(touched, force=True)
    folder.delete_all(entry.name for entry in spent_chunks(folder, present[SOURCES]))
    for table in ENRICHED:
        _delete_erased_rows(folder, table, unused[table], touched.values())
    # In this order, a kill never leaves a file without the one that leads to it.
    outdated = _outdated_rows(folder, unused[SOURCES], touched)
    replaced = {name for rows in outdated.values() for row in rows for name in (row.raw, row.stderr)}
    folder.delete_all(entry.name for entry in unused_raw(folder, present[SOURCES]) if entry.name in replaced)
    delete_files(folder, SOURCES, outdated)


def _data_file(name: str) -> DataFile:
    return DataFile(name.partition("/")[2], size=0, rows=0)


def _delete_erased_rows(
    folder: DeltaStore, table: Table, files: list[DataFile], sources: Collection[StoredSource]
) -> None:
    """No writer can commit such a file: it builds on a row of `sources`, or on a file, that is replaced."""
    erased = is_among("source_id", (source.source_id for source in sources if not (source.has_rows or source.raw)))
    erased |= is_among("run_id", (run_id for source in sources for run_id in source.erased_runs))
    for file in files:
        with suppress(FileNotFoundError):
            if holds(folder, table, file, erased):
                delete_files(folder, table, [file])


def _outdated_rows(
    folder: DeltaStore, files: list[DataFile], touched: dict[str, StoredSource]
) -> dict[DataFile, list[StoredSource]]:
    """The files with earlier rows of those sources. Another row is that of a live writer."""
    outdated: dict[DataFile, list[StoredSource]] = {}
    ids = is_among("source_id", touched)
    for file in files:
        with suppress(FileNotFoundError):
            for row in read_sources(folder, [file], ids):
                if row.batch < touched[row.source_id].batch:
                    outdated.setdefault(file, []).append(row)
    return outdated
