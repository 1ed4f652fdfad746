"""Captures and enriches some inputs, and publishes their files. A worker does this; only the client commits."""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
import xxhash

from tflogs.enrich.enricher import Source
from tflogs.errors import BadInputError, UnrelatedFileError
from tflogs.load.capture import Capture, capture
from tflogs.load.enrichment import Enrichment
from tflogs.load.erased_runs import without_runs
from tflogs.load.identity import find_kin
from tflogs.load.inputs import Input
from tflogs.load.replay import as_enriched
from tflogs.load.summary import StoredLog, Summary
from tflogs.redact.policy import Policy
from tflogs.store.catalog import Catalog
from tflogs.store.delta import now
from tflogs.store.raw import blank_lines, new_raw_name, raw_writer, read_raw
from tflogs.store.sources import StoredSource
from tflogs.store.transaction import Batch, Draft

Progress = Callable[[float], object]  # is told how many more bytes of the inputs are done
_SHARE_OF_CAPTURE = 0.4


@dataclass
class Staged:
    number: int  # of the batch on which it builds
    batch: Batch = field(default_factory=Batch)
    logs: list[tuple[Capture, list[StoredSource] | None]] = field(default_factory=list)  # each with what it replaces
    stored: list[StoredLog] = field(default_factory=list)  # these hold once the batch is committed
    summary: Summary = field(default_factory=Summary)  # and this holds in any case
    deferred: list[Capture] = field(default_factory=list)  # they replace a log of this very batch


def replaced_by(log: Capture, catalog: Catalog) -> list[StoredSource] | None:
    """The stored sources that the log's text starts with; None if there is nothing new in it."""
    same, longer, parts = find_kin(log, catalog)
    is_barred = any(source.bars(first_line=1) and not source.is_wrapped for source in parts + same)
    if longer or is_barred or any(source.first_line == 1 for source in same):
        return None
    return parts + same


