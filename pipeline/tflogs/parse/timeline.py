"""Gives each record its run and its time in UTC."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from tflogs.enrich.console_runs import ConsoleRuns
from tflogs.enrich.log_rules import ERASED_VERSION, MOST_NOTICES, NOTICES, VERSION_LINE
from tflogs.parse.arrays.text import NONE, Flags, Ints, has_prefix
from tflogs.parse.columns import Records

# Up to 0.14 the core writes local times, and the first plugin's lines tell the zone. Records wait for that, or for
# the first time of any kind, until a run has written this much.
MOST_WAITING_BYTES = 16 << 20
_BYTES_PER_RECORD = 100


@dataclass
class _RunClock:
    first: int = NONE  # the first time, as written
    zone: int = NONE
    first_prefix: int = NONE  # the first time that a CI prefix gives
    patience: int = MOST_WAITING_BYTES

    @property
    def settled(self) -> bool:
        return self.zone != NONE or self.patience <= 0

    def observe(self, clock: Ints, zone: Ints, prefix_time: Ints | None, sizes: Ints) -> None:
        spent = np.cumsum(sizes)
        timed = np.flatnonzero((clock != NONE) & (spent - sizes < self.patience))
        zoned = timed[zone[timed] != NONE]
        if self.first == NONE and len(timed):
            self.first = int(clock[timed[0]])
        if len(zoned):
            self.zone = int(zone[zoned[0]])
        if self.first_prefix == NONE and prefix_time is not None:
            known = prefix_time[(prefix_time != NONE) & (spent - sizes < self.patience)]
            self.first_prefix = int(known[0]) if len(known) else NONE
        self.patience -= int(spent[-1])


class RunPart(NamedTuple):
    number: int  # from 1
    start: int  # its rows in the block
    end: int
    unit: bytes
    seen_at: int = NONE


class Timed(NamedTuple):
    records: Records
    runs: list[RunPart]
    time: Ints
    seen_at: Ints

    def each_row(self, of_runs: Sequence[int] | Ints) -> Ints:
        return _each_row(of_runs, self.runs)


class Timeline:
    def __init__(self, received_at: int, first_run: int = 1, first_seq: int = 0) -> None:
        self._received_at, self._first_seq = received_at, first_seq
        self._run = first_run
        self._run_has_records = False
        self._is_erased = False  # the run is only a placeholder, so whatever follows is another
        self._console_runs = ConsoleRuns()
        self._unit, self._opens_run = b"", False
        self._clocks: dict[int, _RunClock] = {}
        self._waiting: list[tuple[Records, list[RunPart]]] = []

    def switch_unit(self, unit: bytes, *, opens_run: bool) -> None:
        """The next records are that unit's. They continue the run only if it is no more than text above a log."""
        self._unit, self._opens_run = unit, opens_run
        if opens_run:
            self._run_has_records = self._is_erased = False
            self._console_runs = ConsoleRuns()

    def feed(self, records: Records | None, *, last: bool = False) -> list[Timed]:
        ready = 0
        if records is not None:
            earlier_run, runs = self._run, self._number_runs(records)
            self._observe_clocks(records, runs)
            ready = len(self._waiting) if self._run != earlier_run else 0
            self._waiting.append((records, runs))
        if last or (records is not None and self._clocks[self._run].settled):
            ready = len(self._waiting)
        blocks, self._waiting[:ready] = self._waiting[:ready], []
        return [self._with_times(*block) for block in blocks]

    def _number_runs(self, records: Records) -> list[RunPart]:
        """A version line opens a run, unless only console text and notices stand above it."""
        is_record = (records.level >= 0) & ~records.console
        maybe = has_prefix(records.openings, b"Terrafor") | has_prefix(records.openings, b"OpenTofu")
        bounds, run_start = [0], 0
        for row in (maybe & is_record & ~records.logger.is_valid).nonzero()[0].tolist():
            if not (version := VERSION_LINE.match(records.message(row))):
                continue
            first = row
            while first > max(0, row - MOST_NOTICES) and records.message(first - 1).startswith(NOTICES):
                first -= 1
            bounds += self._console_bounds(records, is_record, range(run_start, first))
            is_erased = version["version"] == ERASED_VERSION
            if self._run_has_records or self._is_erased or (is_erased and records.first_seq + first > self._first_seq):
                bounds.append(first)
            self._run_has_records, self._is_erased, run_start = not is_erased, is_erased, row + 1
        bounds += self._console_bounds(records, is_record, range(run_start, len(records)))
        if self._opens_run and bounds[1:2] != [0]:
            bounds.insert(1, 0)
        self._opens_run = False
        spans = pairwise([*bounds, len(records)])
        runs = [RunPart(number, start, end, self._unit) for number, (start, end) in enumerate(spans, self._run)]
        self._run = runs[-1].number
        return [run for run in runs if run.start < run.end]

    def _console_bounds(self, records: Records, is_record: Flags, rows: range) -> list[int]:
        """Those of the rows that open a run without a version line, as only happens until the first log record."""
        bounds = []
        for row in rows:
            if self._run_has_records:
                break
            if self._is_erased and not is_record[row]:
                self._is_erased, self._console_runs = False, ConsoleRuns()
                bounds.append(row)
            if records.console[row] and self._console_runs.opens_run(records.message(row)):
                bounds.append(row)
            self._run_has_records = bool(is_record[row])
        return bounds

    def _observe_clocks(self, records: Records, runs: list[RunPart]) -> None:
        for run in runs:
            run_clock, rows = self._clocks.setdefault(run.number, _RunClock()), slice(run.start, run.end)
            if not run_clock.settled:
                # A time with no level may be that of the text above a log.
                clock = np.where(records.level[rows] >= 0, records.clock[rows], NONE)
                sizes = records.ends[rows] - records.starts[rows] + _BYTES_PER_RECORD
                prefix_time = None if records.prefix_time is None else records.prefix_time[rows]
                run_clock.observe(clock, records.zone[rows], prefix_time, sizes)

    def _with_times(self, records: Records, runs: list[RunPart]) -> Timed:
        clocks = [self._clocks[run.number] for run in runs]
        self._clocks = {number: clock for number, clock in self._clocks.items() if number >= runs[-1].number}
        runs = [run._replace(seen_at=self._start(clock)) for run, clock in zip(runs, clocks, strict=True)]
        if records.prefix_time is not None:
            # Console text takes it only in a run without times of its own, so that a prefix changes no other run.
            may_take = _each_row([clock.first == NONE for clock in clocks], runs) | (records.level >= 0)
            rows = (may_take & (records.clock == NONE) & (records.prefix_time != NONE)).nonzero()[0]
            records.clock[rows], records.zone[rows] = records.prefix_time[rows], 0
        zone = np.where(records.zone != NONE, records.zone, _each_row([clock.zone for clock in clocks], runs))
        is_timed, is_zoned = records.clock != NONE, zone != NONE
        seen_at = np.where(is_timed, records.clock - zone * is_zoned, _each_row([run.seen_at for run in runs], runs))
        return Timed(records, runs, np.where(is_timed & is_zoned, seen_at, NONE), seen_at)

    def _start(self, clock: _RunClock) -> int:
        if clock.first == NONE:
            return self._received_at if clock.first_prefix == NONE else clock.first_prefix
        return clock.first if clock.zone == NONE else clock.first - clock.zone


def _each_row(of_runs: Sequence[int] | Ints, runs: list[RunPart]) -> Ints:
    return np.repeat(of_runs, [run.end - run.start for run in runs])
