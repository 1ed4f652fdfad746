"""Rebuilds the tables from raw text, with today's rules and redaction. What comes out the same is left alone."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec
import pyarrow as pa

from tflogs.enrich.signature import signature
from tflogs.enrich.stacks import read_stack
from tflogs.load.workers import Workers
from tflogs.maintenance.rebuild import Rebuild, Share, shares
from tflogs.maintenance.retention import events_from
from tflogs.maintenance.revision import Changes, Revision, unless_changed
from tflogs.maintenance.rows import is_among, write_rows
from tflogs.maintenance.text import blanked, redacted
from tflogs.redact.policy import Policy
from tflogs.store.commits import Change, Head
from tflogs.store.delta import DeltaStore
from tflogs.store.query import Period
from tflogs.store.signatures import LEDGER, Renames, read_renames
from tflogs.store.state import StateDocument
from tflogs.store.transaction import Batch, ConflictError
from tflogs.tables import CRASHES, ENRICHED, EVENTS, SOURCES, Row


@dataclass
class Summary:
    # Logs that `changed`, came out the `same`, or stay as they are because they are `pruned` or `open`.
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
    signed_again: set[str]  # the sources whose crashes alone are replaced


class Task(NamedTuple):
    share: Share
    policy: Policy

    @property
    def work(self) -> int:
        return self.share.size

    def stage(self, folder: DeltaStore) -> Staged:
        with Rebuild.open(
            folder, self.share, lambda one: redacted(folder, blanked(folder, one), self.policy)
        ) as rebuild:
            changed = {place.source_id for place in rebuild.differences}
            batch = Batch(dict(rebuild.publish(changed)), cleared={id: rebuild.stored[id].days for id in changed})
            renamed = _renames(rebuild.stored_rows(CRASHES, changed), rebuild.rebuilt_rows(CRASHES, changed))
            old_crashes = [row for rows in rebuild.stored_rows(CRASHES, rebuild.pruned) for row in rows.to_pylist()]
        for id, source in rebuild.rebuilt.items():
            stored = rebuild.stored[id]
            if id in changed:
                batch.sources[id] = msgspec.structs.replace(source, generation=stored.generation + 1)
            elif (source := msgspec.structs.replace(source, events=stored.events, days=stored.days)) != stored:
                batch.sources[id] = source
        counts = Counter(
            changed=len(batch.sources), same=len(rebuild.rebuilt) - len(batch.sources), pruned=len(rebuild.pruned)
        )
        crashes = [crash | {"signature": _signature_of(crash)} for crash in old_crashes]
        pairs = [(old, new) for old, new in zip(old_crashes, crashes, strict=True) if old != new]
        renamed.update((old["signature"], new["signature"]) for old, new in pairs)
        if signed_again := {new["source_id"] for _old, new in pairs}:
            rows = CRASHES.from_rows([crash for crash in crashes if crash["source_id"] in signed_again])
            batch.files[CRASHES.name] += write_rows(folder, CRASHES, [rows])
            batch.sources |= {id: rebuild.stored[id] for id in signed_again}
        failures = [(source.source, f"its raw text is {cause}") for source, cause in rebuild.unreadable]
        return Staged(batch, Summary(counts, failures, renamed), signed_again)


def _signature_of(crash: Row) -> str:
    """A crash whose log is pruned still has its trace, so one bug keeps one name throughout its history."""
    stack = read_stack(crash["trace"]) if crash["trace"] else None
    own = stack.own_frame(crash["component"]) if stack else None
    return signature(crash["provider"] or crash["component"], stack, own, crash["message"])


def reprocess(
    folder: DeltaStore,
    policy: Policy,
    period: Period,
    workers: Workers | None = None,
    progress: Callable[[float], object] = lambda _share: None,
) -> Summary:
    """`progress` is told what further share of the whole is done."""
    workers = workers or Workers(1, map)
    head = Head(folder)  # it finishes the batch of a killed run, which the tasks would not see
    still_open = sum(file.rows for file in head.files(SOURCES) if file.is_live)
    tasks = [Task(share, policy) for share in shares(folder, period, workers.shares)]
    total, summary = sum(task.share.size for task in tasks) or 1, Summary(Counter(open=still_open))
    results = workers.stage_all(tasks, folder, lambda place: progress(tasks[place].work / total))
    for task, staged in zip(tasks, results, strict=True):
        while not _commit(folder, staged):
            staged = task.stage(folder)
        summary.extend(staged.summary)
    return summary


def _commit(folder: DeltaStore, staged: Staged) -> bool:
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
    unwanted = dict.fromkeys(ENRICHED if batch.cleared else (), is_among("source_id", batch.cleared))
    unwanted[CRASHES] = is_among("source_id", {*batch.cleared, *staged.signed_again})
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


def _record(folder: DeltaStore, pairs: set[tuple[str, str]]) -> None:
    """Before the commit, so that no alert ever sees a new name without its old one."""

    def extended(known: Renames) -> Renames | None:
        renamed = dict(known.renamed)
        for old, new in pairs:
            renamed[old] = sorted({*renamed.get(old, ()), new})
        return None if renamed == known.renamed else msgspec.structs.replace(known, renamed=renamed)

    if pairs and extended(read_renames(folder)):
        StateDocument(folder, LEDGER, Renames).update(extended)
