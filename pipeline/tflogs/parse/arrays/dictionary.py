"""A column whose values repeat, so that work on it is done once for each distinct value."""

from collections.abc import Sequence
from itertools import count
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tflogs.parse.arrays.arrow import to_arrow, to_bitmap
from tflogs.parse.arrays.types import Flags, Indices, Ints

DICTIONARY_STRINGS = pa.dictionary(pa.int32(), pa.string())


class DictionaryColumn(NamedTuple):
    """A list of distinct values, and for each row an index into it. Index 0 is always None."""

    indices: Indices
    values: list[Any]

    @classmethod
    def of(cls, values: Sequence[Any]) -> Self:
        """Returns the column with these values as its rows."""
        distinct = list(dict.fromkeys([None, *values]))
        if len(distinct) == 1:
            return cls.nulls(len(values))
        if len(distinct) > len(values):  # none repeats
            return cls(np.arange(1, len(distinct), dtype=np.int32), distinct)
        index_of = dict(zip(distinct, count()))
        return cls(np.fromiter(map(index_of.__getitem__, values), np.int32, len(values)), distinct)

    @classmethod
    def nulls(cls, length: int) -> Self:
        return cls(np.zeros(length, np.int32), [None])

    @property
    def is_valid(self) -> Flags:
        """Tells which rows are not None."""
        valid: Flags = self.indices != 0
        return valid

    def at(self, rows: Ints) -> list[Any]:
        """Returns the values of those rows."""
        return list(map(self.values.__getitem__, self.indices[rows].tolist()))

    def take(self, rows: NDArray[np.integer]) -> "DictionaryColumn":
        """Returns the column of those rows."""
        return DictionaryColumn(self.indices.take(rows), self.values)

    def repeat(self, counts: Sequence[int] | Ints) -> "DictionaryColumn":
        """Returns the column with each row repeated as often as its count says."""
        return DictionaryColumn(self.indices.repeat(counts), self.values)

    def scatter(self, rows: Ints, length: int) -> "DictionaryColumn":
        """Returns a column with these values at `rows`, and None elsewhere. Of two for one row, the last holds."""
        indices = np.zeros(length, np.int32)
        indices[rows] = self.indices
        return DictionaryColumn(indices, self.values)

    def overwritten(self, rows: Ints, other: "DictionaryColumn") -> "DictionaryColumn":
        """Returns the column with the values of `other` at `rows`."""
        if not len(rows):
            return self
        both = DictionaryColumn.of([*self.values, *other.values])
        new_indices_of_other = both.indices[len(self.values) :]
        indices = self.indices.copy()
        indices[rows] = new_indices_of_other.take(other.indices)
        return DictionaryColumn(indices, both.values)

    def coalesce(self, other: "DictionaryColumn") -> "DictionaryColumn":
        """Returns the column with the values of `other` in place of None."""
        if len(other.values) == 1:
            return self
        if len(self.values) == 1:
            return other
        rows = (other.is_valid & ~self.is_valid).nonzero()[0]
        return self.overwritten(rows, other.take(rows))

    def as_strings(self) -> pa.DictionaryArray:
        if len(self.values) == 1:
            return pa.nulls(len(self.indices), DICTIONARY_STRINGS)
        buffers = [to_bitmap(self.is_valid), pa.py_buffer(self.indices)]
        dictionary = pa.array(["", *self.values[1:]], pa.string())  # Parquet takes no null in it
        return pa.DictionaryArray.from_buffers(DICTIONARY_STRINGS, len(self.indices), buffers, dictionary)

    def as_integers(self) -> pa.Array:
        return to_arrow(np.array([0, *self.values[1:]], np.int64).take(self.indices), pa.int64(), self.is_valid)
