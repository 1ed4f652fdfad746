"""One pass over a block finds the places that deserve a look from Python."""

from itertools import chain

import numpy as np

from tflogs.enrich.buffers import Text
from tflogs.enrich.console_rules import SIGNS_WHEN_INDENTED
from tflogs.enrich.log_rules import RULES
from tflogs.enrich.records import Hits
from tflogs.scan import Scanner

_SCANNER = Scanner([*(rule.trigger for rule in RULES), *SIGNS_WHEN_INDENTED])


def find_hits(text: Text) -> Hits:
    found = _SCANNER.hits(text.bytes.data)
    counts = list(map(len, found))
    ends, of_rules = np.fromiter(chain.from_iterable(found), np.int64, sum(counts)), sum(counts[: len(RULES)])
    return Hits(ends[:of_rules], np.arange(len(RULES)).repeat(counts[: len(RULES)]), ends[of_rules:])
