"""Deletes the files that nothing refers to, once no reader or writer can need them.

A reader needs the tables as they were at most one grace period ago, and a writer commits a file within one grace period
of publishing it. So a file that is older than two, and was in no table one ago, was never committed or long removed.
"""

import math
import re
import time
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from datetime import timedelta

import pyarrow as pa
import pyarrow.compute as pc

from tflogs.maintenance.lost_signatures import hide_lost_signatures
from tflogs.store import index, state
from tflogs.store.commits import Head
from tflogs.store.delta import DataFile, DeltaStore, data_files, reading
from tflogs.store.inbox.archives import list_archives, spent_archives
from tflogs.store.objects import Entry
from tflogs.store.rows import is_among, read_sources
from tflogs.store.scratch import delete_abandoned_folders
from tflogs.tables import SOURCES, TABLES, Table

# Names as tflogs makes them. Whatever else someone keeps in the store is not ours to delete.
_OURS = re.compile(r"(?:raw/|\w+/day=)[\d-]+/(?:\.[0-9a-f]{32}|(?:live-)?[0-9a-f]{32}\.(?:parquet|log\.zst))")
_DRAFT = re.compile(r".*/\.[0-9a-f]{32}")
_DAY = re.compile(r"[\d-]+")
_LOG_ENTRY = re.compile(r".*/(\d{20})\.(json|checkpoint\.parquet)")


def sweep(store: DeltaStore, grace: timedelta) -> Counter[str]:
    """Deletes what is due, and returns how many files were `deleted`, and the `bytes` that they held."""
    cutoff = time.time() - grace.total_seconds() if grace else math.inf  # the clocks of S3 and this machine may differ
    delete_abandoned_folders()
    head = Head(store)
    counts: Counter[str] = Counter()

    def delete(entries: Iterable[Entry], written_before: float = cutoff - grace.total_seconds()) -> None:
        old = [entry for entry in entries if entry.modified_at <= written_before]
        store.delete_all(entry.name for entry in old)
        counts.update(deleted=len(old), bytes=sum(entry.size for entry in old))

    delete(spent_chunks(store, head.files(SOURCES)))
    delete(entry for folder in ("inbox", index.FOLDER) for entry in store.list(folder) if _DRAFT.fullmatch(entry.name))
    for table in TABLES.values():
        if not grace:
            store.checkpoint(table.name)
        log = DeltaLog(store, table.name, cutoff)
        if log.version is None:
            continue
        delta = store.delta(table.name)
        with reading(delta):
            delta.load_as_version(log.version)
        present, earlier = head.files(table), data_files(delta)
        if table is SOURCES:  # raw text goes first: an erasure finds replaced text through the old rows
            delete(unused_raw(store, present, earlier))
        delete(unused_data(store, table, [*present, *earlier]))
        counts += log.trim()
    hide_lost_signatures(store)
    for name in store.children(state.FOLDER):
        counts += _trim_versions(store, f"{state.FOLDER}/{name}", cutoff)
    return counts


def _trim_versions(store: DeltaStore, document: str, cutoff: float) -> Counter[str]:
    """Deletes the earlier versions of a state document. Those of the alerts hold the text of what has been sent."""
    names = {entry.name for entry in store.list(f"{document}/_delta_log") if _LOG_ENTRY.fullmatch(entry.name)}
    commits = [name for name in names if name.endswith(".json")]
    if len(commits) < 2:
        return Counter()
    if max(commits).removesuffix("json") + "checkpoint.parquet" not in names:
        store.checkpoint(document)
    return DeltaLog(store, document, cutoff).trim()


def spent_chunks(store: DeltaStore, source_files: list[DataFile]) -> Iterator[Entry]:
    """Returns the chunks that are packed or erased. The consumer deletes them, unless it is killed first."""
    archives = list_archives(store)
    ids = is_among("source_id", {archive.source_id for archive in archives})
    sources = read_sources(store, source_files if archives else (), ids)
    return spent_archives(archives, {source.source_id: source for source in sources})


def unused_data(store: DeltaStore, table: Table, needed: Iterable[DataFile]) -> Iterator[Entry]:
    """Yields the files in a table's folder that tflogs has named and that are not needed."""
    names = {f"{table.name}/{file.path}" for file in needed}
    entries = store.list(table.name, recursive=True)
    return (entry for entry in entries if entry.name not in names and _OURS.fullmatch(entry.name))


def unused_raw(store: DeltaStore, present: list[DataFile], earlier: Iterable[DataFile] = ()) -> Iterator[Entry]:
    """Yields the raw text that none of those files of `sources` names."""
    named = text_names(store, present, earlier)
    for day in (f"raw/{name}" for name in store.children("raw") if _DAY.fullmatch(name)):
        names = set(named.filter(pc.starts_with(named, day)).to_pylist())
        yield from (entry for entry in store.list(day) if entry.name not in names and _OURS.fullmatch(entry.name))


def text_names(store: DeltaStore, present: Collection[DataFile], earlier: Iterable[DataFile]) -> pa.ChunkedArray:
    """Returns the names of raw text in those files of `sources`. The earlier ones may be gone."""
    chunks = [names for file in present for names in _raw_names(store, file)]
    for file in set(earlier).difference(present):
        with suppress(FileNotFoundError):
            chunks += _raw_names(store, file)
    return pa.chunked_array(chunks, pa.string())


def _raw_names(store: DeltaStore, file: DataFile) -> list[pa.Array]:
    with store.parquet(SOURCES, file) as parquet:
        return [chunk for column in parquet.read(["raw", "stderr"]).columns for chunk in column.chunks]


class DeltaLog:
    """A table's Delta log, as it was at one time."""

    def __init__(self, store: DeltaStore, table: str, cutoff: float) -> None:
        self._store = store
        self._entries = [
            (int(match[1]), match[2] == "json", entry)
            for entry in store.list(f"{table}/_delta_log")
            if (match := _LOG_ENTRY.fullmatch(entry.name))
        ]
        old = [(version, is_commit) for version, is_commit, entry in self._entries if entry.modified_at <= cutoff]
        # A sweep that was killed leaves commits without the checkpoint on which they build.
        first = min(version for version, is_commit, _entry in self._entries if not is_commit or version == 0)
        self.version = max((version for version, is_commit in old if is_commit and version >= first), default=None)
        self._checkpoint = max((version for version, is_commit in old if not is_commit), default=0)

    @property
    def trimmed_at(self) -> float:
        """When the oldest entry was written, if a sweep has deleted those before it; else the beginning of time."""
        version, _is_commit, entry = min(self._entries)
        return entry.modified_at if version else -math.inf

    def trim(self) -> Counter[str]:
        """Deletes the entries that a checkpoint replaces. A long log slows every query and commit."""
        superseded = [one for one in self._entries if one[0] < self._checkpoint]
        starts = {entry.name for version, is_commit, entry in superseded if not is_commit or version == 0}
        self._store.delete_all(starts)
        self._store.delete_all(entry.name for *_, entry in superseded if entry.name not in starts)
        return Counter(deleted=len(superseded), bytes=sum(entry.size for *_, entry in superseded))
