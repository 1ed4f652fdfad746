"""Looks at many places of one block of text at once, so that no Python runs per line."""

from functools import reduce
from operator import and_
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]
Bytes = NDArray[np.uint8]
Words = NDArray[np.uint64]  # eight bytes of text in each

# Stands for null in integer arrays.
NONE = np.iinfo(np.int64).min
# The widest look beyond either end of the text.
MARGIN = 512
WORD = np.dtype("<u8")
_BLANK = bytes(MARGIN)
_BYTES_IN_CACHE = 1 << 19
_LONGEST_INLINE = 12  # Arrow keeps a string this short within its view


class Text:
    """Offsets count from the start of `bytes`. A look costs about the same for 8 bytes as for 64."""

    def __init__(self, *parts: bytes | memoryview) -> None:
        self._padded = np.frombuffer(bytearray().join([_BLANK, *parts, _BLANK]), np.uint8)
        self.bytes = self._padded[MARGIN:-MARGIN]

    def __reduce__(self) -> tuple[type[Self], tuple[Any]]:
        return type(self), (self.bytes.tobytes(),)

    def find_all(self, wanted: bytes) -> list[Ints]:
        """The places of each of the wanted bytes."""
        pieces = [self.bytes[start : start + _BYTES_IN_CACHE] for start in range(0, len(self.bytes), _BYTES_IN_CACHE)]
        bitmaps = [[np.packbits(piece == byte, bitorder="little") for byte in wanted] for piece in pieces]
        return [_set_bits(np.concatenate(parts)) for parts in zip(*bitmaps, strict=True)]

    def at(self, starts: Ints) -> Bytes:
        return self._padded[MARGIN:][starts]

    def eight_bytes(self, starts: Ints) -> Words:
        return self._items(starts, WORD)

    def windows(self, starts: Ints, width: int) -> Bytes:
        return self._items(starts, np.dtype((np.void, width))).view(np.uint8).reshape(-1, width)

    def _items(self, starts: Ints, dtype: np.dtype[Any]) -> NDArray[Any]:
        at_every_byte = np.ndarray(len(self._padded) - dtype.itemsize + 1, dtype, self._padded, strides=(1,))
        return at_every_byte[starts + MARGIN]

    def starts_with(self, starts: Ints, literal: bytes) -> Flags:
        return _begin_with(self.windows(starts, -(-len(literal) // 8) * 8), literal)

    def word_lengths(self, starts: Ints, longest: int, after: bytes = b"") -> Ints:
        """Of the word that follows `after` at each start, up to white space. 0 if there is none, or a longer one."""
        windows = self.windows(starts, 64)
        spaces = np.packbits(windows <= ord(" "), bitorder="little").view(WORD) >> len(after)
        lengths = np.bitwise_count(~spaces & spaces - 1).astype(np.int64)  # the zeros below the lowest one
        if not spaces.all():
            longer = (spaces == 0).nonzero()[0]
            lengths[longer] = (self.windows(starts[longer] + len(after), longest + 1) <= ord(" ")).argmax(axis=1)
        fits = lengths <= longest
        return lengths * (fits & _begin_with(windows, after) if after else fits)

    def string(self, start: int, end: int) -> str:
        return str(self.bytes.data[start:end], "utf-8")

    def slices(self, starts: Ints, ends: Ints) -> pa.StringArray:
        """A copy of the text between each start and end. They must rise, and not fall inside a character."""
        return self._with_gaps(starts, ends).drop_null()

    def distinct(self, starts: Ints, ends: Ints) -> tuple[list[str], NDArray[np.int32]]:
        """The distinct slices, and which of them each is."""
        encoded = self._with_gaps(starts, ends).dictionary_encode()
        return encoded.dictionary.to_pylist(), np.frombuffer(encoded.indices.buffers()[1], np.int32)[: len(encoded) : 2]

    def _with_gaps(self, starts: Ints, ends: Ints) -> pa.StringArray:
        """With no copy: each slice is followed by a null, which covers the gap to the next."""
        bounds = np.empty(2 * len(starts) + 1, np.int32)
        bounds[:-1:2], bounds[1::2], bounds[-1] = starts, ends, len(self.bytes)
        buffers = [b"\x55" * (len(starts) // 4 + 1), bounds, self.bytes]
        return pa.Array.from_buffers(pa.string(), 2 * len(starts), list(map(pa.py_buffer, buffers)), len(starts))

    def views(self, starts: Ints, ends: Ints, openings: Words) -> pa.StringViewArray:
        """The slices with no copy. `openings` are the `eight_bytes` at their starts."""
        lengths, views = ends - starts, np.empty((len(starts), 2), WORD)
        views[:, 0], views[:, 1] = openings << 32 | lengths.view(WORD), starts << 32
        short = (lengths <= _LONGEST_INLINE).nonzero()[0]
        inside = np.arange(_LONGEST_INLINE) < lengths[short, None]
        views.view(np.uint8)[short, -_LONGEST_INLINE:] = self.windows(starts[short], _LONGEST_INLINE) * inside
        return pa.Array.from_buffers(pa.string_view(), len(views), [None, *map(pa.py_buffer, (views, self.bytes))])


def _set_bits(bitmap: Bytes) -> Ints:
    # `nonzero` is the slow step, so it first gets eight places to an item.
    filled = (bitmap != 0).nonzero()[0]
    bits = np.unpackbits(bitmap[filled], bitorder="little").view(bool).nonzero()[0]
    places: Ints = (filled << 3)[bits >> 3] | bits & 7
    return places


def _begin_with(windows: Bytes, literal: bytes) -> Flags:
    words = windows.view(WORD)
    return reduce(and_, (has_prefix(words[:, at // 8], literal[at : at + 8]) for at in range(0, len(literal), 8)))


def has_prefix(words: Words, prefix: bytes) -> Flags:
    found: Flags = (words if len(prefix) == 8 else words & (1 << 8 * len(prefix)) - 1) == int.from_bytes(prefix, "little")
    return found


def offsets(strings: pa.StringArray) -> Ints:
    """Where in their buffer each string starts and the last one ends."""
    return np.frombuffer(strings.buffers()[1], np.int32, len(strings) + 1, 4 * strings.offset).astype(np.int64)


def bitmap(flags: Flags) -> pa.Buffer:
    return pa.py_buffer(np.packbits(flags, bitorder="little"))


def as_arrow(values: NDArray[Any], arrow_type: pa.DataType, valid: Flags | None = None) -> pa.Array:
    """With no copy; `pa.array` would read a mask one flag at a time."""
    buffers = [None if valid is None else bitmap(valid), pa.py_buffer(values)]
    return pa.Array.from_buffers(arrow_type, len(values), buffers)
