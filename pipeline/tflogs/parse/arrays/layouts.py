"""Compares many windows of text with a layout, in which `0` stands for any digit, eight bytes at a time."""

from functools import cache

import numpy as np

from tflogs.parse.arrays.text import WORD, Bytes, Flags, Ints, Words


def compare_layout(layout: bytes, windows: Bytes) -> tuple[Words, Flags]:
    """How each window differs from the layout, with a row for every eight bytes, and whether it fits."""
    expected, excess, forbidden = _masks(layout)
    differences = np.bitwise_xor(windows.view(WORD)[:, : len(expected)].T, expected, order="C")
    faults = differences + excess
    faults |= differences
    faults &= forbidden
    return differences, np.bitwise_or.reduce(faults) == 0


def read_number(differences: Words, start: int, end: int) -> Ints:
    """The digits at those places of each window that fits."""
    digits, value = differences.view(np.uint8), np.zeros(differences.shape[1], np.int32)
    for place in range(start, end):
        value *= 10
        value += digits[place // 8, place % 8 :: 8]
    return value.astype(np.int64)


@cache
def _masks(layout: bytes) -> list[Words]:
    """A digit differs from `0` by less than 16, even with 6 added. Any other byte may not differ at all."""
    masks = [(byte, 6, 0xF0) if byte == ord("0") else (byte, 0, 0xFF) for byte in layout]
    masks += [(0, 0, 0)] * (-len(layout) % 8)
    return [np.frombuffer(bytes(mask), WORD)[:, None] for mask in zip(*masks, strict=True)]
