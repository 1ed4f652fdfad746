"""Looks at many places of one block of text at once, so that no Python runs per line."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]

# Stands for null in integer arrays.
NONE = np.iinfo(np.int64).min
# The widest look beyond either end of the text.
MARGIN = 512


class Text:
    def __init__(self, *parts: bytes | memoryview) -> None:
        self._padded = np.frombuffer(bytearray().join([bytes(MARGIN), *parts, bytes(MARGIN)]), np.uint8)
        self.bytes = self._padded[MARGIN:-MARGIN]

    def find_all(self, byte: int) -> Ints:
        return np.flatnonzero(self.bytes == byte)

    def at(self, starts: Ints) -> NDArray[np.uint8]:
        return self._padded[starts + MARGIN]

    def _items(self, starts: Ints, dtype: np.dtype[Any]) -> NDArray[Any]:
        at_every_byte = np.ndarray(len(self._padded) - dtype.itemsize + 1, dtype, self._padded.data, strides=(1,))
        return at_every_byte[starts + MARGIN]

    def eight_bytes(self, starts: Ints) -> NDArray[np.uint64]:
        """The eight bytes at each start as one number, for `has_prefix`."""
        return self._items(starts, np.dtype("<u8"))

    def windows(self, starts: Ints, width: int) -> NDArray[np.uint8]:
        return self._items(starts, np.dtype(f"V{width}")).view(np.uint8).reshape(-1, width)

    def starts_with(self, starts: Ints, literal: bytes) -> Flags:
        found = has_prefix(self.eight_bytes(starts), literal[:8])
        if len(literal) > 8:
            found[found] = self.starts_with(starts[found] + 8, literal[8:])
        return found

    def word_ends(self, starts: Ints, longest: int) -> Ints:
        """Where the white space after each start begins; the start itself if the word is longer than `longest`."""
        ends: Ints = starts + (self.windows(starts, longest + 1) <= ord(" ")).argmax(axis=1)
        return ends

    def slices(self, starts: Ints, ends: Ints) -> pa.StringArray:
        """The text between each start and end, which must not fall inside a character."""
        bounds = np.empty(2 * len(starts) + 1, np.int32)
        bounds[0:-1:2], bounds[1::2], bounds[-1] = starts, ends, len(self.bytes)
        with_gaps = pa.StringArray.from_buffers(2 * len(starts), pa.py_buffer(bounds), pa.py_buffer(self.bytes))
        return with_gaps.take(pa.array(np.arange(0, 2 * len(starts), 2)))


def has_prefix(eight_bytes: NDArray[np.uint64], prefix: bytes) -> Flags:
    mask = np.uint64((1 << 8 * len(prefix)) - 1)
    found: Flags = eight_bytes & mask == np.uint64(int.from_bytes(prefix, "little"))
    return found


def contents(strings: pa.StringArray) -> tuple[memoryview, Ints]:
    """The bytes of all strings, and the offsets in them at which each string starts and the last one ends."""
    _, offsets, data = strings.buffers()
    bounds = np.frombuffer(offsets, np.int32)[strings.offset : strings.offset + len(strings) + 1].astype(np.int64)
    return memoryview(data or b"")[bounds[0] : bounds[-1]], bounds - bounds[0]


def scatter(values: pa.Array, rows: Ints, length: int) -> pa.Array:
    """An array of that length with the values at those rows, and null elsewhere."""
    if not len(rows):
        return pa.nulls(length, values.type)
    picks = np.full(length, -1)
    picks[rows] = np.arange(len(rows))
    return values.take(pa.array(picks, mask=picks < 0))


def flags(booleans: pa.BooleanArray) -> Flags:
    result: Flags = booleans.to_numpy(zero_copy_only=False)
    return result
