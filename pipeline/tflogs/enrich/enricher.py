"""The state machine over one log: lines go in as they come, and rows come out as soon as they are certain."""

import pickle
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import pyarrow as pa

from tflogs.enrich.calls import Calls
from tflogs.enrich.console import read_console
from tflogs.enrich.context import Context
from tflogs.enrich.crashes import SIGNALS_TO_STOP
from tflogs.enrich.handlers.lifecycle import tool_started
from tflogs.enrich.log_rules import CALL_SENT, WRAPPED_VERSION
from tflogs.enrich.reading import log_reader
from tflogs.enrich.result import RunResult, RunStats
from tflogs.enrich.rule_errors import note_rule_error
from tflogs.enrich.rule_matches import Candidates, match_rules
from tflogs.enrich.run import Run
from tflogs.parse.block import RecordBlock, RunPart
from tflogs.parse.events import RuleFindings, build_events, without_runs
from tflogs.parse.record import Record
from tflogs.redact.normalize.line_tags import REPRINTED, folder_of
from tflogs.tables import IDENTITY, Row
from tflogs.wire.protocol import Process

# The last run is held, and those that stop short, in case a later one shows that processes wrote side by side.
_MAX_HELD_RUNS = 32
_RECORDS_FED_AT_ONCE = 256


class Source(NamedTuple):
    """What is known of a log beside its text."""

    id: str
    path: str
    labels: Mapping[str, str]
    received_at: int  # microseconds since the epoch
    erased_runs: Collection[str] = ()  # these give no rows
    first_line: int = 1
    repeated_lines: int = 0  # the runs in so many of its first lines count in another log


class RunStart(NamedTuple):
    """Where a run begins in its log."""

    number: int
    line: int
    seq: int  # of its first event


@dataclass
class Enriched:
    """New rows. Events are many, and come as Arrow; the rows of the other tables are few, and come by table."""

    events: list[pa.Table] = field(default_factory=list)
    rows: defaultdict[str, list[Row]] = field(default_factory=lambda: defaultdict(list))


