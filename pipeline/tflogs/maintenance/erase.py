"""Takes runs out of the store for good. The marks of their logs stay, so that they are not stored again."""

import re
import time
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date, timedelta

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from tflogs.errors import TflogsError
from tflogs.load.consumer import InboxConsumer
from tflogs.maintenance.purge import purge
from tflogs.maintenance.revision import Revision, unless_changed
from tflogs.maintenance.rows import is_among, read_rows, read_sources
from tflogs.maintenance.text import UNREADABLE, blanked
from tflogs.notify.schedule import REPORTS
from tflogs.store.commits import Head, Snapshot
from tflogs.store.delta import DeltaStore
from tflogs.store.sources import StoredSource, as_sources, erased_name
from tflogs.store.transaction import ConflictError
from tflogs.tables import ENRICHED, RUNS, SOURCES

_REPOSITORY = "repository"
# In place of the grace period: for the queries and commits that are under way.
_SECONDS_BEFORE_PURGE = 5


@dataclass
class _Erasure:
    whole: list[StoredSource] = field(default_factory=list)  # they become `erased`
    partial: list[StoredSource] = field(default_factory=list)  # with the new ids among `erased_runs`
    run_ids: list[str] = field(default_factory=list)
    first_day: str | None = None  # of all that was named, whether or not it is gone already


def erase(
    folder: DeltaStore,
    run_ids: Collection[str],
    repositories: Collection[str],
    grace: timedelta,
    *,
    dry_run: bool = False,
) -> tuple[list[str], list[str]]:
    """Return the runs that go, with those whose text cannot be told from theirs, and the reports that go."""
    if dry_run:
        erasure = _choose(Snapshot(folder), set(run_ids), repositories)
        return sorted(erasure.run_ids), _reports(folder, erasure.first_day)
    if folder.list("inbox"):  # what is acknowledged is stored, and may belong to the repository
        InboxConsumer(folder).drain_present()
    while True:
        head = Head(folder)
        erasure = _choose(head, set(run_ids), repositories)
        if still_open := {source.source_id for source in erasure.partial if source.state == "open"}:
            # Closing makes one text of the chunks. The next chunk opens the source again.
            InboxConsumer(folder).step(still_open.__contains__, close=True)
            if head.is_current():
                raise TflogsError(f"{folder.location}: cannot close the log {min(still_open)}, so nothing is erased")
            continue
        with suppress(ConflictError):
            _commit(head, erasure)
            break
    time.sleep(min(grace.total_seconds(), _SECONDS_BEFORE_PURGE))
    purge(folder)
    for report in (reports := _reports(folder, erasure.first_day)):
        folder.delete_folder(report)
    return sorted(erasure.run_ids), reports


def _reports(folder: DeltaStore, first_day: str | None) -> list[str]:
    """The weekly reports that may quote a log of that day. Their weeks are those of an unknown time zone."""
    if not first_day:
        return []
    first = f"{REPORTS}/{date.fromisoformat(first_day) - timedelta(days=1):%G-W%V}"
    found = {entry.name.rpartition("/")[0] for entry in folder.list(REPORTS, recursive=True)}
    return sorted(name for name in found if re.fullmatch(rf"{REPORTS}/\d{{4}}-W\d\d", name) and name >= first)


def _choose(state: Head | Snapshot, run_ids: set[str], repositories: Collection[str]) -> _Erasure:
    folder = state.folder
    named = read_sources(folder, state.files(SOURCES), is_among("source_id", map(_source_id, run_ids)))
    of_repositories = {source.source_id: source for name in repositories for source in _of_repository(state, name)}
    sources = {source.source_id: source for source in named} | of_repositories
    runs = _runs(state, sources.values())
    for run_id in sorted(run_ids):
        source = sources.get(_source_id(run_id))
        if not source or not (
            run_id in runs[source.source_id] or run_id in source.erased_runs or source.state == "erased"
        ):
            raise TflogsError(f"{folder.location}: no run {run_id!r}")
    erasure = _Erasure(first_day=min((day for source in sources.values() for day in source.days), default=None))
    for source in (source for source in sources.values() if source.state != "erased"):
        reasons = runs[source.source_id]
        doomed = run_ids & reasons.keys()
        if any(reasons[run_id] == "interleaved" for run_id in doomed):
            doomed |= {run_id for run_id, reason in reasons.items() if reason == "interleaved"}
        # The stderr of a process has no runs.
        if source.source_id in of_repositories or (doomed and source.has_process):
            erasure.whole.append(source)
            erasure.run_ids += reasons
        elif doomed:
            source = msgspec.structs.replace(source, erased_runs=sorted({*source.erased_runs, *doomed}))
            erasure.partial.append(_nameless(source) if doomed == reasons.keys() else source)
            erasure.run_ids += doomed
    return erasure


