"""The state machine over one log: lines go in as they come, and rows come out as soon as they are certain."""

import pickle
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tflogs.enrich import handlers as facts
from tflogs.enrich.calls import Calls
from tflogs.enrich.console import read_console
from tflogs.enrich.crashes import SIGNALS_TO_STOP
from tflogs.enrich.result import Extent, Verdict
from tflogs.enrich.rule_errors import note_rule_error
from tflogs.enrich.rule_matches import Found, as_objects, find_markers
from tflogs.enrich.run import Run
from tflogs.parse.arrays.text import NONE
from tflogs.parse.events import Scene, build_events, without_runs
from tflogs.parse.fields import read_fields
from tflogs.parse.reader import LogReader
from tflogs.parse.record import Record
from tflogs.parse.timeline import RunPart, Timed
from tflogs.redact.normalize.line_tags import REPRINTED, folder_of
from tflogs.tables import IDENTITY, Row
from tflogs.wire.protocol import Process

# The last run is held, and those that stop short, in case a later one shows that processes wrote side by side.
_MOST_HELD_RUNS = 32
_OVERHEARD_AT_ONCE = 256


class Source(NamedTuple):
    id: str
    path: str
    labels: Mapping[str, str]
    received_at: int  # microseconds since the epoch
    erased_runs: Collection[str] = ()  # these give no rows
    first_line: int = 1


class RunStart(NamedTuple):
    """Where a run begins in its log."""

    number: int
    line: int
    seq: int  # of its first event


@dataclass
class Enriched:
    """Events are many, and come as Arrow; the rows of the other tables are few."""

    events: list[pa.Table] = field(default_factory=list)
    rows: defaultdict[str, list[Row]] = field(default_factory=lambda: defaultdict(list))


class Enricher:
    """Feed it a `Redactor`'s output. The rows, taken together, do not depend on how the lines were batched."""

    def __init__(self, source: Source, start: RunStart | None = None) -> None:
        """With `start`, the text begins at that later run, whose first line must pass `reader.opens_run`."""
        self._source = source
        # Rows of earlier runs can no longer change, and those from here on do not depend on the text above.
        self.restart_point = start = start or RunStart(1, source.first_line, 0)
        # After `finish`: where a further run would start, if one could no longer change any row.
        self.next_start: RunStart | None = None
        self._reader = LogReader(start.line, source.received_at, start.number, start.seq)
        self._stream = "log"
        self._run_number = 0
        self._run = Run()
        self._above: Run | None = None
        self._extent: Extent | None = None
        self._held: list[Verdict] = []
        self._output = Enriched()
        self.events = start.seq  # the `seq` of the next event

    def gather(self, text: bytes) -> None:
        """Keep it for the next `feed`: few large blocks cost less than many small ones."""
        self._reader.gather(text)

    def feed(self, text: bytes = b"") -> Enriched:
        for block in self._reader.feed(text):
            self._read(block)
        return self._take_output()

    def finish(self, text: bytes = b"") -> Enriched:
        self._end_stream(text)
        return self._close()

    def finish_process(self, process: Process, stderr: Iterable[bytes], *, is_whole: bool = True) -> Iterator[Enriched]:
        """In place of `finish`, for a log whose process `tflogs run` watched. `is_whole`: its last chunk came."""
        self._end_stream()
        self._run.end_is_lost = is_lost = not is_whole and not _has_ended(process)
        self._reader.start_stream(first_line=1)
        self._stream = "stderr"
        # A script that ran Terraform several times has one stderr and exit status for all of those runs.
        own_run = self._run if self._run_number > 1 else None
        self._run = Run() if own_run else self._run
        run_number = self._run_number
        yield from map(self.feed, stderr)
        self._end_stream()
        if own_run and self._run_number == run_number:
            self._above, self._run = self._run, own_run
        elif self._run_number <= 1:
            source = self._source
            self._extent = self._extent or Extent(f"{source.id}-1", source.first_line, source.received_at)
            self._run.end_is_lost = is_lost
            _note_process(self._run, process, self._extent, self.events)
        yield self._close()

    def provisional(self, *, quiet: bool) -> Enriched:
        """The rows still to come, were the log to end here. Its last run is open, unless it is over and `quiet`."""
        fork: Enricher = pickle.loads(pickle.dumps(self))
        fork._end_stream()
        fork._close_run()
        if fork._held:
            fork._held[-1].is_open = not (quiet and fork._held[-1].is_certain)
        fork._release(keep=0)
        return fork._output

    def _end_stream(self, text: bytes = b"") -> None:
        for block in self._reader.feed(text, last=True):
            self._read(block)

    def _close(self) -> Enriched:
        self._close_run()
        if self._held and self._held[-1].is_certain and self._run.start and not self._reader.has_units:
            self.next_start = RunStart(self._run_number + 1, self._reader.next_line, self.events)
        self._release(keep=0)
        return self._take_output()

    def _take_output(self) -> Enriched:
        output, self._output = self._output, Enriched()
        return output

    def _read(self, block: Timed) -> None:
        rows, marked, found = find_markers(block)
        fields = read_fields(block.records)
        calls = Calls(block, fields)
        scenes: list[Scene] = []
        for part in block.runs:
            if part.number != self._run_number:
                self._open_run(part, int(block.records.line[part.start]))
            assert self._extent
            self._extent.unit = part.unit
            _measure(self._extent, block, part)
            within = slice(*rows.searchsorted((part.start, part.end)))
            own = self._follow(block, part, zip(rows[within].tolist(), marked[within], found[within], strict=True))
            calls.follow(self._run, part, own)
            scenes += own
        events = build_events(block, fields, scenes, rows, marked, self._source.id, self._stream)
        erased = self._source.erased_runs
        self._output.events.append(without_runs(events, erased) if erased else events)
        self.events += len(events)
        if self._extent:
            self._emit(self._extent, {"spans": self._run.spans.rows})
            self._run.spans.rows = []

    def _follow(self, block: Timed, part: RunPart, markers: Iterable[tuple[int, Record, Found | None]]) -> list[Scene]:
        """Apply the rules to one run's markers."""
        assert self._extent
        run, heard = self._run, part.start
        scenes = [scene := Scene(heard, self._extent.run_id, run.phase, run.plugins.speakers)]
        listening = run.traces.listening
        for row, record, found in markers:
            if listening:
                self._overhear(block, heard, row)
            if found and found[0].fact is facts.tool_started:
                run = self._begin_process()
            try:
                _apply_rules(run, record, found, scene)
            except Exception as error:
                note_rule_error(run, error)
            if (listening := run.traces.listening) and not record.console:
                run.traces.overhear(record)
            if run.plugins.speakers is not scene.speakers or run.phase != scene.phase:
                scenes.append(scene := Scene(row, scene.run_id, run.phase, run.plugins.speakers))
            heard = row + 1
        self._overhear(block, heard, part.end)
        return scenes

    def _begin_process(self) -> Run:
        """What stands above a version line was written before its process began."""
        self._above, self._run = self._run, Run()
        self._run.spans.rows = self._above.spans.rows
        return self._run

    def _overhear(self, block: Timed, start: int, end: int) -> None:
        traces = self._run.traces
        while traces.listening and start < end:
            for record in as_objects(block, np.arange(start, min(start + _OVERHEARD_AT_ONCE, end))):
                traces.overhear(record)
            start += _OVERHEARD_AT_ONCE

    def _open_run(self, part: RunPart, line: int) -> None:
        self._close_run(is_followed=True)
        self._run_number, self._run, self._above = part.number, Run(), None
        self._extent = Extent(f"{self._source.id}-{part.number}", line, part.seen_at, self.events + part.start)

    def _close_run(self, *, is_followed: bool = False) -> None:
        if self._extent is None:
            return
        run = self._run
        if self._held and self._held[-1].extent.unit != self._extent.unit:
            self._release(keep=0)  # only the runs of one unit can be mixed up
        run.is_reprinted = self._extent.unit.startswith(REPRINTED)
        running_before = {process.pid for verdict in self._held for process in verdict.run.plugins.live}
        run.interleaved |= bool(running_before & run.plugins.strangers)
        self._held.append(Verdict(run, self._extent, self._above, is_followed=is_followed))
        if run.interleaved:
            for verdict in self._held:
                verdict.run.interleaved = True
        self._release(keep=_MOST_HELD_RUNS if self._held[-1].left_open else 1)
        oldest = self._held[0]
        if is_followed and not (oldest.run.interleaved or self._reader.has_units):
            number = self._run_number - len(self._held) + 1
            self.restart_point = RunStart(number, oldest.extent.first_line, oldest.extent.first_seq)

    def _release(self, keep: int) -> None:
        source = self._source
        while len(self._held) > keep:
            verdict = self._held.pop(0)
            tables = verdict.rows(source.path)
            tables["runs"][0].update(
                source=source.path,
                labels=sorted(source.labels.items()),
                **{column.name: source.labels.get(column.name) for column in IDENTITY},
            )
            tables["runs"][0]["stack"] = source.labels.get("stack") or folder_of(verdict.extent.unit)
            self._emit(verdict.extent, tables)

    def _emit(self, extent: Extent, tables: dict[str, list[Row]]) -> None:
        if extent.run_id in self._source.erased_runs:
            return
        for name, rows in tables.items():
            for row in rows:
                row["run_id"], row["source_id"] = extent.run_id, self._source.id
            self._output.rows[name] += rows


