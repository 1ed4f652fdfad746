"""Rewrites the records of a JSON log as those of a text log, so that one set of rules reads both.

Decoding each record would be slow, and most members repeat from record to record. So each line is cut after the comma
of every `,"`, which almost always leaves its members. Each distinct member is read once, by `json_members`, and gives
strings for some slots of a text line. The new text is then joined from those strings.

A cut can also fall inside a nested value or a string. That leaves broken members at both ends of the value, and all
from a line's first broken member to its last are read again as one.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tflogs.parse.arrays.arrow import to_arrow
from tflogs.parse.arrays.bits import has_prefix, padded_width
from tflogs.parse.arrays.layouts import compare_layout
from tflogs.parse.arrays.selection import take_views
from tflogs.parse.arrays.text import PADDING, PaddedText
from tflogs.parse.arrays.types import Bytes, Flags, Indices, Ints
from tflogs.parse.headers import TIME_FORMATS
from tflogs.parse.json_members import DIAGNOSTIC, FIELDS, LEVEL, MESSAGE, SLOTS, SOFT_BREAK, TIME, UI, read_members

# The time is the one member that is new in every record. In one of these layouts, its value is taken as it is.
_TIME_KEY = b'"@timestamp":"'
_TIME_LENGTH_BY_LAYOUT = {
    _TIME_KEY + form.layout.rstrip() + end: len(form.layout.rstrip())
    for form in TIME_FORMATS
    for end in (b'",', b'"}\n')
    if form.from_json
}

# The first strings of every pool, and their ids. No string has the id 0, so that multiplying by a flag drops one.
_CONSTANTS = (b"", b":", PADDING, b"\n", SOFT_BREAK)
_NO_STRING, _COLON, _PADDING, _HARD_BREAK, _SOFT_BREAK = range(len(_CONSTANTS))
_BREAK_OF_BYTE = np.zeros(256, np.int64)
_BREAK_OF_BYTE[[ord("\n"), ord(SOFT_BREAK)]] = _HARD_BREAK, _SOFT_BREAK


class Members(NamedTuple):
    """A text, cut into lines and each line into members."""

    text: PaddedText
    bounds: Ints  # the offset at which each member starts, and at which the last one ends
    lines: Ints  # the line of each member
    firsts: Ints  # the first member of each line, and then the number of members
    opens_record: Flags  # for each line, whether it begins as a JSON record does


class _StringPool:
    """The strings from which the new text is joined, each with an id."""

    def __init__(self) -> None:
        self._arrays = [pa.array(_CONSTANTS, pa.string_view())]
        self._count = len(_CONSTANTS)

    def add(self, strings: pa.Array) -> Ints:
        """Adds strings, and returns their ids."""
        self._arrays.append(strings.cast(pa.binary_view()).view(pa.string_view()))
        self._count += len(strings)
        return np.arange(self._count - len(strings), self._count)

    def join(self, ids: Ints) -> PaddedText:
        """Joins those strings, of which the first and the last must be the padding."""
        # From views, Arrow knows the size beforehand. From strings it would guess, and copy twice more.
        taken = take_views(pa.concat_arrays(self._arrays), ids.compress(ids != _NO_STRING)).cast(pa.string())
        return PaddedText(memoryview(taken.buffers()[2]))


class _MemberStrings(NamedTuple):
    """What the distinct members give. They count from 1, and 0 stands for a member that gives nothing."""

    ids: Ints  # a row for each slot, and a column for each distinct member
    indices: Ints  # for each member, which of the distinct ones it is
    is_broken: Flags  # for each distinct member


def cut_into_members(text: PaddedText, *, has_soft_breaks: bool) -> Members:
    def ends_member(byte: Bytes, following: Bytes) -> Flags:
        found: Flags = ((byte == ord(",")) & (following == ord('"'))) | (byte == ord("\n"))
        return found | (byte == ord(SOFT_BREAK)) if has_soft_breaks else found

    [last_bytes] = text.find_all(ends_member)
    end = len(text.bytes) - 1
    last_bytes = np.concatenate(([-1], last_bytes[: last_bytes.searchsorted(end)], [end]))
    ends_line = text.at(last_bytes) != ord(",")
    ends_line[[0, -1]] = True
    bounds, firsts = last_bytes + 1, ends_line.nonzero()[0]
    opens_record = has_prefix(text.words_at(bounds[firsts[:-1]]), b'{"@')
    return Members(text, bounds, np.arange(len(firsts) - 1).repeat(np.diff(firsts)), firsts, opens_record)


def json_to_text(members: Members) -> PaddedText:
    """Returns the text with each JSON record as a text record. Any other line, or a cut record, stays as it is."""
    pool, text, line_bounds = _StringPool(), members.text, members.bounds[members.firsts]
    last_bytes = text.at(line_bounds[1:] - 1)
    is_record = members.opens_record & (last_bytes != ord(","))

    times = _plain_times(members, pool)
    strings = _read(*text.distinct_between(members.bounds, is_record[members.lines] & (times == _NO_STRING)), pool)
    if strings.is_broken.any():
        strings = _reread_broken(strings, members, pool, times, is_record)
    heads = _heads(strings, members)
    time_members = (times != _NO_STRING).nonzero()[0]
    heads[TIME, members.lines[time_members]] = times[time_members]
    is_record &= heads[[TIME, LEVEL, MESSAGE]].all(axis=0)

    # A log record has a colon before its fields. A record of `-json` output has its diagnostic in place of both.
    fields, is_ui = strings.ids[FIELDS][strings.indices], heads[UI] != _NO_STRING
    if (is_ui | ~is_record).any():
        fields *= (is_record & ~is_ui)[members.lines]
    has_fields = np.maximum.reduceat(fields, members.firsts[:-1]) != _NO_STRING
    heads[DIAGNOSTIC] = np.where(is_ui, heads[DIAGNOSTIC], _COLON * has_fields)

    # Any other line is one string, its break included.
    breaks = _BREAK_OF_BYTE[last_bytes] * is_record
    if len(others := (~is_record).nonzero()[0]):
        heads[:, others] = _NO_STRING
        heads[MESSAGE, others] = pool.add(text.slices(line_bounds[others], line_bounds[others + 1]))
    return pool.join(_in_order(heads, fields, breaks, members))


def _plain_times(members: Members, pool: _StringPool) -> Indices:
    """Returns, for each member, the id of its value if it is a time that needs no rewriting."""
    bounds = members.bounds
    lengths = np.diff(bounds.astype(np.int32))
    of_length = cache(lambda length: (lengths == length).nonzero()[0])
    times = np.zeros(len(lengths), np.int32)
    for layout, time_length in _TIME_LENGTH_BY_LAYOUT.items():
        if len(candidates := of_length(len(layout))):
            windows = members.text.windows(bounds[candidates], padded_width(layout))
            _digits, fits = compare_layout(layout, windows)
            values = windows.compress(fits, 0)[:, len(_TIME_KEY) :][:, :time_length].copy()
            times[candidates[fits]] = pool.add(to_arrow(values, pa.binary(time_length)))
    return times


def _read(distinct: pa.StringArray, indices: NDArray[np.integer], pool: _StringPool) -> _MemberStrings:
    """Reads the distinct members, and adds their strings to the pool. `indices` count from 1."""
    ids, is_broken = np.zeros((len(SLOTS), len(distinct) + 1), np.int64), np.zeros(len(distinct) + 1, bool)
    slot_strings, broken = read_members(distinct)
    for slot, which, strings in slot_strings:
        ids[slot, which + 1] = pool.add(strings)
    is_broken[broken + 1] = True
    return _MemberStrings(ids, indices.astype(np.int64), is_broken)


def _reread_broken(
    strings: _MemberStrings, members: Members, pool: _StringPool, times: Indices, is_record: Flags
) -> _MemberStrings:
    """Reads all from each line's first broken member to its last as one. Updates `times` and `is_record` to suit."""
    broken = strings.is_broken[strings.indices].nonzero()[0]
    last_of_line = np.diff(members.lines[broken]).nonzero()[0]
    firsts, lasts = broken[np.append(0, last_of_line + 1)], broken[np.append(last_of_line, -1)]
    distinct, indices = members.text.distinct(members.bounds[firsts], members.bounds[lasts + 1])
    joined = _read(distinct, indices + 1, pool)

    # The first member of each range stands for all of it, and the others give nothing.
    counts = lasts - firsts
    absorbed = np.arange(counts.sum()) + (lasts + 1 - counts.cumsum()).repeat(counts)  # each range, without its first
    strings.indices[absorbed] = 0
    times[absorbed] = _NO_STRING
    strings.indices[firsts] = joined.indices + len(strings.is_broken)
    is_record[members.lines[firsts]] &= ~joined.is_broken[joined.indices]
    return strings._replace(ids=np.concatenate((strings.ids, joined.ids), axis=1))


