"""ISO weeks on the clock of a time zone."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from tflogs.errors import UsageError


def parse_zone(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise UsageError(f"{name!r} is no time zone; write it like Europe/Berlin or UTC") from None


@dataclass(frozen=True)
class Week:
    """An ISO week, from Monday's midnight to the next. It has 167 or 169 hours if the clocks change."""

    monday: date
    zone: ZoneInfo

    @classmethod
    def named(cls, name: str, zone: ZoneInfo) -> "Week":
        parts = re.fullmatch(r"(2\d{3})-?W(\d\d?)", name.strip(), re.IGNORECASE)
        if parts:
            with suppress(ValueError):  # the year has no such week
                return cls(date.fromisocalendar(int(parts[1]), int(parts[2]), 1), zone)
        raise UsageError(f"{name!r} is no ISO week; write it like 2026-W52")

    @classmethod
    def around(cls, moment: datetime, zone: ZoneInfo) -> "Week":
        day = moment.astimezone(zone).date()
        return cls(day - timedelta(days=day.weekday()), zone)

    def __add__(self, weeks: int) -> "Week":
        return Week(self.monday + timedelta(weeks=weeks), self.zone)

    def __sub__(self, weeks: int) -> "Week":
        return self + -weeks

    @property
    def name(self) -> str:
        return f"{self.monday:%G-W%V}"

    @property
    def sunday(self) -> date:
        return self.monday + timedelta(days=6)

    @property
    def start(self) -> datetime:
        return self.at(0, time())

    @property
    def end(self) -> datetime:
        return self.at(7, time())

    def at(self, weekday: int, clock: time) -> datetime:
        """Returns that local time of this week in UTC. Monday is day 0."""
        return datetime.combine(self.monday + timedelta(days=weekday), clock, self.zone).astimezone(UTC)
