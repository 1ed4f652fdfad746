"""Rebuilds the tables from raw text, with today's rules and redaction. A source that comes out the same is left alone."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec
import pyarrow as pa

from tflogs.redact.redactor import Policy
from tflogs.store.batch import Batch, ConflictError
from tflogs.store.commits import Change, Head
from tflogs.store.folder import Folder
from tflogs.store.ledger import Ledger
from tflogs.store.query import Period
from tflogs.store.signatures import LEDGER, Renames, read_renames
from tflogs.tables import CRASHES, EVENTS
from tflogs.upkeep.rebuild import Rebuild, Share, shares
from tflogs.upkeep.retention import events_from
from tflogs.upkeep.revision import Changes, Revision, unless_changed
from tflogs.upkeep.rows import is_among
from tflogs.upkeep.text import blanked, redacted


@dataclass
class Summary:
    # Logs that `changed`, came out the `same`, or were `pruned` and stay as they are.
    counts: Counter[str] = field(default_factory=Counter)
    failures: list[tuple[str, str]] = field(default_factory=list)  # path and cause
    renamed: set[tuple[str, str]] = field(default_factory=set)  # signatures, old and new

    def extend(self, other: "Summary") -> None:
        self.counts += other.counts
        self.failures += other.failures
        self.renamed |= other.renamed


class Staged(NamedTuple):
    batch: Batch
    summary: Summary


class Task(NamedTuple):
    share: Share
    policy: Policy

    def stage(self, folder: Folder) -> Staged:
        with Rebuild.open(
            folder, self.share, lambda one: redacted(folder, blanked(folder, one), self.policy)
        ) as rebuild:
            changed = {place.source_id for place in rebuild.differences}
            batch = Batch(dict(rebuild.publish(changed)), cleared={id: rebuild.stored[id].days for id in changed})
            renamed = _renames(rebuild.stored_rows(CRASHES, changed), rebuild.rebuilt_rows(CRASHES, changed))
        for id, source in rebuild.rebuilt.items():
            stored = rebuild.stored[id]
            if id in changed:
                batch.sources[id] = msgspec.structs.replace(source, generation=stored.generation + 1)
            elif (source := msgspec.structs.replace(source, events=stored.events, days=stored.days)) != stored:
                batch.sources[id] = source
        counts = Counter(
            changed=len(batch.sources),
            same=len(rebuild.rebuilt) - len(batch.sources),
            pruned=sum(source.has_rows and not source.raw for source in rebuild.stored.values()),
        )
        failures = [(source.source, f"its raw text is {cause}") for source, cause in rebuild.unreadable]
        return Staged(batch, Summary(counts, failures, renamed))


class Workers(NamedTuple):
    shares: int  # how many tasks keep them busy
    stage_all: Callable[[list[Task], Folder], Iterable[Staged]]  # in the order of the tasks


_THIS_PROCESS = Workers(1, lambda tasks, folder: (task.stage(folder) for task in tasks))


def reprocess(
    folder: Folder,
    policy: Policy,
    period: Period,
    workers: Workers | None = None,
    progress: Callable[[float], object] = lambda _share: None,
) -> Summary:
    """`progress` is told what further share of the whole is done."""
    workers = workers or _THIS_PROCESS
    Head(folder)  # finishes the batch of a killed run, which the tasks would not see
    tasks = [Task(share, policy) for share in shares(folder, period, workers.shares)]
    total, summary = sum(task.share.size for task in tasks) or 1, Summary()
    for task, staged in zip(tasks, workers.stage_all(tasks, folder), strict=True):
        while not _commit(folder, staged):
            staged = task.stage(folder)
        summary.extend(staged.summary)
        progress(task.share.size / total)
    return summary


def _commit(folder: Folder, staged: Staged) -> bool:
    batch = staged.batch
    if not batch.sources:
        return True

    def check_pruning(changes: Changes) -> None:
        """Fail if a day's events were pruned while these were staged."""
        events = changes.get(EVENTS.name, Change())
        new_days = {file.day for file in events.add} - {file.day for file in events.remove}
        if new_days and min(new_days) < events_from(folder):
            raise ConflictError

    _record(folder, staged.summary.renamed)
    sources = batch.sources.values()
    unwanted = is_among("source_id", batch.cleared)
    try:
        Revision(folder, sources, unless_changed(sources), unwanted, batch.files, check_pruning).commit()
    except ConflictError:
        return False
    return True


def _renames(stored: Iterable[pa.Table], rebuilt: Iterable[pa.Table]) -> set[tuple[str, str]]:
    """A crash is known again by its line; if the rules have moved that, by being all that is left in its run."""
    renames: set[tuple[str, str]] = set()
    before, after = _signatures(stored), _signatures(rebuilt)
    for run_id, old in before.items():
        new = after[run_id]
        renames.update((old[place], new[place]) for place in old.keys() & new.keys())
        lost, found = old.keys() - new.keys(), new.keys() - old.keys()
        if len(lost) == len(found) == 1:
            renames.add((old[lost.pop()], new[found.pop()]))
    return {(old, new) for old, new in renames if old != new}


def _signatures(crashes: Iterable[pa.Table]) -> defaultdict[str, dict[tuple[int, int | None], str]]:
    by_run: defaultdict[str, dict[tuple[int, int | None], str]] = defaultdict(dict)
    for rows in crashes:
        for crash in rows.select(["run_id", "log_line", "pid", "signature"]).to_pylist():
            by_run[crash["run_id"]][crash["log_line"], crash["pid"]] = crash["signature"]
    return by_run


def _record(folder: Folder, pairs: set[tuple[str, str]]) -> None:
    """Before the commit, so that no alert ever sees a new name without its old one."""

    def extended(known: Renames) -> Renames | None:
        renamed = dict(known.renamed)
        for old, new in pairs:
            renamed[old] = sorted({*renamed.get(old, ()), new})
        return None if renamed == known.renamed else msgspec.structs.replace(known, renamed=renamed)

    if pairs and extended(read_renames(folder)):
        Ledger(folder, LEDGER, Renames).update(extended)
