"""Picks the few records that the rules have something to say about, and makes Python objects of them."""

import re
from itertools import repeat
from typing import Any

import numpy as np

from tflogs.enrich.log_rules import CORE, PLUGIN, PLUGIN_LAYER, RULES, Rule, Voice
from tflogs.parse.arrays.text import NONE, Flags, Ints
from tflogs.parse.columns import Records
from tflogs.parse.record import Record, binary_in_logger
from tflogs.parse.timeline import Timed

Found = tuple[Rule, re.Match[str]]

_PATTERNS = [re.compile(rule.pattern) for rule in RULES]
_RULE_BITS = len(RULES).bit_length()
# The voices that a record can have: with no logger, with one of the plugin layer's, and with a binary's.
_VOICES = ({CORE, PLUGIN}, {PLUGIN_LAYER}, {PLUGIN})
_MAY_SAY = np.array([[rule.voice in voices for rule in RULES] for voices in _VOICES])


def find_markers(timed: Timed) -> tuple[Ints, list[Record], list[Found | None]]:
    """The rows to read, their records, and the first rule that matches each."""
    candidate_rows, rules = _candidates(timed.records)
    to_read = timed.records.console.copy()
    to_read[candidate_rows] = to_read[_first_words(timed)] = True
    rows = to_read.nonzero()[0]
    marked = as_objects(timed, rows)
    # From the last, so that the first rule's match is the one that stays.
    places, numbers = rows.searchsorted(candidate_rows)[::-1].tolist(), rules[::-1].tolist()
    messages = [marked[place].message for place in places]
    matches = list(map(re.Pattern.match, map(_PATTERNS.__getitem__, numbers), messages))
    found: list[Found | None] = [None] * len(rows)
    for place, number, match in zip(places, numbers, matches, strict=True):
        if match:
            found[place] = RULES[number], match
    return rows, marked, found


def may_have_voice(records: Records, voice: Voice) -> Flags:
    return np.array([voice in voices for voices in _VOICES])[_voices(records)].take(records.logger.codes)


def _voices(records: Records) -> Ints:
    """For each distinct logger, its place in `_VOICES`."""
    return np.array([2 if binary_in_logger(logger) else int(bool(logger)) for logger in records.logger.values])


def _candidates(records: Records) -> tuple[Ints, Ints]:
    """Each row in which a trigger ends, with each rule to try there, in order."""
    ends, rules = records.hits.ends, records.hits.rules
    rows = np.maximum(records.starts.searchsorted(ends) - 1, 0)
    fits = (
        _MAY_SAY[_voices(records)[records.logger.codes[rows]], rules]
        & ~records.console[rows]
        & (ends <= records.ends[-1])
    )
    pairs = np.sort((rows << _RULE_BITS | rules)[fits], kind="stable")
    pairs = pairs[np.diff(pairs, prepend=-1) > 0]
    return pairs >> _RULE_BITS, pairs & (1 << _RULE_BITS) - 1


def _first_words(timed: Timed) -> Ints:
    """The row in which each logger first says something, in each run."""
    records = timed.records
    spoken = (records.logger.is_valid & (records.ends > records.starts)).nonzero()[0]
    voices = (timed.each_row(np.arange(len(timed.runs)) * len(records.logger.values)) + records.logger.codes)[spoken]
    turns = np.flatnonzero(np.diff(voices, prepend=-1))
    rows: Ints = spoken[turns[np.unique(voices[turns], return_index=True)[1]]]
    return rows


def moments(timed: Timed, rows: Ints) -> list[list[Any]]:
    """For each field of a `Moment`, its values at those rows."""
    records = timed.records
    seq, is_timed = rows + records.first_seq, records.clock[rows] != NONE
    seen_at = timed.seen_at[rows].tolist()
    time = seen_at.copy()  # where a record has a time, that is when it was seen
    for place in (timed.time[rows] == NONE).nonzero()[0].tolist():
        time[place] = None
    return [seq.tolist(), records.line[rows].tolist(), time, seen_at, is_timed.tolist()]


def as_objects(timed: Timed, rows: Ints) -> list[Record]:
    records = timed.records
    console, codes = records.console[rows].tolist(), records.logger.codes[rows].tolist()
    messages = records.text.slices(records.starts[rows], records.ends[rows], records.openings[rows]).to_pylist()
    loggers = map(records.logger.values.__getitem__, codes)
    binaries = map(list(map(binary_in_logger, records.logger.values)).__getitem__, codes)
    objects = list(map(Record, *moments(timed, rows), console, loggers, messages, repeat(False), binaries))
    if objects and rows[-1] == len(records) - 1:
        objects[-1].unterminated = records.is_unterminated
    return objects
