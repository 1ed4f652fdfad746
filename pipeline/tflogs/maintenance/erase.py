"""Takes runs out of the store for good. The prefix hashes of their logs stay, so that they are not stored again."""

import math
import time
from collections import defaultdict
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import timedelta

import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from tflogs.errors import TflogsError
from tflogs.load.comparing import has_time
from tflogs.load.consumer import InboxConsumer
from tflogs.load.erased_runs import numbers_of_runs
from tflogs.load.gaps import successor_id
from tflogs.maintenance.duplicates import cleaned, duplicates_of, may_grow
from tflogs.maintenance.purge import MAX_SECONDS_BEFORE_PURGE, purge_erased, purge_replaced
from tflogs.maintenance.reports import delete_reports_since, reports_since
from tflogs.maintenance.text import without_erased_text
from tflogs.store.catalog import Catalog
from tflogs.store.commits import Head, Snapshot, beside_purges
from tflogs.store.delta import DeltaStore
from tflogs.store.raw import UNREADABLE, open_raw
from tflogs.store.rows import is_among, read_rows, read_sources
from tflogs.store.sources import StoredSource, as_sources, erased_name, run_number
from tflogs.store.transaction import ConflictError, Transaction
from tflogs.tables import ENRICHED, RUNS, SOURCES

_Reasons = dict[str, str | None]  # the runs of a source, each with the reason why it is not counted


@dataclass
class _Erasure:
    whole: list[StoredSource] = field(default_factory=list)  # they become `erased`
    partial: list[StoredSource] = field(default_factory=list)  # with the new ids among `erased_runs`
    run_ids: list[str] = field(default_factory=list)
    days: set[str] = field(default_factory=set)  # of all that was named, whether or not it is gone already
    has_wrapped: bool = False  # a log from `tflogs run` is among all that

    @property
    def first_day(self) -> str | None:
        return min(self.days, default=None)


def erase(
    store: DeltaStore,
    run_ids: Collection[str],
    repositories: Collection[str],
    grace: timedelta,
    *,
    dry_run: bool = False,
) -> tuple[list[str], list[str]]:
    """Returns the runs that go, with those whose text cannot be told from theirs, and the reports that go."""
    if dry_run:
        erasure = _choose(Snapshot(store), set(run_ids), repositories)
        return sorted(erasure.run_ids), reports_since(store, erasure.first_day)
    # What is acknowledged is stored, even behind a missing chunk, and may belong to what is erased.
    consumer, catalog = InboxConsumer(store), Catalog(store)
    consumer.drain_present(gap_seconds=-math.inf)
    erasure = beside_purges(store, lambda: _take_out(consumer, catalog, set(run_ids), repositories))
    time.sleep(min(grace.total_seconds(), MAX_SECONDS_BEFORE_PURGE))
    purge_erased(store)
    if erasure.has_wrapped:  # a file that gave the run up had it under an id that nothing records
        purge_replaced(store, grace)
    return sorted(erasure.run_ids), delete_reports_since(store, erasure.first_day)


def _take_out(consumer: InboxConsumer, catalog: Catalog, run_ids: set[str], repositories: Collection[str]) -> _Erasure:
    """Commits the erasure, and works it out anew if another writer has changed its logs."""
    while True:
        head = catalog.refresh()
        erasure = _choose(head, run_ids, repositories)
        duplicates = duplicates_of(head, [*erasure.whole, *erasure.partial])
        still_open = {source.source_id for source in erasure.partial if source.state == "open"}
        still_open |= {source.source_id for source in duplicates if may_grow(source) and source.has_unpacked_chunks}
        if still_open:
            consumer.close_logs(still_open)  # only raw text can lose some of its lines
            if head.is_current():
                where = catalog.store.location
                raise TflogsError(f"{where}: cannot close the log {min(still_open)}, so nothing is erased")
            continue
        _check_numbering(head, erasure.partial)
        with suppress(ConflictError):
            _commit(catalog, erasure, duplicates)
            return erasure


def _choose(state: Head | Snapshot, run_ids: set[str], repositories: Collection[str]) -> _Erasure:
    of_repositories = {source.source_id: source for name in repositories for source in _of_repository(state, name)}
    sources = _sources(state, map(_source_id, run_ids)) | of_repositories
    runs = _runs(state, sources.values())
    for run_id in sorted(run_ids):
        source = sources.get(_source_id(run_id))
        if source and (run_id in {*runs[source.source_id], *source.erased_runs} or source.state == "erased"):
            continue
        if not (source and _has_other_rows(state, source, run_id)):
            raise TflogsError(f"{state.store.location}: no run {run_id!r}")
        runs[source.source_id][run_id] = "lost_rows"
    erasure, whole_ids, seen = _Erasure(), set(of_repositories), set(sources)
    while sources:
        successors = set()
        for source in sources.values():
            reasons = runs[source.source_id]
            doomed = _add(erasure, source, reasons, run_ids, is_whole=source.source_id in whole_ids)
            # A run that a lost chunk has cut in two goes on in the log behind the gap.
            gap = source.shipment.continues_at if source.shipment else None
            if gap is not None and max(reasons, key=run_number, default=None) in doomed:
                successors.add(successor_id(source, gap))
        sources = _sources(state, successors - seen)
        seen |= sources.keys()
        runs = _runs(state, sources.values())
        run_ids = {source.run_id(1) for source in sources.values()}
        run_ids = {id for id in run_ids if runs[_source_id(id)].get(id) in ("no_run_start", "open")}
    return erasure


