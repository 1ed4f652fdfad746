"""The day, in UTC, by which rows are partitioned."""

from datetime import date

import pyarrow as pa
import pyarrow.compute as pc

_MICROSECONDS_A_DAY = 86_400_000_000


def day_of(microseconds: int) -> int:
    return microseconds // _MICROSECONDS_A_DAY


def days_of(rows: pa.Table) -> pa.ChunkedArray:
    return pc.divide(rows["seen_at"].cast(pa.int64()), _MICROSECONDS_A_DAY)


def day_name(day: int) -> str:
    return date.fromordinal(date(1970, 1, 1).toordinal() + day).isoformat()
