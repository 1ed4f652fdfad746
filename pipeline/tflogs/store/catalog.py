"""Finds stored logs by the hashes of their beginnings."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

from tflogs.store.commits import Head
from tflogs.tables import SOURCES


class StoredSource(NamedTuple):
    """A row of `sources`."""

    source_id: str
    source: str
    labels: list[tuple[str, str]]
    size: int
    marks: list[int]
    raw: str
    days: list[str]
    seen_at: int


class Catalog:
    """The committed sources, and those of the batch being written."""

    def __init__(self, head: Head) -> None:
        parts = [SOURCES.schema.empty_table()]
        for file in head.files(SOURCES):
            with pq.ParquetFile(head.folder.root / SOURCES.name / file.path) as parquet:
                parts.append(parquet.read().cast(SOURCES.schema))
        table = pa.concat_tables(parts).sort_by("seen_at").combine_chunks()
        self._table = table.set_column(len(table.schema) - 1, "seen_at", table["seen_at"].cast(pa.int64()))
        marks = pc.list_flatten(table["marks"]).to_numpy()
        order = np.argsort(marks, kind="stable")
        self._marks, self._owners = marks[order], pc.list_parent_indices(table["marks"]).to_numpy()[order]
        self._sizes = table["size"].to_numpy()
        self._ids = set(table["source_id"].to_pylist())
        self._added: defaultdict[int, list[StoredSource]] = defaultdict(list)

    def add(self, source: StoredSource) -> None:
        self._ids.add(source.source_id)
        for mark in set(source.marks):
            self._added[mark].append(source)

    def has_id(self, source_id: str) -> bool:
        return source_id in self._ids

    def sizes(self, mark: int, within: range) -> set[int]:
        """The sizes in that range of the sources that have the mark."""
        added = (source.size for source in self._added.get(mark, ()) if source.size in within)
        return {*self._sizes[self._rows(mark, within)].tolist(), *added}

    def latest(self, mark: int, within: range, most: int) -> list[StoredSource]:
        """The last sources with a size in that range that have the mark."""
        rows = self._rows(mark, within)[-most:].tolist()
        stored = [StoredSource(**self._table.slice(row, 1).to_pylist()[0]) for row in rows]
        return [*stored, *(source for source in self._added.get(mark, ()) if source.size in within)][-most:]

    def _rows(self, mark: int, within: range) -> NDArray[np.int64]:
        owners = self._owners[self._marks.searchsorted(mark) : self._marks.searchsorted(mark, side="right")]
        if not len(owners):
            return np.empty(0, np.int64)
        sizes = self._sizes[owners]
        return np.unique(owners[(sizes >= within.start) & (sizes < within.stop)])
