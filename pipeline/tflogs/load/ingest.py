"""Shares inputs out as tasks, and commits what they stage."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple
from uuid import UUID, uuid4

from tflogs.load.capture import Capture
from tflogs.load.inputs import NO_LOG_IN_ARCHIVE, Input, is_spool
from tflogs.load.staging import Progress, Staged, Stager, replaced_by
from tflogs.load.summary import Summary
from tflogs.load.workers import Workers
from tflogs.redact.policy import Policy
from tflogs.redact.redactor import redact_labels
from tflogs.store.catalog import Catalog
from tflogs.store.delta import DeltaStore
from tflogs.store.transaction import Batch, ConflictError

# A commit has a fixed cost, and a kill loses the work of one batch.
_MOST_LOGS_IN_BATCH = 2000
_MOST_BYTES_IN_BATCH = 2 << 30
# The work for one file, beyond its bytes, is about that for so many bytes.
_BYTES_PER_FILE = 400_000
_PACKING = 20  # logs shrink about so many times
# Less work is not worth a task of its own, with its own small files. More would leave the progress bar standing.
_LEAST_WORK_IN_TASK, _MOST_WORK_IN_TASK = 16 << 20, 512 << 20


class Task(NamedTuple):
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

    def stage(self, folder: DeltaStore) -> Staged:
        return self.stage_with(_workers_catalog(folder.location, self.job, threading.get_ident()))

    def stage_with(self, catalog: Catalog, progress: Progress = lambda _bytes: None) -> Staged:
        with Stager.open(catalog, self.labels) as stager:
            stager.read(self.inputs, self.policy, progress)
        return stager.staged


@lru_cache(maxsize=8)
def _workers_catalog(location: str, _job: UUID, _thread: int) -> Catalog:
    """A large store's catalog is read once for all the tasks that a worker gets."""
    return Catalog(DeltaStore(location))


def useful_processes(inputs: Sequence[Input]) -> int:
    return min(len(inputs), sum(map(_work, inputs)) // _LEAST_WORK_IN_TASK)


def ingest(
    inputs: Sequence[Input],
    folder: DeltaStore,
    policy: Policy,
    labels: Mapping[str, str],
    workers: Workers | None = None,
    progress: Progress = lambda _bytes: None,
) -> Summary:
    labels = redact_labels(labels, policy)
    logs, spools = [one for one in inputs if not is_spool(one)], [one for one in inputs if is_spool(one)]
    committer, job = _Committer(Catalog(folder), labels), uuid4()
    if spools:  # first, since a job's spool knows more than its log file
        from tflogs.load.spools import ingest_spools

        committer.summary.extend(ingest_spools(spools, folder, policy, labels))
    if workers:
        shared, logs = [one for one in logs if not one.is_stream], [one for one in logs if one.is_stream]
        each = min(sum(map(_work, shared)) / workers.shares, _MOST_WORK_IN_TASK)
        tasks = [Task(share, policy, labels, job) for share in _shares(shared, each)]
        for staged in workers.stage_all(tasks, folder, lambda place: progress(tasks[place].size)):
            committer.add(staged)
    for share in _shares(logs, _MOST_BYTES_IN_BATCH):
        committer.commit()
        committer.add(Task(share, policy, labels, job).stage_with(committer.catalog, progress))
    committer.commit()
    summary = committer.summary
    for archive in dict.fromkeys(source.archive for source in inputs):
        if archive and archive not in summary.archives_with_logs:
            summary.failures.append((archive, NO_LOG_IN_ARCHIVE))
    return summary


def _work(source: Input) -> int:
    return source.size * (_PACKING if source.name.endswith((".gz", ".zst", ".xz", ".bz2")) else 1) + _BYTES_PER_FILE


def _shares(inputs: Sequence[Input], each: float) -> Iterator[Sequence[Input]]:
    start = filled = 0
    for index, amount in enumerate(map(_work, inputs)):
        if index > start and (filled + amount / 2 > each or index - start == _MOST_LOGS_IN_BATCH):
            yield inputs[start:index]
            start, filled = index, 0
        filled += amount
    if inputs:
        yield inputs[start:]


class _Committer:
    def __init__(self, catalog: Catalog, labels: Mapping[str, str]) -> None:
        self.catalog, self._labels = catalog, labels
        self.summary = Summary()
        self._waiting: list[Staged] = []

    def add(self, staged: Staged) -> None:
        self.summary.extend(staged.summary)
        self._waiting.append(staged)
        sizes = [log.bytes for one in self._waiting for log in one.stored]
        if len(sizes) >= _MOST_LOGS_IN_BATCH or sum(sizes) >= _MOST_BYTES_IN_BATCH:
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

    def _commit(self, waiting: list[Staged]) -> list[Capture]:
        """Return the logs that must be staged again, because another task or writer had them or parts of them."""
        catalog, batch = self.catalog, Batch()
        accepted: list[Staged] = []
        number = catalog.refresh().number
        for staged in waiting:
            unchanged = staged.number == number and not accepted
            if unchanged or (not batch.sources.keys() & staged.batch.sources.keys() and _still_holds(staged, catalog)):
                accepted.append(staged)
                batch.extend(staged.batch)
                for source in staged.batch.sources.values():
                    catalog.add(source)
        try:
            if batch.sources:
                batch.commit(
                    catalog, lambda: catalog.number == number or all(_still_holds(one, catalog) for one in accepted)
                )
        except ConflictError:
            accepted = []
        left: list[Capture] = []
        for staged in waiting:
            if any(staged is one for one in accepted):
                for stored in staged.stored:
                    self.summary.add(stored)
            else:
                staged.batch.abandon(catalog.folder)
                left += [log for log, _kin in staged.logs]
            left += staged.deferred
        return left


def _still_holds(staged: Staged, catalog: Catalog) -> bool:
    return all(replaced_by(log, catalog) == kin for log, kin in staged.logs)
