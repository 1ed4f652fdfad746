"""Turns the pending chunks of some logs into one transaction."""

import time
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from tflogs.load.identity import Identity, IncomingLog, Resolution, has_candidates, resolve
from tflogs.load.pending import PackedText, PendingChunks
from tflogs.load.resuming import OpenLog, resume
from tflogs.load.staged_log import StagedLog, process_end
from tflogs.store.catalog import Catalog
from tflogs.store.days import day_name, day_of
from tflogs.store.raw import new_raw_name
from tflogs.store.sources import StoredSource, run_number
from tflogs.store.staged_write import StagedWrite
from tflogs.store.transaction import ConflictError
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


class MicroBatch:
    def __init__(self, catalog: Catalog, open_logs: dict[str, OpenLog], scratch: Path, *, is_rushed: bool) -> None:
        """It takes the parsers that it uses out of `open_logs`, and puts them back once it is committed.

        If it `is_rushed`, a busy job's provisional rows may stay as they are for a while, which halves its cost.
        """
        self._is_rushed = is_rushed
        self._catalog, self._store, self._open_logs, self._scratch = catalog, catalog.store, open_logs, scratch
        self._number = catalog.number
        self._write = StagedWrite(scratch)
        self._added: list[PreparedLog] = []
        self._published: list[str] = []

    def changes(self, source_id: str) -> bool:
        return source_id in self._write.transaction.sources

    def prepare(self, pending: PendingChunks, *, close: bool, quiet: bool) -> PreparedLog | None:
        """Parses a log's chunks. Returns None if it must wait, since it replaces a log that this batch changes.

        With `close` all its rows become final. With `quiet`, a last run that looks over is counted.
        """
        source = pending.source()
        quiet = quiet and not source.has_process  # only its process's end shows that such a log is over
        is_compared = close or source.state == "duplicate" or self._may_repeat_another(source)
        if not (is_compared or _is_due_for_packing(source)):
            return self._parse(pending, source, None, close=False, quiet=quiet)
        packed = pending.pack(self._scratch)
        source = source.with_shipment(lines=packed.lines)
        log = IncomingLog.of(source, packed.raw)
        resolution = resolve(log, self._catalog) if is_compared else Resolution(Identity.NEW)
        if any(self.changes(other.source_id) for other in resolution.replaces):
            return None
        inheriting = source.with_erased_runs(resolution.erased_runs)
        if inheriting != source or _may_have_new_erased_text(source):
            packed = packed.without(self._store, inheriting.erased_runs)
        assert source.shipment
        source = inheriting.with_shipment(
            packed_chunks=source.shipment.chunks, packed_bytes=packed.whole_bytes, is_appendable=not pending.tail
        )
        if resolution.has_rows:
            prepared = self._parse(pending, source, packed, close=close, quiet=quiet)
        else:
            prepared = self._without_rows(source, packed, is_erased=resolution.identity is Identity.ERASED)
        return prepared._replace(resolved=(log, resolution) if is_compared else None)

    def add(self, prepared: PreparedLog) -> None:
        source, packed = prepared.source, prepared.packed
        self._write.absorb(prepared.write)
        if packed:
            stderr = self._publish(packed.stderr, source) if packed.stderr else None
            source = replace(source, raw=self._publish(packed.raw, source), stderr=stderr)
            if prepared.resolved and prepared.resolved[0].raw == packed.raw:
                prepared.resolved[0].raw = source.raw or ""
        for other in _replaced_by(prepared):
            self._write.clear(other)
            self._catalog.add(self._write.set_source(other.as_duplicate()))
        self._catalog.add(source := self._write.set_source(source))
        self._added.append(prepared._replace(source=source))

    def set_source(self, source: StoredSource) -> None:
        """Changes a source's own row, and none of its other rows."""
        self._write.transaction.keep_provisional(source.source_id, (table.name for table in ENRICHED))
        self._write.set_source(source)

    def commit(self) -> dict[str, StoredSource]:
        """Returns the committed sources, which are none if another writer got in the way."""
        transaction = self._write.publish(self._store)
        try:
            if transaction.sources:
                transaction.commit(self._catalog, self._still_holds)
        except ConflictError:
            self._store.delete_all(self._published)
            return {}
        for prepared in self._added:
            if prepared.open_log:
                source = transaction.sources[prepared.source.source_id]
                self._open_logs[source.source_id] = prepared.open_log._replace(source=source)
        return transaction.sources

    def discard(self) -> None:
        self._write.discard()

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

    def _parse(
        self, pending: PendingChunks, source: StoredSource, packed: PackedText | None, *, close: bool, quiet: bool
    ) -> PreparedLog:
        resumption = resume(pending, source, self._open_logs.pop(source.source_id, None))
        staged, open_log = StagedLog(resumption.parser, self._scratch), None
        try:
            for texts in (resumption.earlier_text, pending.new_text(), [pending.tail]):
                for text in texts:
                    staged.feed(text)
            if close:
                staged.finish(process_end(self._store, source, packed.stderr if packed else None))
            else:
                may_wait = self._is_rushed and source.has_process and bool(pending.new_text())
                open_log = _stage_open(staged, source, resumption.open_log, quiet=quiet, may_wait=may_wait)
        except BaseException:
            staged.write.discard()
            raise
        if resumption.first_stale_run:
            _clear_stale_runs(staged, source, resumption.first_stale_run)
            source = replace(source, generation=source.generation + 1)
        source = replace(staged.progress_of(source), state="closed" if close else "open")
        source = source.with_shipment(quiet=quiet and not close)
        return PreparedLog(source, staged.write, packed, open_log=open_log)

    def _still_holds(self) -> bool:
        """Tells whether each log would be resolved as it was, after what other writers have committed meanwhile."""
        if self._catalog.number == self._number:
            return True
        for prepared in self._added:
            if prepared.resolved and resolve(prepared.resolved[0], self._catalog) != prepared.resolved[1]:
                return False
            for source in (*(other.as_duplicate() for other in _replaced_by(prepared)), prepared.source):
                self._catalog.add(source)
        return True

    def _publish(self, text: Path, source: StoredSource) -> str:
        self._store.publish(text, name := new_raw_name(source.seen_at))
        self._published.append(name)
        return name


def _replaced_by(prepared: PreparedLog) -> Iterable[StoredSource]:
    return prepared.resolved[1].replaces if prepared.resolved else ()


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


def _clear_stale_runs(staged: StagedLog, source: StoredSource, first_run: int) -> None:
    """Takes out the stored rows of the runs that were parsed again."""
    if first_run == 1:
        staged.write.clear(source)
        return
    # A run's day can move by one when a later line shows its time zone. Until it has a time, it has the log's day.
    days = {day + step for day in staged.write.days_of(source.source_id) for step in (-1, 0, 1)}
    names = {*map(day_name, days), day_name(day_of(source.seen_at))}
    numbers = range(first_run, max(staged.last_run, first_run) + _SPARE_STALE_RUNS)
    staged.write.transaction.clear_runs([source.run_id(number) for number in numbers], names.intersection(source.days))