def _heads(strings: _MemberStrings, members: Members) -> Ints:
    """Returns string ids, with a row for each slot before the fields and a column for each line."""
    heads = np.zeros((FIELDS, len(members.firsts) - 1), np.int64)
    in_head = np.any(strings.ids[:FIELDS], axis=0).take(strings.indices).nonzero()[0]
    indices, lines = strings.indices[in_head], members.lines[in_head]
    for head, ids in zip(heads, strings.ids[:FIELDS], strict=True):
        if ids.any():
            giving = (ids != _NO_STRING)[indices].nonzero()[0]
            head[lines[giving]] = ids[indices[giving]]
    return heads


def _in_order(heads: Ints, fields: Ints, breaks: Ints, members: Members) -> Ints:
    """Returns the ids of the whole text: for each line its head, its members' fields and its break; padding around."""
    heads = heads[heads.any(axis=1)]
    added_per_line = len(heads) + 1
    padded = np.empty(len(fields) + added_per_line * len(breaks) + 2, np.int64)
    padded[[0, -1]] = _PADDING
    ids = padded[1:-1]
    line_starts = members.firsts + np.arange(len(members.firsts)) * added_per_line
    for place, head in enumerate(heads):
        ids[line_starts[:-1] + place] = head
    ids[np.arange(len(heads), len(heads) + len(fields)) + members.lines * added_per_line] = fields
    ids[line_starts[1:] - 1] = breaks
    return padded
