"""Writes the records of a JSON log as those of a text log, so that one set of rules reads both.

Most members repeat from record to record. So each line is cut inside every `,"`, each distinct piece is read once, and
the line is put together again from the strings that its pieces gave.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tflogs.parse.arrays.layouts import compare_layout
from tflogs.parse.arrays.selection import take_views
from tflogs.parse.arrays.text import BLANK, Bytes, Flags, Ints, Text, as_arrow, has_prefix, padded_width
from tflogs.parse.headers import SHAPES
from tflogs.parse.json_members import DIAGNOSTIC, FIELDS, LEVEL, MESSAGE, PARTS, SOFT_BREAK, TIME, UI, read_pieces

# The one member that is new in every record. Written in one of these ways, its value is taken as it is.
_TIME_KEY = b'"@timestamp":"'
_TIME_PIECES = {
    _TIME_KEY + shape.layout.rstrip() + end: len(shape.layout.rstrip())
    for shape in SHAPES
    for end in (b'",', b'"}\n')
    if shape.one_line
}
_CONSTANTS = (b"", b":", BLANK, b"\n", SOFT_BREAK)
_NOTHING, _COLON, _BLANK, _HARD_BREAK, _SOFT_BREAK = range(len(_CONSTANTS))
_STRING_OF_END = np.zeros(256, np.int64)
_STRING_OF_END[[ord("\n"), ord(SOFT_BREAK)]] = _HARD_BREAK, _SOFT_BREAK
_Numbers = NDArray[np.int32]


class _Pool:
    """The strings from which the new text is taken, by their numbers."""

    def __init__(self) -> None:
        self._arrays = [pa.array(_CONSTANTS, pa.string_view())]
        self._count = len(_CONSTANTS)

    def add(self, strings: pa.Array) -> Ints:
        self._arrays.append(strings.cast(pa.binary_view()).view(pa.string_view()))
        self._count += len(strings)
        return np.arange(self._count - len(strings), self._count)

    def join(self, numbers: Ints) -> Text:
        # From views, Arrow knows the size beforehand. From strings it would guess, and copy twice more.
        taken = take_views(pa.concat_arrays(self._arrays), numbers.compress(numbers != _NOTHING)).cast(pa.string())
        return Text(memoryview(taken.buffers()[2]))


class Pieces(NamedTuple):
    text: Text
    bounds: Ints  # where each starts, and the last one ends
    lines: Ints  # the line of each
    firsts: Ints  # the first of each line, and their number
    opens_record: Flags  # for each line


class _Reading(NamedTuple):
    strings: Ints  # by part, for each distinct piece
    picks: Ints  # which of those each piece is
    is_broken: Flags  # for each distinct piece


def as_text(pieces: Pieces) -> Text:
    """A line that is no record, or a cut one, stays as it is."""
    pool, text, line_bounds = _Pool(), pieces.text, pieces.bounds[pieces.firsts]
    starts, last_bytes = line_bounds[:-1], text.at(line_bounds[1:] - 1)
    is_record = pieces.opens_record & (last_bytes != ord(","))
    times = _times(text, pieces.bounds, pool)
    reading = _read(*text.distinct_between(pieces.bounds, is_record[pieces.lines] & (times == _NOTHING)), pool)
    reading = _mend(reading, pieces, pool, times, is_record)
    heads = _heads(reading, pieces)
    timed = (times != _NOTHING).nonzero()[0]
    heads[TIME, pieces.lines[timed]] = times[timed]
    is_record &= heads[[TIME, LEVEL, MESSAGE]].all(axis=0)
    fields, is_ui = reading.strings[FIELDS][reading.picks], heads[UI] != _NOTHING
    if (is_ui | ~is_record).any():
        fields *= (is_record & ~is_ui)[pieces.lines]
    has_fields = np.maximum.reduceat(fields, pieces.firsts[:-1]) != _NOTHING
    heads[DIAGNOSTIC] = np.where(is_ui, heads[DIAGNOSTIC], _COLON * has_fields)
    ends = _STRING_OF_END[last_bytes] * is_record
    if len(others := (~is_record).nonzero()[0]):
        heads[:, others] = _NOTHING
        heads[MESSAGE, others] = pool.add(text.slices(starts[others], line_bounds[others + 1]))
    return pool.join(_in_order(heads, fields, ends, pieces))


def cut_into_pieces(text: Text, *, has_soft_breaks: bool) -> Pieces:
    def is_last(byte: Bytes, following: Bytes) -> Flags:
        found: Flags = (byte == ord(",")) & (following == ord('"')) | (byte == ord("\n"))
        return found | (byte == ord(SOFT_BREAK)) if has_soft_breaks else found

    (last_bytes,), end = text.find_all(is_last), len(text.bytes) - 1
    last_bytes = np.concatenate(([-1], last_bytes[: last_bytes.searchsorted(end)], [end]))
    ends_line = text.at(last_bytes) != ord(",")
    ends_line[[0, -1]] = True
    bounds, firsts = last_bytes + 1, ends_line.nonzero()[0]
    opens_record = has_prefix(text.eight_bytes(bounds[firsts[:-1]]), b'{"@')
    return Pieces(text, bounds, np.arange(len(firsts) - 1).repeat(np.diff(firsts)), firsts, opens_record)


def _times(text: Text, bounds: Ints, pool: _Pool) -> _Numbers:
    """The string of each piece that is one of `_TIME_PIECES`."""
    lengths = np.diff(bounds.astype(np.int32))
    times, sized = np.zeros(len(lengths), np.int32), cache(lambda length: (lengths == length).nonzero()[0])
    for layout, time_length in _TIME_PIECES.items():
        if len(maybe := sized(len(layout))):
            windows = text.windows(bounds[maybe], padded_width(layout))
            fits = compare_layout(layout, windows)[1]
            written = windows.compress(fits, 0)[:, len(_TIME_KEY) :][:, :time_length].copy()
            times[maybe[fits]] = pool.add(as_arrow(written, pa.binary(time_length)))
    return times


def _read(distinct: pa.StringArray, picks: NDArray[np.integer], pool: _Pool) -> _Reading:
    """`picks` count from 1, and 0 gives no strings."""
    strings, is_broken = np.zeros((len(PARTS), len(distinct) + 1), np.int64), np.zeros(len(distinct) + 1, bool)
    texts, broken = read_pieces(distinct)
    for part, which, part_strings in texts:
        strings[part, which + 1] = pool.add(part_strings)
    is_broken[broken + 1] = True
    return _Reading(strings, picks.astype(np.int64), is_broken)


def _mend(reading: _Reading, pieces: Pieces, pool: _Pool, times: _Numbers, is_record: Flags) -> _Reading:
    """A cut inside a value breaks the pieces at both ends of that value, so all between those are read as one."""
    if not reading.is_broken.any():
        return reading
    broken = reading.is_broken[reading.picks].nonzero()[0]
    turns = np.diff(pieces.lines[broken]).nonzero()[0]
    firsts, lasts = broken[np.append(0, turns + 1)], broken[np.append(turns, -1)]
    distinct, picks = pieces.text.distinct(pieces.bounds[firsts], pieces.bounds[lasts + 1])
    joined = _read(distinct, picks + 1, pool)
    counts = lasts - firsts
    inside = np.arange(counts.sum()) + (lasts + 1 - counts.cumsum()).repeat(counts)
    reading.picks[inside] = times[inside] = 0
    reading.picks[firsts] = joined.picks + len(reading.is_broken)
    is_record[pieces.lines[firsts]] &= ~joined.is_broken[joined.picks]
    return reading._replace(strings=np.concatenate((reading.strings, joined.strings), axis=1))


def _heads(reading: _Reading, pieces: Pieces) -> Ints:
    """For each part before the fields, its string in each line."""
    heads = np.zeros((FIELDS, len(pieces.firsts) - 1), np.int64)
    in_head = np.any(reading.strings[:FIELDS], axis=0).take(reading.picks).nonzero()[0]
    picks, lines = reading.picks[in_head], pieces.lines[in_head]
    for head, strings in zip(heads, reading.strings, strict=False):
        if strings.any():
            given = (strings != _NOTHING)[picks].nonzero()[0]
            head[lines[given]] = strings[picks[given]]
    return heads


def _in_order(heads: Ints, fields: Ints, ends: Ints, pieces: Pieces) -> Ints:
    """Each line is its head, the fields of its pieces, and its end. A `Text` has blanks around them."""
    heads = heads[heads.any(axis=1)]
    added = len(heads) + 1
    padded = np.empty(len(fields) + added * len(ends) + 2, np.int64)
    padded[[0, -1]], order = _BLANK, padded[1:-1]
    firsts = pieces.firsts + np.arange(len(pieces.firsts)) * added
    for place, head in enumerate(heads):
        order[firsts[:-1] + place] = head
    order[np.arange(len(heads), len(heads) + len(fields)) + pieces.lines * added] = fields
    order[firsts[1:] - 1] = ends
    return padded
