"""Tries the log rules on the few records in which the parser has found their triggers."""

import re
from functools import cache
from typing import NamedTuple

from tflogs.enrich.handlers import Handler
from tflogs.enrich.log_rules import RULES
from tflogs.enrich.reading import GRAMMAR
from tflogs.parse.block import RecordBlock, RowSelection
from tflogs.parse.record import Record

RuleMatch = tuple[Handler, re.Match[str]]
_HANDLERS = [rule.handler for rule in RULES]


class Candidates(NamedTuple):
    """The records of a block that the rules must see."""

    rows: RowSelection
    records: list[Record]
    matches: list[RuleMatch | None]  # of the first rule that matches each


def match_rules(block: RecordBlock) -> Candidates:
    rows, places, rule_numbers = block.candidates(GRAMMAR.triggers)
    records = rows.records()
    matches: list[RuleMatch | None] = [None] * len(records)
    for place, number in zip(places, rule_numbers, strict=True):
        if matches[place] is None and (match := _pattern(number).match(records[place].message)):
            matches[place] = _HANDLERS[number], match
    return Candidates(rows, records, matches)


@cache
def _pattern(rule_number: int) -> re.Pattern[str]:
    """Compiles a rule's pattern when it is first needed. Most logs meet few of the rules."""
    return re.compile(RULES[rule_number].pattern)
