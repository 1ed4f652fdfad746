"""A block of parsed records, behind methods that take and return plain Python."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from tflogs.parse.arrays.dictionary import DictionaryColumn
from tflogs.parse.arrays.types import NONE, Flags, Ints
from tflogs.parse.columns import RecordColumns
from tflogs.parse.fields import read_fields
from tflogs.parse.grammar import LoggerKind, Trigger
from tflogs.parse.record import LEVELS, Moment, Record, binary_in_logger


class RunPart(NamedTuple):
    """The rows of a block that belong to one run."""

    number: int  # the run's place in its log, from 1
    start: int
    end: int
    unit: bytes  # the container or Terragrunt unit that wrote it
    seen_at: int = NONE  # when the run began


class PartStats(NamedTuple):
    """What is measured over the rows of a `RunPart`."""

    first_time: int | None
    latest_time: int | None
    latest_seen_at: int  # 0 if no row has a level or a time
    level: int  # the most verbose, as an index into `LEVELS`; its length if no row has one


@dataclass
class RecordBlock:
    """Consecutive records of a log, each with its run and its time. A row is a record's place in the block."""

    records: RecordColumns
    runs: list[RunPart]
    time: Ints  # as in `Moment`, with NONE for None
    seen_at: Ints

    @cached_property
    def fields(self) -> dict[str, DictionaryColumn]:
        """The value of each of `FIELDS` in each record."""
        return read_fields(self.records)

    def line(self, row: int) -> int:
        return int(self.records.line[row])

    def each_row(self, of_runs: Sequence[int] | Ints) -> Ints:
        """Spreads a value for each run over that run's rows."""
        return for_each_row(of_runs, self.runs)

    def stats(self, part: RunPart) -> PartStats:
        rows = slice(part.start, part.end)
        times, levels = self.time[rows], self.records.level[rows]
        has_time, has_level = times != NONE, levels >= 0
        # Console text has a time only from a CI prefix. Other text without a level may stand above the log.
        is_own = has_level | (self.records.console[rows] & has_time)
        times = times[has_time & is_own]
        return PartStats(
            first_time=int(times[0]) if len(times) else None,
            latest_time=int(times.max()) if len(times) else None,
            latest_seen_at=int(self.seen_at[rows].max(initial=0, where=is_own)),
            level=int(levels.min(initial=len(LEVELS), where=has_level)),
        )

    def between(self, start: int, end: int) -> "RowSelection":
        return RowSelection(self, np.arange(start, end))

    def select(
        self, beginnings: Iterable[bytes], loggers: Collection[LoggerKind], with_fields: Iterable[str]
    ) -> "RowSelection":
        """Returns the records that begin in one of these ways, with such a logger and with all of these fields."""
        among = self.records.have_logger(loggers)
        for name in with_fields:
            among &= self.fields[name].is_valid
        return RowSelection(self, self.records.begin_with(beginnings, among).nonzero()[0])

    def candidates(self, triggers: tuple[Trigger, ...]) -> tuple["RowSelection", list[int], list[int]]:
        """Returns the records that the rules must see, and which rules to try on which of them.

        They are all console text, each record that holds a trigger, and each logger's first message in each run. The
        two lists are pairs, sorted: a place in the selection, and the index of a trigger in that record.
        """
        triggered_rows, trigger_numbers = self._triggered(triggers)
        is_wanted = self.records.console.copy()
        is_wanted[triggered_rows] = True
        is_wanted[self._first_messages()] = True
        rows = is_wanted.nonzero()[0]
        return RowSelection(self, rows), rows.searchsorted(triggered_rows).tolist(), trigger_numbers.tolist()

    def _triggered(self, triggers: tuple[Trigger, ...]) -> tuple[Ints, Ints]:
        """Returns the distinct pairs of a row and a trigger that ends in it and suits its logger, sorted."""
        records, (ends, numbers, _console) = self.records, self.records.hits
        rows = np.maximum(records.starts.searchsorted(ends) - 1, 0)
        logger_kinds = records.logger_kinds()[records.logger.indices[rows]]
        applies = _suits_logger(triggers)[logger_kinds, numbers] & ~records.console[rows] & (ends <= records.ends[-1])
        # Each pair is made one number, to be sorted.
        pairs = np.sort((rows * len(triggers) + numbers)[applies], kind="stable")
        distinct = pairs[np.diff(pairs, prepend=-1) > 0]
        return distinct // len(triggers), distinct % len(triggers)

    def _first_messages(self) -> Ints:
        """Returns the row in which each logger first says something, in each run."""
        logger = self.records.logger
        rows = (logger.is_valid & (self.records.ends > self.records.starts)).nonzero()[0]
        run_and_logger = (self.each_row(np.arange(len(self.runs)) * len(logger.values)) + logger.indices)[rows]
        # `unique` sorts, so it is given only the rows at which the logger changes.
        changes = np.flatnonzero(np.diff(run_and_logger, prepend=-1))
        first_changes = np.unique(run_and_logger[changes], return_index=True)[1]
        first_rows: Ints = rows[changes[first_changes]]
        return first_rows


