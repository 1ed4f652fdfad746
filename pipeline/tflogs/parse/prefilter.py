"""Finds, in one pass over a block's text, the few places that deserve a look from Python."""

from functools import cache
from itertools import chain

import numpy as np

from tflogs.parse.arrays.text import PaddedText
from tflogs.parse.arrays.types import Ints
from tflogs.parse.columns import PrefilterHits
from tflogs.parse.grammar import Grammar
from tflogs.parse.joined_lines import NEEDS_REWRITING, one_record_per_line
from tflogs.redact.scan import Scanner


@cache
def scanner_of(grammar: Grammar) -> Scanner:
    return Scanner([*(trigger.pattern for trigger in grammar.triggers), *grammar.indented_prefilters], NEEDS_REWRITING)


def prefilter(grammar: Grammar, text: PaddedText, held: bytes) -> tuple[PaddedText, PrefilterHits]:
    """Returns the text with each record on a line of its own and in text form, and the hits in that.

    Few logs need rewriting, and the pass that finds the hits also tells whether this one does. The text starts with
    `held`, which has been rewritten already.
    """
    scanner, trigger_count = scanner_of(grammar), len(grammar.triggers)
    ends = scanner.hits_unless_stopped(text.bytes.data)
    if ends is None:
        text = one_record_per_line(text, held)
        ends = scanner.hits(text.bytes.data)
    of_triggers, of_console = ends[:trigger_count], ends[trigger_count:]
    trigger_numbers = np.arange(trigger_count).repeat(list(map(len, of_triggers)))
    return text, PrefilterHits(_joined(of_triggers), trigger_numbers, _joined(of_console))


def _joined(ends: list[list[int]]) -> Ints:
    return np.fromiter(chain.from_iterable(ends), np.int64)
