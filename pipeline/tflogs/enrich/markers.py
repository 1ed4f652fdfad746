"""Picks the few records that the rules have something to say about, and makes Python objects of them."""

import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from tflogs.enrich.buffers import NONE, Ints, contents, flags
from tflogs.enrich.log_rules import RULES, Rule, Voice
from tflogs.enrich.record import Record
from tflogs.scan import Scanner

_SCANNER = Scanner([rule.trigger for rule in RULES])
_MATCHERS = [re.compile(rule.pattern).match for rule in RULES]
_RULE_BITS = len(RULES).bit_length()


class Markers:
    def __init__(self, records: pa.RecordBatch) -> None:
        self._messages, self._loggers = records["message"], records["logger"]
        self._numbers = [records[name].to_numpy() for name in ("seq", "line", "time", "seen_at")]
        self._flags = [records["clock"].to_numpy() != NONE, flags(records["console"]), flags(records["unterminated"])]
        self.candidates = self._candidates()

    def _candidates(self) -> dict[int, list[int]]:
        """For each row in which a trigger ends, the rules to try."""
        data, bounds = contents(self._messages)
        ends, rules = np.array(_SCANNER.hits(bytes(data)), np.int64).reshape(-1, 2).T
        pairs = np.unique((np.searchsorted(bounds, ends - 1, side="right") - 1) << _RULE_BITS | rules)
        candidates: dict[int, list[int]] = {}
        for row, rule in zip((pairs >> _RULE_BITS).tolist(), (pairs & (1 << _RULE_BITS) - 1).tolist(), strict=True):
            candidates.setdefault(row, []).append(rule)
        return candidates

    def records(self, rows: Ints) -> Iterator[Record]:
        seq, line, times, seen_at = (column[rows].tolist() for column in self._numbers)
        timed, console, unterminated = (column[rows].tolist() for column in self._flags)
        time = [None if value == NONE else value for value in times]
        picks = pa.array(rows)
        loggers, messages = self._loggers.take(picks).to_pylist(), self._messages.take(picks).to_pylist()
        return map(Record, seq, line, time, seen_at, timed, console, loggers, messages, unterminated)


def first_match(record: Record, candidates: list[int]) -> tuple[Rule, re.Match[str]] | None:
    for index in candidates:
        if (match := _MATCHERS[index](record.message)) and _may_say(record, RULES[index].voice):
            return RULES[index], match
    return None


def _may_say(record: Record, voice: Voice) -> bool:
    if record.logger is None:
        return voice is not Voice.PLUGIN_LAYER
    return voice is (Voice.PLUGIN if record.relayed_from else Voice.PLUGIN_LAYER)
