"""Finds stored logs by their ids and by their prefix hashes. Only the open logs are held in memory."""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache, wraps
from typing import Concatenate, ParamSpec, TypeVar

import numpy as np
import pyarrow as pa
from cachetools import LRUCache

from tflogs.store.commits import Head
from tflogs.store.delta import DataFile, DeltaStore
from tflogs.store.index import Hits, SourceIndex
from tflogs.store.index_keys import after_all_longer, id_key, prefix_key
from tflogs.store.sources import StoredSource, as_sources
from tflogs.tables import SOURCES

P = ParamSpec("P")
T = TypeVar("T")

# If more stored logs than this share half of a log, then starting alike is simply what these logs do.
MAX_CANDIDATES = 8
_MAX_BLOCKS_OF_LONGER_LOGS = 64
_MAX_CACHED_ROW_GROUPS, _MAX_CACHED_SOURCES = 4, 2000
_NO_PREFIX = 0  # stands for the prefix hash of a log that is too short to have one


def _surviving_erasure(lookup: Callable[Concatenate["Catalog", P], T]) -> Callable[Concatenate["Catalog", P], T]:
    """Repeats a lookup on the latest state if a file has gone, as an erasure deletes files without a grace period."""

    @wraps(lookup)
    def repeated(catalog: "Catalog", /, *arguments: P.args, **options: P.kwargs) -> T:
        while True:
            try:
                return lookup(catalog, *arguments, **options)
            except FileNotFoundError:
                if catalog.head.is_current():
                    raise
                catalog.catch_up()

    return repeated


def _begins_with(source: StoredSource, prefix_hashes: Sequence[int]) -> bool:
    return source.marks[: len(prefix_hashes)] == list(prefix_hashes)


class _HeldSources:
    """Sources in memory, by their ids and by each of their prefix hashes."""

    def __init__(self, sources: Iterable[StoredSource] = ()) -> None:
        self.by_id: dict[str, StoredSource] = {}
        self._by_hash: defaultdict[int, list[StoredSource]] = defaultdict(list)
        for source in sources:
            self.add(source)

    def add(self, source: StoredSource) -> None:
        self.by_id[source.source_id] = source
        if source.state != "duplicate":
            for prefix_hash in source.marks[:-1] or [_NO_PREFIX]:
                self._by_hash[prefix_hash].append(source)

    def beginning_with(self, prefix_hashes: Sequence[int]) -> list[StoredSource]:
        found = self._by_hash.get(prefix_hashes[-1] if prefix_hashes else _NO_PREFIX, ())
        return [one for one in found if self.by_id[one.source_id] is one and _begins_with(one, prefix_hashes)]


