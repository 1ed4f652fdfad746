"""Works out one log's part in a micro-batch: what it is to the store, its packed text and its new rows."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from tflogs.load.identity import Identity, Resolution, resolve
from tflogs.load.incoming_log import IncomingLog
from tflogs.load.matches import has_candidates, holds
from tflogs.load.pending import PackedText, PendingChunks
from tflogs.load.resuming import OpenLog, Resumption, resume, resume_changed
from tflogs.load.staged_log import StagedLog, process_end
from tflogs.load.stored_masks import first_line_masked_in
from tflogs.store.catalog import Catalog
from tflogs.store.days import day_name, day_of
from tflogs.store.inbox.inbox import Inbox
from tflogs.store.raw import lines_before
from tflogs.store.sources import StoredSource, run_number
from tflogs.store.staged_write import StagedWrite
from tflogs.tables import ENRICHED, EVENTS, SPANS

# A log that stays open is packed into its raw text after so many chunks, which is ten minutes of a busy one.
_MAX_UNPACKED_CHUNKS = 300
# Other rules may once have found more runs in the same text than today's do.
_SPARE_STALE_RUNS = 64
# A job that falls silent sends a heartbeat as often, which brings its provisional rows up to date too.
_MAX_SECONDS_BETWEEN_PREVIEWS = 60


class PreparedLog(NamedTuple):
    """One log's part in a micro-batch. Preparing it has changed nothing."""

    source: StoredSource
    write: StagedWrite
    packed: PackedText | None = None
    resolved: tuple[IncomingLog, Resolution] | None = None
    open_log: OpenLog | None = None
    holders: Sequence["PreparedLog"] = ()  # the files that lose its lines in the same commit


class Preparer:
    def __init__(
        self, catalog: Catalog, inbox: Inbox, open_logs: dict[str, OpenLog], scratch: Path, *, is_rushed: bool
    ) -> None:
        """It takes the parsers that it uses out of `open_logs`.

        If it `is_rushed`, a busy job's provisional rows may stay as they are for a while, which halves its cost.
        """
        self._catalog, self._store, self._inbox = catalog, catalog.store, inbox
        self._open_logs, self._scratch, self._is_rushed = open_logs, scratch, is_rushed

    def prepare(
        self, pending: PendingChunks, is_taken: Callable[[str], bool], *, close: bool, quiet: bool
    ) -> PreparedLog | None:
        """Parses a log's chunks. Returns None if it must wait, since it would change a log that `is_taken`.

        With `close` all its rows become final. With `quiet`, a last run that looks over is counted.
        """
        source = pending.source()
        quiet = quiet and not source.has_process  # only its process's end shows that such a log is over
        may_wait = self._is_rushed and source.has_process and bool(pending.new_text())
        is_compared = close or source.state == "duplicate" or self._may_repeat_another(source)
        if not (is_compared or _is_due_for_packing(source)):
            return self._parse(self._resume(pending, source), source, None, close=False, quiet=quiet, may_wait=may_wait)
        packed = pending.pack(self._scratch)
        source = source.with_shipment(lines=packed.lines)
        log = IncomingLog.of(source, packed.raw)
        resolution = resolve(log, self._catalog) if is_compared else Resolution(Identity.NEW)
        if any(is_taken(other.source_id) for other in resolution.replaces + resolution.holders):
            return None
        if is_compared:
            source = replace(source, repeated_lines=resolution.repeated_lines)
        wrapped_lines = [one.lines for one in resolution.wrapped]
        changed_lines = [lines.start for lines in wrapped_lines]
        if masked_line := first_line_masked_in(self._store, resolution.copies, packed.raw, source.first_line):
            packed = packed.with_masks_of(self._store, resolution.copies, source.first_line)
            changed_lines.append(masked_line)
        if wrapped_lines:
            source, packed = self._leave_out(wrapped_lines, source, packed)
        inheriting = source.with_erased_runs(resolution.erased_runs)
        if inheriting != source or _may_have_new_erased_text(source):
            packed = packed.without(self._store, inheriting.erased_runs)
        assert source.shipment
        source = inheriting.with_shipment(
            packed_chunks=source.shipment.chunks, packed_bytes=packed.whole_bytes, is_appendable=not pending.tail
        )
        if not resolution.has_rows:
            prepared = self._without_rows(source, packed, is_erased=resolution.identity is Identity.ERASED)
        elif changed_lines:
            resumption = self._resume_changed(pending.stored, source, packed, min(changed_lines))
            prepared = self._parse(resumption, source, packed, close=close, quiet=quiet)
        else:
            resumption = self._resume(pending, source)
            prepared = self._parse(resumption, source, packed, close=close, quiet=quiet, may_wait=may_wait)
        holders = [without for holder in resolution.holders if (without := self._without_log(holder, log))]
        return prepared._replace(resolved=(log, resolution) if is_compared else None, holders=holders)

    def _may_repeat_another(self, source: StoredSource) -> bool:
        """A tailed file may never end, so it cannot wait for that to be compared with the stored logs."""
        return not source.has_process and has_candidates(IncomingLog.of(source), self._catalog)

    def _without_rows(self, source: StoredSource, packed: PackedText, *, is_erased: bool) -> PreparedLog:
        """A duplicate keeps its text, since it may yet grow apart from the other log."""
        write = StagedWrite(self._scratch)
        if source.has_rows:
            write.clear(source)
        if is_erased:
            source = source.with_shipment(is_erased_excerpt=source.has_process or source.first_line > 1)
            return PreparedLog(replace(source.as_erased(), source="", labels={}), write)
        return PreparedLog(source.as_duplicate(), write, packed)

    def _without_log(self, holder: StoredSource, log: IncomingLog) -> PreparedLog | None:
        """Parses a stored file again without the lines of a wrapped log. Returns None if it does not have them."""
        assert log.shipped
        if holder.state == "open":
            packed = PendingChunks(self._store, self._inbox, holder.source_id, holder, ()).pack(self._scratch)
        else:
            packed = PackedText.of_closed(self._store, holder, self._scratch)
        if not holds(self._store, holder, packed.raw, log):
            return None
        source, packed = self._leave_out([log.shipped.lines], holder, packed)
        if source.shipment:
            source = source.with_shipment(packed_chunks=source.shipment.chunks, packed_bytes=packed.whole_bytes)
        resumption = self._resume_changed(holder, source, packed, log.first_line)
        quiet = bool(holder.shipment and holder.shipment.quiet)
        return self._parse(resumption, source, packed, close=holder.state == "closed", quiet=quiet)

    def _leave_out(
        self, spans: Sequence[range], source: StoredSource, packed: PackedText
    ) -> tuple[StoredSource, PackedText]:
        """Empties those lines. A tailed file notes the ones that it has whole, and never looks for them again."""
        if source.shipment:
            end = lines_before(self._store, packed.raw, packed.whole_bytes) + 1
            source = source.with_wrapped_lines(range(span.start, min(span.stop, end)) for span in spans)
        return source, packed.without_lines(self._store, spans)

    def _resume(self, pending: PendingChunks, source: StoredSource) -> Resumption:
        return resume(pending, source, self._open_logs.pop(source.source_id, None))

    def _resume_changed(
        self, stored: StoredSource | None, source: StoredSource, packed: PackedText, changed_line: int
    ) -> Resumption:
        self._open_logs.pop(source.source_id, None)
        return resume_changed(self._store, stored, source, packed, changed_line)

    def _parse(
        self,
        resumption: Resumption,
        source: StoredSource,
        packed: PackedText | None,
        *,
        close: bool,
        quiet: bool,
        may_wait: bool = False,
    ) -> PreparedLog:
        staged, open_log = StagedLog(resumption.parser, self._scratch), None
        try:
            for text in resumption.text:
                staged.feed(text)
            if close:
                staged.finish(process_end(self._store, source, packed.stderr if packed else None))
            else:
                open_log = _stage_open(staged, source, resumption.open_log, quiet=quiet, may_wait=may_wait)
        except BaseException:
            staged.write.discard()
            raise
        if resumption.first_stale_run:
            _clear_stale_runs(staged, source, resumption.first_stale_run, on_any_day=resumption.has_lost_lines)
            source = replace(source, generation=source.generation + 1)
        source = replace(staged.progress_of(source), state="closed" if close else "open")
        if source.shipment:
            source = source.with_shipment(quiet=quiet and not close)
        return PreparedLog(source, staged.write, packed, open_log=open_log)


