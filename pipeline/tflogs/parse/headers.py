"""Reads the time and level at the start of each line."""

import re
from datetime import UTC, datetime
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tflogs.parse.arrays.layouts import compare_layout, read_number
from tflogs.parse.arrays.text import NONE, WORD, Bytes, Flags, Ints, Text, Words, has_prefix


class Shape(NamedTuple):
    """A way to write the time. `0` stands for any digit."""

    layout: bytes
    needs_level: bool = True
    one_line: bool = False


SHAPES = (
    Shape(b"0000-00-00T00:00:00.000Z "),
    Shape(b"0000-00-00T00:00:00.000+0000 "),
    Shape(b"0000-00-00T00:00:00.000-0000 "),
    Shape(b"0000/00/00 00:00:00 ", needs_level=False),
    Shape(b"0000/00/00 00:00:00.000000 "),
    # Unfolded JSON records, which have no continuation lines.
    Shape(b"0000-00-00T00:00:00.000000Z ", one_line=True),
    Shape(b"0000-00-00T00:00:00.000000+00:00 ", one_line=True),
    Shape(b"0000-00-00T00:00:00.000000-00:00 ", one_line=True),
)

# From the most verbose.
LEVELS = ("TRACE", "DEBUG", "INFO", "WARN", "ERROR")
_LEVEL_TAGS = {
    **{f"[{level}]".encode(): level for level in LEVELS},
    b"[INFO ]": "INFO",
    b"[WARN ]": "WARN",
    b"[ERR]": "ERROR",
}
# By a tag's place in that table, from 1.
_LEVEL_OF_TAG = np.array([-1, *map(LEVELS.index, _LEVEL_TAGS.values())], np.int8)
_LENGTH_OF_TAG = np.array([0, *map(len, _LEVEL_TAGS)])

_WIDTH = 48  # the longest time, and a level
_UP_TO_MINUTE = np.dtype("S16")
_SECOND = 1_000_000
# The years that every reader of the tables can hold; pandas' nanoseconds end in 2262.
YEARS = range(1970, 2262)


class Headers(NamedTuple):
    found: Flags
    one_line: Flags
    clock: Ints  # microseconds as written, before any zone is applied
    zone: Ints  # microseconds ahead of UTC
    level: NDArray[np.int8]  # an index into LEVELS, or -1
    ends: Ints


def read_headers(text: Text, starts: Ints) -> Headers:
    count = len(starts)
    headers = Headers(
        np.zeros(count, bool),
        np.zeros(count, bool),
        np.full(count, NONE),
        np.full(count, NONE),
        np.full(count, -1, np.int8),
        starts.copy(),
    )
    rows = (text.at(starts) - ord("0") < 10).nonzero()[0]
    windows = text.windows(starts[rows], _WIDTH)
    for shape in SHAPES:
        if not (windows[:, len(shape.layout) - 1] == ord(" ")).any():
            continue
        digits, fits = compare_layout(shape.layout, windows)
        if fits.all():
            _read_shape(text, shape, rows, windows, digits, headers)
            break
        if fits.any():
            _read_shape(text, shape, rows[fits], windows.compress(fits, 0), digits.compress(fits, 1), headers)
            rows, windows = rows[~fits], windows.compress(~fits, 0)
    return headers


def _read_shape(text: Text, shape: Shape, rows: Ints, windows: Bytes, digits: Words, headers: Headers) -> None:
    after_time = len(shape.layout)
    tags = _level_tags(windows[:, after_time : after_time + 8].view(WORD)[:, 0].copy())
    if shape.needs_level and not tags.all():
        kept = tags != 0
        rows, windows, digits, tags = rows[kept], windows.compress(kept, 0), digits.compress(kept, 1), tags[kept]
    ends, has_level = headers.ends[rows] + after_time + _LENGTH_OF_TAG.take(tags), tags != 0
    for _padding in range(2):
        ends += has_level & (text.at(ends) == ord(" "))
    headers.found[rows] = True
    if shape.one_line:
        headers.one_line[rows] = True
    headers.level[rows], headers.ends[rows] = _LEVEL_OF_TAG.take(tags), ends
    headers.clock[rows], headers.zone[rows] = _read_times(shape.layout, windows, digits)


def _level_tags(words: Words) -> Ints:
    tags, left = np.zeros(len(words), np.uint8), len(words)
    for number, tag in enumerate(_LEVEL_TAGS, 1):
        found = has_prefix(words, tag)
        tags += found * np.uint8(number)
        if not (left := left - int(np.count_nonzero(found))):
            break
    return tags.astype(np.int64)


def _read_times(layout: bytes, windows: Bytes, digits: Words) -> tuple[Ints, Ints | int]:
    number = partial(read_number, digits)
    # Lines come in long stretches of one minute.
    is_new = np.ones(len(windows) + 1, bool)
    is_new[1:-1] = (digits[0, 1:] != digits[0, :-1]) | (digits[1, 1:] != digits[1, :-1])
    bounds = is_new.nonzero()[0]
    written = windows[bounds[:-1], : _UP_TO_MINUTE.itemsize].view(_UP_TO_MINUTE)[:, 0].tolist()
    minute = np.array(list(map(_minute, written)), np.int64).repeat(bounds[1:] - bounds[:-1])
    second = number(17, 19)
    clock = minute + second * _SECOND
    fraction, sign, _zone = re.split(rb"([-+Z ])", layout[19:], maxsplit=1)
    if fraction:
        clock += number(20, 19 + len(fraction)) * 10 ** (7 - len(fraction))
    clock[(minute == NONE) | (second > 60)] = NONE
    if sign not in b"+-":
        return clock, 0 if sign == b"Z" else NONE
    start, end = 20 + len(fraction), len(layout) - 1
    hours, minutes = number(start, start + 2), number(end - 2, end)
    clock[(hours > 23) | (minutes > 59)] = NONE
    return clock, (hours * 60 + minutes) * (60 if sign == b"+" else -60) * _SECOND


@lru_cache(maxsize=1024)
def _minute(written: bytes) -> int:
    year, month, day, hour, minute = map(int, re.split(rb"\D", written))
    try:
        time = datetime(year, month, day, hour, minute, tzinfo=UTC)
    except ValueError:  # such as the 30th of February
        return NONE
    return int(time.timestamp()) * _SECOND if year in YEARS else NONE
