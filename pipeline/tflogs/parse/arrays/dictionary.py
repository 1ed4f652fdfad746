"""A column whose values repeat. Work on it is done once for each distinct value."""

from collections.abc import Sequence
from itertools import count
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tflogs.parse.arrays.text import Flags, Ints, as_arrow, bitmap

CODED_STRINGS = pa.dictionary(pa.int32(), pa.string())


class Coded(NamedTuple):
    codes: NDArray[np.int32]  # for each row, an index into `values`
    values: list[Any]  # distinct, and the first is None

    @classmethod
    def of(cls, values: Sequence[Any]) -> Self:
        distinct = list(dict.fromkeys([None, *values]))
        if len(distinct) == 1:
            return cls.nulls(len(values))
        if len(distinct) > len(values):
            return cls(np.arange(1, len(distinct), dtype=np.int32), distinct)
        code_of = dict(zip(distinct, count()))
        return cls(np.fromiter(map(code_of.__getitem__, values), np.int32, len(values)), distinct)

    @classmethod
    def nulls(cls, length: int) -> Self:
        return cls(np.zeros(length, np.int32), [None])

    @property
    def is_valid(self) -> Flags:
        valid: Flags = self.codes != 0
        return valid

    def at(self, rows: Ints) -> list[Any]:
        return list(map(self.values.__getitem__, self.codes[rows].tolist()))

    def take(self, rows: NDArray[np.integer]) -> "Coded":
        return Coded(self.codes.take(rows), self.values)

    def repeat(self, counts: Sequence[int] | Ints) -> "Coded":
        return Coded(self.codes.repeat(counts), self.values)

    def scatter(self, rows: Ints, length: int) -> "Coded":
        """Its values at those rows, and None at the others. Of the values for one row, the last holds."""
        codes = np.zeros(length, np.int32)
        codes[rows] = self.codes
        return Coded(codes, self.values)

    def overwritten(self, rows: Ints, other: "Coded") -> "Coded":
        """With the values of `other` at those rows."""
        if not len(rows):
            return self
        both = Coded.of([*self.values, *other.values])
        codes = self.codes.copy()
        codes[rows] = both.codes[len(self.values) :].take(other.codes)
        return Coded(codes, both.values)

    def otherwise(self, other: "Coded") -> "Coded":
        """With the values of `other` where it has none."""
        if len(self.values) == 1 or len(other.values) == 1:
            return self if len(other.values) == 1 else other
        rows = (other.is_valid & ~self.is_valid).nonzero()[0]
        return self.overwritten(rows, other.take(rows))

    def as_strings(self) -> pa.DictionaryArray:
        buffers = [bitmap(self.is_valid), pa.py_buffer(self.codes)]
        dictionary = pa.array(["", *self.values[1:]], pa.string())  # Parquet takes no null in it
        return pa.DictionaryArray.from_buffers(CODED_STRINGS, len(self.codes), buffers, dictionary)

    def as_integers(self) -> pa.Array:
        return as_arrow(np.array([0, *self.values[1:]], np.int64).take(self.codes), pa.int64(), self.is_valid)
