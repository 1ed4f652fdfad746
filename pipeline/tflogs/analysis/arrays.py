"""Reading, sorting and numbering of integers, in the ways that are quick for millions of them."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Integers = NDArray[np.int64]
Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]


def integers(chunks: Iterable[pa.Array]) -> Integers:
    """Joins Arrow's arrays of integers without nulls. Its own conversion would load pandas."""
    parts = [np.from_dlpack(chunk) for chunk in chunks if len(chunk)]
    return np.concatenate(parts) if parts else np.zeros(0, np.int64)


def integer_lists(column: pa.ChunkedArray) -> list[Integers]:
    return [integers([one.values]) for one in column]


def ranges(starts: Integers, lengths: Integers) -> Integers:
    """`range(start, start + length)` for each pair, joined."""
    joined: Integers = np.repeat(starts - starts_of(lengths), lengths) + np.arange(lengths.sum())
    return joined


def starts_of(lengths: Integers) -> Integers:
    """Where each of some stretches starts, if they follow each other."""
    return np.cumsum(lengths) - lengths


def is_first(keys: Integers) -> Flags:
    """Marks the first of each stretch of equal keys."""
    flags = np.ones(len(keys), bool)
    flags[1:] = keys[1:] != keys[:-1]
    return flags


def numbered(keys: Integers) -> Integers:
    """Numbers the stretches of equal keys from 0."""
    numbers = is_first(keys).astype(np.int64)
    numbers[:1] = 0
    return numbers.cumsum(out=numbers)


def distinct(values: Integers) -> Integers:
    """The distinct values, in order. `np.unique` takes several times as long."""
    values = np.sort(values)
    return values[is_first(values)]


def stable_order(keys: Integers) -> Integers:
    """The places that sort keys of 0 or more, with equal keys in their present order."""
    # Sorting values is several times quicker than sorting places, so each key carries its place in its low bits.
    place_bits = len(keys).bit_length()
    lost_bits = max(int(keys.max(initial=0)).bit_length() + place_bits - 63, 0)
    packed: Integers = (keys >> lost_bits).astype(np.int64, copy=False)
    packed <<= place_bits
    packed |= np.arange(len(keys))
    packed.sort()
    packed &= (1 << place_bits) - 1
    return packed[np.argsort(keys[packed], kind="stable")] if lost_bits else packed  # quick for nearly sorted keys


def places_in(ordered: Integers, values: Integers) -> Integers:
    """Where each value first stands in a sorted array, or -1."""
    if not len(ordered):
        return np.full(len(values), -1)
    places = ordered.searchsorted(values)
    return np.where(ordered.take(places, mode="clip") == values, places, -1)
