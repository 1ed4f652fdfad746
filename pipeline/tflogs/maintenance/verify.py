"""Compares the tables with their files, the raw text and OpenSearch, and names the command that fixes a difference."""

from collections import Counter
from collections.abc import Callable, Iterator
from datetime import date
from functools import partial
from itertools import groupby
from typing import NamedTuple

import pyarrow.compute as pc

from tflogs.maintenance.damage import damaged_files, damaged_open_logs
from tflogs.maintenance.rebuild import Rebuild, SourceGroup, partition_sources
from tflogs.maintenance.torn_tables import empty_last_commits, torn_tables
from tflogs.search.settings import Cluster
from tflogs.store.commits import Snapshot, beside_purges
from tflogs.store.delta import DeltaStore
from tflogs.store.horizon import events_from
from tflogs.store.inbox.inbox import Inbox
from tflogs.store.query import Period
from tflogs.store.rows import read_sources
from tflogs.store.state import damaged_commits
from tflogs.tables import RUNS, SOURCES

_RESTORE = "restore a backup"
_REPROCESS = "tflogs reprocess"
_COPY = "copy it from a backup"
_DROP = f"{_COPY}, or: tflogs reprocess --drop-damaged"
_FORGET = f"{_COPY}, or delete its ledger's folder; docs/upkeep.md says what the store then forgets"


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
    """Returns how many logs were `compared`, are `pruned`, `open` or `waiting` for the indexer, and what differs."""
    counts: Counter[str] = Counter()
    findings = _faults_of_delta_logs(store) or [
        Finding(f"{table.name}/{file.path}", problem, _COPY if table is SOURCES else _DROP)
        for table, file, problem in damaged_files(store)
    ]
    findings += (Finding(name, "is damaged", _FORGET) for name in damaged_commits(store))
    if findings:  # rows cannot be compared while some cannot be read
        return counts, findings
    findings += _damaged_chunks(store)
    counts["open"] = sum(1 for _ in read_sources(store, Snapshot(store).files(SOURCES), pc.field("state") == "open"))
    groups = partition_sources(store, period)
    total = sum(group.size for group in groups) or 1
    for group in groups:
        counts_of_group, findings_of_group = beside_purges(store, partial(_compare_with_raw_text, store, group))
        counts.update(counts_of_group)
        findings += findings_of_group
        progress(group.size / total)
    if cluster:
        from tflogs.search.audit import compare

        first_day = events_from(store)
        differences, counts["waiting"] = compare(
            store, cluster, events_since=date.fromisoformat(first_day) if first_day else None
        )
        findings += (Finding("OpenSearch", problem, remedy) for _table, problem, remedy in differences)
    return counts, findings


def _compare_with_raw_text(store: DeltaStore, group: SourceGroup) -> tuple[Counter[str], list[Finding]]:
    with Rebuild.open(store, group) as rebuild:
        compared = sum(source.has_rows for source in rebuild.rebuilt.values())
        return Counter(compared=compared, pruned=len(rebuild.pruned)), list(_differences(rebuild))


def _faults_of_delta_logs(store: DeltaStore) -> list[Finding]:
    return [
        # Every batch reaches `runs` last, so the next writer makes that commit again.
        Finding(name, "is empty", f"{_COPY}, or: tflogs compact" if table is RUNS else _COPY)
        for table, name in empty_last_commits(store)
    ] or [
        Finding(name, f"{problem}, as when the tables are copied at different times", _RESTORE)
        for name, problem in torn_tables(store).items()
    ]


def _damaged_chunks(store: DeltaStore) -> Iterator[Finding]:
    inbox = Inbox(store)
    for source, loss in damaged_open_logs(store, inbox):
        yield Finding(f"{source.source} ({source.source_id})", f"is still arriving, and {loss}", _DROP)
    for name in inbox.damaged_groups():
        yield Finding(name, "is damaged; it holds chunks that a server has acknowledged", _DROP)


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
