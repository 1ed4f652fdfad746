"""Captures and parses some inputs, and publishes their files. A worker does this, and only its client commits."""

import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import xxhash
from msgspec.structs import replace

from tflogs.enrich.enricher import Source
from tflogs.errors import BadInputError, UnrelatedFileError
from tflogs.load.capture import CapturedLog, capture
from tflogs.load.erased_runs import without_runs
from tflogs.load.identity import Identity, Resolution, resolve
from tflogs.load.inputs import Input
from tflogs.load.parsing import LogParser
from tflogs.load.staged_log import StagedLog, as_enriched
from tflogs.load.stored_masks import first_line_masked_in, write_masked
from tflogs.load.summary import IngestSummary, StoredLog
from tflogs.load.wrapped_runs import leave_out
from tflogs.redact.policy import Policy
from tflogs.store.catalog import Catalog
from tflogs.store.delta import now
from tflogs.store.raw import new_raw_name, raw_writer, read_raw
from tflogs.store.scratch import scratch_folder
from tflogs.store.sources import StoredSource
from tflogs.store.staged_write import StagedWrite
from tflogs.store.transaction import Transaction

Progress = Callable[[float], object]  # is told how many more bytes of the inputs are done
_Report = Callable[[float], None]  # is told what fraction of one input is done
# The part of the work on a log that capturing is, when parsing follows as a second pass.
_FRACTION_OF_CAPTURE = 0.4


@dataclass
class StagedInputs:
    """What a `Stager` has made of its inputs."""

    number: int  # of the batch on which it builds
    transaction: Transaction = field(default_factory=Transaction)
    logs: list[tuple[CapturedLog, Resolution]] = field(default_factory=list)
    stored: list[StoredLog] = field(default_factory=list)  # these hold once the transaction is committed
    summary: IngestSummary = field(default_factory=IngestSummary)  # and this holds in any case
    deferred: list[CapturedLog] = field(default_factory=list)  # they replace a log of this very transaction

    def still_holds(self, catalog: Catalog) -> bool:
        """Tells whether each log would be resolved as it was."""
        return all(resolve(log, catalog) == resolution for log, resolution in self.logs)


