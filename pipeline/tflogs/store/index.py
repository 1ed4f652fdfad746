"""The index of `sources`: it finds a log's row by its id, or by how the log begins, without reading the table.

The index is a set of segments. A segment is an Arrow IPC file under `index/` with the sorted keys of some Parquet files
of `sources`, in blocks, so that a lookup reads one block. Parquet files never change, so a segment is never wrong: its
entries for files that have left the table are passed over, and files that no segment covers are indexed on the spot.
That makes it a cache, outside of all commits. Any writer may add a segment, and deleting one costs only time.
"""

import uuid
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tflogs.store.delta import DataFile, DeltaStore
from tflogs.store.index_keys import ENTRY_SCHEMA, INDEXED_COLUMNS, entries_of, id_key
from tflogs.tables import SOURCES

FOLDER = "index"
_SUFFIX = ".v1.arrow"
_FILES_KEY = b"files"
_ENTRIES_IN_BLOCK = 512
_MAX_CACHED_BLOCKS = 4
# The work of indexing is counted in rows, and opening a file costs as much as so many.
_ROWS_WORTH_A_FILE = 500
# Less work than this is done again by each process, in memory.
_MIN_WORK_TO_PUBLISH = 8000
# This bounds the memory for sorting a segment.
MAX_WORK_IN_SEGMENT = 400_000
# A writer merges only small segments, so that none of its commits is slow. `compact` merges the others.
_MAX_WORK_IN_A_WRITERS_MERGE = 64_000
_MAX_SMALL_SEGMENTS = 6
# What reading a segment raises if it is damaged, or if another process has merged it away.
_UNREADABLE = (OSError, pa.ArrowException, msgspec.DecodeError)


class Segment:
    """Sorted entries, in blocks. One more block at the end holds the first entry of each."""

    def __init__(self, file: pa.NativeFile, name: str | None = None) -> None:
        self.name = name
        reader = pa.ipc.open_file(file, options=pa.ipc.IpcReadOptions(use_threads=False))
        self.files = msgspec.json.decode(reader.schema.metadata[_FILES_KEY], type=list[DataFile])
        self._first_keys: list[bytes] = reader.get_batch(reader.num_record_batches - 1)["key"].to_pylist()
        self._block = lru_cache(_MAX_CACHED_BLOCKS)(reader.get_batch)
        self.is_used = np.zeros(len(self.files), bool)  # for each file, whether its entries count

    @property
    def used_files(self) -> list[DataFile]:
        return [self.files[number] for number in np.flatnonzero(self.is_used)]

    def between(self, start: bytes, stop: bytes, max_blocks: int | None = None) -> list[pa.RecordBatch]:
        """Returns the entries with a key from `start` up to, and not including, `stop`."""
        numbers = range(max(bisect_left(self._first_keys, start) - 1, 0), bisect_left(self._first_keys, stop))
        found = []
        for block in map(self._block, numbers[:max_blocks]):
            first, last = (bisect_left(block["key"], key, key=lambda scalar: scalar.as_py()) for key in (start, stop))
            if first < last:
                found.append(block.slice(first, last - first))
        return found

    def among(self, keys: Collection[bytes]) -> list[pa.RecordBatch]:
        """Returns the entries with one of those keys, each of which is in the segment once at most."""
        by_block = defaultdict(list)
        for key in keys:
            by_block[bisect_left(self._first_keys, key + b"\0") - 1].append(key)
        by_block.pop(-1, None)
        blocks = ((self._block(number), pa.array(wanted, pa.binary())) for number, wanted in by_block.items())
        return [block.filter(pc.is_in(block["key"], wanted)) for block, wanted in blocks]


class Hits(NamedTuple):
    """Entries of one segment. The arrays are of equal length."""

    files: Sequence[DataFile]  # the segment's, by number
    file: "np.ndarray"
    row: "np.ndarray"
    size: "np.ndarray"
    hash: "np.ndarray"

    def rows(self, chosen: "np.ndarray | slice" = np.s_[:]) -> list[tuple[DataFile, int]]:
        """Returns the file and the row number of the chosen entries."""
        pairs = zip(self.file[chosen].tolist(), self.row[chosen].tolist(), strict=True)
        return [(self.files[file], row) for file, row in pairs]


