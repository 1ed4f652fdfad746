"""Takes inputs through capture and enrichment, and commits them in batches."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

from tflogs.enrich.enricher import Enriched, Enricher, Source
from tflogs.failures import BadInputError
from tflogs.ingest.capture import Capture, UnrelatedFileError, capture, read_raw
from tflogs.ingest.identity import kinship, new_source_id
from tflogs.ingest.inputs import Input
from tflogs.redact.redactor import Policy, redact_text
from tflogs.store.batch import Batch, new_raw_name
from tflogs.store.catalog import Catalog, StoredSource
from tflogs.store.commits import Head, OvertakenError
from tflogs.store.folder import Folder, now

# A commit has a fixed cost, and a kill loses the work of one batch.
_MOST_LOGS_IN_BATCH = 2000
_MOST_BYTES_IN_BATCH = 2 << 30
_SHARE_OF_CAPTURE = 0.4


@dataclass
class Summary:
    # Logs that were `new`, `grown`, `known` or `empty`; the `bytes`, `runs`, `uncounted` runs and `crashes` stored.
    counts: Counter[str] = field(default_factory=Counter)
    failures: list[tuple[str, str]] = field(default_factory=list)  # path and cause


def ingest(
    inputs: Sequence[Input],
    folder: Folder,
    policy: Policy,
    labels: Mapping[str, str],
    on_progress: Callable[[float], object] = lambda _bytes_done: None,
) -> Summary:
    # A label is redacted with its key, which may say that the value is a secret.
    labels = {key: redact_text(f"{key}={value}", policy).partition("=")[2] for key, value in labels.items()}
    with TemporaryDirectory(prefix="tflogs-") as scratch:
        ingester = _Ingester(folder, policy, labels, Path(scratch), on_progress)
        try:
            ingester.read_all(inputs)
        finally:
            ingester.batch.discard()
    return ingester.summary


class _Ingester:
    def __init__(
        self,
        folder: Folder,
        policy: Policy,
        labels: dict[str, str],
        scratch: Path,
        on_progress: Callable[[float], object],
    ) -> None:
        self._folder, self._policy, self._labels, self._scratch = folder, policy, labels, scratch
        self._on_progress = on_progress
        self._bytes_done = 0
        self.summary = Summary()
        self._start_batch()

    def _start_batch(self) -> None:
        self._head = Head(self._folder)
        self._catalog = Catalog(self._head)
        self.batch = Batch(self._scratch)
        self._staged: dict[str, Capture] = {}  # by the name of its raw text
        self._claimed: set[str] = set()  # the ids of the sources that the batch adds or replaces
        self._counts: Counter[str] = Counter()

    def read_all(self, inputs: Sequence[Input]) -> None:
        archives = dict.fromkeys(source.archive for source in inputs if source.archive)
        for source in inputs:
            try:
                self._read(source)
            except BadInputError as error:
                # Most steps of a CI job have nothing to do with Terraform.
                if source.archive and isinstance(error, UnrelatedFileError):
                    continue
                self.summary.failures.append((source.name, str(error)))
            finally:
                self._bytes_done += source.size
            archives.pop(source.archive or "", None)
        self.summary.failures += [(archive, "no Terraform or OpenTofu log in the archive") for archive in archives]
        self._commit()

    def _read(self, source: Input) -> None:
        def report(share: float) -> None:
            self._on_progress(self._bytes_done + share * source.size)

        log = capture(
            source, self._policy, self._catalog, self._scratch, lambda share: report(share * _SHARE_OF_CAPTURE)
        )
        if log is None:
            self.summary.counts["empty"] += 1
            return
        self._stage(log, lambda share: report(_SHARE_OF_CAPTURE + share * (1 - _SHARE_OF_CAPTURE)))
        if len(self._staged) >= _MOST_LOGS_IN_BATCH or self._counts["bytes"] >= _MOST_BYTES_IN_BATCH:
            self._commit()
            self._start_batch()

    def _stage(self, log: Capture, report: Callable[[float], None] = lambda _share: None) -> None:
        is_stored, parts = kinship(log, self._catalog, self._raw_of)
        if is_stored:
            self.summary.counts["known"] += 1
            log.raw.unlink()
        elif any(part.source_id in self._claimed for part in parts):  # only what is committed can be replaced
            self._commit()
            self._start_batch()
            self._stage(log, report)
        else:
            self._enrich(log, parts, report)

    def _raw_of(self, source: StoredSource) -> Path:
        return self._staged[source.raw].raw if source.raw in self._staged else self._folder.root / source.raw

    def _enrich(self, log: Capture, parts: list[StoredSource], report: Callable[[float], None]) -> None:
        source_id = parts[0].source_id if parts else new_source_id(log, self._catalog)
        received_at = parts[0].seen_at if parts else now()
        labels = {**dict(parts[0].labels if parts else ()), **self._labels}
        enricher = Enricher(Source(source_id, log.path, labels, received_at))
        done = 0
        for text in read_raw(log.raw):
            done += len(text)
            self._add(enricher.finish(text) if done == log.text_size else enricher.feed(text))
            report(done / log.text_size)
        raw_name = new_raw_name(received_at)
        source = StoredSource(
            source_id, log.path, sorted(labels.items()), log.size, log.marks, raw_name, [], received_at
        )
        self.batch.end_source(source, log.raw, parts)
        self._catalog.add(source)
        self._staged[raw_name] = log
        self._claimed.update([source_id, *(part.source_id for part in parts)])
        self._counts.update({"grown" if parts else "new": 1, "bytes": log.size})

    def _add(self, enriched: Enriched) -> None:
        self.batch.add_rows(enriched.events, enriched.rows)
        runs = enriched.rows["runs"]
        uncounted = sum(bool(run["uncounted_reason"]) for run in runs)
        self._counts.update(runs=len(runs), uncounted=uncounted, crashes=len(enriched.rows["crashes"]))

    def _commit(self) -> None:
        while self._staged:
            try:
                self._catch_up()
                self.batch.commit(self._head)
            except OvertakenError:
                self._stage_again()
            else:
                self.summary.counts += self._counts
                self._staged.clear()

    def _catch_up(self) -> None:
        """Build on what other writers have committed meanwhile, unless it bears on a log of this batch."""
        if self._head.is_current():
            return
        head = Head(self._folder)
        catalog = Catalog(head)
        if any(catalog.has_id(source_id) for source_id in self._claimed) or any(
            any(kinship(log, catalog, self._raw_of)) for log in self._staged.values()
        ):
            raise OvertakenError
        self._head = head

    def _stage_again(self) -> None:
        logs = list(self._staged.values())
        self.batch.discard()
        self._start_batch()
        for log in logs:
            self._stage(log)
