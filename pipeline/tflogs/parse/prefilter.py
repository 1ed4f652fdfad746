"""One pass over a block finds the places that deserve a look from Python."""

from itertools import chain

import numpy as np

from tflogs.enrich.console_rules import SIGNS_WHEN_INDENTED
from tflogs.enrich.log_rules import IN_PANIC, RULES
from tflogs.parse.arrays.text import Ints, Text
from tflogs.parse.columns import Hits
from tflogs.parse.joined_lines import SIGNS_OF_FOLDING, unfold
from tflogs.redact.scan import Scanner

SCANNER = Scanner([*(rule.trigger for rule in RULES), *SIGNS_WHEN_INDENTED, IN_PANIC], SIGNS_OF_FOLDING)


def scan(text: Text, kept: bytes) -> tuple[Text, Hits]:
    """It starts with `kept`, which is unfolded already. Few logs need that, and the same pass tells."""
    found = SCANNER.hits_unless_signs(text.bytes.data)
    if found is None:
        text = unfold(text, kept)
        found = SCANNER.hits(text.bytes.data)
    of_rules, of_console, of_panics = found[: len(RULES)], found[len(RULES) : -1], found[-1:]
    rules = np.arange(len(RULES)).repeat(list(map(len, of_rules)))
    return text, Hits(_joined(of_rules), rules, _joined(of_console), _joined(of_panics))


def _joined(ends: list[list[int]]) -> Ints:
    return np.fromiter(chain.from_iterable(ends), np.int64)
