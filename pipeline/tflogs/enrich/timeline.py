"""Gives each record its run and its time in UTC."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tflogs.enrich.buffers import NONE, Flags, Ints, flags, offsets
from tflogs.enrich.log_rules import MOST_NOTICES, NOTICES, VERSION_LINE

# Up to 0.14 the core writes local times, and the first plugin's lines tell the zone. Records wait for that, or for
# the first time of any kind, until a run has written this much.
MOST_WAITING_BYTES = 16 << 20
_BYTES_PER_RECORD = 100


@dataclass
class _RunClock:
    first: int = NONE  # the first time, as written
    zone: int = NONE
    patience: int = MOST_WAITING_BYTES

    @property
    def settled(self) -> bool:
        return self.zone != NONE or self.patience <= 0

    def observe(self, clock: Ints, zone: Ints, sizes: Ints) -> None:
        spent = np.cumsum(sizes)
        timed = np.flatnonzero((clock != NONE) & (spent - sizes < self.patience))
        zoned = timed[zone[timed] != NONE]
        if self.first == NONE and len(timed):
            self.first = int(clock[timed[0]])
        if len(zoned):
            self.zone = int(zone[zoned[0]])
        self.patience -= int(spent[-1])


class Timeline:
    """Adds `run` (from 1), `run_seen_at`, `time` and `seen_at` to the records."""

    def __init__(self, received_at: int) -> None:
        self._received_at = received_at
        self._run = 1
        self._run_has_records = False
        self._clocks: dict[int, _RunClock] = {}
        self._waiting: list[pa.RecordBatch] = []

    def feed(self, records: pa.RecordBatch | None, *, last: bool = False) -> pa.RecordBatch | None:
        ready = 0
        if records is not None:
            runs = self._number_runs(records)
            self._observe_clocks(records, runs)
            waited = sum(map(len, self._waiting))
            self._waiting.append(records.append_column("run", pa.array(runs)))
            if self._clocks[self._run].settled:
                ready = waited + len(runs)
            elif runs[0] != self._run or self._waiting[0]["run"][0].as_py() != self._run:
                ready = waited + int(np.searchsorted(runs, self._run))
        if last:
            ready = sum(map(len, self._waiting))
        if not ready:
            return None
        batch = self._waiting[0] if len(self._waiting) == 1 else pa.concat_batches(self._waiting)
        self._waiting = [batch.slice(ready)] if ready < len(batch) else []
        return self._with_times(batch.slice(0, ready))

    def _number_runs(self, records: pa.RecordBatch) -> Ints:
        """A version line opens a run, unless only console text and notices stand above it."""
        messages = records["message"]
        is_record: Flags = (records["level"].to_numpy() >= 0) & ~flags(records["console"])
        maybe = flags(pc.or_(*(pc.starts_with(messages, f"{tool} version: ") for tool in ("Terraform", "OpenTofu"))))
        opens = np.zeros(len(records), np.int64)
        run_start = 0
        for row in np.flatnonzero(maybe & is_record & flags(records["logger"].is_null())).tolist():
            if not VERSION_LINE.match(messages[row].as_py()):
                continue
            first = row
            while first > max(0, row - MOST_NOTICES) and messages[first - 1].as_py().startswith(NOTICES):
                first -= 1
            opens[first] = self._run_has_records or is_record[run_start:first].any()
            self._run_has_records, run_start = True, row
        self._run_has_records |= bool(is_record.any())
        runs = self._run + np.cumsum(opens)
        self._run = int(runs[-1])
        return runs

    def _observe_clocks(self, records: pa.RecordBatch, runs: Ints) -> None:
        # A time with no level may be that of the text above a log.
        clock = np.where(records["level"].to_numpy() >= 0, records["clock"].to_numpy(), NONE)
        zone = records["zone"].to_numpy()
        sizes = np.diff(offsets(records["message"])) + _BYTES_PER_RECORD
        for start, end in pairwise(run_bounds(runs)):
            run_clock = self._clocks.setdefault(int(runs[start]), _RunClock())
            if not run_clock.settled:
                run_clock.observe(clock[start:end], zone[start:end], sizes[start:end])

    def _with_times(self, records: pa.RecordBatch) -> pa.RecordBatch:
        runs, clock, zone = (records[name].to_numpy() for name in ("run", "clock", "zone"))
        bounds = run_bounds(runs)
        clocks = [self._clocks[run] for run in runs[bounds[:-1]].tolist()]
        self._clocks = {run: run_clock for run, run_clock in self._clocks.items() if run >= runs[-1]}
        run_seen_at = np.repeat([self._start(run_clock) for run_clock in clocks], np.diff(bounds))
        zone = np.where(zone != NONE, zone, np.repeat([run_clock.zone for run_clock in clocks], np.diff(bounds)))
        seen_at = np.where(clock != NONE, clock - np.where(zone != NONE, zone, 0), run_seen_at)
        time = np.where((clock != NONE) & (zone != NONE), seen_at, NONE)
        for name, values in (("run_seen_at", run_seen_at), ("seen_at", seen_at), ("time", time)):
            records = records.append_column(name, pa.array(values))
        return records

    def _start(self, clock: _RunClock) -> int:
        if clock.first == NONE:
            return self._received_at
        return clock.first if clock.zone == NONE else clock.first - clock.zone


def run_bounds(runs: Ints) -> list[int]:
    """The row at which each run starts, and the number of rows."""
    return [0, *(np.flatnonzero(np.diff(runs)) + 1).tolist(), len(runs)]
