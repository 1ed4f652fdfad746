"""Reads the times that CI systems, log shippers and Terragrunt put before lines."""

from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import numpy as np

from tflogs.parse.arrays.types import NONE, Ints
from tflogs.parse.headers import YEARS

_EPOCH, _MICROSECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)
_DAY = timedelta(days=1) // _MICROSECOND


class PrefixTime(NamedTuple):
    """The time in a line's prefix."""

    moment: int  # microseconds since the epoch; or since local midnight, if it has no date
    zone: int = 0  # microseconds ahead of UTC

    @property
    def has_date(self) -> bool:
        return self.moment >= _DAY


NO_TIME = PrefixTime(NONE)


def read_time(written: bytes) -> PrefixTime:
    """Reads the time of a line's tag. An impossible one is no time."""
    if not written:
        return NO_TIME
    has_date = b"T" in written
    try:
        time = datetime.fromisoformat(written.decode() if has_date else f"1970-01-01T{written.decode()}Z")
    except ValueError:
        return NO_TIME
    if (zone := time.utcoffset()) is None or time.year not in YEARS:
        return NO_TIME
    read = PrefixTime((time - _EPOCH) // _MICROSECOND, zone // _MICROSECOND)
    return read if read.has_date == has_date else NO_TIME


def on_nearest_day(moments: Ints, dated: PrefixTime) -> Ints:
    """Gives each time of day the zone of `dated`, and the date that puts it nearest to that."""
    lacks_date = (moments != NONE) & (moments < _DAY)
    if dated.has_date:
        ahead = (moments[lacks_date] - dated.zone - dated.moment + _DAY // 2) % _DAY - _DAY // 2
        moments[lacks_date] = dated.moment + ahead
        return moments
    return np.where(lacks_date, NONE, moments)