def _source_id(run_id: str) -> str:
    return run_id.rpartition("-")[0]


def _of_repository(state: Head | Snapshot, name: str) -> list[StoredSource]:
    names, found = pa.array([name, erased_name(name)]), []
    for rows in read_rows(state.folder, SOURCES, state.files(SOURCES)):
        found += as_sources(rows.filter(pc.is_in(pc.map_lookup(rows["labels"], _REPOSITORY, "first"), names)))
    if not found:
        raise TflogsError(f"{state.folder.location}: no log of the repository {name!r}")
    return found


def _runs(state: Head | Snapshot, sources: Collection[StoredSource]) -> defaultdict[str, dict[str, str | None]]:
    """For each source, its runs, each with the reason why it is not counted."""
    days = {day for source in sources for day in source.days}
    files = (file for file in state.files(RUNS) if file.day in days)
    runs: defaultdict[str, dict[str, str | None]] = defaultdict(dict)
    for rows in read_rows(state.folder, RUNS, files, is_among("source_id", (one.source_id for one in sources))):
        for run in rows.select(["source_id", "run_id", "uncounted_reason"]).to_pylist():
            runs[run["source_id"]][run["run_id"]] = run["uncounted_reason"]
    return runs


def _commit(state: Head | Snapshot, erasure: _Erasure) -> None:
    whole = {source.source_id for source in erasure.whole}
    partial = [_without_text(state.folder, source) for source in erasure.partial]
    partial += _duplicates(state, [*erasure.whole, *erasure.partial])
    if not (whole or partial):
        return
    revise_partial = unless_changed(partial)

    def revise(stored: StoredSource) -> StoredSource:
        """An open source changes with each chunk, and goes whatever it has become."""
        if stored.source_id not in whole:
            return revise_partial(stored)
        return msgspec.structs.replace(_nameless(stored).as_duplicate(), state="erased", raw=None, stderr=None)

    unwanted = dict.fromkeys(ENRICHED, is_among("source_id", whole) | is_among("run_id", erasure.run_ids))
    Revision(state.folder, [*erasure.whole, *partial], revise, unwanted).commit()


def _without_text(folder: DeltaStore, source: StoredSource) -> StoredSource:
    """The new generation tells followers that events are gone."""
    source = msgspec.structs.replace(source, generation=source.generation + 1)
    try:
        return blanked(folder, source)
    except UNREADABLE:
        return msgspec.structs.replace(source, raw=None)


def _nameless(source: StoredSource) -> StoredSource:
    labels = {key: erased_name(value) for key, value in source.labels.items() if key == _REPOSITORY}
    return msgspec.structs.replace(source, source=erased_name(source.source), labels=labels)


def _duplicates(state: Head | Snapshot, sources: list[StoredSource]) -> list[StoredSource]:
    """The duplicates that start like those sources, without their text. Having no rows, they are cheap to lose."""
    beginnings = {tuple(source.marks[:count]) for source in sources for count in range(len(source.marks))}
    ids = {source.source_id for source in sources}
    return [
        # An erased run makes `purge` look for the rows that it had before it became a duplicate.
        msgspec.structs.replace(
            _nameless(source), raw=None, stderr=None, erased_runs=source.erased_runs or [f"{source.source_id}-0"]
        )
        for source in read_sources(state.folder, state.files(SOURCES), pc.field("state") == "duplicate")
        if tuple(source.marks[:-1]) in beginnings and source.source_id not in ids
    ]
