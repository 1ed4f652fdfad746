"""Drops old raw text and old events. The small tables stay, so that rates reach back years."""

from datetime import date, datetime
from itertools import groupby

import msgspec
import pyarrow.compute as pc

from tflogs.errors import TflogsError
from tflogs.maintenance.revision import Revision, commit, unless_changed
from tflogs.maintenance.rows import read_sources
from tflogs.store.commits import Change, Head, Snapshot
from tflogs.store.delta import DataFile, DeltaStore
from tflogs.store.sources import StoredSource
from tflogs.store.state import StateDocument
from tflogs.store.transaction import ConflictError
from tflogs.tables import EVENTS, SOURCES

_LEDGER = "retention"
_FORMAT_VERSION = 1
_MOST_SOURCES_IN_BATCH = 50_000


class _Horizon(msgspec.Struct):
    format: int = _FORMAT_VERSION
    events_from: str = ""


def events_from(folder: DeltaStore) -> str:
    """The first day whose events have never been pruned."""
    if not folder.list(f"ledgers/{_LEDGER}/_delta_log"):  # opening a ledger creates it, which a reader must not
        return ""
    horizon = StateDocument(folder, _LEDGER, _Horizon).read()
    if horizon.format > _FORMAT_VERSION:
        raise TflogsError(f"{folder.location}: its retention has format {horizon.format}; upgrade tflogs")
    return horizon.events_from


def prune_events(folder: DeltaStore, before: date, *, dry_run: bool = False) -> int:
    """Return how many go. Whole days go, so no file is written, and `sources` stays, so nothing is indexed again."""
    first_day = before.isoformat()

    def expired(state: Head | Snapshot) -> list[DataFile]:
        return [file for file in state.files(EVENTS) if file.day < first_day and not file.is_live]

    def plan(head: Head) -> dict[str, Change]:
        if (files := expired(head)) and events_from(folder) < first_day:
            StateDocument(folder, _LEDGER, _Horizon).update(
                lambda old: _Horizon(events_from=max(old.events_from, first_day))
            )
        return {EVENTS.name: Change(remove=files)}

    files = expired(Snapshot(folder)) if dry_run else commit(folder, plan).get(EVENTS.name, Change()).remove
    return sum(file.rows for file in files)


def prune_raw(folder: DeltaStore, before: datetime, *, dry_run: bool = False) -> int:
    """Return how many logs lose their text: those of which nothing has arrived since."""
    has_text = pc.field("raw").is_valid() | pc.field("stderr").is_valid()
    expired = has_text & (pc.field("seen_at") < before) & (pc.field("state") != "open")
    files = (Snapshot if dry_run else Head)(folder).files(SOURCES)
    count = 0
    waiting: list[StoredSource] = []
    old_files = (file for file in files if file.day <= before.date().isoformat())
    try:
        for _day, of_day in groupby(old_files, lambda file: file.day):
            waiting += (one for one in read_sources(folder, of_day, expired) if _heard_at(one) < before.timestamp())
            if len(waiting) >= _MOST_SOURCES_IN_BATCH:
                count, waiting = count + _drop_text(folder, waiting, dry_run), []
        return count + _drop_text(folder, waiting, dry_run)
    except ConflictError:
        return count + prune_raw(folder, before, dry_run=dry_run)


def _heard_at(source: StoredSource) -> float:
    return (source.shipment.heard_at if source.shipment else source.seen_at) / 1e6


def _drop_text(folder: DeltaStore, sources: list[StoredSource], dry_run: bool) -> int:
    if sources and not dry_run:
        pruned = [msgspec.structs.replace(source, raw=None, stderr=None) for source in sources]
        Revision(folder, sources, unless_changed(pruned)).commit()
    return len(sources)
