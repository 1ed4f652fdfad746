"""The records of one block, as columns. Their messages stay where they are in its text."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tflogs.parse.arrays.dictionary import Coded
from tflogs.parse.arrays.text import Flags, Ints, Text, Words, has_prefix


class Hits(NamedTuple):
    ends: Ints  # where the trigger of a log rule ends
    rules: Ints  # and the index of that rule
    console: Ints  # where a sign of indented console text ends
    panics: Ints  # where `IN_PANIC` ends


@dataclass(slots=True)
class Records:
    text: Text
    first_seq: int
    starts: Ints  # of the messages
    ends: Ints
    openings: Words  # the first bytes of each message, and what follows a short one
    line: Ints
    clock: Ints
    zone: Ints
    level: NDArray[np.int8]
    console: Flags
    logger: Coded
    truncated: Flags
    is_unterminated: bool  # the file ends in the last record's line
    # These two are of the whole text, which may go on after the last record.
    equal_signs: Ints
    hits: Hits
    prefix_time: Ints | None = None  # in UTC, from the CI prefix of each record's first line

    def __len__(self) -> int:
        return len(self.starts)

    def begin_with(self, beginnings: Iterable[bytes], among: Flags) -> Flags:
        found = np.zeros(len(self), bool)
        for beginning in beginnings:
            rows = (among & has_prefix(self.openings, beginning[:8])).nonzero()[0]
            found[rows[self.text.starts_with(self.starts[rows], beginning)]] = True
        return found

    def message(self, row: int) -> str:
        return self.text.bytes[self.starts[row] : self.ends[row]].tobytes().decode()
