"""The day, in UTC, by which rows are partitioned."""

from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

_MICROSECONDS_A_DAY = 86_400_000_000


def day_of(microseconds: int) -> int:
    return microseconds // _MICROSECONDS_A_DAY


def days_of(rows: pa.Table) -> NDArray[np.int64]:
    days: NDArray[np.int64] = rows["seen_at"].to_numpy().view(np.int64) // _MICROSECONDS_A_DAY
    return days


def distinct_days(rows: pa.Table) -> list[int]:
    if not len(rows):
        return []
    first, last = (day_of(time.value) for time in pc.min_max(rows["seen_at"]).values())
    return [first] if first == last else np.unique(days_of(rows)).tolist()


def day_name(day: int) -> str:
    return date.fromordinal(date(1970, 1, 1).toordinal() + day).isoformat()
