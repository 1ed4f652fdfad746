"""Deletes the files that nothing refers to, once no reader or writer can need them.

A reader needs the tables as they were at most one grace period ago, and a writer commits a file within one grace period
of publishing it. So a file that is older than two, and was in no table one ago, was never committed or long removed.
"""

import math
import re
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import timedelta

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import fs

from tflogs.maintenance.rows import is_among, read_sources
from tflogs.store.commits import Head
from tflogs.store.delta import DataFile, DeltaStore, data_files
from tflogs.store.inbox.archives import list_archives, spent_archives
from tflogs.store.objects import Entry
from tflogs.tables import SOURCES, TABLES, Table

# Names as tflogs makes them. Whatever else someone keeps in the store is not ours to delete.
_OURS = re.compile(r"(?:raw/|\w+/day=)[\d-]+/(?:\.[0-9a-f]{32}|(?:live-)?[0-9a-f]{32}\.(?:parquet|log\.zst))")
_DRAFT = re.compile(r".*/\.[0-9a-f]{32}")
_LOG_ENTRY = re.compile(r".*/(\d{20})\.(json|checkpoint\.parquet)")


def sweep(folder: DeltaStore, grace: timedelta) -> Counter[str]:
    """Return how many files were `deleted`, and the `bytes` that they held."""
    cutoff = time.time() - grace.total_seconds() if grace else math.inf  # the clocks of S3 and this machine may differ
    head = Head(folder)
    counts: Counter[str] = Counter()

    def delete(entries: Iterable[Entry], written_before: float = cutoff - grace.total_seconds()) -> None:
        old = [entry for entry in entries if entry.modified_at <= written_before]
        folder.delete_all(entry.name for entry in old)
        counts.update(deleted=len(old), bytes=sum(entry.size for entry in old))

    delete(spent_chunks(folder, head.files(SOURCES)))
    delete(entry for entry in folder.list("inbox") if _DRAFT.fullmatch(entry.name))
    for table in TABLES.values():
        delta = folder.delta(table.name)
        if not grace:
            delta.create_checkpoint()
        log = DeltaLog(folder, table.name, cutoff)
        if log.version is None:
            continue
        delta.load_as_version(log.version)
        present, earlier = head.files(table), data_files(delta)
        if table is SOURCES:  # raw text goes first: an erasure finds replaced text through the old rows
            delete(unused_raw(folder, present, earlier))
        delete(unused_data(folder, table, [*present, *earlier]))
        counts += log.trim()
    return counts


def spent_chunks(folder: DeltaStore, source_files: list[DataFile]) -> Iterator[Entry]:
    """The chunks that are packed or erased. The follower deletes them, unless it is killed first."""
    archives = list_archives(folder)
    ids = is_among("source_id", {archive.source_id for archive in archives})
    sources = read_sources(folder, source_files if archives else (), ids)
    return spent_archives(archives, {source.source_id: source for source in sources})


def unused_data(folder: DeltaStore, table: Table, needed: Iterable[DataFile]) -> Iterator[Entry]:
    names = {f"{table.name}/{file.path}" for file in needed}
    entries = folder.list(table.name, recursive=True)
    return (entry for entry in entries if entry.name not in names and _OURS.fullmatch(entry.name))


def unused_raw(folder: DeltaStore, present: list[DataFile], earlier: Iterable[DataFile] = ()) -> Iterator[Entry]:
    """The raw text that none of those files of `sources` names. The earlier ones may be gone."""
    chunks = [names for file in present for names in _raw_names(folder, file)]
    for file in set(earlier).difference(present):
        with suppress(FileNotFoundError):
            chunks += _raw_names(folder, file)
    named = pa.chunked_array(chunks, pa.string())
    days = folder.filesystem.get_file_info(fs.FileSelector(folder.path("raw"), allow_not_found=True))
    for day in (f"raw/{info.base_name}" for info in days if not info.is_file):
        names = set(named.filter(pc.starts_with(named, day)).to_pylist())
        yield from (entry for entry in folder.list(day) if entry.name not in names and _OURS.fullmatch(entry.name))


def _raw_names(folder: DeltaStore, file: DataFile) -> list[pa.Array]:
    with folder.parquet(SOURCES, file) as parquet:
        return [chunk for column in parquet.read(["raw", "stderr"]).columns for chunk in column.chunks]


class DeltaLog:
    """A table's Delta log, as it was at one time."""

    def __init__(self, folder: DeltaStore, table: str, cutoff: float) -> None:
        self._folder = folder
        self._entries = [
            (int(match[1]), match[2] == "json", entry)
            for entry in folder.list(f"{table}/_delta_log")
            if (match := _LOG_ENTRY.fullmatch(entry.name))
        ]
        old = [(version, is_commit) for version, is_commit, entry in self._entries if entry.modified_at <= cutoff]
        # A sweep that was killed leaves commits without the checkpoint on which they build.
        first = min(version for version, is_commit, _entry in self._entries if not is_commit or version == 0)
        self.version = max((version for version, is_commit in old if is_commit and version >= first), default=None)
        self._checkpoint = max((version for version, is_commit in old if not is_commit), default=0)

    def trim(self) -> Counter[str]:
        """Opening a table lists its log, so a long one slows every query and commit."""
        superseded = [one for one in self._entries if one[0] < self._checkpoint]
        starts = {entry.name for version, is_commit, entry in superseded if not is_commit or version == 0}
        self._folder.delete_all(starts)
        self._folder.delete_all(entry.name for *_, entry in superseded if entry.name not in starts)
        return Counter(deleted=len(superseded), bytes=sum(entry.size for *_, entry in superseded))
