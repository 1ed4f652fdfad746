"""Picks the few records that the rules have something to say about, and makes Python objects of them."""

import re
from collections.abc import Sequence

import numpy as np

from tflogs.enrich.buffers import NONE, Ints
from tflogs.enrich.log_rules import PLUGIN, PLUGIN_LAYER, RULES, Rule, Voice
from tflogs.enrich.record import Record, binary_in_logger
from tflogs.enrich.records import Records
from tflogs.enrich.timeline import Timed

_MATCHERS = [re.compile(rule.pattern).match for rule in RULES]
_RULE_BITS = len(RULES).bit_length()


def find_candidates(records: Records) -> dict[int, list[int]]:
    """For each row in which a trigger ends, the rules to try."""
    ends, rules, _console = records.hits
    rows = np.maximum(records.starts.searchsorted(ends) - 1, 0)
    pairs = np.sort((rows << _RULE_BITS | rules)[ends <= records.ends[-1]])
    candidates: dict[int, list[int]] = {}
    for row, rule in zip((pairs >> _RULE_BITS).tolist(), (pairs & (1 << _RULE_BITS) - 1).tolist(), strict=True):
        candidates.setdefault(row, []).append(rule)
    return candidates


def rows_to_read(timed: Timed, candidates: dict[int, list[int]]) -> Ints:
    """Rule candidates, console text, and the first words of each plugin in each run."""
    records = timed.records
    spoken = (records.logger.is_valid & (records.ends > records.starts)).nonzero()[0]
    voices = timed.each_row(np.arange(len(timed.runs)) * len(records.logger.values))[spoken] + records.logger.codes[spoken]
    turns = np.flatnonzero(np.diff(voices, prepend=-1))
    to_read = records.console.copy()
    to_read[spoken[turns[np.unique(voices[turns], return_index=True)[1]]]] = True
    to_read[np.fromiter(candidates, np.int64, len(candidates))] = True
    return to_read.nonzero()[0]


def as_objects(timed: Timed, rows: Ints) -> list[Record]:
    records = timed.records
    numbers = (records.line, timed.time, timed.seen_at, records.console, records.logger.codes)
    line, times, seen_at, console, codes = (column[rows].tolist() for column in numbers)
    seq, is_timed = (rows + records.first_seq).tolist(), (records.clock[rows] != NONE).tolist()
    time = [None if value == NONE else value for value in times]
    unterminated = ((rows == len(records) - 1) & records.is_unterminated).tolist()
    messages = records.text.slices(records.starts[rows], records.ends[rows]).to_pylist()
    loggers = list(map(records.logger.values.__getitem__, codes))
    binaries = map(binary_in_logger, loggers)
    return list(map(Record, seq, line, time, seen_at, is_timed, console, loggers, messages, unterminated, binaries))


def first_match(record: Record, candidates: Sequence[int]) -> tuple[Rule, re.Match[str]] | None:
    for index in candidates:
        if (match := _MATCHERS[index](record.message)) and _may_say(record, RULES[index].voice):
            return RULES[index], match
    return None


def _may_say(record: Record, voice: Voice) -> bool:
    if record.logger is None:
        return voice is not PLUGIN_LAYER
    return voice is (PLUGIN if record.relayed_from else PLUGIN_LAYER)
