"""Compares text eight bytes at a time, and finds the bits that are set in a bitmap."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from tflogs.parse.arrays.types import Bytes, Flags, Ints, Words


def padded_width(literal: bytes) -> int:
    """Returns the literal's length, rounded up to whole words."""
    return (len(literal) + 7) // 8 * 8


def has_prefix(words: Words, prefix: bytes) -> Flags:
    """Tells which words begin with a prefix of up to eight bytes. A word's first bytes are its low bits."""
    low_bits = (1 << 8 * len(prefix)) - 1
    beginnings = words if len(prefix) == 8 else words & low_bits
    found: Flags = beginnings == int.from_bytes(prefix, "little")
    return found


def has_suffix(words: Words, suffix: bytes) -> Flags:
    """Tells which words end with a suffix of up to eight bytes. A word's last bytes are its high bits."""
    endings = words if len(suffix) == 8 else words >> (64 - 8 * len(suffix))
    found: Flags = endings == int.from_bytes(suffix, "little")
    return found


def trailing_zeros(numbers: Words) -> Bytes:
    """Counts the zeros below each number's lowest set bit: 64 for a number with none."""
    # Taking 1 away turns just those zeros into ones.
    zeros: Bytes = np.bitwise_count(~numbers & (numbers - 1))
    return zeros


def set_bits(bitmap: NDArray[np.uint32]) -> Ints:
    """Returns the positions of the set bits, in order.

    Few bits are set, so `nonzero` over a flag for each position would be slow. Instead each round takes the lowest bit
    off every number that has one left.
    """
    occupied = (bitmap != 0).nonzero()[0]
    bits, before_first_bit = bitmap[occupied], occupied * 32 - 1
    found = [occupied[:0]]
    while len(bits):
        minus_one = bits - 1  # differs from `bits` in the lowest set bit and in all below it
        found.append(before_first_bit + np.bitwise_count(bits ^ minus_one))
        bits &= minus_one
        left = (bits != 0).nonzero()[0]
        bits, before_first_bit = bits[left], before_first_bit[left]
    positions = np.concatenate(found)
    positions.sort(kind="stable")  # this kind merges sorted runs quickly
    return positions


def interval_finder(bounds: Ints) -> Callable[[Ints], Ints]:
    """Returns a function that gives `bounds.searchsorted(positions) - 1`: the last bound below each position.

    It interpolates, which is quicker for rising positions, since `interp` looks near its last find first.
    """
    after_bounds, ranks = bounds + 1.0, np.arange(len(bounds), dtype=float)
    return lambda positions: np.interp(positions, after_bounds, ranks, left=-1).astype(np.int64)
