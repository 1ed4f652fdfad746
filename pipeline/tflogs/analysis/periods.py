"""Reads the bounds of a period as people write them."""

import re
from datetime import UTC, date, datetime, timedelta

from tflogs.errors import UsageError

Moment = str | date | datetime

_UNITS = {"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


def parse_moment(moment: Moment) -> datetime:
    """An ISO 8601 date, time or week, in UTC unless it names a zone; or an age such as `7d`."""
    text = moment.isoformat() if isinstance(moment, date) else str(moment).strip()
    try:
        if age := re.fullmatch(r"(\d+)([mhdw])", text):
            return datetime.now(UTC) - timedelta(**{_UNITS[age[2]]: int(age[1])})
        parsed = datetime.fromisoformat(text)
        return parsed.astimezone(UTC) if parsed.tzinfo else parsed.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise UsageError(
            f"{text!r} is no time; write it like 2026-12-01, 2026-12-01T08:00+01:00, 2026-W49 or 7d"
        ) from None
