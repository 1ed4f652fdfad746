"""Reads durations and points in time as people write them."""

import re
from datetime import UTC, date, datetime, timedelta

from tflogs.errors import UsageError

Moment = str | date | datetime

MAX_DURATION = timedelta(days=366 * 100)
# A year has 366 days, so that "keep for 1y" and "since 1y" always cover a whole one.
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 7 * 86_400, "y": 366 * 86_400}
_DURATION = re.compile(r"(\d{1,6})([smhdwy])")


def parse_duration(text: str) -> timedelta:
    """Reads a whole number and a unit, such as `90s` or `2y`. Zero needs no unit."""
    parts = _DURATION.fullmatch("0s" if text == "0" else text)
    if not parts or (seconds := int(parts[1]) * _SECONDS[parts[2]]) > MAX_DURATION.total_seconds():
        raise UsageError(f"{text!r} is no duration; write it like 90s, 5m, 12h, 30d, 8w or 2y")
    return timedelta(seconds=seconds)


def parse_moment(moment: Moment) -> datetime:
    """Reads an ISO 8601 date, time or week, in UTC unless it names a zone. A duration stands for so long ago."""
    text = moment.isoformat() if isinstance(moment, date) else str(moment).strip()
    try:
        if _DURATION.fullmatch(text):
            return datetime.now(UTC) - parse_duration(text)
        parsed = datetime.fromisoformat(text)
        return parsed.astimezone(UTC) if parsed.tzinfo else parsed.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise UsageError(
            f"{text!r} is no time; write it like 2026-12-01, 2026-12-01T08:00+01:00, 2026-W49 or 7d"
        ) from None
