"""Rows of `sources` in little memory: a writer holds one for every log ever stored, and looks at very few."""

from bisect import bisect
from collections.abc import Iterable, Iterator, Set
from itertools import accumulate, groupby
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tflogs.store.delta import DataFile, DeltaStore
from tflogs.store.sources import StoredSource, as_sources
from tflogs.tables import SOURCES
from tflogs.wire.prefix_hashes import hash_of
from tflogs.wire.zstd import zstd

_ROWS_IN_A_BLOCK = 128
_Ints = NDArray[np.int64]


class Block(NamedTuple):
    length: int
    packed: bytes

    def rows(self) -> pa.Table:
        return pa.Table.from_batches([pa.ipc.read_record_batch(zstd.decompress(self.packed), SOURCES.schema)])


def read_blocks(folder: DeltaStore, file: DataFile) -> list[Block]:
    with folder.parquet(SOURCES, file) as parquet:
        return [
            Block(len(rows), zstd.compress(rows.serialize(), 1))
            for group in range(parquet.num_row_groups)
            for rows in SOURCES.from_stored(parquet.read_row_group(group, use_threads=False)).to_batches(
                _ROWS_IN_A_BLOCK
            )
        ]


class _HashIndex:
    """An entry is a hash whose low bits give way to a row's number. So a search may name a row too many."""

    def __init__(self, row_count: int) -> None:
        self._row_mask = (1 << row_count.bit_length()) - 1
        self._entries = bytearray()  # it grows without a second copy

    def add(self, hashes: _Ints, rows: _Ints) -> None:
        self._entries += (hashes & ~self._row_mask | rows).data

    def sort(self) -> None:
        np.frombuffer(self._entries, np.int64).sort()

    def rows(self, hash_value: int) -> _Ints:
        entries = np.frombuffer(self._entries, np.int64)
        start = entries.searchsorted(hash_value & ~self._row_mask)
        found: _Ints = entries[start : entries.searchsorted(hash_value | self._row_mask, side="right")]
        return found & self._row_mask


class Segment:
    """The rows of some files, indexed. Files never change, so a segment lasts while all of them do."""

    def __init__(self, files: dict[DataFile, list[Block]]) -> None:
        self.files = files
        self._blocks = [block for blocks in files.values() for block in blocks]
        self._starts = [0, *accumulate(block.length for block in self._blocks)]
        self._sizes, self._has_erasure = np.empty(len(self), np.int64), np.empty(len(self), bool)
        self._marks, self._ids = _HashIndex(len(self)), _HashIndex(len(self))
        for start, block in zip(self._starts, self._blocks, strict=False):
            self._index(start, block.rows())
        self._marks.sort()
        self._ids.sort()
        self.has_erasures = bool(self._has_erasure.any())

    def _index(self, start: int, rows: pa.Table) -> None:
        marks, end = rows["marks"], start + len(rows)
        self._marks.add(pc.list_flatten(marks).to_numpy(), start + pc.list_parent_indices(marks).to_numpy())
        self._ids.add(np.array([hash_of(id.encode()) for id in rows["source_id"].to_pylist()]), np.arange(start, end))
        self._sizes[start:end] = rows["size"].to_numpy()
        has_erased_runs = pc.list_value_length(rows["erased_runs"]).to_numpy() > 0
        self._has_erasure[start:end] = has_erased_runs | [state == "erased" for state in rows["state"].to_pylist()]

    def __len__(self) -> int:
        return self._starts[-1]

    def __iter__(self) -> Iterator[StoredSource]:
        return (source for block in self._blocks for source in as_sources(block.rows()))

    def with_ids(self, ids: Set[str]) -> list[StoredSource]:
        rows = {row for id in ids for row in self._ids.rows(hash_of(id.encode())).tolist()}
        return [source for source in self._sources(sorted(rows)) if source.source_id in ids]

    def with_mark(self, mark: int, within: range, *, erased: bool = False) -> Iterator[StoredSource]:
        """Those with a size in that range, from the last. With `erased`, only those with something erased."""
        rows = self._rows(mark, within)[::-1]
        candidates = self._sources(rows[self._has_erasure[rows]] if erased else rows)
        return (source for source in candidates if mark in source.marks)

    def sizes(self, mark: int, within: range) -> list[int]:
        """Those of `with_mark`, and rarely one more."""
        sizes: list[int] = self._sizes[self._rows(mark, within)].tolist()
        return sizes

    def _rows(self, mark: int, within: range) -> _Ints:
        if not len(rows := self._marks.rows(mark)):
            return rows
        sizes = self._sizes[rows]
        return np.unique(rows[(sizes >= within.start) & (sizes < within.stop)])

    def _sources(self, rows: Iterable[int]) -> Iterator[StoredSource]:
        for block, neighbours in groupby(rows, lambda row: bisect(self._starts, row) - 1):
            unpacked = self._blocks[block].rows()
            for row in neighbours:
                yield from as_sources(unpacked.slice(row - self._starts[block], 1))
