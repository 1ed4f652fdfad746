"""Drops old raw text and old events. The small tables stay, so that rates reach back years."""

from collections import Counter
from datetime import UTC, datetime, timedelta
from itertools import groupby
from typing import NamedTuple

import msgspec
import pyarrow.compute as pc

from tflogs.failures import TflogsError
from tflogs.store.batch import ConflictError
from tflogs.store.commits import Change, Head, Snapshot
from tflogs.store.folder import DataFile, Folder
from tflogs.store.ledger import Ledger
from tflogs.store.sources import StoredSource
from tflogs.tables import EVENTS, SOURCES
from tflogs.upkeep.revision import Revision, commit, unless_changed
from tflogs.upkeep.rows import read_sources

_LEDGER = "retention"
_FORMAT_VERSION = 1
_MOST_SOURCES_IN_BATCH = 50_000


class Retention(NamedTuple):
    """How long to keep each; None is for ever."""

    raw: timedelta | None = None
    events: timedelta | None = None


class _Horizon(msgspec.Struct):
    format: int = _FORMAT_VERSION
    events_from: str = ""


def events_from(folder: Folder) -> str:
    """The first day whose events have never been pruned."""
    if not folder.list(f"ledgers/{_LEDGER}/_delta_log"):  # opening a ledger creates it, which a reader must not
        return ""
    horizon = Ledger(folder, _LEDGER, _Horizon).read()
    if horizon.format > _FORMAT_VERSION:
        raise TflogsError(f"{folder.location}: its retention has format {horizon.format}; upgrade tflogs")
    return horizon.events_from


def prune(folder: Folder, retention: Retention, *, dry_run: bool = False) -> Counter[str]:
    """Return the number of `logs` that lose their raw text, and of `events` that go."""
    now = datetime.now(UTC)
    counts: Counter[str] = Counter()
    if retention.events is not None:
        files = _prune_events(folder, (now - retention.events).date().isoformat(), dry_run)
        counts["events"] = sum(file.rows for file in files)
    if retention.raw is not None:
        counts["logs"] = _prune_raw(folder, now - retention.raw, dry_run)
    return counts


def _prune_events(folder: Folder, first_day: str, dry_run: bool) -> list[DataFile]:
    """Whole days go, so no file is written. `sources` stays as it is, so nothing is indexed again."""

    def expired(state: Head | Snapshot) -> list[DataFile]:
        return [file for file in state.files(EVENTS) if file.day < first_day and not file.is_live]

    def plan(head: Head) -> dict[str, Change]:
        if (files := expired(head)) and events_from(folder) < first_day:
            Ledger(folder, _LEDGER, _Horizon).update(lambda old: _Horizon(events_from=max(old.events_from, first_day)))
        return {EVENTS.name: Change(remove=files)}

    return expired(Snapshot(folder)) if dry_run else commit(folder, plan).get(EVENTS.name, Change()).remove


def _prune_raw(folder: Folder, before: datetime, dry_run: bool) -> int:
    has_text = pc.field("raw").is_valid() | pc.field("stderr").is_valid()
    expired = has_text & (pc.field("seen_at") < before) & (pc.field("state") != "open")
    files = (Snapshot if dry_run else Head)(folder).files(SOURCES)
    count = 0
    waiting: list[StoredSource] = []
    old_files = (file for file in files if file.day <= before.date().isoformat())
    try:
        for _day, of_day in groupby(old_files, lambda file: file.day):
            waiting += read_sources(folder, of_day, expired)
            if len(waiting) >= _MOST_SOURCES_IN_BATCH:
                count, waiting = count + _drop_text(folder, waiting, dry_run), []
        return count + _drop_text(folder, waiting, dry_run)
    except ConflictError:
        return count + _prune_raw(folder, before, dry_run)


def _drop_text(folder: Folder, sources: list[StoredSource], dry_run: bool) -> int:
    if sources and not dry_run:
        pruned = [msgspec.structs.replace(source, raw=None, stderr=None) for source in sources]
        Revision(folder, sources, unless_changed(pruned)).commit()
    return len(sources)
