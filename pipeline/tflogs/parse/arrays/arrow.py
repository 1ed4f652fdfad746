"""Converts between numpy arrays and Arrow's buffers without copying values.

An Arrow array is a list of buffers. The first is a bitmap of the values that are not null, lowest bit first. For
numbers the second holds the values. For strings the second holds 32-bit offsets into the third, which holds the text.
"""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tflogs.parse.arrays.types import Flags, Ints


def value_buffer(values: pa.Array) -> pa.Buffer:
    """Returns the buffer that holds values of a fixed width. An empty array may have none."""
    return values.buffers()[1] or pa.py_buffer(b"")


def string_offsets(strings: pa.StringArray) -> Ints:
    """Returns where in their buffer each string starts, and where the last one ends."""
    return np.frombuffer(strings.buffers()[1], np.int32, len(strings) + 1, 4 * strings.offset).astype(np.int64)


def to_bitmap(flags: Flags) -> pa.Buffer:
    return pa.py_buffer(np.packbits(flags, bitorder="little"))


def to_flags(booleans: pa.BooleanArray) -> Flags:
    """Unpacks booleans, among which there must be no null."""
    bits = np.frombuffer(value_buffer(booleans), np.uint8)
    return np.unpackbits(bits, count=booleans.offset + len(booleans), bitorder="little")[booleans.offset :].view(bool)


def to_arrow(values: NDArray[Any], arrow_type: pa.DataType, is_valid: Flags | None = None) -> pa.Array:
    """Wraps values of a fixed width. `pa.array` would read `is_valid` one flag at a time."""
    buffers = [None if is_valid is None else to_bitmap(is_valid), pa.py_buffer(values)]
    return pa.Array.from_buffers(arrow_type, len(values), buffers)