class SourceIndex:
    """Covers a given set of files of `sources`."""

    def __init__(self, store: DeltaStore) -> None:
        self._store = store
        self._files: list[DataFile] = []
        self._published: list[Segment] | None = None
        self._recent: list[Segment] = []  # none or one, in memory, for the files that are too few to publish
        self._recent_entries: dict[DataFile, pa.Table] = {}

    def cover(self, files: list[DataFile], *, merge_all: bool = False) -> None:
        """Makes the index that of those files. It publishes a segment if many are not covered yet."""
        if files == self._files and not merge_all:
            return
        self._files, self._recent = files, []
        if self._published is None or merge_all or _work(self._assign()) >= _MIN_WORK_TO_PUBLISH:
            self._open_published()
        if _work(uncovered := self._assign()) >= _MIN_WORK_TO_PUBLISH or merge_all:
            self._publish(uncovered if _work(uncovered) >= _MIN_WORK_TO_PUBLISH else [])
            while self._merge(MAX_WORK_IN_SEGMENT if merge_all else _MAX_WORK_IN_A_WRITERS_MERGE) and merge_all:
                pass
        known = self._recent_entries
        self._recent_entries = {file: known.get(file) or self._read_entries(file) for file in self._assign()}
        if self._recent_entries:
            self._recent = [Segment(pa.BufferReader(_serialize(self._recent_entries, compression=None)))]
            self._recent[0].is_used[:] = True

    def find(self, search: Callable[[Segment], list[pa.RecordBatch]]) -> list[Hits]:
        """Runs a search in each segment, and returns the entries of the files that are covered."""
        segments = [*(self._published or ()), *self._recent]

        def attempt(segment: Segment) -> list[pa.RecordBatch] | None:
            with suppress(*_UNREADABLE):
                return search(segment)
            return None

        results = self._store.each(attempt, segments) if len(segments) > 1 else [*map(attempt, segments)]
        if lost := [segment for segment, found in zip(segments, results, strict=True) if found is None]:
            self._delete(lost)
            files, self._files = self._files, []
            self.cover(files)
            return self._find_strictly(search)
        return [hits for pair in zip(segments, results, strict=True) if (hits := _hits(*pair))]

    def _find_strictly(self, search: Callable[[Segment], list[pa.RecordBatch]]) -> list[Hits]:
        segments = [*(self._published or ()), *self._recent]
        return [hits for segment in segments if (hits := _hits(segment, search(segment)))]

    def _open_published(self) -> None:
        opened = {segment.name: segment for segment in self._published or ()}

        def open_segment(name: str) -> Segment | None:
            try:
                return opened.get(name) or Segment(self._store.open(name), name)
            except _UNREADABLE:
                self._store.delete(name)
                return None

        self._published = list(filter(None, self._store.each(open_segment, _segment_names(self._store))))

    def _assign(self) -> list[DataFile]:
        """Gives each file to the largest segment that covers it, and returns the files that none covers."""
        left = set(self._files)
        for segment in sorted(self._published or (), key=lambda segment: (-_work(segment.files), segment.name)):
            segment.is_used = np.array([file in left for file in segment.files], bool)
            left.difference_update(segment.files)
        return [file for file in self._files if file in left]

    def _publish(self, files: list[DataFile]) -> None:
        assert self._published is not None
        for group in _groups(files):
            name = f"{FOLDER}/{uuid.uuid4().hex}{_SUFFIX}"
            entries = dict(zip(group, self._store.each(self._read_entries, group), strict=True))
            self._store.write(name, _serialize(entries, compression="zstd"))
            self._published.append(Segment(self._store.open(name), name))

    def _merge(self, max_work: int) -> bool:
        """Replaces the smallest segments by one if there are many, and tells whether it has.

        It also deletes those that cover nothing.
        """
        self._assign()
        by_work = sorted(self._published or (), key=lambda segment: _work(segment.used_files))
        merged = [segment for segment in by_work if not segment.is_used.any()]
        small = [segment for segment in by_work[len(merged) :] if _work(segment.used_files) < max_work / 2]
        files: list[DataFile] = []
        for segment in small if len(small) > _MAX_SMALL_SEGMENTS else ():
            if _work([*files, *segment.used_files]) <= max_work:
                files += segment.used_files
                merged.append(segment)
        self._publish(files)
        self._delete(merged)
        return bool(files)

    def _delete(self, segments: Collection[Segment]) -> None:
        self._published = [segment for segment in self._published or () if segment not in segments]
        for name in filter(None, (segment.name for segment in segments)):
            with suppress(PermissionError):  # Windows keeps a file that is open; a later merge deletes it
                self._store.delete(name)

    def _read_entries(self, file: DataFile) -> pa.Table:
        with self._store.parquet(SOURCES, file) as parquet:
            return entries_of(parquet.read(INDEXED_COLUMNS, use_threads=False))


