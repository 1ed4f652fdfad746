"""Compares the tables with their files, the raw text and OpenSearch, and names the command that mends a difference."""

from collections import Counter
from collections.abc import Callable, Iterator
from datetime import date
from itertools import groupby
from typing import NamedTuple

import msgspec
import pyarrow as pa

from tflogs.maintenance.rebuild import Rebuild, shares
from tflogs.maintenance.retention import events_from
from tflogs.maintenance.revision import Revision, commit, unless_changed
from tflogs.search.settings import Cluster
from tflogs.store.commits import Change, Snapshot, batch_number
from tflogs.store.delta import DataFile, DeltaStore
from tflogs.store.query import Period
from tflogs.tables import ENRICHED, RUNS, SOURCES, TABLES, Table

_RESTORE = "restore a backup"
_REPROCESS = "tflogs reprocess"
_DROP = "copy it from a backup, or: tflogs reprocess --drop-damaged"


class Finding(NamedTuple):
    subject: str
    problem: str
    mend: str


def verify(
    folder: DeltaStore,
    period: Period,
    cluster: Cluster | None,
    progress: Callable[[float], object] = lambda _share: None,
) -> tuple[Counter[str], list[Finding]]:
    """Changes no store. Also returns how many logs were `compared`, were `pruned`, or are `waiting` for the indexer."""
    counts: Counter[str] = Counter()
    findings = list(_torn_tables(folder)) or [
        Finding(f"{table.name}/{file.path}", problem, "copy it from a backup" if table is SOURCES else _DROP)
        for table, file, problem in _damaged_files(folder)
    ]
    if findings:  # rows cannot be compared while some cannot be read
        return counts, findings
    all_shares = shares(folder, period)
    total = sum(share.size for share in all_shares) or 1
    for share in all_shares:
        with Rebuild.open(folder, share) as rebuild:
            findings += _differences(rebuild)
        counts["compared"] += sum(source.has_rows for source in rebuild.rebuilt.values())
        counts["pruned"] += len(rebuild.pruned)
        progress(share.size / total)
    if cluster:
        from tflogs.search.audit import compare

        first_day = events_from(folder)
        differences, counts["waiting"] = compare(
            folder, cluster, events_since=date.fromisoformat(first_day) if first_day else None
        )
        findings += (Finding("OpenSearch", problem, remedy) for _table, problem, remedy in differences)
    return counts, findings


def drop_damaged(folder: DeltaStore, period: Period) -> int:
    """Take out what cannot be read: files from the tables, and raw text as if pruned. Return how many files that is."""
    damaged = [(table, file) for table, file, _problem in _damaged_files(folder) if table is not SOURCES]
    commit(
        folder,
        lambda head: {
            table.name: Change(remove=[file for file in head.files(table) if (table, file) in damaged])
            for table in ENRICHED
        },
    )
    count = len(damaged)
    for share in shares(folder, period):
        with Rebuild.open(folder, share) as rebuild:
            lost = [msgspec.structs.replace(source, raw=None, stderr=None) for source, _cause in rebuild.unreadable]
        if lost:
            Revision(folder, lost, unless_changed(lost)).commit()
            count += len(lost)
    return count


def _torn_tables(folder: DeltaStore) -> Iterator[Finding]:
    """Numbers only rise, so reading `sources` before and after the others allows for live writers."""
    earliest = batch_number(folder.delta(SOURCES.name))
    numbers = {table.name: batch_number(folder.delta(table.name)) for table in ENRICHED}
    latest = batch_number(folder.delta(SOURCES.name))
    for name, number in numbers.items():
        if number > latest or (name == RUNS.name and number < earliest - 1):
            problem = f"is at batch {number} and sources at {latest}, as in a copy made during writes"
            yield Finding(name, problem, _RESTORE)


def _damaged_files(folder: DeltaStore) -> Iterator[tuple[Table, DataFile, str]]:
    for table in TABLES.values():
        damaged = {file: problem for file in Snapshot(folder).files(table) if (problem := _damage(folder, table, file))}
        for file in Snapshot(folder).files(table) if damaged else ():  # an erasure may have taken one out meanwhile
            if file in damaged:
                yield table, file, damaged[file]


def _damage(folder: DeltaStore, table: Table, file: DataFile) -> str | None:
    try:
        with folder.parquet(table, file) as parquet:
            rows = sum(len(parquet.read_row_group(index)) for index in range(parquet.num_row_groups))
    except FileNotFoundError:
        return "is missing"
    except (pa.ArrowInvalid, OSError) as error:
        # pyarrow reports a bad page and a failed request alike, and only the first leaves the bytes readable.
        folder.read(f"{table.name}/{file.path}")
        return f"is damaged ({error})"
    return None if rows == file.rows else f"has {rows} rows, not {file.rows}"


def _differences(rebuild: Rebuild) -> Iterator[Finding]:
    for source, cause in rebuild.unreadable:
        names = " or ".join(filter(None, (source.raw, source.stderr)))
        yield Finding(names, f"is {cause}; it is the raw text of {source.source}", _DROP)
    for source_id, of_source in groupby(rebuild.differences, lambda place: place.source_id):
        problems = []
        for table, places in groupby(of_source, lambda place: place.table):
            surplus = sum(old.rows - new.rows for old, new in map(rebuild.differences.__getitem__, places))
            problems.append(f"{table} ({surplus:+} rows)" if surplus else f"{table} (other values)")
        subject = f"{rebuild.stored[source_id].source} ({source_id})"
        yield Finding(subject, f"differs from its raw text in {', '.join(problems)}", _REPROCESS)
