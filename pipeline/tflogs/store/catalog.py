"""Finds stored logs by their ids, and by the hashes of their beginnings."""

import sys
from collections import defaultdict
from collections.abc import Iterable
from itertools import islice

from tflogs.store.commits import Head
from tflogs.store.delta import DataFile, DeltaStore
from tflogs.store.segments import Block, Segment, read_blocks
from tflogs.store.sources import StoredSource
from tflogs.tables import SOURCES
from tflogs.wire.prefix_hashes import mark_offset

_MOST_SEGMENTS = 8


class Catalog:
    """The committed sources, and those of the batch being written."""

    def __init__(self, folder: DeltaStore) -> None:
        self.folder = folder
        self.number = -1
        self._segments: list[Segment] = []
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
            known = {file: blocks for segment in self._segments for file, blocks in segment.files.items()}
            kept = [segment for segment in self._segments if segment.files.keys() <= files]
            kept = sorted(kept, key=lambda segment: -len(segment))[
                : _MOST_SEGMENTS // 2 if len(kept) >= _MOST_SEGMENTS else None
            ]
            left = sorted(files.difference(*(segment.files for segment in kept)), key=lambda file: file.path)
            # Compaction replaces the latest day's files, and that must not cost the index of all earlier days.
            last_day = by_path[-1].day if by_path else ""
            groups: defaultdict[tuple[bool, bool], dict[DataFile, list[Block]]] = defaultdict(dict)
            for file in left:
                groups[file.is_live, file.day == last_day][file] = known.get(file) or read_blocks(self.folder, file)
            kept += map(Segment, groups.values())
            self._segments, self.number = kept, head.number
        return head

    def add(self, source: StoredSource) -> None:
        self._added_ids.add(source.source_id)
        for mark in set(source.marks):
            self._added[mark].append(source)

    def has_id(self, source_id: str) -> bool:
        return source_id in self._added_ids or bool(self.by_id([source_id]))

    def by_id(self, source_ids: Iterable[str]) -> list[StoredSource]:
        """Those of the sources that are committed."""
        ids = set(source_ids)
        return [source for segment in self._segments for source in segment.with_ids(ids)]

    def open_sources(self) -> list[StoredSource]:
        return [source for segment in self._segments if next(iter(segment.files)).is_live for source in segment]

    def erasures_like(self, marks: list[int]) -> list[StoredSource]:
        """The sources with something erased that share half of the shorter of the two with a log of those marks."""
        found: list[StoredSource] = []
        for segment in (segment for segment in self._segments if segment.has_erasures):
            for index, mark in enumerate(marks[:-1]):
                sizes = range(mark_offset(index), mark_offset(index + 1) if index < len(marks) - 2 else sys.maxsize)
                found += segment.with_mark(mark, sizes, erased=True)
        return [source for source in found if source.state != "duplicate"]

    def sizes(self, mark: int, within: range) -> set[int]:
        """The sizes in that range of the sources that have the mark, and rarely one more."""
        sizes = {source.size for source in self._added.get(mark, ()) if source.size in within}
        return sizes.union(*(segment.sizes(mark, within) for segment in self._segments))

    def latest(self, mark: int, within: range, most: int) -> list[StoredSource]:
        """The last sources with a size in that range that have the mark."""
        stored = [
            source
            for segment in self._segments
            for source in reversed([*islice(segment.with_mark(mark, within), most)])
        ]
        added = [source for source in self._added.get(mark, ()) if source.size in within]
        return [*sorted(stored, key=lambda source: source.seen_at), *added][-most:]