class Stager:
    def __init__(self, catalog: Catalog, labels: Mapping[str, str], scratch: Path) -> None:
        self._catalog, self._folder, self._labels, self._scratch = catalog, catalog.folder, labels, scratch
        self._draft = Draft(scratch)
        self._claimed: set[str] = set()
        self._enrichment: Enrichment | None = None
        self.staged = Staged(catalog.number)

    def read(self, inputs: Sequence[Input], policy: Policy, progress: Progress) -> None:
        summary = self.staged.summary
        for source in inputs:
            report = _shares_to_bytes(progress, source.size)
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
            self._drop_enrichment()
            report(1)

    def _listen(self, report: Callable[[float], None], log: Capture, text: bytes, share: float) -> None:
        """A log that starts like no stored one is enriched as it is read, which saves reading its text back."""
        if not log.text_size and not self._catalog.sizes(log.marks[-2:][0], range(sys.maxsize)):
            self._enrichment = Enrichment(as_enriched(self._successor(log, [])), self._scratch)
        if self._enrichment:
            self._enrichment.feed(text)
        report(share if self._enrichment else share * _SHARE_OF_CAPTURE)

    def _drop_enrichment(self) -> None:
        if self._enrichment:
            self._enrichment.draft.discard()
        self._enrichment = None

    def stage(self, log: Capture, report: Callable[[float], None] = lambda _share: None) -> None:
        kin = replaced_by(log, self._catalog)
        # What `tflogs run` sent stays as it is, since it has the stderr and exit status that no file shows.
        wrapped = [source for source in kin or () if source.is_wrapped]
        parts = [source for source in kin or () if not source.is_wrapped]
        if kin is None or (wrapped and not self._leave_out(wrapped, log)):
            self.staged.summary.skipped["known"] += 1
            log.raw.unlink() if isinstance(log.raw, Path) else self._folder.delete(log.raw)
        elif any(part.source_id in self._claimed for part in parts):
            self._publish_raw(log, now())
            self.staged.deferred.append(log)
        else:
            self._enrich(log, parts, report)
            self.staged.logs.append((log, kin))

    def _leave_out(self, wrapped: list[StoredSource], log: Capture) -> bool:
        """Blank their lines in the log, and tell whether any other is left."""
        self._drop_enrichment()
        earlier, log.raw = log.raw, self._scratch / f"{log.marks[-1]}.{now()}.zst"
        is_left = blank_lines(self._folder, earlier, log.raw, [source.lines for source in wrapped])
        earlier.unlink() if isinstance(earlier, Path) else self._folder.delete(earlier)
        return is_left

    def _enrich(self, log: Capture, parts: list[StoredSource], report: Callable[[float], None]) -> None:
        source = self._successor(log, parts)
        enrichment = self._enrichment_of(log, as_enriched(source), report)
        enrichment.finish()
        self._draft.absorb(enrichment.draft)
        self._enrichment = None
        if source.erased_runs:
            self._blank_erased_runs(source, log)
        raw = self._publish_raw(log, source.seen_at)
        source = msgspec.structs.replace(source, raw=raw, events=enrichment.enricher.events)
        for part in parts:
            self._draft.clear(part)
            if part.source_id != source.source_id:
                self._draft.set_source(part.as_duplicate())
        self._catalog.add(self._draft.set_source(source))
        replaces = tuple(part.source_id for part in parts)
        self._claimed.update([source.source_id, *replaces])
        self.staged.stored.append(StoredLog(source.source_id, log.size, replaces=replaces, **enrichment.counts))

    def _enrichment_of(self, log: Capture, source: Source, report: Callable[[float], None]) -> Enrichment:
        if not self._enrichment or self._enrichment.source != source:
            self._drop_enrichment()
            self._enrichment, done = Enrichment(source, self._scratch), 0
            for text in read_raw(self._folder, log.raw):
                self._enrichment.feed(text)
                done += len(text)
                report(_SHARE_OF_CAPTURE + (1 - _SHARE_OF_CAPTURE) * done / log.text_size)
        return self._enrichment

    def _blank_erased_runs(self, source: StoredSource, log: Capture) -> None:
        earlier, log.raw = log.raw, self._scratch / f"{log.marks[-1]}.{now()}.zst"
        with raw_writer(log.raw) as file:
            log.text_size = sum(map(file.write, without_runs(self._folder, earlier, source.erased_runs)))
        earlier.unlink() if isinstance(earlier, Path) else self._folder.delete(earlier)

    def _successor(self, log: Capture, parts: list[StoredSource]) -> StoredSource:
        """A grown file keeps its id. A collector's id is left to the collector, which may send more."""
        earlier = next((part for part in parts if not part.shipment), None)
        source_id = earlier.source_id if earlier else self._new_id(log)
        source = StoredSource(
            source_id=source_id,
            source=log.path,
            labels={**(parts[0].labels if parts else {}), **self._labels},
            size=log.size,
            marks=log.marks,
            seen_at=parts[0].seen_at if parts else log.received_at,
            kept=log.kept,
            generation=earlier.generation + 1 if earlier else 1,
            batch=earlier.batch if earlier else 0,
        )
        return msgspec.structs.replace(source, erased_runs=source.erased_runs_after(parts))

    def _new_id(self, log: Capture) -> str:
        """From the path and the first line, so that it is the same however much of the file was there at first."""
        source_id = xxhash.xxh3_64_hexdigest(f"{log.path}\n{log.first_line_hash}".encode())
        while self._catalog.has_id(source_id):
            source_id = xxhash.xxh3_64_hexdigest(f"{source_id}\n{log.marks[-1]}".encode())
        return source_id

    def _publish_raw(self, log: Capture, received_at: int) -> str:
        if isinstance(log.raw, Path):
            name = new_raw_name(received_at)
            self._folder.publish(log.raw, name)
            log.raw = name
        return log.raw

    @classmethod
    @contextmanager
    def open(cls, catalog: Catalog, labels: Mapping[str, str]) -> Iterator["Stager"]:
        """When the block ends, `staged` is complete and its files are in the store."""
        catalog.refresh()
        with TemporaryDirectory(prefix="tflogs-") as scratch:
            stager = cls(catalog, labels, Path(scratch))
            try:
                yield stager
                stager.staged.batch = stager._draft.publish(catalog.folder)
            finally:
                stager._drop_enrichment()
                stager._draft.discard()


def _shares_to_bytes(progress: Progress, size: int) -> Callable[[float], None]:
    reported = 0.0

    def report(share: float) -> None:
        nonlocal reported
        done = max(reported, size * min(share, 1))
        progress(done - reported)
        reported = done

    return report
