"""`ingest`: partitions the inputs into tasks, and commits what those stage."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple
from uuid import UUID, uuid4

from tflogs.load.capture import CapturedLog
from tflogs.load.inputs import NO_LOG_IN_ARCHIVE, Input, is_spool
from tflogs.load.staging import Progress, StagedInputs, Stager
from tflogs.load.summary import IngestSummary
from tflogs.load.workers import Workers
from tflogs.redact.policy import Policy
from tflogs.redact.redactor import redact_labels
from tflogs.store.catalog import Catalog
from tflogs.store.delta import DeltaStore
from tflogs.store.transaction import MAX_BYTES_IN_COMMIT, MAX_LOGS_IN_COMMIT, ConflictError, Transaction

# The work for one file, beyond its bytes, is about that for so many bytes.
_BYTES_PER_FILE = 400_000
_COMPRESSION_RATIO = 20
# Less work is not worth a task of its own, with its own small files. More would leave the progress bar standing.
_MIN_WORK_IN_TASK, _MAX_WORK_IN_TASK = 16 << 20, 512 << 20


class IngestTask(NamedTuple):
    """Some inputs for one worker."""

    inputs: Sequence[Input]
    policy: Policy
    labels: Mapping[str, str]
    job: UUID

    @property
    def size(self) -> int:
        return sum(source.size for source in self.inputs)

    @property
    def work(self) -> int:
        return sum(map(_work, self.inputs))

    def stage(self, store: DeltaStore) -> StagedInputs:
        return self.stage_with(_catalog_of_worker(store.location, self.job, threading.get_ident()))

    def stage_with(self, catalog: Catalog, progress: Progress = lambda _bytes: None) -> StagedInputs:
        with Stager.open(catalog, self.labels) as stager:
            stager.read(self.inputs, self.policy, progress)
        return stager.staged


@lru_cache(maxsize=8)
def _catalog_of_worker(location: str, _job: UUID, _thread: int) -> Catalog:
    """Opens the tables and the index once for all the tasks that a worker gets."""
    return Catalog(DeltaStore(location))


def useful_processes(inputs: Sequence[Input]) -> int:
    """Returns how many processes those inputs would keep busy."""
    return min(len(inputs), sum(map(_work, inputs)) // _MIN_WORK_IN_TASK)


def ingest(
    inputs: Sequence[Input],
    store: DeltaStore,
    policy: Policy,
    labels: Mapping[str, str],
    workers: Workers | None = None,
    progress: Progress = lambda _bytes: None,
) -> IngestSummary:
    """Stores those of the inputs that are logs or spools, each log once."""
    labels = redact_labels(labels, policy)
    logs, spools = [one for one in inputs if not is_spool(one)], [one for one in inputs if is_spool(one)]
    committer, job = _Committer(Catalog(store), labels), uuid4()
    if spools:  # first, since a job's spool knows more than its log file
        from tflogs.load.spools import ingest_spools

        committer.summary.extend(ingest_spools(spools, store, policy, labels))
    if workers:
        shared, logs = [one for one in logs if not one.is_stream], [one for one in logs if one.is_stream]
        work_each = min(sum(map(_work, shared)) / workers.task_count, _MAX_WORK_IN_TASK)
        tasks = [IngestTask(part, policy, labels, job) for part in _partition(shared, work_each)]
        for staged in workers.stage_all(tasks, store, lambda place: progress(tasks[place].size)):
            committer.add(staged)
    for part in _partition(logs, MAX_BYTES_IN_COMMIT):
        committer.commit()
        committer.add(IngestTask(part, policy, labels, job).stage_with(committer.catalog, progress))
    committer.commit()
    summary = committer.summary
    for archive in dict.fromkeys(source.archive for source in inputs):
        if archive and archive not in summary.archives_with_logs:
            summary.failures.append((archive, NO_LOG_IN_ARCHIVE))
    return summary


def _work(source: Input) -> int:
    """Estimates the work of an input, in bytes of text."""
    is_compressed = source.name.endswith((".gz", ".zst", ".xz", ".bz2"))
    return source.size * (_COMPRESSION_RATIO if is_compressed else 1) + _BYTES_PER_FILE


def _partition(inputs: Sequence[Input], work_each: float) -> Iterator[Sequence[Input]]:
    start = filled = 0
    for index, work in enumerate(map(_work, inputs)):
        if index > start and (filled + work / 2 > work_each or index - start == MAX_LOGS_IN_COMMIT):
            yield inputs[start:index]
            start, filled = index, 0
        filled += work
    if inputs:
        yield inputs[start:]


class _Committer:
    """Gathers what tasks have staged into transactions, and stages again the logs that turn out to overlap."""

    def __init__(self, catalog: Catalog, labels: Mapping[str, str]) -> None:
        self.catalog, self._labels = catalog, labels
        self.summary = IngestSummary()
        self._waiting: list[StagedInputs] = []

    def add(self, staged: StagedInputs) -> None:
        self.summary.extend(staged.summary)
        self._waiting.append(staged)
        sizes = [log.bytes for one in self._waiting for log in one.stored]
        if len(sizes) >= MAX_LOGS_IN_COMMIT or sum(sizes) >= MAX_BYTES_IN_COMMIT:
            self.commit()

    def commit(self) -> None:
        while self._waiting:
            waiting, self._waiting = self._waiting, []
            if left := self._commit(waiting):
                with Stager.open(self.catalog, self._labels) as stager:
                    for log in left:
                        stager.stage(log)
                self.summary.extend(stager.staged.summary)
                self._waiting = [stager.staged]

    def _commit(self, waiting: list[StagedInputs]) -> list[CapturedLog]:
        """Returns the logs that must be staged again, because another task or writer had them or parts of them."""
        catalog, transaction = self.catalog, Transaction()
        accepted: list[StagedInputs] = []
        number = catalog.refresh().number
        for staged in waiting:
            is_unchanged = staged.number == number and not accepted
            overlaps = bool(transaction.sources.keys() & staged.transaction.sources.keys())
            if is_unchanged or (not overlaps and staged.still_holds(catalog)):
                accepted.append(staged)
                transaction.extend(staged.transaction)
                for source in staged.transaction.sources.values():
                    catalog.add(source)
        try:
            if transaction.sources:
                transaction.commit(
                    catalog, lambda: catalog.number == number or all(one.still_holds(catalog) for one in accepted)
                )
        except ConflictError:
            accepted = []
        left: list[CapturedLog] = []
        for staged in waiting:
            if any(staged is one for one in accepted):
                for stored in staged.stored:
                    self.summary.add(stored)
            else:
                staged.transaction.abandon(catalog.store)
                left += [log for log, _resolution in staged.logs]
            left += staged.deferred
        return left
