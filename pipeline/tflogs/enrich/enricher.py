"""The state machine over one log: lines go in as they come, and rows come out as soon as they are certain."""

import pickle
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tflogs.enrich import facts
from tflogs.enrich.buffers import NONE, Ints, Text, flags, offsets
from tflogs.enrich.console import read_console
from tflogs.enrich.crashes import SIGNALS_TO_STOP
from tflogs.enrich.events import Scene, build_events
from tflogs.enrich.fields import FieldReader
from tflogs.enrich.markers import Markers, first_match
from tflogs.enrich.record import Record
from tflogs.enrich.records import RecordSplitter
from tflogs.enrich.run import Run
from tflogs.enrich.timeline import Timeline, run_bounds
from tflogs.enrich.verdict import Extent, Verdict
from tflogs.protocol import Process
from tflogs.tables import IDENTITY, Row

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


@dataclass
class Enriched:
    """Events are many, and come as Arrow; the rows of the other tables are few."""

    events: list[pa.Table] = field(default_factory=list)
    rows: defaultdict[str, list[Row]] = field(default_factory=lambda: defaultdict(list))


class Enricher:
    """Feed it a `Redactor`'s output. The rows, taken together, do not depend on how the lines were batched."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._splitter = RecordSplitter(source.first_line)
        self._timeline = Timeline(source.received_at)
        self._stream = "log"
        self._run_number = 0
        self._run = Run()
        self._above: Run | None = None
        self._extent: Extent | None = None
        self._held: list[Verdict] = []
        self._output = Enriched()
        self.events = 0  # the `seq` of the next event

    def feed(self, *texts: bytes) -> Enriched:
        self._read(self._timeline.feed(self._splitter.feed(*texts)))
        return self._take_output()

    def finish(self, *texts: bytes) -> Enriched:
        self._end_stream(*texts)
        return self._close()

    def finish_process(self, process: Process, stderr: Iterable[bytes]) -> Iterator[Enriched]:
        """In place of `finish`, for a log whose process `tflogs run` watched."""
        self._end_stream()
        self._splitter, self._stream = RecordSplitter(1, self.events), "stderr"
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

    def _end_stream(self, *texts: bytes) -> None:
        self._read(self._timeline.feed(self._splitter.feed(*texts, last=True), last=True))

    def _close(self) -> Enriched:
        self._close_run()
        self._release(keep=0)
        return self._take_output()

    def _take_output(self) -> Enriched:
        output, self._output = self._output, Enriched()
        return output

    def _read(self, records: pa.RecordBatch | None) -> None:
        if records is None:
            return
        text, message_bounds = Text.of(records["message"])
        markers = Markers(records, text, message_bounds)
        runs = records["run"].to_numpy()
        bounds = run_bounds(runs)
        rows = _rows_to_read(records, markers, runs)
        marked = dict(zip(rows.tolist(), markers.records(rows), strict=True))
        scenes: list[Scene] = []
        for start, end in pairwise(bounds):
            if runs[start] != self._run_number:
                self._open_run(records, start)
            assert self._extent
            _measure(self._extent, records, start, end)
            self._note_scene(scenes, start)
            heard = start
            for row in rows[np.searchsorted(rows, start) : np.searchsorted(rows, end)].tolist():
                if heard < row and self._run.traces.listening:
                    self._overhear(markers, heard, row)
                self._apply_rules(marked[row], markers.candidates.get(row, ()))
                self._note_scene(scenes, row)
                heard = row + 1
            self._overhear(markers, heard, end)
        events = build_events(records, FieldReader(text, message_bounds), scenes, marked, self._source.id, self._stream)
        if erased := self._source.erased_runs:
            events = events.filter(pc.invert(pc.is_in(events["run_id"], pa.array(erased))))
        self._output.events.append(events)
        self.events += len(records)
        if self._extent:
            self._emit(self._extent, {"spans": self._run.spans.rows})
            self._run.spans.rows = []

    def _apply_rules(self, record: Record, candidates: Sequence[int]) -> None:
        if record.console:
            self._run.traces.overhear(record)
            read_console(self._run, record)
            return
        if (binary := record.relayed_from) and record.message:
            self._run.plugins.mention(binary)
        if found := first_match(record, candidates):
            rule, match = found
            if rule.fact is facts.tool_started:  # what stands above was written before this process began
                self._above, self._run = self._run, Run()
                self._run.spans.rows = self._above.spans.rows
            rule.fact(self._run, record, match)
        if self._run.traces.listening:
            self._run.traces.overhear(record)

    def _overhear(self, markers: Markers, start: int, end: int) -> None:
        traces = self._run.traces
        while traces.listening and start < end:
            for record in markers.records(np.arange(start, min(start + _OVERHEARD_AT_ONCE, end))):
                traces.overhear(record)
            start += _OVERHEARD_AT_ONCE

    def _note_scene(self, scenes: list[Scene], row: int) -> None:
        run, last = self._run, scenes[-1] if scenes else None
        assert self._extent
        if not last or last.speakers is not run.plugins.speakers or last.phase != run.phase:
            scenes.append(Scene(row, self._extent.run_id, run.phase, run.plugins.speakers))

    def _open_run(self, records: pa.RecordBatch, row: int) -> None:
        self._close_run()
        self._run_number, line, seen_at = (records[name][row].as_py() for name in ("run", "line", "run_seen_at"))
        self._run, self._above = Run(), None
        self._extent = Extent(f"{self._source.id}-{self._run_number}", line, seen_at)

    def _close_run(self) -> None:
        if self._extent is None:
            return
        run = self._run
        running_before = {process.pid for verdict in self._held for process in verdict.run.plugins.live}
        run.interleaved |= bool(running_before & run.plugins.strangers)
        self._held.append(Verdict(run, self._extent, self._above))
        if run.interleaved:
            for verdict in self._held:
                verdict.run.interleaved = True
        self._release(keep=_MOST_HELD_RUNS if self._held[-1].left_open else 1)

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
            self._emit(verdict.extent, tables)

    def _emit(self, extent: Extent, tables: dict[str, list[Row]]) -> None:
        if extent.run_id in self._source.erased_runs:
            return
        for name, rows in tables.items():
            for row in rows:
                row["run_id"], row["source_id"] = extent.run_id, self._source.id
            self._output.rows[name] += rows


def _note_process(run: Run, process: Process, extent: Extent, seq: int) -> None:
    run.tool, run.command = run.tool or process.tool, run.command or process.command
    run.exit_code, run.signal = process.exit_code, process.signal
    seen_at = extent.last_seen_at or extent.seen_at
    run.last = Record(seq, extent.first_line, None, seen_at, False, True, None, "", unterminated=False)
    if process.interrupted or process.signal in SIGNALS_TO_STOP:
        run.interrupt = run.interrupt or run.last


def _rows_to_read(records: pa.RecordBatch, markers: Markers, runs: Ints) -> Ints:
    """Rule candidates, console text, and the first words of each plugin in each run."""
    loggers = records["logger"].dictionary_encode(null_encoding="encode")
    spoken = np.flatnonzero(flags(records["logger"].is_valid()) & (np.diff(offsets(records["message"])) > 0))
    voices = runs[spoken] * len(loggers.dictionary) + loggers.indices.to_numpy()[spoken]
    turns = np.flatnonzero(np.diff(voices, prepend=-1))
    to_read = flags(records["console"])
    to_read[spoken[turns[np.unique(voices[turns], return_index=True)[1]]]] = True
    to_read[np.fromiter(markers.candidates, np.int64, len(markers.candidates))] = True
    return np.flatnonzero(to_read)


def _measure(extent: Extent, records: pa.RecordBatch, start: int, end: int) -> None:
    times, seen_at, levels = (records[name].to_numpy()[start:end] for name in ("time", "seen_at", "level"))
    times = times[(times != NONE) & (levels >= 0)]
    if len(times):
        extent.started_at = extent.started_at or int(times[0])
        extent.ended_at = max(extent.ended_at or 0, int(times.max()))
    extent.last_seen_at = max(extent.last_seen_at, int(seen_at.max(initial=0, where=levels >= 0)))
    extent.level = int(levels.min(initial=extent.level, where=levels >= 0))