def _add(erasure: _Erasure, source: StoredSource, reasons: _Reasons, run_ids: set[str], *, is_whole: bool) -> set[str]:
    """Adds what goes of one source, and returns the ids of those runs."""
    erasure.days.update(source.days)
    erasure.has_wrapped |= source.is_wrapped
    if source.state == "erased":
        return set()
    doomed = run_ids & reasons.keys()
    if any(reasons[run_id] == "interleaved" for run_id in doomed):
        doomed |= {run_id for run_id, reason in reasons.items() if reason == "interleaved"}
    if is_whole or (doomed and source.has_process):  # the stderr of a process has no runs
        doomed = set(reasons)
        erasure.whole.append(source)
    elif doomed:
        source = source.with_erased_runs(map(run_number, doomed))
        erasure.partial.append(source.without_names() if doomed == reasons.keys() else source)
    erasure.run_ids += doomed
    return doomed


def _source_id(run_id: str) -> str:
    return run_id.rpartition("-")[0]


def _sources(state: Head | Snapshot, source_ids: Iterable[str]) -> dict[str, StoredSource]:
    ids = set(source_ids)
    found = read_sources(state.store, state.files(SOURCES) if ids else (), is_among("source_id", ids))
    return {source.source_id: source for source in found}


def _of_repository(state: Head | Snapshot, name: str) -> list[StoredSource]:
    names, found = pa.array([name, erased_name(name)]), []
    for rows in read_rows(state.store, SOURCES, state.files(SOURCES)):
        found += as_sources(rows.filter(pc.is_in(pc.map_lookup(rows["labels"], "repository", "first"), names)))
    if not found:
        raise TflogsError(f"{state.store.location}: no log of the repository {name!r}")
    return found


def _runs(state: Head | Snapshot, sources: Collection[StoredSource]) -> defaultdict[str, _Reasons]:
    """Returns the runs of each source."""
    days = {day for source in sources for day in source.days}
    files = (file for file in state.files(RUNS) if file.day in days)
    runs: defaultdict[str, _Reasons] = defaultdict(dict)
    for rows in read_rows(state.store, RUNS, files, is_among("source_id", (one.source_id for one in sources))):
        for run in rows.select(["source_id", "run_id", "uncounted_reason"]).to_pylist():
            runs[run["source_id"]][run["run_id"]] = run["uncounted_reason"]
    return runs


def _has_other_rows(state: Head | Snapshot, source: StoredSource, run_id: str) -> bool:
    """Tells whether any table has a run, whose row in `runs` may have been given up with a damaged file."""
    for table in ENRICHED:
        files = (file for file in state.files(table) if file.day in source.days)
        if any(map(len, read_rows(state.store, table, files, is_among("run_id", [run_id])))):
            return True
    return False


def _check_numbering(head: Head, sources: list[StoredSource]) -> None:
    """Refuses logs whose runs an earlier release has counted otherwise, since another run's text would go."""
    earlier = [source for source in sources if source.kept is None]
    runs = _runs(head, earlier)
    for source in earlier:
        stored = set(map(run_number, runs[source.source_id]))
        with suppress(*UNREADABLE):
            if source.raw and numbers_of_runs(head.store, source.raw) != stored:
                raise TflogsError(
                    f"{head.store.location}: today's rules find other runs in the log {source.source_id}, so nothing "
                    "is erased; run `tflogs reprocess`, and look the run's id up again"
                )


def _commit(catalog: Catalog, erasure: _Erasure, duplicates: list[StoredSource]) -> None:
    whole = {source.source_id for source in erasure.whole}
    noted = [_with_erased_starts(catalog.head, source, erasure.run_ids) for source in erasure.partial]
    with catalog.store.staging() as published:
        partial = [_without_runs(catalog.store, source) for source in noted]
        changed = [*map(_erased, erasure.whole), *partial]
        for source in changed:
            catalog.add(source)
        transaction = Transaction.of([*changed, *(cleaned(duplicate, catalog) for duplicate in duplicates)])
    transaction.staged = published
    for source_id in whole:
        transaction.clear(source_id)
    transaction.clear_runs(erasure.run_ids, {day for source in partial for day in source.days})
    if transaction.sources:
        # An open source changes with each chunk, and goes whatever it has become.
        transaction.commit(catalog, rebase=lambda stored: _erased(stored) if stored.source_id in whole else None)


def _erased(source: StoredSource) -> StoredSource:
    return source.without_names().as_erased()


def _with_erased_starts(head: Head, source: StoredSource, run_ids: Collection[str]) -> StoredSource:
    """Notes when those of its runs began, if the source begins in the middle of a file."""
    if not source.shipment or source.first_line == 1:
        return source
    files = (file for file in head.files(RUNS) if file.day in source.days)
    rows = read_rows(head.store, RUNS, files, is_among("source_id", [source.source_id]) & is_among("run_id", run_ids))
    starts = [start for part in rows for start in part["started_at"].cast(pa.int64()).to_pylist()]
    if source.run_id(1) in run_ids and not _begins_with_a_time(head.store, source):
        starts.append(None)  # in the whole file, those first lines may be the end of another run
    return source.with_shipment(erased_starts=(*source.erased_starts, *starts))


def _begins_with_a_time(store: DeltaStore, source: StoredSource) -> bool:
    if source.raw:
        with suppress(*UNREADABLE), open_raw(store, source.raw) as text:
            return has_time(text.readline()[:100])
    return False


def _without_runs(store: DeltaStore, source: StoredSource) -> StoredSource:
    """Returns the source without the text of its erased runs. Its new generation tells the indexer of the loss."""
    source = replace(source, generation=source.generation + 1)
    try:
        return without_erased_text(store, source)
    except UNREADABLE:
        return source.without_text()
