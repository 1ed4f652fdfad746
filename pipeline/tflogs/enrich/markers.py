"""Picks the few records that the rules have something to say about, and makes Python objects of them."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np
import pyarrow as pa

from tflogs.enrich.buffers import NONE, Ints, Text, as_arrow, flags
from tflogs.enrich.log_rules import PLUGIN, PLUGIN_LAYER, RULES, Rule, Voice
from tflogs.enrich.record import Record, binary_in_logger
from tflogs.scan import Scanner

# For a few dozen literals Hyperscan picks a matcher that stops at many near misses. These occur in no UTF-8, and make
# it pick the one for large sets, which is three times as fast here.
_PADDING = [r"\xff" * 7 + rf"\x{byte:02x}" for byte in range(48)]
_SCANNER = Scanner([*(rule.trigger for rule in RULES), *_PADDING])
_MATCHERS = [re.compile(rule.pattern).match for rule in RULES]
_RULE_BITS = len(RULES).bit_length()


class Markers:
    def __init__(self, records: pa.RecordBatch, text: Text, bounds: Ints) -> None:
        """`text` and `bounds` are those of the messages."""
        self._messages, self._loggers = records["message"], records["logger"]
        self._numbers = [records[name].to_numpy() for name in ("seq", "line", "time", "seen_at")]
        self._flags = [records["clock"].to_numpy() != NONE, flags(records["console"]), flags(records["unterminated"])]
        self.candidates = _candidates(text, bounds)

    def records(self, rows: Ints) -> Iterator[Record]:
        seq, line, times, seen_at = (column[rows].tolist() for column in self._numbers)
        timed, console, unterminated = (column[rows].tolist() for column in self._flags)
        time = [None if value == NONE else value for value in times]
        picks = as_arrow(rows)
        loggers, messages = self._loggers.take(picks).to_pylist(), self._messages.take(picks).to_pylist()
        binaries = map(binary_in_logger, loggers)
        return map(Record, seq, line, time, seen_at, timed, console, loggers, messages, unterminated, binaries)


def _candidates(text: Text, bounds: Ints) -> dict[int, list[int]]:
    """For each row in which a trigger ends, the rules to try."""
    hits = _SCANNER.hits(text.bytes.data)
    ends, rules = np.fromiter(chain.from_iterable(hits), np.int64, 2 * len(hits)).reshape(-1, 2).T
    pairs = np.sort((bounds.searchsorted(ends) - 1) << _RULE_BITS | rules, kind="stable")
    pairs = pairs[np.diff(pairs, prepend=-1) > 0]
    candidates: dict[int, list[int]] = {}
    for row, rule in zip((pairs >> _RULE_BITS).tolist(), (pairs & (1 << _RULE_BITS) - 1).tolist(), strict=True):
        candidates.setdefault(row, []).append(rule)
    return candidates


def first_match(record: Record, candidates: Sequence[int]) -> tuple[Rule, re.Match[str]] | None:
    for index in candidates:
        if (match := _MATCHERS[index](record.message)) and _may_say(record, RULES[index].voice):
            return RULES[index], match
    return None


def _may_say(record: Record, voice: Voice) -> bool:
    if record.logger is None:
        return voice is not PLUGIN_LAYER
    return voice is (PLUGIN if record.relayed_from else PLUGIN_LAYER)
