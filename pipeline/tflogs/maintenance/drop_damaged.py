"""Gives up the files that are lost or damaged, and keeps the runs that have lost rows for good out of the rates.

A lost file does not tell whose rows it held. To leave out only the runs that show a loss would leave out those that
crashed, so all runs of the file's day go. Those that have text come back as `reprocess` rebuilds them.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping

import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from tflogs.errors import TflogsError
from tflogs.load.consumer import InboxConsumer
from tflogs.maintenance.damage import damaged_files, damaged_open_logs, is_raw_text_lost
from tflogs.store.catalog import Catalog
from tflogs.store.delta import DataFile, DeltaStore
from tflogs.store.inbox.inbox import Inbox
from tflogs.store.query import Period
from tflogs.store.rows import is_among, read_rows, read_sources, write_rows
from tflogs.store.sources import StoredSource
from tflogs.store.transaction import ConflictError, Transaction
from tflogs.tables import ENRICHED, EVENTS, PLUGINS, PROVIDER_RUNS, RUNS, SOURCES, Row, Table

# No rate and no advisory reads them.
_ONLY_FOR_DETAILS = (EVENTS, PLUGINS)
_LOST_ROWS = "lost_rows"

_Damaged = Mapping[DataFile, Table]


def drop_damaged(store: DeltaStore, period: Period) -> Counter[str]:
    """Takes unreadable files out of the tables and the inbox, and treats lost text as pruned. `reprocess` must follow.

    It returns how many files were `dropped`, how many logs are `incomplete` since they may have lost rows and have no
    text, how many of their runs are now `uncounted`, and how many open logs were `cut`.
    """
    catalog = Catalog(store)
    damaged = {file: table for table, file, _problem in damaged_files(store)}
    if SOURCES in damaged.values():
        raise TflogsError(f"{store.location}: only a backup can replace a file of sources; `tflogs verify` names it")
    if damaged and period != Period():
        raise TflogsError("a log of any time may have had rows in the damaged files; leave --since and --until out")
    inbox = Inbox(store)
    inbox.refresh()
    counts = Counter(dropped=len(damaged) + inbox.drop_damaged() + _drop_lost_text(catalog, period))
    counts["cut"] = _cut_open_logs(catalog, inbox, damaged)
    while damaged:
        try:
            counts += _drop_files(catalog, damaged)
            break
        except ConflictError:
            continue
    # An open log has final rows too, and only a closed one is rebuilt.
    days = {file.day for file in damaged}
    if still_open := [source.source_id for source in catalog.open_sources() if days.intersection(source.days)]:
        InboxConsumer(store).close_logs(still_open)
    return counts


def _drop_lost_text(catalog: Catalog, period: Period) -> int:
    """Makes pruned logs of the ended ones whose raw text cannot be read, and returns how many they are."""
    store = catalog.store
    ended = read_sources(store, catalog.refresh().files(SOURCES), pc.field("state") != "open")
    lost = [one.without_text() for one in ended if period.includes(one.seen_at) and is_raw_text_lost(store, one)]
    try:
        if lost:
            Transaction.of(lost).commit(catalog)
    except ConflictError:
        return _drop_lost_text(catalog, period)
    return len(lost)


def _cut_open_logs(catalog: Catalog, inbox: Inbox, damaged: _Damaged) -> int:
    """Ends the open logs that have lost text as pruned ones, with the rows that they have, and returns how many.

    Their provisional runs enter no rate. What more arrives of such a log goes on under a new source id.
    """
    store, sources = catalog.store, [source for source, _loss in damaged_open_logs(catalog.store, inbox)]
    if not sources:
        return 0
    transaction = Transaction.of(
        replace(one.without_text(), state="closed" if one.has_rows else one.state, generation=one.generation + 1)
        for one in sources
    )
    catalog.refresh()
    for table in ENRICHED:
        live = [file for file in catalog.head.files(table) if file.is_live]
        for file in filter(damaged.__contains__, live):  # else the commit would have to read it
            transaction.drop_file(table, file)
        readable = (file for file in live if file not in damaged)
        parts = read_rows(store, table, readable, is_among("source_id", transaction.sources))
        if table in (RUNS, PROVIDER_RUNS):
            parts = (_uncounted(table, rows, set(rows["run_id"].to_pylist())) for rows in parts)
        transaction.files[table.name] += write_rows(store, table, parts)
    try:
        transaction.commit(catalog)
    except ConflictError:
        return _cut_open_logs(catalog, inbox, damaged)
    inbox.tidy(transaction.sources, force=True)
    return len(sources)


def _drop_files(catalog: Catalog, damaged: _Damaged) -> Counter[str]:
    """Takes the files out of their tables, and their runs out of the rates, in one commit."""
    store, transaction = catalog.store, Transaction()
    for file, table in damaged.items():
        transaction.drop_file(table, file)
    days = {file.day for file in damaged}
    closed = read_sources(store, catalog.refresh().files(SOURCES), pc.field("state") == "closed")
    sources = {source.source_id: source for source in closed if days.intersection(source.days)}
    run_ids = _uncountable_runs(catalog, sources.values(), damaged)
    changed = [sources[source_id] for source_id in set(run_ids.values())]
    for table in (RUNS, PROVIDER_RUNS):
        parts = (_uncounted(table, rows, run_ids) for rows in _readable_rows(catalog, table, changed, damaged))
        transaction.files[table.name] += write_rows(store, table, parts)
    for source in changed:
        transaction.sources[source.source_id] = replace(source, generation=source.generation + 1)
        transaction.clear(source.source_id, (RUNS, PROVIDER_RUNS))
    transaction.commit(catalog)
    catalog.refresh()
    without_text = {source_id for source_id, source in sources.items() if not source.raw}
    return Counter(incomplete=len(without_text), uncounted=sum(one in without_text for one in run_ids.values()))


def _uncountable_runs(catalog: Catalog, sources: Collection[StoredSource], damaged: _Damaged) -> dict[str, str]:
    """Returns the counted runs of those sources that may lack a row which a figure needs, each with its source's id."""
    days = {file.day for file, table in damaged.items() if table not in _ONLY_FOR_DETAILS}
    found = {}
    for rows in _readable_rows(catalog, RUNS, sources, damaged):
        for run in rows.filter(pc.field("uncounted_reason").is_null()).to_pylist():
            if any(_may_have_rows_on(day, run) for day in days):
                found[run["run_id"]] = run["source_id"]
    # These have the day of their run, whose own row may be among the lost ones.
    for rows in _readable_rows(catalog, PROVIDER_RUNS, sources, damaged):
        for use in rows.filter(pc.field("counted")).to_pylist():
            if use["seen_at"].date().isoformat() in days:
                found[use["run_id"]] = use["source_id"]
    return found


