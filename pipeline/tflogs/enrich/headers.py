"""Reads the time, level and logger at the start of each line."""

import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tflogs.enrich.buffers import NONE, Flags, Ints, Text, has_prefix, pick_at


class Shape(NamedTuple):
    """A way to write the time. `0` stands for any digit, and a `-` after the seconds for either sign."""

    layout: bytes
    needs_level: bool = True
    one_line: bool = False


SHAPES = (
    Shape(b"0000-00-00T00:00:00.000Z "),
    Shape(b"0000-00-00T00:00:00.000-0000 "),
    Shape(b"0000/00/00 00:00:00 ", needs_level=False),
    Shape(b"0000/00/00 00:00:00.000000 "),
    # Unfolded JSON records, which have no continuation lines.
    Shape(b"0000-00-00T00:00:00.000000Z ", one_line=True),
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

_LOGGER = re.compile(
    r"((?:provider|plugin|provisioner)(?:\.stdio)?):|((?:provider|plugin)(?:\.|: )terraform[\w.+-]*):?"
)
_LONGEST_LOGGER = 127
_WIDTH = 40
_SECOND = 1_000_000
# The years that every reader of the tables can hold; pandas' nanoseconds end in 2262.
_YEARS = range(1970, 2262)
_FIRST_OF_MONTH = np.arange(len(_YEARS) * 12).astype("datetime64[M]").astype("datetime64[D]").astype(np.int64)


class Headers(NamedTuple):
    found: Flags
    one_line: Flags
    clock: Ints  # microseconds as written, before any zone is applied
    zone: Ints  # microseconds ahead of UTC
    level: Ints  # an index into LEVELS, or -1
    ends: Ints


def read_headers(text: Text, starts: Ints) -> Headers:
    count = len(starts)
    headers = Headers(
        np.zeros(count, bool),
        np.zeros(count, bool),
        np.full(count, NONE),
        np.full(count, NONE),
        np.full(count, -1),
        starts.copy(),
    )
    rows = np.flatnonzero((text.at(starts + 13) == ord(":")) & (text.at(starts) - ord("0") < 10))
    windows = text.windows(starts[rows], _WIDTH)
    layouts, left = _layouts(windows), len(rows)
    for shape in SHAPES:
        if not left:
            break
        fits = (np.ndarray(len(rows), f"S{len(shape.layout)}", layouts, strides=(_WIDTH,)) == shape.layout).nonzero()[0]
        if len(fits):
            _read_shape(text, shape, rows[fits], windows.take(fits, axis=0), headers)
            left -= len(fits)
    return headers


def _layouts(windows: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """With `0` for each digit, and `-` for `+`."""
    digits = windows - ord("0")
    layouts: NDArray[np.uint8] = windows - digits * (digits < 10) + np.uint8(2) * (windows == ord("+"))
    return layouts


def _read_shape(text: Text, shape: Shape, rows: Ints, windows: NDArray[np.uint8], headers: Headers) -> None:
    level, ends = _read_levels(text, headers.ends[rows] + len(shape.layout))
    if shape.needs_level and (level < 0).any():
        kept = level >= 0
        rows, windows, ends, level = rows[kept], windows[kept], ends[kept], level[kept]
    headers.found[rows] = True
    headers.one_line[rows] = shape.one_line
    headers.level[rows], headers.ends[rows] = level, ends
    headers.clock[rows], headers.zone[rows] = _read_times(shape.layout, windows)


def _read_levels(text: Text, starts: Ints) -> tuple[Ints, Ints]:
    level, ends = np.full(len(starts), -1), starts.copy()
    tags = text.eight_bytes(starts)
    for tag, name in _LEVEL_TAGS.items():
        rows = has_prefix(tags, tag).nonzero()[0]
        level[rows], ends[rows] = LEVELS.index(name), starts[rows] + len(tag)
    for _padding in range(2):
        ends += (level >= 0) & (text.at(ends) == ord(" "))
    return level, ends


def _read_times(layout: bytes, windows: NDArray[np.uint8]) -> tuple[Ints, Ints | int]:
    digits = np.subtract(windows[:, : len(layout)].T, ord("0"), dtype=np.int32, order="C")

    def number(start: int, end: int) -> Ints:
        value: Ints = digits[start]
        for column in range(start + 1, end):
            value = value * 10 + digits[column]
        return value

    year, month, day = number(0, 4), number(5, 7), number(8, 10)
    hour, minute, second = number(11, 13), number(14, 16), number(17, 19)
    first_of_month = _FIRST_OF_MONTH.take((year - _YEARS.start) * 12 + month - 1, mode="clip")
    clock = ((((first_of_month + day - 1) * 24 + hour) * 60 + minute) * 60 + second) * _SECOND
    fraction, _, zone = layout[19:-1].rstrip(b"Z").partition(b"-")
    if fraction:
        clock += number(20, 19 + len(fraction)) * 10 ** (7 - len(fraction))
    real = (year >= _YEARS.start) & (year < _YEARS.stop) & (month >= 1) & (month <= 12) & (day >= 1) & (day <= 31)
    clock[~(real & (hour < 24) & (minute < 60) & (second <= 60))] = NONE
    if not zone:
        return clock, 0 if b"Z" in layout else NONE
    sign, end = 19 + len(fraction), len(layout) - 1
    minutes = number(sign + 1, sign + 3) * 60 + number(end - 2, end)
    return clock, np.where(windows[:, sign] == ord("-"), -minutes, minutes).astype(np.int64) * 60 * _SECOND


def read_loggers(text: Text, starts: Ints, in_record: Flags) -> tuple[pa.StringArray, Ints]:
    """The plugin layer's logger at each start, or null, and where the message begins after it."""
    first = text.eight_bytes(starts)
    rows = np.flatnonzero(in_record & (has_prefix(first, b"provi") | has_prefix(first, b"plugin")))
    # Before 0.10, a space stood between `plugin:` and the binary.
    names = starts[rows] + len("plugin: ") * text.starts_with(starts[rows], b"plugin: terraform")
    ends = text.word_ends(names, _LONGEST_LOGGER)
    words = text.slices(starts[rows], ends).dictionary_encode()
    matches = [_LOGGER.fullmatch(word) for word in words.dictionary.to_pylist()]
    loggers = pa.array([match and (match[1] or match[2].replace(": ", ".")) for match in matches], pa.string())
    named = np.array([bool(match) for match in matches], bool)[words.indices.to_numpy()]
    messages = starts.copy()
    messages[rows[named]] = (ends + (text.at(ends) == ord(" ")))[named]
    return pick_at(loggers, words.indices.to_numpy(), rows, len(starts)), messages
