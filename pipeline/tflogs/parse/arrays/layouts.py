"""Compares many windows of text with a layout such as `0000-00-00`, in which `0` stands for any digit."""

from functools import cache

import numpy as np

from tflogs.parse.arrays.types import WORD, Bytes, Flags, Ints, Words


def compare_layout(layout: bytes, windows: Bytes) -> tuple[Words, Flags]:
    """Returns each window's XOR with the layout, and whether the window fits it.

    The XOR has a row for every eight bytes of the layout, and a column for each window. Where a window fits, it holds
    the value of each digit, and zero in every other byte.
    """
    expected, addends, must_be_zero = _masks(layout)
    differences = np.bitwise_xor(windows.view(WORD)[:, : len(expected)].T, expected, order="C")
    misfits = differences + addends
    misfits |= differences
    misfits &= must_be_zero
    return differences, np.bitwise_or.reduce(misfits) == 0


def read_number(differences: Words, start: int, end: int) -> Ints:
    """Reads the digits from `start` to `end` of each window that fits, given the XOR from `compare_layout`."""
    digits, value = differences.view(np.uint8), np.zeros(differences.shape[1], np.int32)
    for place in range(start, end):
        word, byte = divmod(place, 8)
        value *= 10
        value += digits[word, byte::8]
    return value.astype(np.int64)


@cache
def _masks(layout: bytes) -> list[Words]:
    """Returns three columns of words: the layout, what to add to the XOR, and the bits that must then be zero.

    A digit's XOR with `0` is 0 to 9: just those bytes whose high four bits are zero both before and after adding 6.
    Any other byte of the layout must be matched exactly.
    """
    for_each_byte = [(byte, 6, 0xF0) if byte == ord("0") else (byte, 0, 0xFF) for byte in layout]
    for_each_byte += [(0, 0, 0)] * (-len(layout) % 8)
    return [np.frombuffer(bytes(mask), WORD)[:, None] for mask in zip(*for_each_byte, strict=True)]
