"""One pass over a block finds the places that deserve a look from Python."""

from collections.abc import Callable
from itertools import chain
from typing import NamedTuple

import numpy as np

from tflogs.enrich.buffers import Text
from tflogs.enrich.console_rules import SIGNS_WHEN_INDENTED
from tflogs.enrich.json_pieces import INNER_BREAK
from tflogs.enrich.log_rules import RULES
from tflogs.enrich.records import Hits
from tflogs.enrich.unfold import SIGNS_OF_FOLDING, SOFT_BREAK, unfold
from tflogs.scan import Scanner

SCANNER = Scanner([*(rule.trigger for rule in RULES), *SIGNS_WHEN_INDENTED], SIGNS_OF_FOLDING)


class Scanned(NamedTuple):
    text: Text
    hits: Hits
    odd_breaks: list[bytes]  # those of `SOFT_BREAK` and `INNER_BREAK` that it holds


def scan(kept: bytes, new: list[bytes]) -> Scanned:
    """`kept` is unfolded already. Few logs need that, and the same pass tells."""
    text = Text(kept, *new)
    holds: Callable[[bytes], bool] = kept.__contains__
    found = SCANNER.hits_unless_signs(text.bytes.data)
    if found is None:
        text = unfold(text, kept, new)
        found, holds = SCANNER.hits(text.bytes.data), text.holds
    counts = list(map(len, found))
    ends, of_rules = np.fromiter(chain.from_iterable(found), np.int64, sum(counts)), sum(counts[: len(RULES)])
    hits = Hits(ends[:of_rules], np.arange(len(RULES)).repeat(counts[: len(RULES)]), ends[of_rules:])
    return Scanned(text, hits, list(filter(holds, (SOFT_BREAK, INNER_BREAK))))
