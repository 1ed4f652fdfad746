"""One pass over a block finds the places that deserve a look from Python."""

from itertools import chain

import numpy as np

from tflogs.enrich.buffers import Text
from tflogs.enrich.console_rules import SIGNS_WHEN_INDENTED
from tflogs.enrich.json_pieces import INNER_BREAK
from tflogs.enrich.log_rules import RULES
from tflogs.enrich.records import Hits
from tflogs.enrich.unfold import SIGNS_OF_FOLDING, SOFT_BREAK, unfold
from tflogs.scan import Scanner

SCANNER = Scanner([*(rule.trigger for rule in RULES), *SIGNS_WHEN_INDENTED], SIGNS_OF_FOLDING)


def scan(kept: bytes, new: list[bytes]) -> tuple[Text, Hits, bool]:
    """`kept` is unfolded already. Few blocks need that, and the same pass tells."""
    text = Text(kept, *new)
    found = SCANNER.hits_unless_signs(text.bytes.data)
    is_plain = found is not None and SOFT_BREAK not in kept and INNER_BREAK not in kept
    if found is None:
        text = unfold(text, kept, new)
        found = SCANNER.hits(text.bytes.data)
    counts = list(map(len, found))
    ends, of_rules = np.fromiter(chain.from_iterable(found), np.int64, sum(counts)), sum(counts[: len(RULES)])
    return text, Hits(ends[:of_rules], np.arange(len(RULES)).repeat(counts[: len(RULES)]), ends[of_rules:]), is_plain
