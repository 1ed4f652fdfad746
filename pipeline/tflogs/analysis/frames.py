"""Converts between Arrow, pandas and plain values, and keeps types and nulls."""

from contextlib import suppress

import pandas as pd
import pyarrow as pa

from tflogs.tables import Row

# Without these, one null would turn a column of pids into floats.
_NULLABLE = {pa.int64(): pd.Int64Dtype(), pa.bool_(): pd.BooleanDtype()}


def frame(table: pa.Table) -> pd.DataFrame:
    table = pa.table(list(map(_as_int64, table.columns)), table.column_names)
    converted: pd.DataFrame = table.to_pandas(types_mapper=_NULLABLE.get, maps_as_pydicts="strict")
    return converted


def _as_int64(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Gives whole numbers one type, if they fit into it. DuckDB has many, and gives a sum as a decimal."""
    if pa.types.is_integer(column.type) or (pa.types.is_decimal(column.type) and not column.type.scale):
        with suppress(pa.ArrowInvalid):
            return column.cast(pa.int64())
    return column


def records(rows: pd.DataFrame) -> list[Row]:
    """The rows of a frame as dicts, in which each null is None and each list a list."""
    converted: list[Row] = pa.Table.from_pandas(rows, preserve_index=False).to_pylist()
    return converted
