"""Compares the tables with their files, the raw text and OpenSearch, and names the command that fixes a difference."""

from collections import Counter
from collections.abc import Callable, Iterator
from datetime import date
from itertools import groupby
from typing import NamedTuple

from tflogs.errors import DamagedFileError
from tflogs.maintenance.rebuild import Rebuild, partition_sources
from tflogs.maintenance.retention import events_from
from tflogs.maintenance.torn_tables import empty_last_commits, torn_tables
from tflogs.search.settings import Cluster
from tflogs.store.catalog import Catalog
from tflogs.store.commits import Change, Head, Snapshot, commit_planned
from tflogs.store.delta import DataFile, DeltaStore
from tflogs.store.query import Period
from tflogs.store.transaction import Transaction
from tflogs.tables import ENRICHED, RUNS, SOURCES, TABLES, Table

_RESTORE = "restore a backup"
_REPROCESS = "tflogs reprocess"
_COPY = "copy it from a backup"
_DROP = f"{_COPY}, or: tflogs reprocess --drop-damaged"


class Finding(NamedTuple):
    subject: str
    problem: str
    mend: str  # the command or step that fixes it


def verify(
    store: DeltaStore,
    period: Period,
    cluster: Cluster | None,
    progress: Callable[[float], object] = lambda _fraction: None,
) -> tuple[Counter[str], list[Finding]]:
    """Returns how many logs were `compared`, were `pruned` or are `waiting` for the indexer, and what differs."""
    counts: Counter[str] = Counter()
    findings = _faults_of_delta_logs(store) or [
        Finding(f"{table.name}/{file.path}", problem, _COPY if table is SOURCES else _DROP)
        for table, file, problem in _damaged_files(store)
    ]
    if findings:  # rows cannot be compared while some cannot be read
        return counts, findings
    groups = partition_sources(store, period)
    total = sum(group.size for group in groups) or 1
    for group in groups:
        with Rebuild.open(store, group) as rebuild:
            findings += _differences(rebuild)
        counts["compared"] += sum(source.has_rows for source in rebuild.rebuilt.values())
        counts["pruned"] += len(rebuild.pruned)
        progress(group.size / total)
    if cluster:
        from tflogs.search.audit import compare

        first_day = events_from(store)
        differences, counts["waiting"] = compare(
            store, cluster, events_since=date.fromisoformat(first_day) if first_day else None
        )
        findings += (Finding("OpenSearch", problem, remedy) for _table, problem, remedy in differences)
    return counts, findings


def drop_damaged(store: DeltaStore, period: Period) -> int:
    """Takes unreadable files out of the tables, treats unreadable raw text as pruned, and returns their number."""
    damaged = [(table, file) for table, file, _problem in _damaged_files(store) if table is not SOURCES]
    commit_planned(
        lambda: Head(store),
        lambda head: {
            table.name: Change(remove=[file for file in head.files(table) if (table, file) in damaged])
            for table in ENRICHED
        },
    )
    count = len(damaged)
    for group in partition_sources(store, period):
        with Rebuild.open(store, group) as rebuild:
            lost = [source.without_text() for source, _cause in rebuild.unreadable]
        if lost:
            Transaction.of(lost).commit(Catalog(store))
            count += len(lost)
    return count


def _faults_of_delta_logs(store: DeltaStore) -> list[Finding]:
    return [
        # Every batch reaches `runs` last, so the next writer makes that commit again.
        Finding(name, "is empty", f"{_COPY}, or: tflogs compact" if table is RUNS else _COPY)
        for table, name in empty_last_commits(store)
    ] or [
        Finding(name, f"{problem}, as when the tables are copied at different times", _RESTORE)
        for name, problem in torn_tables(store).items()
    ]


def _damaged_files(store: DeltaStore) -> Iterator[tuple[Table, DataFile, str]]:
    for table in TABLES.values():
        damaged = {file: problem for file in Snapshot(store).files(table) if (problem := _damage(store, table, file))}
        for file in Snapshot(store).files(table) if damaged else ():  # an erasure may have taken one out meanwhile
            if file in damaged:
                yield table, file, damaged[file]


def _damage(store: DeltaStore, table: Table, file: DataFile) -> str | None:
    try:
        with store.parquet(table, file) as parquet:
            rows = sum(len(parquet.read_row_group(index)) for index in range(parquet.num_row_groups))
    except FileNotFoundError:
        return "is missing"
    except (DamagedFileError, OSError) as error:
        # pyarrow reports a bad page and a failed request alike, and only the first leaves the bytes readable.
        store.read(f"{table.name}/{file.path}")
        return f"is damaged ({error.__cause__})"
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