def _may_have_rows_on(day: str, run: Row) -> bool:
    """Tells whether a run was under way on a day. A run whose zone is unknown has no `ended_at`, and may have been."""
    has_ended_before = run["ended_at"] and max(run["seen_at"], run["ended_at"]).date().isoformat() < day
    return bool(run["seen_at"].date().isoformat() <= day and not has_ended_before)


def _readable_rows(
    catalog: Catalog, table: Table, sources: Collection[StoredSource], damaged: _Damaged
) -> Iterator[pa.Table]:
    """Yields the rows that those sources have in the files that are left."""
    days = {day for source in sources for day in source.days}
    files = (file for file in catalog.head.files(table) if file.day in days and file not in damaged)
    return read_rows(catalog.store, table, files, is_among("source_id", (source.source_id for source in sources)))


def _uncounted(table: Table, rows: pa.Table, run_ids: Collection[str]) -> pa.Table:
    """Returns rows of `runs` or `provider_runs`, with those runs outside the rates. A final reason stays."""
    marked = rows.to_pylist()
    for row in (row for row in marked if row["run_id"] in run_ids):
        if table is PROVIDER_RUNS:
            row["counted"] = False
        elif row["uncounted_reason"] in (None, "open"):
            row["uncounted_reason"] = _LOST_ROWS
    return table.from_rows(marked)