def _is_due_for_packing(source: StoredSource) -> bool:
    assert source.shipment
    unpacked = source.shipment.chunks - source.shipment.packed_chunks
    return unpacked >= _MAX_UNPACKED_CHUNKS or (unpacked > 0 and _may_have_new_erased_text(source))


def _may_have_new_erased_text(source: StoredSource) -> bool:
    """Tells whether new text could belong to an erased run, which may still be writing to the file."""
    first_unfinished = source.shipment.restart_point[0] if source.shipment and source.shipment.restart_point else 1
    return any(run_number(run_id) >= first_unfinished for run_id in source.erased_runs)


def _stage_open(
    staged: StagedLog, source: StoredSource, before: OpenLog | None, *, quiet: bool, may_wait: bool
) -> OpenLog:
    """Adds the rows that are certain so far, and the provisional ones: those that the log would add by ending here."""
    staged.add(staged.parser.flush())
    transaction, now = staged.write.transaction, time.monotonic()
    if before and may_wait and not staged.counts["runs"] and now - before.previewed_at < _MAX_SECONDS_BETWEEN_PREVIEWS:
        # Events and spans become final one by one, so their old provisional rows would now count twice.
        transaction.keep_provisional(source.source_id, before.provisional.keys() - {SPANS.name})
        return before._replace(provisional=before.provisional | {SPANS.name: []})
    rest = staged.parser.enricher.provisional(quiet=quiet)
    rows = {table.name: rest.rows[table.name] for table in ENRICHED if table is not EVENTS}
    unchanged = [name for name, stored in before.provisional.items() if rows[name] == stored] if before else []
    transaction.keep_provisional(source.source_id, unchanged)
    for name in unchanged:
        del rest.rows[name]
    staged.add([rest], provisional=True)
    return OpenLog(staged.parser, source, rows, now)


def _clear_stale_runs(staged: StagedLog, source: StoredSource, first_run: int, *, on_any_day: bool) -> None:
    """Takes out the stored rows of the runs that were parsed again."""
    if first_run == 1:
        staged.write.clear(source)
        return
    # A run's day can move by one when a later line shows its time zone. Until it has a time, it has the log's day.
    days = {day + step for day in staged.write.days_of(source.source_id) for step in (-1, 0, 1)}
    names = set(source.days) if on_any_day else {*map(day_name, days), day_name(day_of(source.seen_at))}
    numbers = range(first_run, max(staged.last_run, first_run) + _SPARE_STALE_RUNS)
    staged.write.transaction.clear_runs([source.run_id(number) for number in numbers], names.intersection(source.days))
