"""Merges each day's small files, so that query time follows the data and not the number of commits."""

import logging
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import groupby
from typing import NamedTuple

import duckdb
import pyarrow as pa

from tflogs.errors import TflogsError
from tflogs.store.commits import Change, Changes, Head, commit_planned
from tflogs.store.delta import DataFile, DeltaStore
from tflogs.store.index import SourceIndex
from tflogs.store.rows import delete_files, write_rows
from tflogs.store.scratch import scratch_folder
from tflogs.tables import EVENTS, SOURCES, TABLES, Table

TARGET_BYTES = 64 << 20
# A file above this size is written again only once the others of its day have half its size together.
_CHEAP_BYTES = 4 << 20
# What a kill can cost.
_MAX_BYTES_IN_BATCH = 512 << 20
_SORT_MEMORY = "400MB"
_ROWS_AT_ONCE = 2048

log = logging.getLogger(__name__)


class _Merge(NamedTuple):
    table: Table
    parts: list[DataFile]
    merged: list[DataFile]


def compact(store: DeltaStore) -> Counter[str]:
    """Merges small files, and returns how many files were `merged`, and how many were `written` in their place."""
    counts: Counter[str] = Counter()
    head = Head(store)
    waiting: list[_Merge] = []
    failure, lacks_room = None, False
    for table in TABLES.values():
        for parts in _groups(head.files(table)):
            if not store.can_spare(sum(file.size for file in parts)):  # the parts stay for the grace period
                lacks_room = True
                continue
            try:
                waiting.append(_Merge(table, parts, write_rows(store, table, _sorted(store, table, parts))))
            except (FileNotFoundError, duckdb.Error) as error:
                if set(parts) <= set(Head(store).files(table)):  # else an erasure has just deleted one
                    failure = f"{store.location}/{table.name}: cannot merge the files of {parts[0].day}: {error}"
            if sum(file.size for merge in waiting for file in merge.merged) >= _MAX_BYTES_IN_BATCH:
                counts += _commit(store, waiting)
                waiting = []
    counts += _commit(store, waiting)
    if counts["merged"]:
        for table in TABLES.values():  # else each reader would first hear of every old file, and then of its removal
            store.checkpoint(table.name)
    _index_sources(store)
    if lacks_room:
        log.warning("%s: some files are not merged, since its disk is too full", store.location)
    if failure:
        raise TflogsError(f"{failure}; run `tflogs verify`")
    return counts


def _index_sources(store: DeltaStore) -> None:
    """Indexes the merged files of `sources`, so that no writer has to."""
    with suppress(FileNotFoundError):  # an erasure has just deleted one
        SourceIndex(store).cover([file for file in Head(store).files(SOURCES) if not file.is_live], merge_all=True)


def _groups(files: list[DataFile]) -> Iterator[list[DataFile]]:
    """Yields the sets of files that are each worth merging into one."""
    small = sorted((file for file in files if not file.is_live and file.size < TARGET_BYTES / 2), key=_by_day_and_size)
    for _day, of_day in groupby(small, lambda file: file.day):
        groups: list[list[DataFile]] = []
        room = 0
        for file in of_day:
            if file.size > room:
                groups.append([])
                room = TARGET_BYTES
            groups[-1].append(file)
            room -= file.size
        for group in groups:
            while len(group) > 1 and group[-1].size > max(_CHEAP_BYTES, 2 * sum(file.size for file in group[:-1])):
                group.pop()
            if len(group) > 1:
                yield group


def _by_day_and_size(file: DataFile) -> tuple[str, int]:
    return file.day, file.size


def _sorted(store: DeltaStore, table: Table, files: list[DataFile]) -> Iterator[pa.Table]:
    """Yields the rows sorted by source, so that statistics on `run_id` rule out most row groups. It spills to disk."""
    with scratch_folder() as scratch:
        paths = [scratch / f"{index:09}" for index in range(len(files))]
        for file, path in zip(files, paths, strict=True):  # DuckDB reads S3 only with an extension to download
            path.write_bytes(store.read(f"{table.name}/{file.path}"))
        query = f"from read_parquet(?, hive_partitioning = false, union_by_name = true) order by {_order(table)}"
        settings = {"memory_limit": _SORT_MEMORY, "threads": "1", "temp_directory": f"{scratch}/spill"}
        with duckdb.connect(config={**settings, "autoinstall_known_extensions": False}) as connection:
            rows: pa.RecordBatchReader = connection.sql(query, params=[list(map(str, paths))]).to_arrow_reader(
                _ROWS_AT_ONCE
            )
            for batch in rows:
                yield table.from_stored(pa.table(batch))


def _order(table: Table) -> str:
    if table is SOURCES:
        return "seen_at"  # the catalog takes a file's last rows for the latest
    return "source_id, seq" if table is EVENTS else "source_id, length(run_id), run_id, filename, file_row_number"


def _commit(store: DeltaStore, merges: list[_Merge]) -> Counter[str]:
    changes = commit_planned(lambda: Head(store), partial(_plan, merges))
    for table, _parts, merged in merges:
        delete_files(store, table, set(merged).difference(changes.get(table.name, Change()).add))
    return Counter(
        merged=sum(len(change.remove) for change in changes.values()),
        written=sum(len(change.add) for change in changes.values()),
    )


def _plan(merges: list[_Merge], head: Head) -> Changes:
    """Returns the changes of the merges, but for those of which another writer has replaced a part."""
    present = {name: set(head.files(TABLES[name])) for name in {merge.table.name for merge in merges}}
    changes = {name: Change(data_change=False) for name in present}
    for table, parts, merged in merges:
        if present[table.name].issuperset(parts):
            changes[table.name].remove += parts
            changes[table.name].add += merged
    return changes
