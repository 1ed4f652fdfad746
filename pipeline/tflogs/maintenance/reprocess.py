"""Rebuilds the tables from raw text, with today's rules and redaction. What comes out the same is left alone."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from tflogs.load.consumer import InboxConsumer
from tflogs.load.workers import Workers
from tflogs.maintenance.pruned_rows import REDACTED_TABLES, updated_rows
from tflogs.maintenance.rebuild import Rebuild, SourceGroup, partition_sources
from tflogs.maintenance.renames import Renamed, find_renames, record_renames, renames_of_open_logs
from tflogs.maintenance.reports import REPORTED_COLUMNS, delete_reports_since
from tflogs.maintenance.text import Cleaning
from tflogs.redact.policy import Policy
from tflogs.store.catalog import Catalog
from tflogs.store.commits import beside_purges
from tflogs.store.delta import DeltaStore
from tflogs.store.horizon import events_from
from tflogs.store.inbox.inbox import Inbox
from tflogs.store.query import Period
from tflogs.store.rows import read_sources, write_rows
from tflogs.store.sources import StoredSource
from tflogs.store.transaction import ConflictError, Transaction
from tflogs.tables import CRASHES, ERRORS, SOURCES, Table

_ROWS_AT_ONCE = 10_000
_WITHOUT_KEYS = {"signature": None, "fingerprint": None}


@dataclass
class ReprocessSummary:
    # Logs that `changed`, came out the `same`, have no raw text as they are `pruned`, or are still `open`.
    # The `redacted` ones have lost some text. The `unchecked` ones may have to, but have neither text nor all events.
    counts: Counter[str] = field(default_factory=Counter)
    failures: list[tuple[str, str]] = field(default_factory=list)  # path and cause
    renamed: Renamed = field(default_factory=set)
    reports: set[str] = field(default_factory=set)  # deleted, since they may quote lost text

    def extend(self, other: "ReprocessSummary") -> None:
        self.counts += other.counts
        self.failures += other.failures
        self.renamed |= other.renamed
        self.reports |= other.reports


@dataclass
class StagedRebuild:
    """What one task has made of its sources."""

    events_from: str  # the first day with events, when it began
    transaction: Transaction = field(default_factory=Transaction)
    summary: ReprocessSummary = field(default_factory=ReprocessSummary)
    quoted_days: set[str] = field(default_factory=set)  # of logs that have lost text which a report may quote


class ReprocessTask(NamedTuple):
    group: SourceGroup
    cleaning: Cleaning

    @property
    def work(self) -> int:
        return self.group.size

    def stage(self, store: DeltaStore) -> StagedRebuild:
        return beside_purges(store, lambda: self._stage(store))

    def _stage(self, store: DeltaStore) -> StagedRebuild:
        clean = partial(self.cleaning.apply, store)
        with store.staging() as published, Rebuild.open(store, self.group, clean) as rebuild:
            staged = StagedRebuild(rebuild.events_from, Transaction(staged=published))
            _stage_rebuilt(rebuild, staged)
            _stage_pruned(rebuild, self.cleaning, staged)
        for source_id, source in staged.transaction.sources.items():
            stored = rebuild.stored[source_id]
            if (source.source, source.labels) != (stored.source, stored.labels):
                staged.quoted_days.update(stored.days)
        staged.summary.failures = [(one.source, f"its raw text is {cause}") for one, cause in rebuild.unreadable]
        return staged


def reprocess(
    store: DeltaStore,
    cleaning: Cleaning,
    period: Period,
    workers: Workers | None = None,
    progress: Callable[[float], object] = lambda _fraction: None,
) -> ReprocessSummary:
    """Reprocesses the logs that were received in the period. `progress` is told each further fraction that is done."""
    workers = workers or Workers(1, map)
    catalog = Catalog(store)  # it finishes the batch of a killed run, which the tasks would not see
    record_renames(store, renamed := renames_of_open_logs(catalog))
    failures = _close_unclean_logs(catalog, cleaning, period)
    summary = ReprocessSummary(Counter(open=len(catalog.open_sources())), failures, renamed)
    tasks = [ReprocessTask(group, cleaning) for group in partition_sources(store, period, workers.task_count)]
    total = sum(task.work for task in tasks) or 1
    results = workers.stage_all(tasks, store, lambda place: progress(tasks[place].work / total))
    for task, staged in zip(tasks, results, strict=True):
        while not _commit(catalog, staged):
            staged = task.stage(store)
        summary.extend(staged.summary)
    return summary


def _close_unclean_logs(catalog: Catalog, cleaning: Cleaning, period: Period) -> list[tuple[str, str]]:
    """Packs the chunks of the logs that may lose text, since only raw text is redacted again.

    It returns what it could not pack, each with the cause.
    """
    inbox = Inbox(catalog.store)
    consumer = InboxConsumer(catalog.store, inbox=inbox)
    consumer.drain_present(gap_seconds=-math.inf)
    is_unfinished = pc.field("state").isin(["open", "duplicate"])
    unfinished = read_sources(catalog.store, catalog.refresh().files(SOURCES), is_unfinished)
    chosen = (source for source in unfinished if cleaning.may_take_text(source) and period.includes(source.seen_at))
    consumer.close_logs([source.source_id for source in chosen if source.shipment])
    catalog.refresh()
    failures = [(f"log {id}", "its chunks cannot be loaded, so it is not redacted") for id in consumer.failed_logs]
    return failures or [(name, "it is damaged, so it is not redacted") for name in inbox.damaged_groups()]


def _stage_rebuilt(rebuild: Rebuild, staged: StagedRebuild) -> None:
    transaction, changed = staged.transaction, {place.source_id for place in rebuild.differences}
    transaction.files.update(rebuild.publish(changed))
    for source_id, source in rebuild.rebuilt.items():
        stored = rebuild.stored[source_id]
        if source_id in changed:
            transaction.clear(source_id)
            transaction.sources[source_id] = replace(source, generation=stored.generation + 1)
        elif (source := _with_rows_of(stored, source)) != stored:
            # OpenSearch may have events that the store has pruned. A new generation takes them out with the old text.
            transaction.sources[source_id] = replace(source, generation=stored.generation + (source.raw != stored.raw))
    redacted = {id for id, source in transaction.sources.items() if source.text_files != rebuild.stored[id].text_files}
    staged.summary.renamed = find_renames(rebuild.stored_rows(CRASHES, changed), rebuild.rebuilt_rows(CRASHES, changed))
    count = len(transaction.sources)
    staged.summary.counts.update(changed=count, same=len(rebuild.rebuilt) - count, redacted=len(redacted))
    for table in REPORTED_COLUMNS:
        old, new = (
            _quotes(table, rows(table, changed & redacted)) for rows in (rebuild.stored_rows, rebuild.rebuilt_rows)
        )
        staged.quoted_days.update(min(rebuild.stored[source_id].days) for source_id, _text in old - new)


def _with_rows_of(stored: StoredSource, source: StoredSource) -> StoredSource:
    """Returns a source with new text, and with the account of its stored rows, which stay."""
    source = replace(source, events=stored.events, days=stored.days)
    if not stored.shipment:
        return source
    return source.with_shipment(restart_point=stored.shipment.restart_point, next_start=stored.shipment.next_start)


def _quotes(table: Table, parts: Iterable[pa.Table]) -> set[tuple[str, str]]:
    """Returns each text of those rows that a report may quote, with its source."""
    return {
        pair
        for rows in parts
        for pair in zip(rows["source_id"].to_pylist(), rows[REPORTED_COLUMNS[table]].to_pylist(), strict=True)
    }


def _stage_pruned(rebuild: Rebuild, cleaning: Cleaning, staged: StagedRebuild) -> None:
    """Redacts the rows of the logs without raw text, and gives their crashes and errors today's keys."""
    sources = {source_id: rebuild.stored[source_id] for source_id in rebuild.pruned}
    policies = {id: cleaning.policy_for(source) for id, source in sources.items() if cleaning.may_take_text(source)}
    transaction, redacted = staged.transaction, set[str]()
    for table in REDACTED_TABLES:
        changed = set()
        for old, new in updated_rows(
            table, rebuild.stored_rows(table, sources if table in (CRASHES, ERRORS) else policies), policies
        ):
            if old != new:
                changed.add(source_id := old["source_id"])
                if table is CRASHES and old["signature"] != new["signature"]:
                    staged.summary.renamed.add((old["signature"], new["signature"]))
                if old | _WITHOUT_KEYS != new | _WITHOUT_KEYS:
                    redacted.add(source_id)
                if (column := REPORTED_COLUMNS.get(table)) and old[column] != new[column]:
                    staged.quoted_days.update(sources[source_id].days[:1])
        transaction.files[table.name] += write_rows(rebuild.store, table, _new_rows(rebuild, table, changed, policies))
        for source_id in changed:
            transaction.clear(source_id, [table])
            transaction.sources[source_id] = sources[source_id]
    for source_id, policy in policies.items():
        source = cleaning.with_clean_names(sources[source_id], policy)
        if source_id in redacted or source != sources[source_id]:
            transaction.sources[source_id] = replace(source, generation=source.generation + (source_id in redacted))
    unchecked = [id for id in policies.keys() - redacted if min(sources[id].days, default="") < rebuild.events_from]
    staged.summary.counts.update(pruned=len(sources), redacted=len(redacted), unchecked=len(unchecked))


def _new_rows(
    rebuild: Rebuild, table: Table, source_ids: Collection[str], policies: dict[str, Policy]
) -> Iterator[pa.Table]:
    pairs = updated_rows(table, rebuild.stored_rows(table, source_ids), policies)
    while rows := [new for _old, new in islice(pairs, _ROWS_AT_ONCE)]:
        yield table.from_rows(rows)


def _commit(catalog: Catalog, staged: StagedRebuild) -> bool:
    """Returns False if another writer has changed one of the sources, or pruned events that these would bring back."""
    if not staged.transaction.sources:
        return True
    store = catalog.store
    record_renames(store, staged.summary.renamed)
    # This comes first, since a run after a kill would find nothing changed.
    staged.summary.reports.update(delete_reports_since(store, min(staged.quoted_days, default=None)))
    try:
        staged.transaction.commit(catalog, lambda: events_from(store) == staged.events_from)
    except ConflictError:
        return False
    return True
