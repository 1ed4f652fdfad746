"""Deletes at once each file outside the tables that holds something erased.

It covers every erasure in the store, so it also finishes one that was killed. The files of live writers are outside
the tables too, so nothing goes for its age alone.
"""

import re
import time
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice

import pyarrow.compute as pc

from tflogs.store.commits import Head
from tflogs.store.folder import DataFile, Folder
from tflogs.store.raw import open_raw
from tflogs.store.sources import StoredSource
from tflogs.tables import ENRICHED, SOURCES, TABLES, Table
from tflogs.upkeep.rows import delete_files, holds, is_among, read_sources
from tflogs.upkeep.sweep import unused_data, unused_raw
from tflogs.upkeep.text import UNREADABLE

# A live writer renames its draft as soon as that is on the disk.
DRAFT_SECONDS = 10.0
_MASK = re.compile(rb"\[REDACTED\]|\[body omitted")
_LINES_AT_HAND = 20


def purge(folder: Folder) -> None:
    head = Head(folder)
    present = {table.name: head.files(table) for table in TABLES.values()}
    is_touched = (pc.field("state") == "erased") | (pc.list_value_length(pc.field("erased_runs")) > 0)
    touched = {source.source_id: source for source in read_sources(folder, present[SOURCES.name], is_touched)}
    unused = {table: list(unused_data(folder, table, present[table.name])) for table in TABLES.values()}
    files = {
        table: [_data_file(one.name) for one in found if not _is_draft(one.name)] for table, found in unused.items()
    }
    loose_raw = {entry.name for entry in unused_raw(folder, present[SOURCES.name])}
    _delete_drafts(folder, [*loose_raw, *(entry.name for found in unused.values() for entry in found)])
    for source_id in {entry.name.split("/")[1] for entry in folder.list("chunks", recursive=True)} & touched.keys():
        if touched[source_id].state == "erased" or (not touched[source_id].raw and touched[source_id].state != "open"):
            folder.delete_folder(f"chunks/{source_id}")
    for table in ENRICHED:
        _delete_erased_rows(folder, table, files[table], touched.values())
    # In this order, a kill never leaves a file without the one that leads to it.
    outdated = _outdated_rows(folder, files[SOURCES], touched)
    replaced = {name for rows in outdated.values() for row in rows for name in (row.raw, row.stderr)} & loose_raw
    for name in (*_copies(folder, loose_raw - replaced, replaced), *replaced):
        folder.delete(name)
    delete_files(folder, SOURCES, outdated)


def _data_file(name: str) -> DataFile:
    return DataFile(name.partition("/")[2], size=0, rows=0)


def _is_draft(name: str) -> bool:
    return "/." in name


def _delete_drafts(folder: Folder, names: list[str]) -> None:
    """A draft may be cut short, so it cannot be searched."""
    deadline = time.monotonic() + DRAFT_SECONDS
    for name in filter(_is_draft, names):
        while time.monotonic() < deadline and folder.filesystem.get_file_info(folder.path(name)).is_file:
            time.sleep(0.1)
        folder.delete(name)


def _delete_erased_rows(folder: Folder, table: Table, files: list[DataFile], touched: Iterable[StoredSource]) -> None:
    """No writer can commit such a file: it builds on a row of `sources`, or on a file, that is replaced."""
    sources = list(touched)
    erased = is_among("source_id", (source.source_id for source in sources if not source.has_rows))
    erased |= is_among("run_id", (run_id for source in sources for run_id in source.erased_runs))
    for file in files:
        with suppress(FileNotFoundError):
            if holds(folder, table, file, erased):
                delete_files(folder, table, [file])


def _outdated_rows(
    folder: Folder, files: list[DataFile], touched: dict[str, StoredSource]
) -> dict[DataFile, list[StoredSource]]:
    """The files with earlier rows of those sources. A later row is that of a live writer."""
    outdated: dict[DataFile, list[StoredSource]] = {}
    ids = is_among("source_id", touched)
    for file in files:
        with suppress(FileNotFoundError):
            for row in read_sources(folder, [file], ids):
                if row != touched[row.source_id] and row.batch <= touched[row.source_id].batch:
                    outdated.setdefault(file, []).append(row)
    return outdated


def _copies(folder: Folder, candidates: set[str], originals: set[str]) -> list[str]:
    """What a killed writer published has no row anywhere, and is known only by its text."""
    if not (candidates and originals):
        return []
    heads = {name: _head(folder, name) for name in candidates | originals}
    return [
        name
        for name in candidates
        if any(_agree(heads[name], heads[other]) and _is_copy(folder, name, other) for other in originals)
    ]


def _head(folder: Folder, name: str) -> list[bytes]:
    with suppress(*UNREADABLE), open_raw(folder, name) as file:
        return list(islice(file, _LINES_AT_HAND))
    return []


def _is_copy(folder: Folder, name: str, other: str) -> bool:
    with suppress(*UNREADABLE), open_raw(folder, name) as file, open_raw(folder, other) as other_file:
        return _agree(file, other_file)
    return False


def _agree(lines: Iterable[bytes], others: Iterable[bytes]) -> bool:
    """Whether one text starts with the other, apart from masks, blanked lines and a last line that is cut."""
    agreed = False
    for line, other in zip(lines, others, strict=False):
        if line.isspace() or other.isspace():
            continue
        if line.startswith(other) or other.startswith(line):
            agreed = True
        elif not _MASK.search(line + other):
            return False
    return agreed