@dataclass(slots=True)
class RowSelection:
    """Some rows of a block, in order. Each method that returns a list has an item for each of them."""

    block: RecordBlock
    indices: Ints

    def __len__(self) -> int:
        return len(self.indices)

    def places_of(self, part: RunPart) -> slice:
        """Returns which of the selected rows lie in that part."""
        return slice(*self.indices.searchsorted((part.start, part.end)))

    def within(self, part: RunPart) -> "RowSelection":
        return RowSelection(self.block, self.indices[self.places_of(part)])

    def rows(self) -> list[int]:
        return _to_list(self.indices)

    def seq(self) -> list[int]:
        return _to_list(self.indices + self.block.records.first_seq)

    def seen_at(self) -> list[int]:
        return _to_list(self.block.seen_at[self.indices])

    def loggers(self) -> list[str | None]:
        return self.block.records.logger.at(self.indices)

    def field(self, name: str) -> list[Any]:
        return self.block.fields[name].at(self.indices)

    def moments(self) -> list[Moment]:
        return list(map(Moment, *self._moment_columns()))

    def records(self) -> list[Record]:
        columns, rows = self.block.records, self.indices
        messages = columns.text.slices(columns.starts[rows], columns.ends[rows], columns.first_words[rows]).to_pylist()
        binaries = columns.logger._replace(values=list(map(binary_in_logger, columns.logger.values))).at(rows)
        console = columns.console[rows].tolist()
        records = list(map(Record, *self._moment_columns(), console, self.loggers(), messages, repeat(False), binaries))
        if records and rows[-1] == len(columns) - 1:
            records[-1].unterminated = columns.is_unterminated
        return records

    def _moment_columns(self) -> list[list[Any]]:
        """Returns a list for each field of `Moment`."""
        columns, rows, seen_at = self.block.records, self.indices, self.seen_at()
        time: list[int | None] = list(seen_at)  # where a record has a time, that is when it was seen
        for place in (self.block.time[rows] == NONE).nonzero()[0].tolist():
            time[place] = None
        return [self.seq(), columns.line[rows].tolist(), time, seen_at, (columns.clock[rows] != NONE).tolist()]


def for_each_row(of_runs: Sequence[int] | Ints, runs: list[RunPart]) -> Ints:
    """Spreads a value for each run over that run's rows."""
    return np.repeat(of_runs, [run.end - run.start for run in runs])


@cache
def _suits_logger(triggers: tuple[Trigger, ...]) -> Flags:
    """Returns a table with a row for each kind of logger, and a column for each trigger."""
    return np.array([[kind in trigger.loggers for trigger in triggers] for kind in LoggerKind])


def _to_list(numbers: Ints) -> list[int]:
    values: list[int] = numbers.tolist()
    return values
