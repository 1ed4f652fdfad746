"""Looks at many places of one block of text at once, so that no Python runs per line."""

from functools import reduce
from operator import and_
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]

# Stands for null in integer arrays.
NONE = np.iinfo(np.int64).min
# The widest look beyond either end of the text.
MARGIN = 512
_BLANK = bytes(MARGIN)
_EIGHT_BYTES = np.dtype("<u8")


class Text:
    """Offsets count from the start of `bytes`."""

    def __init__(self, padded: NDArray[np.uint8]) -> None:
        self._padded = padded
        self.bytes = padded[MARGIN:-MARGIN]

    @classmethod
    def joining(cls, *parts: bytes | memoryview) -> Self:
        return cls(np.frombuffer(bytearray().join([_BLANK, *parts, _BLANK]), np.uint8))

    @classmethod
    def of(cls, strings: pa.StringArray) -> tuple[Self, Ints]:
        """All the strings, and where each starts and the last one ends. Those from `slices` need no copy."""
        bounds, data = offsets(strings), np.frombuffer(strings.buffers()[2], np.uint8)
        start, end = int(bounds[0]), int(bounds[-1])
        has_margins = start >= MARGIN and end + MARGIN <= len(data)
        text = cls(data[start - MARGIN : end + MARGIN]) if has_margins else cls.joining(data[start:end].data)
        return text, bounds - start

    def find_all(self, byte: int) -> Ints:
        # `nonzero` is the slow step, so it first gets eight places to an item.
        packed = np.packbits(self.bytes == byte, bitorder="little")
        filled = (packed != 0).nonzero()[0]
        bits = np.unpackbits(packed.take(filled), bitorder="little").view(bool).nonzero()[0]
        places: Ints = filled.take(bits >> 3) * 8 + (bits & 7)
        return places

    def at(self, starts: Ints) -> NDArray[np.uint8]:
        return self._padded[MARGIN:].take(starts)

    def items(self, starts: Ints, dtype: np.dtype[Any]) -> NDArray[Any]:
        at_every_byte = np.ndarray(len(self._padded) - dtype.itemsize + 1, dtype, self._padded, strides=(1,))
        return at_every_byte[starts + MARGIN]

    def eight_bytes(self, starts: Ints) -> NDArray[np.uint64]:
        """The eight bytes at each start as one number, for `has_prefix`."""
        return self.items(starts, _EIGHT_BYTES)

    def windows(self, starts: Ints, width: int) -> NDArray[np.uint8]:
        return self.items(starts, np.dtype((np.void, width))).view(np.uint8).reshape(-1, width)

    def starts_with(self, starts: Ints, literal: bytes) -> Flags:
        words = self.items(starts, np.dtype((np.void, -(-len(literal) // 8) * 8))).view(_EIGHT_BYTES)
        places = range(0, len(literal), 8)
        return reduce(and_, (has_prefix(words[at // 8 :: len(places)], literal[at : at + 8]) for at in places))

    def word_ends(self, starts: Ints, longest: int) -> Ints:
        """Where the white space after each start begins; the start itself if the word is longer than `longest`."""
        spaces = np.packbits(self.windows(starts, 64) <= ord(" "), bitorder="little").view(_EIGHT_BYTES)
        lengths = np.bitwise_count(~spaces & spaces - 1).astype(np.int64)  # the zeros below the lowest one
        if longest >= 64 and len(longer := (lengths == 64).nonzero()[0]):
            lengths[longer] = (self.windows(starts[longer], longest + 1) <= ord(" ")).argmax(axis=1)
        ends: Ints = starts + lengths * (lengths <= longest)
        return ends

    def slices(self, starts: Ints, ends: Ints) -> pa.StringArray:
        """The text between each start and end, which must not fall inside a character."""
        # With no copy: a margin, the slices and a margin, each but the last followed by the gap to the next.
        bounds = np.empty(2 * len(starts) + 4, np.int32)
        bounds[:2], bounds[-2:] = (-MARGIN, 0), (len(self.bytes), len(self.bytes) + MARGIN)
        bounds[2:-2:2], bounds[3:-2:2] = starts, ends
        bounds += MARGIN
        pieces = pa.Array.from_buffers(pa.string(), len(bounds) - 1, [None, *map(pa.py_buffer, (bounds, self._padded))])
        return pieces.take(as_arrow(np.arange(0, len(pieces), 2))).slice(1, len(starts))


def has_prefix(eight_bytes: NDArray[np.uint64], prefix: bytes) -> Flags:
    found: Flags = eight_bytes & (1 << 8 * len(prefix)) - 1 == int.from_bytes(prefix, "little")
    return found


def offsets(strings: pa.StringArray) -> Ints:
    """Where in their buffer each string starts and the last one ends."""
    return np.frombuffer(strings.buffers()[1], np.int32, len(strings) + 1, 4 * strings.offset).astype(np.int64)


def as_arrow(values: Ints, valid: Flags | None = None, arrow_type: pa.DataType | None = None) -> pa.Array:
    """With no copy; `pa.array` would read a mask one flag at a time."""
    bitmap = None if valid is None else _bitmap(valid)
    return pa.Array.from_buffers(arrow_type or pa.int64(), len(values), [bitmap, pa.py_buffer(values)])


def scatter(strings: pa.StringArray, rows: Ints, length: int) -> pa.StringArray:
    """An array of that length with the strings at those rows, which must rise, and null elsewhere.

    `take` would copy them, and first reserve their mean size for every row, null or not.
    """
    if strings.null_count == len(strings):
        return pa.nulls(length, pa.string())
    valid = np.zeros(length, bool)
    valid[rows] = flags(strings.is_valid()) if strings.null_count else True
    bounds = np.repeat(offsets(strings).astype(np.int32), np.diff(rows, prepend=-1, append=length))
    return pa.Array.from_buffers(pa.string(), length, [_bitmap(valid), pa.py_buffer(bounds), strings.buffers()[2]])


def pick_at(values: pa.Array, picks: Ints, rows: Ints, length: int) -> pa.Array:
    """The same with the picked values, which must be small."""
    picks_by_row, valid = np.zeros(length, np.int64), np.zeros(length, bool)
    picks_by_row[rows], valid[rows] = picks, True
    return values.take(as_arrow(picks_by_row, valid))


def _bitmap(valid: Flags) -> pa.Buffer:
    return pa.py_buffer(np.packbits(valid, bitorder="little"))


def flags(booleans: pa.BooleanArray) -> Flags:
    """There must be no nulls among them."""
    bits = np.frombuffer(booleans.buffers()[1] or b"", np.uint8)
    return np.unpackbits(bits, count=booleans.offset + len(booleans), bitorder="little")[booleans.offset :].view(bool)
