"""The records of one block, as columns. Their messages stay where they are in the block's text."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tflogs.parse.arrays.bits import has_prefix
from tflogs.parse.arrays.dictionary import DictionaryColumn
from tflogs.parse.arrays.text import PaddedText
from tflogs.parse.arrays.types import Flags, Ints, Words
from tflogs.parse.grammar import LoggerKind
from tflogs.parse.record import binary_in_logger


class PrefilterHits(NamedTuple):
    """The offsets at which the grammar's patterns end in a text."""

    trigger_ends: Ints
    trigger_numbers: Ints  # for each of those, its trigger's index in the grammar
    indented_console: Ints


@dataclass(slots=True)
class RecordColumns:
    """Each array has an item for each record, unless it says otherwise. Offsets are into `text`."""

    text: PaddedText
    first_seq: int
    starts: Ints  # of the messages
    ends: Ints
    first_words: Words  # the first eight bytes of each message, and what follows a shorter one
    line: Ints
    clock: Ints  # as in `Headers`; so too the next two
    zone: Ints
    level: NDArray[np.int8]
    console: Flags
    logger: DictionaryColumn
    truncated: Flags
    is_unterminated: bool  # the file ends in the last record's line
    # These two are offsets in the whole text, which may go on after the last record.
    equal_signs: Ints
    hits: PrefilterHits
    prefix_time: Ints | None = None  # in UTC, from the CI prefix of each record's first line

    def __len__(self) -> int:
        return len(self.starts)

    def message(self, row: int) -> str:
        return self.text.bytes[self.starts[row] : self.ends[row]].tobytes().decode()

    def is_console(self, row: int) -> bool:
        return bool(self.console[row])

    def has_level(self, row: int) -> bool:
        return bool(self.level[row] >= 0 and not self.console[row])

    def core_rows_beginning_with(self, beginnings: Iterable[bytes]) -> list[int]:
        """Returns the rows with a level and no logger whose message begins in one of these ways."""
        is_core = (self.level >= 0) & ~self.console & ~self.logger.is_valid
        rows: list[int] = self.begin_with(beginnings, is_core).nonzero()[0].tolist()
        return rows

    def begin_with(self, beginnings: Iterable[bytes], among: Flags) -> Flags:
        """Tells which of the records `among` have a message that begins in one of these ways."""
        found = np.zeros(len(self), bool)
        for beginning in beginnings:
            if len(rows := (among & has_prefix(self.first_words, beginning[:8])).nonzero()[0]):
                found[rows[self.text.starts_with(self.starts[rows], beginning)]] = True
        return found

    def logger_kinds(self) -> Ints:
        """Returns the `LoggerKind` of each of `logger.values`."""
        return np.array(list(map(_logger_kind, self.logger.values)))

    def have_logger(self, kinds: Collection[LoggerKind]) -> Flags:
        """Tells which records have a logger of one of these kinds."""
        return np.array([_logger_kind(logger) in kinds for logger in self.logger.values]).take(self.logger.indices)


def _logger_kind(logger: str | None) -> LoggerKind:
    if logger is None:
        return LoggerKind.NO_LOGGER
    return LoggerKind.PLUGIN_BINARY if binary_in_logger(logger) else LoggerKind.PLUGIN_LAYER
