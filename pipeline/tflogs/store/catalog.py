"""Finds stored logs by their ids, and by the hashes of their beginnings."""

import sys
from collections import defaultdict
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tflogs.marks import mark_offset
from tflogs.store.commits import Head
from tflogs.store.folder import DataFile, Folder
from tflogs.store.sources import StoredSource, as_sources
from tflogs.tables import SOURCES

_MOST_SEGMENTS = 8


class _Segment:
    """The rows of some files of `sources`, indexed. Files never change, so a segment lasts while all of them do."""

    def __init__(self, parts: dict[DataFile, pa.Table]) -> None:
        self.parts = parts
        self.table = pa.concat_tables(parts.values())
        marks = pc.list_flatten(self.table["marks"]).to_numpy()
        order = np.argsort(marks, kind="stable")
        self._marks, self._owners = marks[order], pc.list_parent_indices(self.table["marks"]).to_numpy()[order]
        self.sizes = self.table["size"].to_numpy()
        has_erasure = pc.or_(
            pc.equal(self.table["state"], "erased"), pc.list_value_length(self.table["erased_runs"]).cast(pa.bool_())
        )
        self.erasures = set(pc.indices_nonzero(has_erasure).to_pylist())
        self.rows_by_id = {source_id: row for row, source_id in enumerate(self.table["source_id"].to_pylist())}

    def rows(self, mark: int, within: range) -> NDArray[np.int64]:
        owners = self._owners[self._marks.searchsorted(mark) : self._marks.searchsorted(mark, side="right")]
        if not len(owners):
            return np.empty(0, np.int64)
        sizes = self.sizes[owners]
        return np.unique(owners[(sizes >= within.start) & (sizes < within.stop)])

    def sources(self, rows: Iterable[int]) -> list[StoredSource]:
        return [source for row in rows for source in as_sources(self.table.slice(row, 1))]


class Catalog:
    """The committed sources, and those of the batch being written."""

    def __init__(self, folder: Folder) -> None:
        self.folder = folder
        self.number = -1
        self._segments: list[_Segment] = []
        self._added: defaultdict[int, list[StoredSource]] = defaultdict(list)
        self._added_ids: set[str] = set()
        self.refresh()

    def refresh(self) -> Head:
        """Catch up with the store, reading only its new files, and forget what was added."""
        head = Head(self.folder)
        self._added.clear()
        self._added_ids.clear()
        if head.number != self.number:
            files = set(by_path := head.files(SOURCES))
            known = {file: part for segment in self._segments for file, part in segment.parts.items()}
            kept = [segment for segment in self._segments if segment.parts.keys() <= files]
            kept = sorted(kept, key=lambda segment: -len(segment.table))[
                : _MOST_SEGMENTS // 2 if len(kept) >= _MOST_SEGMENTS else None
            ]
            left = sorted(files.difference(*(segment.parts for segment in kept)), key=lambda file: file.path)
            # Compaction replaces the latest day's files, and that must not cost the index of all earlier days.
            last_day = by_path[-1].day if by_path else ""
            groups: defaultdict[tuple[bool, bool], dict[DataFile, pa.Table]] = defaultdict(dict)
            for file in left:
                groups[file.is_live, file.day == last_day][file] = known[file] if file in known else self._read(file)
            kept += map(_Segment, groups.values())
            self._segments, self.number = kept, head.number
        return head

    def _read(self, file: DataFile) -> pa.Table:
        with self.folder.parquet(SOURCES, file) as parquet:
            return SOURCES.from_stored(parquet.read(use_threads=False))

    def add(self, source: StoredSource) -> None:
        self._added_ids.add(source.source_id)
        for mark in set(source.marks):
            self._added[mark].append(source)

    def has_id(self, source_id: str) -> bool:
        return source_id in self._added_ids or any(source_id in segment.rows_by_id for segment in self._segments)

    def by_id(self, source_ids: Iterable[str]) -> list[StoredSource]:
        """Those of the sources that are committed."""
        ids = list(source_ids)
        return [
            source
            for segment in self._segments
            for source in segment.sources(segment.rows_by_id[id] for id in ids if id in segment.rows_by_id)
        ]

    def open_sources(self) -> list[StoredSource]:
        live = (segment for segment in self._segments if next(iter(segment.parts)).is_live)
        return [source for segment in live for source in as_sources(segment.table)]

    def erasures_like(self, marks: list[int]) -> list[StoredSource]:
        """The sources with something erased that share half of the shorter of the two with a log of those marks."""
        found = []
        for segment in (segment for segment in self._segments if segment.erasures):
            for index, mark in enumerate(marks[:-1]):
                sizes = range(mark_offset(index), mark_offset(index + 1) if index < len(marks) - 2 else sys.maxsize)
                found += segment.sources(segment.erasures.intersection(segment.rows(mark, sizes).tolist()))
        return [source for source in found if source.state != "duplicate"]

    def sizes(self, mark: int, within: range) -> set[int]:
        """The sizes in that range of the sources that have the mark."""
        sizes = {source.size for source in self._added.get(mark, ()) if source.size in within}
        return sizes.union(*(segment.sizes[segment.rows(mark, within)].tolist() for segment in self._segments))

    def latest(self, mark: int, within: range, most: int) -> list[StoredSource]:
        """The last sources with a size in that range that have the mark."""
        stored = [
            source
            for segment in self._segments
            for source in segment.sources(segment.rows(mark, within)[-most:].tolist())
        ]
        added = [source for source in self._added.get(mark, ()) if source.size in within]
        return [*sorted(stored, key=lambda source: source.seen_at), *added][-most:]
