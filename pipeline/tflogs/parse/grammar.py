"""What the parser needs to know of Terraform's wording. `tflogs.enrich` fills it in from its tables of rules."""

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple, Protocol


class LoggerKind(IntEnum):
    """What stands between a record's header and its message."""

    NO_LOGGER = 0
    PLUGIN_LAYER = 1  # such as `provider:`
    PLUGIN_BINARY = 2  # such as `provider.terraform-provider-aws_v5.0.0_x5:`


class Trigger(NamedTuple):
    """Makes a record a candidate for one rule."""

    pattern: str  # for Hyperscan, which finds it anywhere in the record
    loggers: frozenset[LoggerKind]  # the record must have one of these


class Grammar(NamedTuple):
    """The patterns that decide where records begin, and which records the rules get to see."""

    triggers: tuple[Trigger, ...]
    # A line without a header that matches this is console text, and so ends the log record above it.
    console_line: str
    # Of those lines, one that matches this also begins a new console block within console text.
    opens_console_block: str
    # An indented line is tried against `console_line` only if it holds one of these.
    indented_prefilters: tuple[str, ...]
    # How the records begin that can stand before a run's version line, and how many of them can.
    notices: tuple[str, ...]
    max_notices: int


class RecordSequence(Protocol):
    """The records of one block, as a `RunFinder` sees them. A row is a record's place in the block."""

    first_seq: int

    def __len__(self) -> int: ...

    def message(self, row: int) -> str: ...

    def is_console(self, row: int) -> bool: ...

    def has_level(self, row: int) -> bool:
        """Tells whether the row is a log record with a level, which console text never is."""

    def core_rows_beginning_with(self, beginnings: Sequence[bytes]) -> list[int]:
        """Returns the rows with a level and no logger whose message begins in one of these ways."""


class RunFinder(Protocol):
    """Decides where one run ends and the next begins. It is given each block of a log once, in order."""

    def first_rows(self, records: RecordSequence) -> list[int]:
        """Returns, in order, the rows that begin a new run."""

    def restart(self) -> None:
        """Forgets the run so far, since the next record is known to begin another."""
