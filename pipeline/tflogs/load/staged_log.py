"""Parses one log into a staged write of its own, which can be dropped if the log turns out damaged or known."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from msgspec.structs import replace

from tflogs.enrich.enricher import Enriched, Source
from tflogs.load.parsing import LogParser, ProcessEnd
from tflogs.store.objects import ObjectStore
from tflogs.store.raw import read_raw
from tflogs.store.sources import StoredSource, run_number
from tflogs.store.staged_write import StagedWrite
from tflogs.tables import CRASHES, RUNS


class StagedLog:
    """Sends all that a parser yields to `write`."""

    def __init__(self, parser: LogParser, scratch: Path) -> None:
        self.parser, self.write = parser, StagedWrite(scratch)
        self.counts: Counter[str] = Counter()  # of its `runs`, those that are `uncounted`, and its `crashes`
        self.last_run = 0  # the highest number of a run that it has a row for

    def feed(self, text: bytes) -> None:
        self.add(self.parser.feed(text))

    def finish(self, end: ProcessEnd | None = None) -> None:
        self.add(self.parser.finish(end))

    def add(self, outputs: Iterable[Enriched], *, provisional: bool = False) -> None:
        for output in outputs:
            self.write.add_rows(self.parser.source.id, output.events, output.rows, provisional=provisional)
            runs, crashes = output.rows.get(RUNS.name, []), output.rows.get(CRASHES.name, [])
            uncounted = sum(bool(run["uncounted_reason"]) for run in runs)
            self.counts.update(runs=len(runs), uncounted=uncounted, crashes=len(crashes))
            self.last_run = max([self.last_run, *(run_number(run["run_id"]) for run in runs)])

    def progress_of(self, source: StoredSource) -> StoredSource:
        """Returns the source with a note of how far it is parsed, and where parsing could go on."""
        enricher = self.parser.enricher
        source = replace(source, events=enricher.events)
        if not source.shipment or source.has_process:
            return source
        next_start = enricher.next_start if source.shipment.is_appendable else None
        return source.with_shipment(
            restart_point=tuple(enricher.restart_point), next_start=next_start and tuple(next_start)
        )


def as_enriched(source: StoredSource) -> Source:
    """Returns all that the rows of a stored log depend on, beside its text and its process."""
    erased, repeated = tuple(source.erased_runs), source.repeated_lines or 0
    return Source(source.source_id, source.source, source.labels, source.seen_at, erased, source.first_line, repeated)


def process_end(objects: ObjectStore, source: StoredSource, stderr: str | Path | None) -> ProcessEnd | None:
    """Returns what `tflogs run` sent with a log, if it did. `stderr` is the source's own, or a newer copy."""
    if not (source.shipment and source.shipment.process):
        return None
    return ProcessEnd(source.shipment.process, read_raw(objects, stderr) if stderr else (), source.shipment.is_ended)