def _apply_rules(run: Run, record: Record, found: Found | None, scene: Scene) -> None:
    if record.console:
        run.traces.overhear(record)
        read_console(run, record)
        return
    if record.relayed_from and record.relayed_from not in scene.speakers and record.message:
        run.plugins.mention(record.relayed_from)
    if found:
        found[0].fact(run, record, found[1])


def _has_ended(process: Process) -> bool:
    return process.exit_code is not None or process.signal is not None


def _note_process(run: Run, process: Process, extent: Extent, seq: int) -> None:
    run.process, run.tool, run.command = process, run.tool or process.tool, run.command or process.command
    if not _has_ended(process):
        return
    run.exit_code, run.signal, run.exit_is_a_scripts = process.exit_code, process.signal, not process.tool
    seen_at = extent.last_seen_at or extent.seen_at
    run.last = Record(seq, extent.first_line, None, seen_at, False, True, None, "", unterminated=False)
    if process.interrupted or process.signal in SIGNALS_TO_STOP:
        run.interrupt = run.interrupt or run.last


def _measure(extent: Extent, block: Timed, part: RunPart) -> None:
    times, seen_at, levels = (
        column[part.start : part.end] for column in (block.time, block.seen_at, block.records.level)
    )
    # Console text has a time only from a CI prefix. Other text without a level may stand above the log.
    is_own = (levels >= 0) | (block.records.console[part.start : part.end] & (times != NONE))
    times = times[(times != NONE) & is_own]
    if len(times):
        extent.started_at = extent.started_at or int(times[0])
        extent.ended_at = max(extent.ended_at or 0, int(times.max()))
    extent.last_seen_at = max(extent.last_seen_at, int(seen_at.max(initial=0, where=is_own)))
    extent.level = int(levels.min(initial=extent.level, where=levels >= 0))
