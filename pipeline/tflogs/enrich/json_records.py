"""Writes the records of a JSON log as those of a text log, so that one set of rules reads both.

Most members repeat from record to record. So each line is cut before every `,"`, each distinct piece is read once, and
the line is put together again from what its pieces gave.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tflogs.enrich.buffers import Flags, Ints, Text, as_arrow, has_prefix, offsets, set_bits
from tflogs.enrich.headers import SHAPES, compare_layout
from tflogs.enrich.json_members import DIAGNOSTIC, FIELDS, LEVEL, MESSAGE, PARTS, TIME, UI, read_pieces

# The one member that is new in every record. Written in one of these ways, its value is taken as it is.
_TIME_KEY = b'"@timestamp":"'
_TIME_MEMBERS = [_TIME_KEY + shape.layout.rstrip() + b'"' for shape in SHAPES if shape.one_line]
_CONSTANTS = (b"", b":")
_NOTHING, _COLON = range(len(_CONSTANTS))


class _Pool:
    """The strings from which the new text is taken, by their numbers."""

    def __init__(self) -> None:
        self._arrays = [pa.array(_CONSTANTS, pa.binary())]
        self._count = len(_CONSTANTS)

    def add(self, strings: pa.Array) -> Ints:
        self._arrays.append(strings.view(pa.binary()))
        self._count += len(strings)
        return np.arange(self._count - len(strings), self._count)

    def join(self, numbers: Ints) -> memoryview:
        taken = pa.concat_arrays(self._arrays).take(as_arrow(numbers.compress(numbers != _NOTHING), pa.int64()))
        return memoryview(taken.buffers()[2])[: offsets(taken[-1:])[-1]]


class _Pieces(NamedTuple):
    starts: Ints
    ends: Ints
    lines: Ints

    def take(self, which: Ints) -> "_Pieces":
        return _Pieces(*(column[which] for column in self))


def as_text(text: Text, line_ends: bytes) -> memoryview:
    """A line ends in any of those bytes. One that is no record, or a cut one, stays as it is."""
    pool = _Pool()
    starts, ends, pieces = _cut(text, line_ends)
    heads = np.zeros((FIELDS, len(starts)), np.int64)  # for each part before the fields, its string in each line
    pieces = _take_times(text, pieces, pool, heads[TIME])
    parts, picks, broken_lines = _read_pieces(text, pieces, pool)
    in_head = parts[:FIELDS].any(axis=0)[picks].nonzero()[0]
    for head, strings in zip(heads, parts, strict=False):
        if strings.any():
            given = in_head[(strings != _NOTHING)[picks[in_head]].nonzero()[0]]
            head[pieces.lines[given]] = strings[picks[given]]
    is_record = heads[[TIME, LEVEL, MESSAGE]].all(axis=0)
    is_record[broken_lines] = False
    is_ui = heads[UI] != _NOTHING
    shown = ((parts[FIELDS] != _NOTHING)[picks] & (is_record & ~is_ui)[pieces.lines]).nonzero()[0]
    fields, field_lines = parts[FIELDS][picks[shown]], pieces.lines[shown]
    field_counts = np.bincount(field_lines, minlength=len(starts))
    heads[DIAGNOSTIC] = np.where(is_ui, heads[DIAGNOSTIC], _COLON * (field_counts > 0))
    if len(others := (~is_record).nonzero()[0]):
        heads[:, others] = _NOTHING
        heads[MESSAGE, others] = pool.add(text.slices(starts[others], ends[others]))
    # Each line is its head, its fields and its end.
    firsts = np.arange(len(starts)) * len(PARTS) + field_counts.cumsum() - field_counts
    order = np.zeros(len(starts) * len(PARTS) + len(fields), np.int64)
    order[firsts + np.arange(FIELDS)[:, None]] = heads
    order[np.arange(FIELDS, FIELDS + len(fields)) + field_lines * len(PARTS)] = fields
    string_of_end = np.zeros(256, np.int64)
    string_of_end[list(line_ends)] = pool.add(pa.array([bytes([end]) for end in line_ends]))
    order[firsts + FIELDS + field_counts] = string_of_end[text.at(ends)]
    return pool.join(order)


def _cut(text: Text, line_ends: bytes) -> tuple[Ints, Ints, _Pieces]:
    """The start and end of each line, and the pieces between the braces of those that look like records."""
    commas, quotes, *breaks = text.bitmaps(b',"' + line_ends)
    before_quotes = quotes >> 1
    before_quotes[:-1] |= quotes[1:] << 31
    bounds = np.concatenate(([-1], set_bits(commas & before_quotes | np.bitwise_or.reduce(breaks)), [len(text.bytes)]))
    starts, ends = bounds[:-1] + 1, bounds[1:]
    lasts = (text.at(ends) != ord(",")).nonzero()[0]
    firsts = np.append(0, lasts[:-1] + 1)
    line_starts, line_stops = starts[firsts], ends[lasts]
    is_json = has_prefix(text.eight_bytes(line_starts), b'{"@')
    starts[firsts] += 1
    for last in lasts[is_json & (text.at(line_stops - 1) <= ord(" "))].tolist():
        ends[last] = starts[last] + len(text.bytes[starts[last] : ends[last]].tobytes().rstrip())
    ends[lasts] -= 1
    is_json &= text.at(ends[lasts]) == ord("}")
    pieces = _Pieces(starts, ends, np.arange(len(firsts)).repeat(lasts + 1 - firsts))
    return line_starts, line_stops, pieces.take(is_json[pieces.lines].nonzero()[0])


def _take_times(text: Text, pieces: _Pieces, pool: _Pool, times: Ints) -> _Pieces:
    """Note them in `times`, and return the other pieces."""
    lengths, is_left = pieces.ends - pieces.starts, np.ones(len(pieces.starts), bool)
    for layout in _TIME_MEMBERS:
        maybe = (lengths == len(layout)).nonzero()[0]
        found = maybe[compare_layout(layout, text.windows(pieces.starts[maybe], 48))[1]]
        if len(found):
            starts, ends, lines = pieces.take(found)
            times[lines], is_left[found] = pool.add(text.slices(starts + len(_TIME_KEY), ends - 1)), False
    return pieces.take(is_left.nonzero()[0])


def _read_pieces(text: Text, pieces: _Pieces, pool: _Pool) -> tuple[Ints, Ints, Ints]:
    """The strings of each distinct piece by part, which of those each piece is, and the lines that are no JSON."""
    parts, picks, is_whole = _read_distinct(text, pieces.starts, pieces.ends, pool)
    if not len(broken := (~is_whole).nonzero()[0]):
        return parts, picks, broken
    # A cut inside a value breaks the pieces at both ends of that value, so all between those are read as one.
    turns = np.diff(pieces.lines[broken]).nonzero()[0]
    firsts, lasts = broken[np.append(0, turns + 1)], broken[np.append(turns, -1)]
    more_parts, more_picks, is_whole = _read_distinct(text, pieces.starts[firsts], pieces.ends[lasts], pool)
    inside = lasts - firsts
    picks[np.arange(inside.sum()) + (lasts + 1 - inside.cumsum()).repeat(inside)] = picks[firsts].repeat(inside)
    picks[firsts] = more_picks + parts.shape[1]
    return np.concatenate((parts, more_parts), axis=1), picks, pieces.lines[firsts[~is_whole]]


def _read_distinct(text: Text, starts: Ints, ends: Ints, pool: _Pool) -> tuple[Ints, Ints, Flags]:
    """Likewise, and whether each piece is whole. One that is not has no strings."""
    distinct, picks = text.distinct(starts, ends)
    parts, is_whole = np.zeros((len(PARTS), len(distinct)), np.int64), np.ones(len(distinct), bool)
    texts, broken = read_pieces(distinct)
    for part, pieces, strings in texts:
        parts[part, pieces] = pool.add(strings)
    is_whole[broken] = False
    picks = picks.astype(np.int64)
    return parts, picks, is_whole[picks]
