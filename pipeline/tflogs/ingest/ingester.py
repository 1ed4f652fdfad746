"""Shares inputs out as tasks, and commits what they stage."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from tflogs.ingest.capture import Capture
from tflogs.ingest.inputs import Input, is_spool
from tflogs.ingest.staging import Progress, Staged, Stager, Summary, replaced_by
from tflogs.redact.redactor import Policy, redact_labels
from tflogs.store.batch import Batch, ConflictError
from tflogs.store.catalog import Catalog
from tflogs.store.folder import Folder

# A commit has a fixed cost, and a kill loses the work of one batch.
_MOST_LOGS_IN_BATCH = 2000
_MOST_BYTES_IN_BATCH = 2 << 30
# The work for one file, beyond its bytes, is about that for so many bytes.
BYTES_PER_FILE = 400_000


class Task(NamedTuple):
    inputs: Sequence[Input]
    policy: Policy
    labels: Mapping[str, str]

    def stage(self, catalog: Catalog, progress: Progress = lambda _bytes: None) -> Staged:
        with Stager.open(catalog, self.labels) as stager:
            stager.read(self.inputs, self.policy, progress)
        return stager.staged


class Workers(NamedTuple):
    shares: int  # how many tasks keep them busy
    stage_all: Callable[[list[Task], Folder], Iterable[Staged]]  # in the order of the tasks


def ingest(
    inputs: Sequence[Input],
    folder: Folder,
    policy: Policy,
    labels: Mapping[str, str],
    workers: Workers | None = None,
    progress: Progress = lambda _bytes: None,
) -> Summary:
    labels = redact_labels(labels, policy)
    logs, spools = [one for one in inputs if not is_spool(one)], [one for one in inputs if is_spool(one)]
    tasks = [Task(share, policy, labels) for share in _shares(logs, workers.shares if workers else 1)]
    committer = _Committer(Catalog(folder), labels)
    if spools:  # first, since a job's spool knows more than its log file
        from tflogs.ingest.spools import ingest_spools

        committer.summary.extend(ingest_spools(spools, folder, policy, labels))
    if workers:
        for task, staged in zip(tasks, workers.stage_all(tasks, folder), strict=True):
            progress(sum(source.size for source in task.inputs))
            committer.add(staged)
    else:
        for task in tasks:
            committer.add(task.stage(committer.catalog, progress))
            committer.commit()
    committer.commit()
    summary = committer.summary
    for archive in dict.fromkeys(source.archive for source in inputs):
        if archive and archive not in summary.archives_with_logs:
            summary.failures.append((archive, "no Terraform or OpenTofu log in the archive"))
    return summary


def _shares(inputs: Sequence[Input], count: int) -> Iterator[Sequence[Input]]:
    work = [source.size + BYTES_PER_FILE for source in inputs]
    each = min(sum(work) / count, _MOST_BYTES_IN_BATCH)
    start = filled = 0
    for index, amount in enumerate(work):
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
        logs, size = sum(len(one.logs) for one in self._waiting), sum(one.counts["bytes"] for one in self._waiting)
        if logs >= _MOST_LOGS_IN_BATCH or size >= _MOST_BYTES_IN_BATCH:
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
                self.summary.counts += staged.counts
            else:
                staged.batch.abandon(catalog.folder)
                left += [log for log, _kin in staged.logs]
            left += staged.deferred
        return left


def _still_holds(staged: Staged, catalog: Catalog) -> bool:
    return all(replaced_by(log, catalog) == kin for log, kin in staged.logs)