class Catalog:
    """The sources as of one batch, and those that were added for the next.

    `prefix_hashes` are the hashes of a log's first 32, 64, 128, … bytes: its `marks` without the last. Lookups by them
    leave duplicates out.
    """

    def __init__(self, store: DeltaStore) -> None:
        self.store = store
        self.number = -1  # of the batch
        self._index = SourceIndex(store)
        self._live_files: dict[DataFile, list[StoredSource]] = {}
        self._final_files: set[DataFile] = set()
        self._open, self._added = _HeldSources(), _HeldSources()
        # A server asks for the logs in its inbox at each poll. An answer holds while its file is in the table.
        self._found: LRUCache[str, tuple[DataFile, StoredSource]] = LRUCache(_MAX_CACHED_SOURCES)
        self._row_group = lru_cache(_MAX_CACHED_ROW_GROUPS)(self._read_row_group)
        self._row_group_ends = lru_cache(_MAX_CACHED_ROW_GROUPS)(self._read_row_group_ends)
        self._is_indexed_start = lru_cache(1)(self._find_indexed_start)
        self.refresh()

    def refresh(self) -> Head:
        """Moves on to the store's latest batch, and forgets what was added."""
        self.forget_added()
        self.catch_up()
        return self.head

    def catch_up(self) -> None:
        """Moves on to the store's latest batch."""
        while True:
            self.head = Head(self.store)
            try:
                if self.head.number != self.number:
                    self._read_files(self.head.files(SOURCES))
                    self.number = self.head.number
                return
            except FileNotFoundError:
                if self.head.is_current():
                    raise

    def add(self, source: StoredSource) -> None:
        """Lets lookups by prefix hashes find a source that is about to be committed, in place of its stored row."""
        self._added.add(source)

    def forget_added(self) -> None:
        self._added = _HeldSources()

    def open_sources(self) -> list[StoredSource]:
        return list(self._open.by_id.values())

    def has_id(self, source_id: str) -> bool:
        return source_id in self._added.by_id or bool(self.by_id([source_id]))

    def by_id(self, source_ids: Iterable[str]) -> list[StoredSource]:
        """Returns those of the sources that are committed."""
        return [source for sources in self.by_file(set(source_ids)).values() for source in sources]

    @_surviving_erasure
    def by_file(self, source_ids: set[str]) -> dict[DataFile, list[StoredSource]]:
        """Returns those of the sources that are committed, under the files that hold their rows."""
        found: defaultdict[DataFile, list[StoredSource]] = defaultdict(list)
        for file, sources in self._live_files.items():
            if wanted := [source for source in sources if source.source_id in source_ids]:
                found[file] = wanted
        keys = []
        for source_id in source_ids - self._open.by_id.keys():
            if (known := self._found.get(source_id)) and known[0] in self._final_files:
                found[known[0]].append(known[1])
            else:
                keys.append(id_key(source_id))
        if keys:
            rows = [row for hits in self._index.find(lambda segment: segment.among(keys)) for row in hits.rows()]
            for file, source in self._read_rows(rows):
                found[file].append(source)
                self._found[source.source_id] = file, source
        return found

    @_surviving_erasure
    def sizes(self, prefix_hashes: Sequence[int]) -> set[int]:
        """Returns the sizes of the sources with exactly those prefix hashes, and rarely one more."""
        held = {source.size for source in self._held(prefix_hashes) if len(source.marks) == len(prefix_hashes) + 1}
        return held.union(*(hits.size.tolist() for hits in self._exact_hits(prefix_hashes)))

    @_surviving_erasure
    def ending_at(self, prefix_hashes: Sequence[int], ends: Mapping[int, int | None]) -> list[StoredSource]:
        """Returns sources with exactly those prefix hashes, and one of those sizes with its hash, if that is given."""
        if not ends:
            return []
        rows = []
        for hits in self._exact_hits(prefix_hashes):
            hashes = np.array([whole for whole in ends.values() if whole is not None], np.int64)
            unhashed = np.array([size for size, whole in ends.items() if whole is None], np.int64)
            fitting = np.flatnonzero(np.isin(hits.hash, hashes) | np.isin(hits.size, unhashed))
            for size in np.unique(hits.size[fitting]):
                rows += hits.rows(fitting[hits.size[fitting] == size][-MAX_CANDIDATES:])
        return [
            source
            for source in self._candidates(prefix_hashes, rows)
            if len(source.marks) == len(prefix_hashes) + 1
            and source.size in ends
            and ends[source.size] in (None, source.marks[-1])
        ]

    @_surviving_erasure
    def longer_than(self, prefix_hashes: Sequence[int], size: int) -> list[StoredSource]:
        """Returns the latest few sources over that size whose prefix hashes begin with those."""
        if not prefix_hashes:
            return []
        rows, start = [], prefix_key(prefix_hashes)
        if self._is_indexed_start(prefix_hashes[0]):
            stop = after_all_longer(start)
            for hits in self._index.find(lambda segment: segment.between(start, stop, _MAX_BLOCKS_OF_LONGER_LOGS)):
                rows += hits.rows(hits.size > size)
        latest = sorted(rows, key=lambda row: (row[0].day, row[1]))[-MAX_CANDIDATES:]
        return [source for source in self._candidates(prefix_hashes, latest) if source.size > size][-MAX_CANDIDATES:]

    @_surviving_erasure
    def has_any_beginning_with(self, prefix_hashes: Sequence[int]) -> bool:
        """Tells whether some source may begin with those prefix hashes. It reads no row."""
        if self._held(prefix_hashes):
            return True
        if not prefix_hashes or not self._is_indexed_start(prefix_hashes[0]):
            return bool(self._exact_hits(prefix_hashes))
        return self._is_indexed(prefix_hashes)

    def _read_files(self, files: list[DataFile]) -> None:
        self._is_indexed_start.cache_clear()
        self._index.cover(final := [file for file in files if not file.is_live])
        self._final_files = set(final)
        known = self._live_files
        self._live_files = {file: known.get(file) or self._read_live_file(file) for file in files if file.is_live}
        self._open = _HeldSources(source for sources in self._live_files.values() for source in sources)

    def _held(self, prefix_hashes: Sequence[int]) -> list[StoredSource]:
        still_open = (one for one in self._open.beginning_with(prefix_hashes) if one.source_id not in self._added.by_id)
        return [*still_open, *self._added.beginning_with(prefix_hashes)]

    def _candidates(self, prefix_hashes: Sequence[int], rows: list[tuple[DataFile, int]]) -> list[StoredSource]:
        """Returns the sources of those rows and those in memory that do begin so, the oldest first."""
        indexed = [
            source
            for _file, source in self._read_rows(rows)
            if _begins_with(source, prefix_hashes) and source.source_id not in self._added.by_id
        ]
        return [*sorted(indexed, key=lambda source: source.seen_at), *self._held(prefix_hashes)]

    def _exact_hits(self, prefix_hashes: Sequence[int]) -> list[Hits]:
        if prefix_hashes and not self._is_indexed_start(prefix_hashes[0]):
            return []
        key = prefix_key(prefix_hashes)
        return self._index.find(lambda segment: segment.between(key, key + b"\0"))

    def _find_indexed_start(self, first_hash: int) -> bool:
        """Most logs begin with a time of their own, so this one lookup answers all others for them."""
        return self._is_indexed([first_hash])

    def _is_indexed(self, prefix_hashes: Sequence[int]) -> bool:
        start = prefix_key(prefix_hashes)
        stop = after_all_longer(start)
        return bool(self._index.find(lambda segment: segment.between(start, stop, _MAX_BLOCKS_OF_LONGER_LOGS)))

    def _read_rows(self, rows: Iterable[tuple[DataFile, int]]) -> Iterator[tuple[DataFile, StoredSource]]:
        by_group: defaultdict[tuple[DataFile, int], list[int]] = defaultdict(list)
        for file, row in sorted(rows, key=lambda row: (row[0].path, row[1])):
            ends = self._row_group_ends(file)
            group = int(ends.searchsorted(row, side="right"))
            by_group[file, group].append(row - int(ends[group - 1]) if group else row)
        for (file, group), places in by_group.items():
            for source in as_sources(self._row_group(file, group).take(np.array(places))):
                yield file, source

    def _read_live_file(self, file: DataFile) -> list[StoredSource]:
        with self.store.parquet(SOURCES, file) as parquet:
            return as_sources(SOURCES.from_stored(parquet.read(use_threads=False)))

    def _read_row_group_ends(self, file: DataFile) -> "np.ndarray":
        with self.store.parquet(SOURCES, file) as parquet:
            return np.cumsum([parquet.metadata.row_group(group).num_rows for group in range(parquet.num_row_groups)])

    def _read_row_group(self, file: DataFile, group: int) -> pa.Table:
        with self.store.parquet(SOURCES, file) as parquet:
            return SOURCES.from_stored(parquet.read_row_group(group, use_threads=False))


class SharedCatalog:
    """Looks sources up in the store's latest batch, for any thread."""

    def __init__(self, store: DeltaStore) -> None:
        self._location, self._lock = store.location, threading.Lock()
        self._catalog: Catalog | None = None

    def by_id(self, source_ids: Iterable[str]) -> list[StoredSource]:
        with self._lock:
            if self._catalog:
                self._catalog.refresh()
            else:
                self._catalog = Catalog(DeltaStore(self._location))
            return self._catalog.by_id(source_ids)
