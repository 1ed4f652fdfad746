"""Enriches stored sources again from their raw text, and compares the result with the tables."""

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import duckdb
import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from tflogs.load.replay import enricher_for, replay
from tflogs.maintenance.retention import events_from
from tflogs.maintenance.rows import is_among, read_rows, read_sources, write_rows
from tflogs.maintenance.text import UNREADABLE
from tflogs.store.commits import Snapshot
from tflogs.store.delta import DataFile, DeltaStore
from tflogs.store.query import Period
from tflogs.store.sources import StoredSource
from tflogs.store.transaction import Draft
from tflogs.tables import ENRICHED, EVENTS, SOURCES, TABLES, Table

# A commit has a fixed cost, and a kill loses the work of one batch.
_MOST_SOURCES_IN_SHARE = 2000
_MOST_BYTES_IN_SHARE = 2 << 30

TableFiles = Mapping[str, list[DataFile]]


class Share(NamedTuple):
    """Some sources, by id. Whoever works on them reads their rows afresh."""

    source_ids: list[str]
    received: set[str]  # the partitions of `sources` that hold them
    size: int


class Place(NamedTuple):
    source_id: str
    table: str
    day: str


class Digest(NamedTuple):
    rows: int = 0
    hash: int = 0


def shares(folder: DeltaStore, period: Period, count: int = 1) -> list[Share]:
    """The closed sources that were received in the period, in at least `count` shares if they suffice."""
    chosen = pc.field("state").isin(["closed", "duplicate"])
    chosen &= pc.field("seen_at") >= period.since if period.since else pc.scalar(True)
    chosen &= pc.field("seen_at") < period.until if period.until else pc.scalar(True)
    found = [
        (file.day, source.source_id, source.size if source.raw else 0)
        for file in Snapshot(folder).files(SOURCES)
        for source in read_sources(folder, [file], chosen)
    ]
    most_sources = min(_MOST_SOURCES_IN_SHARE, -(-len(found) // count))
    result: list[Share] = []
    for day, source_id, size in sorted(found):  # the order of compacted files, so that a commit replaces few
        if not result or len(result[-1].source_ids) == most_sources or result[-1].size >= _MOST_BYTES_IN_SHARE:
            result.append(Share([], set(), 0))
        result[-1].source_ids.append(source_id)
        result[-1].received.add(day)
        result[-1] = result[-1]._replace(size=result[-1].size + size)
    return result


class Rebuild:
    """The rows that a share has, beside those that it would get today."""

    def __init__(self, folder: DeltaStore, share: Share, scratch: Path) -> None:
        snapshot = Snapshot(folder)
        self.folder, self._scratch = folder, DeltaStore(scratch / "tables")
        self._stored_files = {name: snapshot.files(table) for name, table in TABLES.items()}
        files = (file for file in self._stored_files[SOURCES.name] if file.day in share.received)
        chosen = is_among("source_id", share.source_ids) & pc.field("state").isin(["closed", "duplicate"])
        self.stored = {source.source_id: source for source in read_sources(folder, files, chosen)}
        self.rebuilt: dict[str, StoredSource] = {}
        self.unreadable: list[tuple[StoredSource, str]] = []  # each with the cause
        self._files: TableFiles = {}
        self._digests: dict[Place, Digest] = {}
        self.differences: dict[Place, tuple[Digest, Digest]] = {}  # as stored, and as rebuilt

    @classmethod
    @contextmanager
    def open(
        cls, folder: DeltaStore, share: Share, prepare: Callable[[StoredSource], StoredSource] = lambda source: source
    ) -> Iterator["Rebuild"]:
        """`prepare` can give a source other text."""
        with TemporaryDirectory(prefix="tflogs-") as scratch:
            rebuild, draft = cls(folder, share, Path(scratch)), Draft(Path(scratch))
            try:
                rebuild._enrich(draft, prepare)
            finally:
                draft.discard()
            rebuild._compare()
            yield rebuild

    @property
    def pruned(self) -> list[str]:
        return [id for id, source in self.stored.items() if source.has_rows and not source.raw]

    def stored_rows(self, table: Table, source_ids: Collection[str]) -> Iterator[pa.Table]:
        files = self._files_of(table, source_ids)
        return read_rows(self.folder, table, files, is_among("source_id", source_ids))

    def rebuilt_rows(self, table: Table, source_ids: Collection[str]) -> Iterator[pa.Table]:
        for file in self._files.get(table.name, ()):
            ids = (id for id in source_ids if Place(id, table.name, file.day) in self._digests)
            yield from read_rows(self._scratch, table, [file], is_among("source_id", ids))

    def publish(self, source_ids: Collection[str]) -> TableFiles:
        return {table.name: write_rows(self.folder, table, self.rebuilt_rows(table, source_ids)) for table in ENRICHED}

    def _files_of(self, table: Table, source_ids: Collection[str]) -> list[DataFile]:
        days = {day for source_id in source_ids for day in self.stored[source_id].days}
        return [file for file in self._stored_files[table.name] if file.day in days and not file.is_live]

    def _enrich(self, draft: Draft, prepare: Callable[[StoredSource], StoredSource]) -> None:
        for stored in (source for source in self.stored.values() if source.raw):
            try:
                source = prepare(stored)
                if source.has_rows:
                    events = _replay(self.folder, source, draft)
                    source = draft.set_source(msgspec.structs.replace(source, events=events, days=[]))
                self.rebuilt[source.source_id] = source
            except UNREADABLE as error:
                self.unreadable.append((stored, "missing" if isinstance(error, OSError) else f"damaged ({error})"))
        self._files = draft.publish(self._scratch).files

    def _compare(self) -> None:
        ids = self.rebuilt.keys()
        stored = _digests(self.folder, {table.name: self._files_of(table, ids) for table in ENRICHED}, ids)
        first_day = events_from(self.folder)
        self._digests = {
            place: digest
            for place, digest in _digests(self._scratch, self._files, ids).items()
            if place.table != EVENTS.name or place.day >= first_day or place in stored  # else they were pruned
        }
        for place in sorted(stored.keys() | self._digests.keys()):
            if stored.get(place) != self._digests.get(place):
                self.differences[place] = stored.get(place, Digest()), self._digests.get(place, Digest())


def _replay(folder: DeltaStore, source: StoredSource, draft: Draft) -> int:
    """Add the source's rows, and return the `seq` that its next event would have."""
    assert source.raw
    enricher = enricher_for(source)
    for enriched in replay(folder, source, enricher, source.raw, source.stderr):
        draft.add_rows(source.source_id, enriched.events, enriched.rows)
    return enricher.events


def _digests(folder: DeltaStore, files: TableFiles, source_ids: Collection[str]) -> dict[Place, Digest]:
    """They do not depend on the order of the rows. `seq` is left out, since blanking a run moves it."""
    digests: dict[Place, Digest] = {}
    ids = is_among("source_id", source_ids)
    with duckdb.connect(config={"autoinstall_known_extensions": False, "threads": "1"}) as connection:
        for table in ENRICHED:
            columns = ", ".join(f'"{name}"' for name in table.schema.names if name != "seq")
            for file in files.get(table.name, ()):
                for rows in read_rows(folder, table, [file], ids):
                    sums = connection.from_arrow(rows).aggregate(f"source_id, count(*), sum(hash({columns}))")
                    for source_id, count, total in sums.fetchall():
                        place = Place(source_id, table.name, file.day)
                        before = digests.get(place, Digest())
                        digests[place] = Digest(before.rows + count, before.hash + total)
    return digests