def files_that_may_hold(store: DeltaStore, files: list[DataFile], source_id: str) -> list[DataFile]:
    """Returns those files of `sources` in which the index does not rule a source's row out. It changes nothing."""

    def files_without(name: str) -> set[DataFile]:
        with suppress(*_UNREADABLE), store.reading(name) as file:
            segment = Segment(file)
            holding = (number for block in segment.among([id_key(source_id)]) for number in block["file"].to_pylist())
            return set(segment.files).difference(segment.files[number] for number in holding)
        return set()

    ruled_out = set[DataFile]().union(*store.each(files_without, _segment_names(store)))
    return [file for file in files if file not in ruled_out]


def _segment_names(store: DeltaStore) -> list[str]:
    return [entry.name for entry in store.list(FOLDER) if entry.name.endswith(_SUFFIX)]


def _work(files: Iterable[DataFile]) -> int:
    return sum(file.rows + _ROWS_WORTH_A_FILE for file in files)


def _groups(files: list[DataFile]) -> Iterator[list[DataFile]]:
    """Cuts the files into groups, each for one segment."""
    group: list[DataFile] = []
    work = 0
    for file in files:
        if group and work + _work([file]) > MAX_WORK_IN_SEGMENT:
            yield group
            group, work = [], 0
        group.append(file)
        work += _work([file])
    if group:
        yield group


def _serialize(entries: dict[DataFile, pa.Table], compression: str | None) -> bytes:
    """Returns the bytes of a segment with the entries of those files."""
    numbered = (
        table.append_column("file", pa.array(np.full(len(table), number, np.int32)))
        for number, table in enumerate(entries.values())
    )
    unsorted = pa.concat_tables(numbered).combine_chunks()
    order = pc.sort_indices(unsorted["key"]).to_numpy()
    schema = ENTRY_SCHEMA.append(pa.field("file", pa.int32())).with_metadata(
        {_FILES_KEY: msgspec.json.encode(list(entries))}
    )
    sink = pa.BufferOutputStream()
    options = pa.ipc.IpcWriteOptions(compression=compression, use_threads=False)
    with pa.ipc.new_file(sink, schema, options=options) as writer:
        for start in range(0, len(order), _ENTRIES_IN_BLOCK):
            writer.write_table(unsorted.take(order[start : start + _ENTRIES_IN_BLOCK]))
        writer.write_table(unsorted.take(order[::_ENTRIES_IN_BLOCK]))
    data: bytes = sink.getvalue().to_pybytes()
    return data


def _hits(segment: Segment, found: list[pa.RecordBatch] | None) -> Hits | None:
    if not found:
        return None
    file, row, size, whole = (
        np.concatenate([block[name].to_numpy() for block in found]) for name in ("file", "row", "size", "hash")
    )
    is_used = segment.is_used[file]
    return Hits(segment.files, file[is_used], row[is_used], size[is_used], whole[is_used]) if is_used.any() else None
