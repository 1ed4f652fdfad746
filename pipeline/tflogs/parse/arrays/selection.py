"""Takes some rows of a table whose strings may be held as views or dictionaries."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

_VIEW = pa.binary(16)


def select_rows(rows: pa.Table, which: NDArray[np.int64]) -> pa.Table:
    """Returns those rows of a table that is in one chunk.

    No value of the other rows stays in a dictionary: Parquet stores it whole, where no pruning or erasing would look.
    """
    return pa.Table.from_arrays([_take(*column.chunks, which=which) for column in rows.columns], schema=rows.schema)


def take_views(strings: pa.StringViewArray, which: NDArray[np.int64]) -> pa.StringViewArray:
    """Returns those strings. Arrow cannot take from string views, so they are taken as plain values of 16 bytes."""
    validity, views, *texts = strings.buffers()
    taken = pa.Array.from_buffers(_VIEW, len(strings), [validity, views], offset=strings.offset).take(which)
    return pa.Array.from_buffers(strings.type, len(taken), [*taken.buffers(), *texts])


def _take(column: pa.Array, *, which: NDArray[np.int64]) -> pa.Array:
    if pa.types.is_dictionary(column.type):
        return _without_unused(column.take(which))
    return take_views(column, which) if column.type == pa.string_view() else column.take(which)


def _without_unused(column: pa.DictionaryArray) -> pa.DictionaryArray:
    """Returns the column with only the values in its dictionary that a row has."""
    used = column.indices.dictionary_encode()
    # Even a null has an index, which Arrow follows when it merges dictionaries.
    values = column.dictionary.take(used.dictionary) if len(used.dictionary) else pa.array([""])
    return pa.DictionaryArray.from_arrays(used.indices, values)
