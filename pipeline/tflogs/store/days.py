"""The day, in UTC, by which rows are partitioned."""

from datetime import date

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

_MICROSECONDS_A_DAY = 86_400_000_000


def day_of(microseconds: int) -> int:
    return microseconds // _MICROSECONDS_A_DAY


def days_of(rows: pa.Table) -> NDArray[np.int64]:
    days: NDArray[np.int64] = rows["seen_at"].to_numpy().view(np.int64) // _MICROSECONDS_A_DAY
    return days


def distinct(days: NDArray[np.int64]) -> list[int]:
    """In the order of their first rows. Rows come in long stretches of one day."""
    return list(dict.fromkeys([*days[:1].tolist(), *days[1:][days[1:] != days[:-1]].tolist()]))


def day_name(day: int) -> str:
    return date.fromordinal(date(1970, 1, 1).toordinal() + day).isoformat()
