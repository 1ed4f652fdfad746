"""Merges each day's small files, so that query time follows the data and not the number of commits."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import duckdb
import pyarrow as pa

from tflogs.errors import TflogsError
from tflogs.maintenance.revision import Changes, commit
from tflogs.maintenance.rows import delete_files, write_rows
from tflogs.store.commits import Change, Head
from tflogs.store.delta import DataFile, DeltaStore
from tflogs.tables import EVENTS, SOURCES, TABLES, Table

TARGET_BYTES = 64 << 20
# A file above this size is written again only once the others of its day have half its size together.
_CHEAP_BYTES = 4 << 20
# What a kill can cost.
_MOST_BYTES_IN_BATCH = 512 << 20
_SORT_MEMORY = "400MB"
_ROWS_AT_ONCE = 2048


class _Merge(NamedTuple):
    table: Table
    parts: list[DataFile]
    merged: list[DataFile]


def compact(folder: DeltaStore) -> Counter[str]:
    """Return how many files were `merged`, and how many were `written` in their place."""
    counts: Counter[str] = Counter()
    head = Head(folder)
    waiting: list[_Merge] = []
    failure = None
    for table in TABLES.values():
        for parts in _groups(head.files(table)):
            try:
                waiting.append(_Merge(table, parts, write_rows(folder, table, _sorted(folder, table, parts))))
            except (FileNotFoundError, duckdb.Error) as error:
                if set(parts) <= set(Head(folder).files(table)):  # else an erasure has just deleted one
                    failure = f"{folder.location}/{table.name}: cannot merge the files of {parts[0].day}: {error}"
            if sum(file.size for merge in waiting for file in merge.merged) >= _MOST_BYTES_IN_BATCH:
                counts += _commit(folder, waiting)
                waiting = []
    counts += _commit(folder, waiting)
    if counts["merged"]:
        for table in TABLES.values():  # else each reader would first hear of every old file, and then of its removal
            folder.delta(table.name).create_checkpoint()
    if failure:
        raise TflogsError(f"{failure}; run `tflogs verify`")
    return counts


def _groups(files: list[DataFile]) -> Iterator[list[DataFile]]:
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


def _sorted(folder: DeltaStore, table: Table, files: list[DataFile]) -> Iterator[pa.Table]:
    """The sort spills to disk. With each source's rows together, statistics on `run_id` rule out most row groups."""
    with TemporaryDirectory(prefix="tflogs-") as scratch:
        paths = [Path(scratch, f"{index:09}") for index in range(len(files))]
        for file, path in zip(files, paths, strict=True):  # DuckDB reads S3 only with an extension to download
            path.write_bytes(folder.read(f"{table.name}/{file.path}"))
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


def _commit(folder: DeltaStore, merges: list[_Merge]) -> Counter[str]:
    changes = commit(folder, partial(_plan, merges))
    for table, _parts, merged in merges:
        delete_files(folder, table, set(merged).difference(changes.get(table.name, Change()).add))
    return Counter(
        merged=sum(len(change.remove) for change in changes.values()),
        written=sum(len(change.add) for change in changes.values()),
    )


def _plan(merges: list[_Merge], head: Head) -> Changes:
    """A merge is void if another writer has replaced one of its parts."""
    present = {name: set(head.files(TABLES[name])) for name in {merge.table.name for merge in merges}}
    changes = {name: Change(data_change=False) for name in present}
    for table, parts, merged in merges:
        if present[table.name].issuperset(parts):
            changes[table.name].remove += parts
            changes[table.name].add += merged
    return changes
