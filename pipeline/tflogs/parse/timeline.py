"""Gives each record its run, and its time in UTC.

Up to Terraform 0.14 the core writes local times without a zone, and only a plugin's lines tell the zone. So a run's
records wait here until one of them has shown a zone, until the run ends, or until it has spent its budget.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from tflogs.parse.arrays.types import NONE, Ints
from tflogs.parse.block import RecordBlock, RunPart, for_each_row
from tflogs.parse.columns import RecordColumns
from tflogs.parse.grammar import RunFinder

MAX_WAITING_BYTES = 16 << 20
_BYTES_PER_RECORD = 100  # beside its message


@dataclass
class _RunClock:
    """What a run's first records tell about its times. Records past the budget tell nothing, however they are cut."""

    first: int = NONE  # the first time, as written
    zone: int = NONE
    first_prefix: int = NONE  # the first time that a CI prefix gives
    budget: int = MAX_WAITING_BYTES

    @property
    def is_settled(self) -> bool:
        return self.zone != NONE or self.budget <= 0

    def observe(self, records: RecordColumns, rows: slice) -> None:
        """Takes in the run's next records."""
        sizes = records.ends[rows] - records.starts[rows] + _BYTES_PER_RECORD
        spent = np.cumsum(sizes)
        within_budget = spent - sizes < self.budget
        clock, zone = records.clock[rows], records.zone[rows]
        # A time with no level may be that of the text above a log.
        timed = np.flatnonzero((clock != NONE) & (records.level[rows] >= 0) & within_budget)
        zoned = timed[zone[timed] != NONE]
        if self.first == NONE and len(timed):
            self.first = int(clock[timed[0]])
        if len(zoned):
            self.zone = int(zone[zoned[0]])
        if self.first_prefix == NONE and records.prefix_time is not None:
            prefix_time = records.prefix_time[rows]
            known = prefix_time[(prefix_time != NONE) & within_budget]
            self.first_prefix = int(known[0]) if len(known) else NONE
        self.budget -= int(spent[-1])

    def start(self, received_at: int) -> int:
        """Returns when the run began, as well as that is known."""
        if self.first == NONE:
            return received_at if self.first_prefix == NONE else self.first_prefix
        return self.first if self.zone == NONE else self.first - self.zone


class RunTimeline:
    """Numbers the runs of one log, and holds their records until their times are settled."""

    def __init__(self, run_finder: RunFinder, received_at: int, first_run: int) -> None:
        self._run_finder = run_finder
        self._received_at = received_at
        self._run = first_run
        self._unit, self._next_opens_run = b"", False
        self._clocks: dict[int, _RunClock] = {}  # by run
        self._waiting: list[tuple[RecordColumns, list[RunPart]]] = []

    def switch_unit(self, unit: bytes, *, opens_run: bool) -> None:
        """Says that the next records are that unit's, and whether they begin a run."""
        self._unit, self._next_opens_run = unit, opens_run
        if opens_run:
            self._run_finder.restart()

    def feed(self, records: RecordColumns) -> list[RecordBlock]:
        """Takes the next records, and returns all that need wait no longer."""
        earlier_run, parts = self._run, self._cut_into_runs(records)
        for part in parts:
            clock = self._clocks.setdefault(part.number, _RunClock())
            if not clock.is_settled:
                clock.observe(records, slice(part.start, part.end))
        earlier_blocks = len(self._waiting)
        self._waiting.append((records, parts))
        if self._clocks[self._run].is_settled:
            return self.flush()
        return self._release(earlier_blocks if self._run != earlier_run else 0)

    def flush(self) -> list[RecordBlock]:
        """Returns all records that are waiting."""
        return self._release(len(self._waiting))

    def _release(self, count: int) -> list[RecordBlock]:
        released, self._waiting = self._waiting[:count], self._waiting[count:]
        return [self._with_times(records, parts) for records, parts in released]

    def _cut_into_runs(self, records: RecordColumns) -> list[RunPart]:
        first_rows = self._run_finder.first_rows(records)
        if self._next_opens_run and first_rows[:1] != [0]:
            first_rows.insert(0, 0)
        self._next_opens_run = False
        # The first part continues the current run, and may be empty.
        bounds = pairwise([0, *first_rows, len(records)])
        parts = [RunPart(number, start, end, self._unit) for number, (start, end) in enumerate(bounds, self._run)]
        self._run = parts[-1].number
        return [part for part in parts if part.start < part.end]

    def _with_times(self, records: RecordColumns, parts: list[RunPart]) -> RecordBlock:
        clocks = [self._clocks[part.number] for part in parts]
        self._clocks = {number: clock for number, clock in self._clocks.items() if number >= parts[-1].number}
        run_starts = [clock.start(self._received_at) for clock in clocks]
        parts = [part._replace(seen_at=start) for part, start in zip(parts, run_starts, strict=True)]
        if records.prefix_time is not None:
            _use_prefix_times(records, records.prefix_time, [clock.first == NONE for clock in clocks], parts)
        zone = np.where(records.zone != NONE, records.zone, for_each_row([clock.zone for clock in clocks], parts))
        has_clock, has_zone = records.clock != NONE, zone != NONE
        # A clock whose zone is unknown is read as UTC for `seen_at`, and gives no `time`.
        seen_at = np.where(has_clock, records.clock - zone * has_zone, for_each_row(run_starts, parts))
        return RecordBlock(records, parts, np.where(has_clock & has_zone, seen_at, NONE), seen_at)


def _use_prefix_times(records: RecordColumns, prefix_time: Ints, lacks_times: list[bool], parts: list[RunPart]) -> None:
    """Gives the time of its CI prefix to each record that has none of its own.

    Console text takes it only in a run that `lacks_times`, so that a prefix changes no other run.
    """
    may_take = for_each_row(lacks_times, parts) | (records.level >= 0)
    rows = (may_take & (records.clock == NONE) & (prefix_time != NONE)).nonzero()[0]
    records.clock[rows], records.zone[rows] = prefix_time[rows], 0