class Enricher:
    """Turns a `Redactor`'s output into rows. Taken together, they do not depend on how the lines were batched."""

    def __init__(self, source: Source, start: RunStart | None = None) -> None:
        """With `start`, the text begins at that later run, whose first line must pass `reading.opens_run`."""
        self._source = source
        # Rows of earlier runs can no longer change, and those from here on do not depend on the text above.
        self.restart_point = start = start or RunStart(1, source.first_line, 0)
        # After `finish`: where a further run would start, if one could no longer change any row.
        self.next_start: RunStart | None = None
        self.events = start.seq  # the `seq` of the next event
        self._reader = log_reader(start.line, source.received_at, start.number, start.seq)
        self._stream = "log"
        self._run_number = 0
        self._run = Run()
        self._above: Run | None = None  # what the text above the run's version line showed
        self._stats: RunStats | None = None  # None until the first record
        self._held: list[RunResult] = []
        self._earlier_runs: set[tuple[str | None, str]] = set()  # their commands and outcomes
        self._without_rows = set(source.erased_runs)  # and the ids of the placeholders for wrapped runs
        self._output = Enriched()

    def gather(self, text: bytes) -> int:
        """Keeps the text for the next `feed`, and returns how many lines it ends. Few large blocks cost the least."""
        first_line = self._reader.next_line
        self._reader.gather(text)
        return self._reader.next_line - first_line

    def feed(self, text: bytes = b"") -> Enriched:
        """Takes more text, and returns the rows that are now certain."""
        for block in self._reader.feed(text):
            self._read(block)
        return self._take_output()

    def finish(self, text: bytes = b"") -> Enriched:
        """Takes the last text, and returns all remaining rows."""
        self._end_stream(text)
        return self._close()

    def finish_process(self, process: Process, stderr: Iterable[bytes], *, is_whole: bool = True) -> Iterator[Enriched]:
        """Is `finish` for a log whose process `tflogs run` watched. `is_whole` says that its last chunk came."""
        self._end_stream()
        end_is_lost = not is_whole and not _has_ended(process)
        self._run.end_is_lost = end_is_lost
        self._reader.start_stream(first_line=1)
        self._stream = "stderr"
        # A script that ran Terraform several times has one stderr and exit status for all of those runs. So its stderr
        # is kept apart from the last run, like the text above a log, unless the others only prepared for that one.
        last_number, last_of_several = max(self._run_number, 1), None
        if last_number > 1 and not self._earlier_runs_only_prepared(process):
            last_of_several, self._run = self._run, Run()
        yield from map(self.feed, stderr)
        self._end_stream()
        if last_of_several and self._run_number == last_number:
            self._above, self._run = self._run, last_of_several
        elif self._run_number <= last_number:
            source = self._source
            self._stats = self._stats or RunStats(f"{source.id}-1", source.first_line, source.received_at)
            self._run.end_is_lost = end_is_lost
            _note_process(self._run, process, self._stats, self.events)
        yield self._close()

    def provisional(self, *, quiet: bool) -> Enriched:
        """Returns the rows still to come, were the log to end here. Its last run is open, unless over and `quiet`."""
        fork: Enricher = pickle.loads(pickle.dumps(self))
        fork._end_stream()
        fork._close_run()
        if fork._held:
            fork._held[-1].is_open = not (quiet and fork._held[-1].is_certain)
        fork._release(keep=0)
        return fork._output

    def _earlier_runs_only_prepared(self, process: Process) -> bool:
        """Whether a wrapper ran other commands first, such as `version`, without a failure, and then the given one."""
        return bool(process.tool and process.command == self._run.command) and all(
            command != process.command and outcome in ("ok", "incomplete") for command, outcome in self._earlier_runs
        )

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

    def _read(self, block: RecordBlock) -> None:
        """Applies the rules to a block, and adds its events and its finished spans to the output."""
        candidates, calls = match_rules(block), Calls(block)
        all_contexts: list[Context] = []
        for part in block.runs:
            if part.number != self._run_number:
                self._open_run(part, block.line(part.start))
            assert self._stats
            self._stats.add(block.stats(part), part.unit)
            contexts = self._apply_rules(block, part, candidates, self._stats.run_id)
            if self._run.tool_version == WRAPPED_VERSION:
                self._without_rows.add(self._stats.run_id)
            calls.follow(self._run, part, contexts)
            all_contexts += contexts
        findings = RuleFindings(all_contexts, candidates.rows, candidates.records, CALL_SENT)
        events = build_events(block, findings, self._source.id, self._stream)
        self._output.events.append(without_runs(events, self._without_rows) if self._without_rows else events)
        self.events += len(events)
        if self._stats:
            self._emit(self._stats.run_id, {"spans": self._run.spans.rows})
            self._run.spans.rows = []

    def _apply_rules(self, block: RecordBlock, part: RunPart, candidates: Candidates, run_id: str) -> list[Context]:
        """Hands one run's candidates to their handlers, and returns each context that its rows are in."""
        run, places = self._run, candidates.rows.places_of(part)
        rows = candidates.rows.within(part).rows()
        contexts = [context := Context(part.start, run_id, run.phase, run.plugins.origins)]
        next_row, is_in_trace = part.start, run.traces.is_open
        for row, record, matched in zip(rows, candidates.records[places], candidates.matches[places], strict=True):
            if is_in_trace:
                self._feed_traces(block, next_row, row)
            next_row = row + 1
            if matched and matched[0] is tool_started:
                run = self._begin_process()
            try:
                if record.console:
                    run.traces.feed(record)
                    read_console(run, record)
                elif record.relayed_from and record.message:
                    run.plugins.mention(record.relayed_from)
                if matched:
                    handler, match = matched
                    handler(run, record, match)
            except Exception as error:
                note_rule_error(run, error)
            if (is_in_trace := run.traces.is_open) and not record.console:
                run.traces.feed(record)
            if run.plugins.origins is not context.origins or run.phase != context.phase:
                contexts.append(context := Context(row, run_id, run.phase, run.plugins.origins))
        self._feed_traces(block, next_row, part.end)
        return contexts

    def _begin_process(self) -> Run:
        """Starts afresh at a version line, since the text above it was written before its process began."""
        self._above, self._run = self._run, Run()
        self._run.spans.rows = self._above.spans.rows
        return self._run

    def _feed_traces(self, block: RecordBlock, start: int, end: int) -> None:
        """Shows those rows to the open traces. A trace's lines match no rule, so they are no candidates."""
        traces = self._run.traces
        while traces.is_open and start < end:
            for record in block.between(start, min(start + _RECORDS_FED_AT_ONCE, end)).records():
                traces.feed(record)
            start += _RECORDS_FED_AT_ONCE

    def _open_run(self, part: RunPart, line: int) -> None:
        self._close_run(is_followed=True)
        self._run_number, self._run, self._above = part.number, Run(), None
        self._stats = RunStats(f"{self._source.id}-{part.number}", line, part.seen_at, self.events + part.start)

    def _close_run(self, *, is_followed: bool = False) -> None:
        """Draws the current run's result, and releases the earlier results that it can no longer change."""
        if self._stats is None:
            return
        run = self._run
        if self._held and self._held[-1].stats.unit != self._stats.unit:
            self._release(keep=0)  # only the runs of one unit can be mixed up
        run.is_reprinted = self._stats.unit.startswith(REPRINTED)
        run.is_repeated = self._stats.first_line <= self._source.repeated_lines
        running_before = {process.pid for result in self._held for process in result.run.plugins.live}
        run.interleaved |= bool(running_before & run.plugins.unmatched_pids)
        self._held.append(RunResult(run, self._stats, self._above, is_followed=is_followed))
        self._earlier_runs.add((run.command, self._held[-1].outcome))
        if run.interleaved:
            for result in self._held:
                result.run.interleaved = True
        self._release(keep=_MAX_HELD_RUNS if self._held[-1].left_open else 1)
        oldest = self._held[0]
        if is_followed and not (oldest.run.interleaved or self._reader.has_units):
            number = self._run_number - len(self._held) + 1
            self.restart_point = RunStart(number, oldest.stats.first_line, oldest.stats.first_seq)

    def _release(self, keep: int) -> None:
        """Adds the rows of the held runs to the output, but for the latest `keep` of them."""
        source = self._source
        while len(self._held) > keep:
            result = self._held.pop(0)
            tables = result.rows(source.path)
            [run_row] = tables["runs"]
            run_row |= {column.name: source.labels.get(column.name) for column in IDENTITY}
            run_row["stack"] = run_row["stack"] or folder_of(result.stats.unit)
            run_row |= {"source": source.path, "labels": sorted(source.labels.items())}
            self._emit(result.stats.run_id, tables)

    def _emit(self, run_id: str, tables: dict[str, list[Row]]) -> None:
        if run_id in self._without_rows:
            return
        for name, rows in tables.items():
            for row in rows:
                row["run_id"], row["source_id"] = run_id, self._source.id
            self._output.rows[name] += rows


def _has_ended(process: Process) -> bool:
    return process.exit_code is not None or process.signal is not None


def _note_process(run: Run, process: Process, stats: RunStats, seq: int) -> None:
    """Adds to a run what `tflogs run` saw of its process."""
    run.process = process
    run.tool, run.command = run.tool or process.tool, run.command or process.command
    if not _has_ended(process):
        return
    seen_at = stats.last_seen_at or stats.seen_at
    last = Record(
        seq, stats.first_line, None, seen_at, timed=False, console=True, logger=None, message="", unterminated=False
    )
    run.exit_is_a_scripts = not process.tool
    # A script can fail, or be killed, long after its Terraform has succeeded.
    if process.tool or not run.start or process.exit_code == 0:
        run.exit_code, run.signal, run.last = process.exit_code, process.signal, last
    if process.interrupted or process.signal in SIGNALS_TO_STOP:
        run.interrupt = run.interrupt or last
