"""Reads many places of one block of text at once, so that no Python runs for each line."""

import re
from collections.abc import Callable
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tflogs.parse.arrays.arrow import to_arrow, to_bitmap, value_buffer
from tflogs.parse.arrays.bits import has_prefix, padded_width, set_bits, trailing_zeros
from tflogs.parse.arrays.types import WORD, Bytes, Flags, Indices, Ints, Words

# Zeros before and after the text: twice as many as any read reaches beyond either end.
PADDING = bytes(512)
_MARGIN = len(PADDING)
_BYTES_IN_CACHE = 1 << 18

# Tokens are read through a window of this width. The few longer ones are read one by one, and cut at the limit.
_TOKEN_WINDOW, _MAX_TOKEN_BYTES = 64, 1024
# Row n is the mask that keeps the first n bytes of a window.
_KEEP_FIRST = np.tril(np.full((_TOKEN_WINDOW + 1, _TOKEN_WINDOW), 0xFF, np.uint8), -1)
_REST_OF_TOKEN = re.compile(rb"[^\0- ]*+")

_MAX_INLINE_BYTES = 12  # Arrow keeps a string this short within its view


class PaddedText:
    """UTF-8 text between two margins, so that a read near either end needs no bounds check.

    Offsets count from the start of `bytes`. Reading 64 bytes at a place costs about as much as reading 8.
    """

    def __init__(self, padded: bytearray | memoryview) -> None:
        """Wraps a buffer that has `PADDING` at either end, without copying it."""
        self._padded = np.frombuffer(padded, np.uint8)
        self.bytes = self._padded[_MARGIN:-_MARGIN]

    @classmethod
    def of(cls, *parts: bytes) -> Self:
        return cls(bytearray().join([PADDING, *parts, PADDING]))

    def __reduce__(self) -> tuple[type[Self], tuple[Any]]:
        return type(self), (bytearray(self._padded.data),)

    def find_all(self, *tests: Callable[[Bytes, Bytes], Flags]) -> list[Ints]:
        """Returns, for each test, the offsets that pass it. A test is given many bytes, and the byte after each."""
        size = len(self.bytes)
        following = self._padded[_MARGIN + 1 :][:size]
        bitmaps = np.zeros((len(tests), size // 32 + 1), "<u4")
        for start in range(0, size, _BYTES_IN_CACHE):
            part = slice(start, start + _BYTES_IN_CACHE)
            for test, bitmap in zip(tests, bitmaps.view(np.uint8), strict=True):
                packed = np.packbits(test(self.bytes[part], following[part]), bitorder="little")
                bitmap[start // 8 :][: len(packed)] = packed
        return list(map(set_bits, bitmaps))

    def at(self, offsets: Ints) -> Bytes:
        """Returns the byte at each offset."""
        return self._padded[_MARGIN:].take(offsets)

    def words_at(self, offsets: Ints, shift: int = 0) -> Words:
        """Returns the eight bytes from each offset plus `shift`."""
        return self._items_at(offsets, shift, WORD)

    def windows(self, offsets: Ints, width: int) -> Bytes:
        """Returns a row of `width` bytes from each offset."""
        return self._items_at(offsets, 0, np.dtype((np.void, width))).view(np.uint8).reshape(-1, width)

    def starts_with(self, offsets: Ints, literal: bytes) -> Flags:
        """Tells at which offsets the literal stands."""
        words = self.windows(offsets, padded_width(literal)).view(WORD)
        found = has_prefix(words[:, 0], literal[:8])
        for start in range(8, len(literal), 8):
            found &= has_prefix(words[:, start // 8], literal[start : start + 8])
        return found

    def tokens(self, starts: Ints, limits: Ints) -> tuple[list[bytes], Indices]:
        """Reads from each start up to white space or its limit. Returns the tokens, and the index of each start's.

        Equal tokens share an index, unless they are longer than the window.
        """
        windows = self.windows(starts, _TOKEN_WINDOW)
        spaces = np.packbits(windows <= ord(" "), bitorder="little").view(WORD)  # a bit for each byte of a window
        lengths = np.minimum(np.maximum(limits - starts, 0), trailing_zeros(spaces))
        windows &= _KEEP_FIRST.take(lengths, axis=0)
        encoded = to_arrow(windows, pa.binary(_TOKEN_WINDOW)).dictionary_encode()
        # numpy's `S` type drops the zeros at the end of each.
        distinct = np.frombuffer(value_buffer(encoded.dictionary), f"S{_TOKEN_WINDOW}", len(encoded.dictionary))
        tokens: list[bytes] = distinct.tolist()
        indices = encoded.indices.to_numpy()
        if len(long := (lengths == _TOKEN_WINDOW).nonzero()[0]):
            indices, data = indices.copy(), self.bytes.data
            indices[long] = np.arange(len(tokens), len(tokens) + len(long))
            for start, limit in zip(starts[long].tolist(), limits[long].tolist(), strict=True):
                rest = _REST_OF_TOKEN.match(data, start + _TOKEN_WINDOW, min(limit, start + _MAX_TOKEN_BYTES))
                tokens.append(bytes(data[start : rest.end() if rest else start]))
        return tokens, indices

    def slices(self, starts: Ints, ends: Ints, first_words: Words | None = None) -> pa.StringViewArray:
        """Returns the text between each start and end, without copying it. Neither may fall inside a character.

        This builds Arrow's string views by hand. A view has 16 bytes, and begins with the string's length in 4:

            up to 12 bytes long:  length | the string, and zeros after it
            longer:               length | its first 4 bytes | the buffer's number, here 0 | its offset in that buffer

        A caller that has `words_at(starts)` can pass them as `first_words`.
        """
        if first_words is None:
            first_words = self.words_at(starts)
        lengths, views = ends - starts, np.empty((len(starts), 2), WORD)
        views[:, 0] = (first_words << 32) | lengths.view(WORD)
        views[:, 1] = starts << 32
        short = (lengths <= _MAX_INLINE_BYTES).nonzero()[0]
        is_inside = np.arange(_MAX_INLINE_BYTES) < lengths[short, None]
        views.view(np.uint8)[short, -_MAX_INLINE_BYTES:] = self.windows(starts[short], _MAX_INLINE_BYTES) * is_inside
        buffers = [None, pa.py_buffer(views), pa.py_buffer(self.bytes)]
        return pa.Array.from_buffers(pa.string_view(), len(views), buffers)

    def distinct(self, starts: Ints, ends: Ints) -> tuple[pa.StringArray, Indices]:
        """Returns the distinct texts between the starts and ends, and the index of each slice among them."""
        encoded = self.slices(starts, ends).cast(pa.string()).dictionary_encode()
        return encoded.dictionary, encoded.indices.to_numpy()

    def distinct_between(self, bounds: Ints, is_wanted: Flags) -> tuple[pa.StringArray, Indices]:
        """Is `distinct` for slices that follow each other. Indices count from 1, and an unwanted slice gets 0."""
        buffers = [to_bitmap(is_wanted), pa.py_buffer(bounds.astype(np.int32)), pa.py_buffer(self.bytes)]
        encoded = pa.Array.from_buffers(pa.string(), len(is_wanted), buffers).dictionary_encode()
        indices = np.frombuffer(value_buffer(encoded.indices), np.int32, len(is_wanted))
        return encoded.dictionary, (indices + 1) * is_wanted

    def _items_at(self, offsets: Ints, shift: int, dtype: np.dtype[Any]) -> NDArray[Any]:
        # An array whose items overlap: item n begins at byte n.
        at_every_byte = np.ndarray(len(self.bytes) + _MARGIN // 2, dtype, self._padded, _MARGIN + shift, strides=(1,))
        return at_every_byte[offsets]


def count_lines(text: bytes) -> int:
    """Counts line breaks, far more quickly in a long text than `bytes.count` does."""
    if len(text) <= 4096:
        return text.count(b"\n")
    data = np.frombuffer(text, np.uint8)
    parts = (data[start : start + _BYTES_IN_CACHE] for start in range(0, len(data), _BYTES_IN_CACHE))
    return sum(int(np.count_nonzero(part == ord("\n"))) for part in parts)
