"""Looks at many places of one block of text at once, so that no Python runs per line."""

import re
from collections.abc import Callable
from functools import reduce
from operator import and_
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]
Bytes = NDArray[np.uint8]
Bits = NDArray[np.uint32]  # one for each byte of a text
Words = NDArray[np.uint64]  # eight bytes of text in each

# Stands for null in integer arrays.
NONE = np.iinfo(np.int64).min
# Twice the widest look beyond either end of the text.
MARGIN = 512
_LONGEST_WORD = 1024  # a longer one is cut here
WORD = np.dtype("<u8")
BLANK = bytes(MARGIN)
_BYTES_IN_CACHE = 1 << 18
_WORD_WINDOW = 64
# For each length, the mask that keeps so many bytes of a window.
_KEEPING = np.tril(np.full((_WORD_WINDOW + 1, _WORD_WINDOW), 0xFF, np.uint8), -1)
_REST_OF_WORD = re.compile(rb"[^\0- ]*+")
_LONGEST_INLINE = 12  # Arrow keeps a string this short within its view


class Text:
    """Offsets count from the start of `bytes`. A look costs about the same for 8 bytes as for 64."""

    def __init__(self, padded: bytearray | memoryview) -> None:
        """`padded` has a `BLANK` at either end, and is not copied."""
        self._padded = np.frombuffer(padded, np.uint8)
        self.bytes = self._padded[MARGIN:-MARGIN]

    @classmethod
    def of(cls, *parts: bytes) -> Self:
        return cls(bytearray().join([BLANK, *parts, BLANK]))

    def __reduce__(self) -> tuple[type[Self], tuple[Any]]:
        return type(self), (bytearray(self._padded.data),)

    def find_all(self, *tests: Callable[[Bytes, Bytes], Flags]) -> list[Ints]:
        """For each test, the places that pass it. It is given many bytes, and the byte after each."""
        size, after = len(self.bytes), self._padded[MARGIN + 1 :][: len(self.bytes)]
        bitmaps = np.zeros((len(tests), size // 32 + 1), "<u4")
        for start in range(0, size, _BYTES_IN_CACHE):
            piece = slice(start, start + _BYTES_IN_CACHE)
            for test, bits in zip(tests, bitmaps.view(np.uint8), strict=True):
                packed = np.packbits(test(self.bytes[piece], after[piece]), bitorder="little")
                bits[start // 8 :][: len(packed)] = packed
        return list(map(_set_bits, bitmaps))

    def at(self, starts: Ints, shift: int = 0) -> Bytes:
        return self._padded[MARGIN + shift :].take(starts)

    def eight_bytes(self, starts: Ints, shift: int = 0) -> Words:
        return self._items(starts, shift, WORD)

    def windows(self, starts: Ints, width: int) -> Bytes:
        self.at(starts, width - 1)  # a window may end in another line of the cache
        return self._items(starts, 0, np.dtype((np.void, width))).view(np.uint8).reshape(-1, width)

    def _items(self, starts: Ints, shift: int, dtype: np.dtype[Any]) -> NDArray[Any]:
        # This fills the processor's cache: numpy asks for many single bytes at once, but waits for each wider item.
        self.at(starts, shift)
        at_every_byte = np.ndarray(len(self.bytes) + MARGIN // 2, dtype, self._padded, MARGIN + shift, strides=(1,))
        return at_every_byte[starts]

    def starts_with(self, starts: Ints, literal: bytes) -> Flags:
        words = self.windows(starts, padded_width(literal)).view(WORD)
        return reduce(and_, (has_prefix(words[:, at // 8], literal[at : at + 8]) for at in range(0, len(literal), 8)))

    def words(self, starts: Ints, limits: Ints) -> tuple[list[bytes], NDArray[np.int32]]:
        """The distinct texts from each start up to white space or its limit, and which of them each is."""
        windows = self.windows(starts, _WORD_WINDOW)
        spaces = np.packbits(windows <= ord(" "), bitorder="little").view(WORD)
        lengths = np.minimum(np.maximum(limits - starts, 0), _zeros_below_lowest_one(spaces))
        windows &= _KEEPING.take(lengths, axis=0)
        buffers = [None, pa.py_buffer(windows)]
        encoded = pa.Array.from_buffers(pa.binary(_WORD_WINDOW), len(starts), buffers).dictionary_encode()
        words: list[bytes] = np.frombuffer(
            _data(encoded.dictionary), f"S{_WORD_WINDOW}", len(encoded.dictionary)
        ).tolist()
        picks = encoded.indices.to_numpy()
        if len(long := (lengths == _WORD_WINDOW).nonzero()[0]):
            picks, data = picks.copy(), self.bytes.data
            picks[long] = np.arange(len(words), len(words) + len(long))
            for start, limit in zip(starts[long].tolist(), limits[long].tolist(), strict=True):
                rest = _REST_OF_WORD.match(data, start + _WORD_WINDOW, min(limit, start + _LONGEST_WORD))
                words.append(bytes(data[start : rest.end() if rest else start]))
        return words, picks

    def slices(self, starts: Ints, ends: Ints, openings: Words | None = None) -> pa.StringViewArray:
        """The text between each start and end, with no copy. They must not fall inside a character.

        `openings` save a look at the `eight_bytes` at the starts.
        """
        openings = self.eight_bytes(starts) if openings is None else openings
        lengths, views = ends - starts, np.empty((len(starts), 2), WORD)
        views[:, 0], views[:, 1] = openings << 32 | lengths.view(WORD), starts << 32
        short = (lengths <= _LONGEST_INLINE).nonzero()[0]
        inside = np.arange(_LONGEST_INLINE) < lengths[short, None]
        views.view(np.uint8)[short, -_LONGEST_INLINE:] = self.windows(starts[short], _LONGEST_INLINE) * inside
        return pa.Array.from_buffers(pa.string_view(), len(views), [None, *map(pa.py_buffer, (views, self.bytes))])

    def distinct(self, starts: Ints, ends: Ints) -> tuple[pa.StringArray, NDArray[np.int32]]:
        """The distinct slices, and which of them each is."""
        encoded = self.slices(starts, ends).cast(pa.string()).dictionary_encode()
        return encoded.dictionary, encoded.indices.to_numpy()

    def distinct_between(self, bounds: Ints, wanted: Flags) -> tuple[pa.StringArray, NDArray[np.int32]]:
        """The same for the wanted ones of slices that follow each other. These count from 1, and the others are 0."""
        buffers = [bitmap(wanted), pa.py_buffer(bounds.astype(np.int32)), pa.py_buffer(self.bytes)]
        encoded = pa.Array.from_buffers(pa.string(), len(wanted), buffers).dictionary_encode()
        return encoded.dictionary, (np.frombuffer(_data(encoded.indices), np.int32, len(wanted)) + 1) * wanted


def _set_bits(bits: Bits) -> Ints:
    """Takes the lowest bit off each word, round after round: `nonzero` over every place would be slow."""
    places = (bits != 0).nonzero()[0]
    bits, found = bits[places], [places[:0]]
    places <<= 5
    places -= 1
    while len(bits):
        lower = bits - 1
        found.append(places + np.bitwise_count(bits ^ lower))
        bits &= lower
        left = (bits != 0).nonzero()[0]
        bits, places = bits[left], places[left]
    merged = np.concatenate(found)
    merged.sort(kind="stable")  # which is quick on rising stretches
    return merged


def _zeros_below_lowest_one(numbers: Words) -> Bytes:
    zeros: Bytes = np.bitwise_count(~numbers & numbers - 1)
    return zeros


def ranks_among(bounds: Ints) -> Callable[[Ints], Ints]:
    """Gives `bounds.searchsorted(places) - 1`. For rising places `interp` is quicker: it looks near its last find."""
    after_bounds, ranks = bounds + 1.0, np.arange(len(bounds), dtype=float)
    return lambda places: np.interp(places, after_bounds, ranks, left=-1).astype(np.int64)


def padded_width(literal: bytes) -> int:
    """Its length, rounded up to whole `WORD`s."""
    return -(-len(literal) // 8) * 8


def has_prefix(words: Words, prefix: bytes) -> Flags:
    beginnings = words if len(prefix) == 8 else words & (1 << 8 * len(prefix)) - 1
    found: Flags = beginnings == int.from_bytes(prefix, "little")
    return found


def has_suffix(words: Words, suffix: bytes) -> Flags:
    endings = words if len(suffix) == 8 else words >> 64 - 8 * len(suffix)
    found: Flags = endings == int.from_bytes(suffix, "little")
    return found


def _data(values: pa.Array) -> pa.Buffer:
    return values.buffers()[1] or pa.py_buffer(b"")


def offsets(strings: pa.StringArray) -> Ints:
    """Where in their buffer each string starts and the last one ends."""
    return np.frombuffer(strings.buffers()[1], np.int32, len(strings) + 1, 4 * strings.offset).astype(np.int64)


def bitmap(flags: Flags) -> pa.Buffer:
    return pa.py_buffer(np.packbits(flags, bitorder="little"))


def flags(booleans: pa.BooleanArray) -> Flags:
    """There must be no nulls among them."""
    bits = np.frombuffer(_data(booleans), np.uint8)
    return np.unpackbits(bits, count=booleans.offset + len(booleans), bitorder="little")[booleans.offset :].view(bool)


def as_arrow(values: NDArray[Any], arrow_type: pa.DataType, valid: Flags | None = None) -> pa.Array:
    """With no copy; `pa.array` would read a mask one flag at a time."""
    buffers = [None if valid is None else bitmap(valid), pa.py_buffer(values)]
    return pa.Array.from_buffers(arrow_type, len(values), buffers)