class Stager:
    def __init__(self, catalog: Catalog, labels: Mapping[str, str], scratch: Path) -> None:
        self._catalog, self._store, self._labels, self._scratch = catalog, catalog.store, labels, scratch
        self._write = StagedWrite(scratch)
        self._current: StagedLog | None = None
        self.staged = StagedInputs(catalog.number)

    @classmethod
    @contextmanager
    def open(cls, catalog: Catalog, labels: Mapping[str, str]) -> Iterator["Stager"]:
        """Yields a stager. When the block ends, its `staged` is complete and its files are in the store."""
        catalog.refresh()
        with scratch_folder() as scratch:
            stager = cls(catalog, labels, scratch)
            try:
                yield stager
                stager.staged.transaction = stager._write.publish(catalog.store)
            finally:
                stager._drop_current()
                stager._write.discard()

    def read(self, inputs: Sequence[Input], policy: Policy, progress: Progress) -> None:
        """Captures and stages each input. One that is no log is noted in the summary."""
        summary = self.staged.summary
        for source in inputs:
            report = _fractions_to_bytes(progress, source.size)
            try:
                log = capture(source, policy, self._catalog, self._scratch, partial(self._listen, report))
            except BadInputError as error:
                # Most steps of a CI job have nothing to do with Terraform.
                if not (source.archive and isinstance(error, UnrelatedFileError)):
                    summary.failures.append((source.name, str(error)))
                    summary.archives_with_logs.add(source.archive or "")
            else:
                summary.archives_with_logs.add(source.archive or "")
                if log:
                    self.stage(log, report)
                else:
                    summary.skipped["empty"] += 1
            self._drop_current()
            report(1)

    def stage(self, log: CapturedLog, report: _Report = lambda _fraction: None) -> None:
        """Adds a log's rows and text, unless the store has them."""
        resolution = resolve(log, self._catalog)
        if not resolution.has_rows or (resolution.wrapped and not self._leave_out(resolution.wrapped, log)):
            self.staged.summary.skipped["known"] += 1
            self._delete(log.raw)
            return
        self._take_over_masks(resolution.copies, log)
        if any(part.source_id in self._write.transaction.sources for part in resolution.replaces):
            self._publish_raw(log, now())
            self.staged.deferred.append(log)
        else:
            self._add(log, resolution, report)
            self.staged.logs.append((log, resolution))

    def _listen(self, report: _Report, log: CapturedLog, text: bytes, fraction: float) -> None:
        """Parses a log while it is read if it starts like no stored one, which saves reading its text back."""
        if not log.text_size and not self._catalog.has_any_beginning_with(log.marks[:-1]):
            source = as_enriched(self._source_of(log, Resolution(Identity.NEW)))
            self._current = StagedLog(LogParser(source), self._scratch)
        if self._current:
            self._current.feed(text)
        report(fraction if self._current else fraction * _FRACTION_OF_CAPTURE)

    def _drop_current(self) -> None:
        if self._current:
            self._current.write.discard()
        self._current = None

    def _leave_out(self, wrapped: Sequence[StoredSource], log: CapturedLog) -> bool:
        """Empties the lines of those sources in the log, and tells whether any other line is left."""
        with self._rewriting(log) as (earlier, later):
            return leave_out(self._store, earlier, later, [source.lines for source in wrapped])

    def _take_over_masks(self, copies: Sequence[StoredSource], log: CapturedLog) -> None:
        if first_line_masked_in(self._store, copies, log.raw, log.first_line):
            with self._rewriting(log) as (earlier, later):
                write_masked(self._store, copies, earlier, log.first_line, later)

    @contextmanager
    def _rewriting(self, log: CapturedLog) -> Iterator[tuple[str | Path, Path]]:
        """Lends the log's text, and a new file that takes its place. What was parsed of the earlier text is dropped."""
        self._drop_current()
        earlier, later = log.raw, self._scratch / uuid.uuid4().hex
        log.raw = later
        yield earlier, later
        self._delete(earlier)

    def _add(self, log: CapturedLog, resolution: Resolution, report: _Report) -> None:
        source = self._source_of(log, resolution)
        parsed = self._parsed(log, as_enriched(source), report)
        parsed.finish()
        self._write.absorb(parsed.write)
        self._current = None
        if source.erased_runs:
            self._blank_erased_runs(source, log)
        source = replace(source, raw=self._publish_raw(log, source.seen_at), events=parsed.parser.enricher.events)
        for part in resolution.replaces:
            self._write.clear(part)
            if part.source_id != source.source_id:
                self._catalog.add(self._write.set_source(part.as_duplicate()))
        self._catalog.add(self._write.set_source(source))
        replaces = tuple(part.source_id for part in resolution.replaces)
        self.staged.stored.append(StoredLog(source.source_id, log.size, replaces=replaces, **parsed.counts))

    def _parsed(self, log: CapturedLog, source: Source, report: _Report) -> StagedLog:
        """Returns the log with all its text fed. It is read back unless it was parsed as that source already."""
        if not self._current or self._current.parser.source != source:
            self._drop_current()
            self._current, done = StagedLog(LogParser(source), self._scratch), 0
            for text in read_raw(self._store, log.raw):
                self._current.feed(text)
                done += len(text)
                report(_FRACTION_OF_CAPTURE + (1 - _FRACTION_OF_CAPTURE) * done / log.text_size)
        return self._current

    def _blank_erased_runs(self, source: StoredSource, log: CapturedLog) -> None:
        earlier, log.raw = log.raw, self._scratch / uuid.uuid4().hex
        with raw_writer(log.raw) as file:
            log.text_size = sum(map(file.write, without_runs(self._store, earlier, source.erased_runs)))
        self._delete(earlier)

    def _source_of(self, log: CapturedLog, resolution: Resolution) -> StoredSource:
        """Returns the log's row. A grown file keeps its id, but a collector's id is left to it, as it may send more."""
        parts = resolution.replaces
        earlier = next((part for part in parts if not part.shipment), None)
        return StoredSource(
            source_id=earlier.source_id if earlier else self._new_id(log),
            source=log.path,
            labels={**(parts[0].labels if parts else {}), **self._labels},
            size=log.size,
            marks=log.marks,
            seen_at=min((part.seen_at for part in parts), default=log.received_at),
            kept=log.kept,
            repeated_lines=resolution.repeated_lines,
            generation=earlier.generation + 1 if earlier else 1,
            batch=earlier.batch if earlier else 0,
        ).with_erased_runs(resolution.erased_runs)

    def _new_id(self, log: CapturedLog) -> str:
        """Hashes the path and the first line, so that the id is the same however much of the file was there."""
        source_id = xxhash.xxh3_64_hexdigest(f"{log.path}\n{log.first_line_hash}".encode())
        while self._catalog.has_id(source_id):
            source_id = xxhash.xxh3_64_hexdigest(f"{source_id}\n{log.marks[-1]}".encode())
        return source_id

    def _publish_raw(self, log: CapturedLog, received_at: int) -> str:
        if isinstance(log.raw, Path):
            name = new_raw_name(received_at)
            self._store.publish(log.raw, name)
            log.raw = name
        return log.raw

    def _delete(self, raw: str | Path) -> None:
        if isinstance(raw, Path):
            raw.unlink()
        else:
            self._store.delete(raw)


def _fractions_to_bytes(progress: Progress, size: int) -> _Report:
    reported = 0.0

    def report(fraction: float) -> None:
        nonlocal reported
        done = max(reported, size * min(fraction, 1))
        progress(done - reported)
        reported = done

    return report
