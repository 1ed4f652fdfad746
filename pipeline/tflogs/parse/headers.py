"""Reads the time and level at the start of each line."""

import re
from datetime import UTC, datetime
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tflogs.parse.arrays.bits import has_prefix
from tflogs.parse.arrays.layouts import compare_layout, read_number
from tflogs.parse.arrays.text import PaddedText
from tflogs.parse.arrays.types import NONE, WORD, Bytes, Flags, Ints, Words
from tflogs.parse.record import LEVELS


class TimeFormat(NamedTuple):
    """A way in which a header writes the time."""

    layout: bytes  # `0` stands for any digit
    needs_level: bool = True  # else the time alone makes a header
    from_json: bool = False  # such a record has no continuation lines


TIME_FORMATS = (
    TimeFormat(b"0000-00-00T00:00:00.000Z "),
    TimeFormat(b"0000-00-00T00:00:00.000+0000 "),
    TimeFormat(b"0000-00-00T00:00:00.000-0000 "),
    TimeFormat(b"0000/00/00 00:00:00 ", needs_level=False),
    TimeFormat(b"0000/00/00 00:00:00.000000 "),
    TimeFormat(b"0000-00-00T00:00:00.000000Z ", from_json=True),
    TimeFormat(b"0000-00-00T00:00:00.000000+00:00 ", from_json=True),
    TimeFormat(b"0000-00-00T00:00:00.000000-00:00 ", from_json=True),
)
# The years that every reader of the tables can hold; pandas' nanoseconds end in 2262.
YEARS = range(1970, 2262)

# Places in every layout.
_MINUTE_END, _SECOND_START, _SECOND_END = 16, 17, 19
_WINDOW_BYTES = 48  # the longest time, and a level
_MAX_PADDING = 2  # spaces after a level
_SECOND = 1_000_000

_LEVEL_TAGS = {
    **{f"[{level}]".encode(): level for level in LEVELS},
    b"[INFO ]": "INFO",
    b"[WARN ]": "WARN",
    b"[ERR]": "ERROR",
}
# By a tag's number: its place in that table, from 1, or 0 for no tag.
_LEVEL_OF_TAG = np.array([-1, *map(LEVELS.index, _LEVEL_TAGS.values())], np.int8)
_LENGTH_OF_TAG = np.array([0, *map(len, _LEVEL_TAGS)])


class Headers(NamedTuple):
    """Each array has an item for each line."""

    found: Flags
    from_json: Flags
    clock: Ints  # microseconds as written, before any zone is applied; NONE for an impossible time
    zone: Ints  # microseconds ahead of UTC; NONE if the header names none
    level: NDArray[np.int8]  # an index into LEVELS, or -1
    ends: Ints  # the offset after the header; for a line without one, its start


def read_headers(text: PaddedText, line_starts: Ints) -> Headers:
    count = len(line_starts)
    headers = Headers(
        found=np.zeros(count, bool),
        from_json=np.zeros(count, bool),
        clock=np.full(count, NONE),
        zone=np.full(count, NONE),
        level=np.full(count, -1, np.int8),
        ends=line_starts.copy(),
    )
    begins_with_digit = text.at(line_starts) - ord("0") < 10  # a lower byte wraps around
    rows = begins_with_digit.nonzero()[0]
    windows = text.windows(line_starts[rows], _WINDOW_BYTES)
    for form in TIME_FORMATS:
        if not (windows[:, len(form.layout) - 1] == ord(" ")).any():  # a quick way to rule most formats out
            continue
        digits, fits = compare_layout(form.layout, windows)
        if fits.all():
            _fill_in(headers, text, form, rows, windows, digits)
            break
        if fits.any():
            _fill_in(headers, text, form, rows[fits], windows.compress(fits, 0), digits.compress(fits, 1))
            rows, windows = rows[~fits], windows.compress(~fits, 0)
    return headers


def _fill_in(headers: Headers, text: PaddedText, form: TimeFormat, rows: Ints, windows: Bytes, digits: Words) -> None:
    """Reads the headers of the lines `rows`, whose times all have this format."""
    after_time = len(form.layout)
    tags = _tag_numbers(windows[:, after_time : after_time + 8].view(WORD)[:, 0].copy())
    if form.needs_level and not tags.all():
        kept = tags != 0
        rows, windows, digits, tags = rows[kept], windows.compress(kept, 0), digits.compress(kept, 1), tags[kept]
    ends, has_level = headers.ends[rows] + after_time + _LENGTH_OF_TAG.take(tags), tags != 0
    for _space in range(_MAX_PADDING):
        ends += has_level & (text.at(ends) == ord(" "))
    headers.found[rows] = True
    if form.from_json:
        headers.from_json[rows] = True
    headers.level[rows], headers.ends[rows] = _LEVEL_OF_TAG.take(tags), ends
    headers.clock[rows], headers.zone[rows] = _read_times(form.layout, windows, digits)


def _tag_numbers(words: Words) -> Ints:
    """Returns the number of the level tag with which each word begins."""
    tags, unmatched = np.zeros(len(words), np.uint8), len(words)
    for number, tag in enumerate(_LEVEL_TAGS, 1):
        found = has_prefix(words, tag)
        tags += found * np.uint8(number)
        unmatched -= int(np.count_nonzero(found))
        if not unmatched:
            break
    return tags.astype(np.int64)


def _read_times(layout: bytes, windows: Bytes, digits: Words) -> tuple[Ints, Ints | int]:
    """Returns the clock and the zone in each window."""
    minute, second = _read_minutes(windows, digits), read_number(digits, _SECOND_START, _SECOND_END)
    clock = minute + second * _SECOND
    fraction, zone_mark, _rest = re.split(rb"([-+Z ])", layout[_SECOND_END:], maxsplit=1)
    fraction_end = _SECOND_END + len(fraction)
    if fraction:
        decimals = len(fraction) - len(".")
        clock += read_number(digits, fraction_end - decimals, fraction_end) * 10 ** (6 - decimals)
    clock[(minute == NONE) | (second > 60)] = NONE
    if zone_mark == b"Z":
        return clock, 0
    if zone_mark == b" ":
        return clock, NONE
    zone_start, zone_end = fraction_end + 1, len(layout) - 1
    hours, minutes = read_number(digits, zone_start, zone_start + 2), read_number(digits, zone_end - 2, zone_end)
    clock[(hours > 23) | (minutes > 59)] = NONE
    return clock, (hours * 60 + minutes) * (60 if zone_mark == b"+" else -60) * _SECOND


def _read_minutes(windows: Bytes, digits: Words) -> Ints:
    """Returns the start of each window's minute. Many lines in a row share one, and only their first is parsed."""
    is_bound = np.ones(len(windows) + 1, bool)
    # The date, hour and minute fill the first two words.
    is_bound[1:-1] = (digits[0, 1:] != digits[0, :-1]) | (digits[1, 1:] != digits[1, :-1])
    bounds = is_bound.nonzero()[0]
    written = windows[bounds[:-1], :_MINUTE_END].view(f"S{_MINUTE_END}")[:, 0].tolist()
    return np.array(list(map(_parse_minute, written)), np.int64).repeat(bounds[1:] - bounds[:-1])


@lru_cache(maxsize=1024)
def _parse_minute(written: bytes) -> int:
    year, month, day, hour, minute = map(int, re.split(rb"\D", written))
    try:
        time = datetime(year, month, day, hour, minute, tzinfo=UTC)
    except ValueError:  # such as the 30th of February
        return NONE
    return int(time.timestamp()) * _SECOND if year in YEARS else NONE
