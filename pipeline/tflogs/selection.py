"""Takes some rows of a table whose strings may be held as views or dictionaries."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray


def with_plain_views(rows: pa.Table) -> pa.Table:
    """In one chunk, and ready for `select_rows`: Arrow takes no rows from views."""
    fields = (field.with_type(pa.string()) if field.type == pa.string_view() else field for field in rows.schema)
    return rows.cast(pa.schema(fields)).combine_chunks()


def select_rows(rows: pa.Table, which: NDArray[np.int64], schema: pa.Schema) -> pa.Table:
    """Nothing of the other rows stays. Parquet stores a dictionary whole, where no pruning or erasing would look."""
    columns = [_without_unused(column.combine_chunks()) for column in rows.take(which).columns]
    return pa.Table.from_arrays(columns, rows.column_names).cast(schema)


def _without_unused(column: pa.Array) -> pa.Array:
    if not pa.types.is_dictionary(column.type):
        return column
    used = column.indices.dictionary_encode()
    # Even a null has an index, which Arrow follows when it merges dictionaries.
    values = column.dictionary.take(used.dictionary) if len(used.dictionary) else pa.array([""])
    return pa.DictionaryArray.from_arrays(used.indices, values)
