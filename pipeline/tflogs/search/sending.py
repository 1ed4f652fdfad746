"""Brings the documents of some sources in sync with one snapshot of the store.

Each document has a fixed id, and the snapshot's batch as its version: a repeat changes nothing, and a late write cannot
undo a newer one. The documents that a source should have are written first. Then those with an older batch are
deleted. Last, the source's receipt is written, which says how far its events are final.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import chain, groupby
from operator import itemgetter
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from tflogs.search.builds import STATE, IndexPart, part_of
from tflogs.search.bulk import IndexStats, Write, write_all
from tflogs.search.client import ClusterUnavailableError, Json, check_permitted, describe
from tflogs.search.cursor import Lease
from tflogs.search.documents import Faults, documents, event_documents, plain_rows, run_fields
from tflogs.search.reading import IndexedSource, SourceReader
from tflogs.search.restores import create_parts
from tflogs.search.settings import LEVELS
from tflogs.tables import CRASHES, ENRICHED, ERRORS, EVENTS, RUNS, Table

# A query may have 1,024 clauses.
_SOURCES_PER_QUERY = 200
_ROWS_AT_ONCE = 2000


class _Receipt(msgspec.Struct, frozen=True):
    """What has been sent of one source. It is a document in the state index."""

    batch: int = 0
    generation: int = 0
    events: int = 0
    first_batch: int = 0  # of the documents of this generation
    # A digest of what each run's events repeat of it. An open run may show its command after its first events.
    runs: dict[str, str] = {}

    @property
    def valid_from(self) -> int:
        """The batch from which documents are known to be of this generation. An older receipt has only its own."""
        return self.first_batch or self.batch


class DocumentSender:
    """Writes and deletes the documents of sources, under one lease."""

    def __init__(self, lease: Lease, reader: SourceReader, stats: IndexStats, check_stop: Callable[[], None]) -> None:
        """`check_stop` is called before each write, and may raise."""
        self._lease, self._build, self._reader = lease, lease.build, reader
        self._stats, self._check_stop = stats, check_stop

    def update(self, sources: list[IndexedSource], distrusted: Collection[str]) -> None:
        """Sends what those sources' receipts lack. The receipts of the `distrusted` sources are ignored."""
        receipts = self._receipts(sources, distrusted)
        sources = [source for source in sources if receipts[source.source_id].batch < source.batch]
        if not sources:
            return
        runs = self._runs(sources)
        digests: dict[str, dict[str, str]] = {source.source_id: {} for source in sources}
        for run_id, run in runs.items():
            digests[run["source_id"]][run_id] = xxhash.xxh3_64_hexdigest(msgspec.json.encode(run_fields(EVENTS, run)))
        # A source that was rewritten has a new generation, and none of the events that were sent for it is final.
        valid = {
            source.source_id: receipt
            for source in sources
            if (receipt := receipts[source.source_id]).generation == source.generation
        }
        settled = {id: valid[id].events if id in valid else 0 for id in digests}
        self._send(sources, runs, settled, lambda _part: True)
        changed_runs = {
            run_id
            for id, receipt in valid.items()
            for run_id, digest in receipt.runs.items()
            if digests[id].get(run_id) != digest
        }
        self._send_again(sources, runs, changed_runs & runs.keys())
        self._remove_outdated(settled)
        first = {id: valid[id].valid_from if id in valid else self._reader.batch for id in digests}
        self._stats.logs += self._write(
            (self._build.writer(STATE), f"source:{id}", _Receipt(batch, generation, events, first[id], digests[id]))
            for id, batch, generation, events, _days, _seen_at in sources
        )

    def refill(self, sources: list[IndexedSource], parts: Collection[IndexPart]) -> None:
        """Sends all documents that those sources have in those indices."""
        self._send(sources, self._runs(sources), {source.source_id: 0 for source in sources}, parts.__contains__)

    def remove_stale(self, parts: Collection[IndexPart]) -> None:
        """Deletes what refilled indices hold of rows that have gone, as they do after a restore from a snapshot.

        The cluster may have events that the store has pruned. So of events, only those of earlier generations go.
        """
        self._build.refresh()
        for part in parts:
            if part.table != EVENTS.name:
                self._build.delete_documents(_before(self._reader.batch), *part)
        if any(part.table == EVENTS.name for part in parts):
            rewritten = [source for source in self._reader.sources(after=0) if source.generation > 1]
            for start in range(0, len(rewritten), _SOURCES_PER_QUERY):
                self._check_stop()
                earlier = [
                    {"bool": {"filter": [{"term": {"source_id": id}}, _before(receipt.valid_from)]}}
                    for id, receipt in self._receipts(rewritten[start : start + _SOURCES_PER_QUERY], ()).items()
                ]
                self._build.delete_documents({"bool": {"should": earlier}}, EVENTS.name)

    def _receipts(self, sources: list[IndexedSource], distrusted: Collection[str]) -> dict[str, _Receipt]:
        ids = [source.source_id for source in sources]
        found = self._build.client.mget(index=self._build.index(STATE), body={"ids": [f"source:{id}" for id in ids]})
        if failed := [document["error"] for document in found["docs"] if "error" in document]:
            check_permitted(f"POST /{self._build.index(STATE)}/_mget", failed[0])
            raise ClusterUnavailableError(f"cannot read the cursor: {describe(failed[0])}")
        return {
            id: msgspec.convert({} if id in distrusted else document.get("_source", {}), _Receipt)
            for id, document in zip(ids, found["docs"], strict=True)
        }

    def _runs(self, sources: list[IndexedSource]) -> dict[str, Json]:
        """Returns the rows of those sources' runs, by id."""
        found = self._reader.rows(RUNS, {source.source_id: 0 for source in sources}, _days(sources).__contains__)
        return {run["run_id"]: run for _part, rows in _joined(RUNS, found) for run in plain_rows(RUNS, rows)}

    def _faults(self, sources: list[IndexedSource]) -> Faults:
        def values(table: Table, *columns: str) -> Iterator[tuple[Any, ...]]:
            found = self._reader.rows(table, {source.source_id: 0 for source in sources}, _days(sources).__contains__)
            for _day, rows in found:
                yield from zip(*(rows[column].to_pylist() for column in columns), strict=True)

        return Faults(
            {run_id for run_id, component in values(CRASHES, "run_id", "component") if component == "core"},
            set(values(ERRORS, "run_id", "provider", "provider_version")),
        )

    def _send(
        self,
        sources: list[IndexedSource],
        runs: dict[str, Json],
        first_seqs: dict[str, int],
        takes: Callable[[IndexPart], bool],
    ) -> None:
        """Writes the sources' documents into the indices for which `takes` is true, events from `first_seqs` on."""
        days, faults = _days(sources), self._faults(sources)
        for table in ENRICHED:
            wanted = {day for day in days if takes(part_of(table, day))}
            if table is EVENTS:
                writes = self._event_writes(self._rows(table, first_seqs, wanted), runs)
            elif table is RUNS:  # they have been read already
                writes = self._writes(
                    table, [(IndexPart(table.name), map(dict, runs.values()))] if wanted else [], runs, faults
                )
            else:
                writes = self._writes(table, _plain(table, self._rows(table, first_seqs, wanted)), runs, faults)
            self._stats.sent += self._write(writes)

    def _send_again(self, sources: list[IndexedSource], runs: dict[str, Json], run_ids: set[str]) -> None:
        """Rewrites all events of those runs, since a field that they repeat from their run has changed."""
        if run_ids:
            of_runs = pc.field("run_id").isin(list(run_ids))
            found = self._rows(EVENTS, {runs[id]["source_id"]: 0 for id in run_ids}, _days(sources))
            found = ((part, rows.filter(of_runs)) for part, rows in found)
            self._stats.sent += self._write(self._event_writes(found, runs))

    def _rows(self, table: Table, first_seqs: dict[str, int], days: set[str]) -> Iterator[tuple[IndexPart, pa.Table]]:
        """Yields the rows to index, each piece with its index, which is created if need be."""
        cursor = self._lease.cursor
        since = cursor.events_since if table is EVENTS else ""
        below = pa.array(levels_below(cursor.level) if table is EVENTS else (), pa.string())
        found = self._reader.rows(table, first_seqs, lambda day: day in days and day >= since)
        for part, rows in _joined(table, found):
            kept = rows.filter(pc.invert(pc.is_in(rows["level"], below))) if len(below) else rows
            if len(kept) and part not in self._lease.cursor.parts:
                create_parts(self._lease, {part})
                self._lease.update(parts=self._lease.cursor.parts | {part})
            yield part, kept

    def _event_writes(self, found: Iterable[tuple[IndexPart, pa.Table]], runs: dict[str, Json]) -> Iterator[Write]:
        for part, rows in found:
            alias = self._build.writer(part)
            for event in event_documents(rows, runs, self._reader.batch):
                yield alias, f"{event.source_id}:{event.seq}", event

    def _writes(
        self, table: Table, found: Iterable[tuple[IndexPart, Iterable[Json]]], runs: dict[str, Json], faults: Faults
    ) -> Iterator[Write]:
        """Yields the writes of any table but events.

        An id is a row's number within its run. A source's rows are always sent together, so any order does.
        """
        places: Counter[tuple[str, str]] = Counter()
        for part, rows in found:
            alias = self._build.writer(part)
            for document in documents(table, rows, runs, self._lease.cursor.namespaces, faults):
                document["batch"] = self._reader.batch
                places[key := (alias, document["run_id"])] += 1
                yield alias, f"{document['run_id']}:{table.name}:{places[key]}", document

    def _write(self, writes: Iterable[Write]) -> int:
        return write_all(self._build.client, writes, self._reader.batch, self._stats, self._check_stop)

    def _remove_outdated(self, settled: dict[str, int]) -> None:
        """Deletes the sources' documents from earlier batches, except each one's events before `settled`."""
        self._build.refresh()
        ids, older = sorted(settled, key=settled.__getitem__), _before(self._reader.batch)
        for start in range(0, len(ids), _SOURCES_PER_QUERY):
            partition = ids[start : start + _SOURCES_PER_QUERY]
            final = [
                {"bool": {"filter": [{"term": {"source_id": id}}, {"range": {"seq": {"lt": settled[id]}}}]}}
                for id in partition
                if settled[id]
            ]
            self._build.delete_documents(
                {"bool": {"filter": [{"terms": {"source_id": partition}}, older], "must_not": final}}
            )


def _before(batch: int) -> Json:
    """Returns the query for the documents that were sent for an earlier batch."""
    return {"range": {"batch": {"lt": batch}}}


def _joined(table: Table, found: Iterable[tuple[str, pa.Table]]) -> Iterator[tuple[IndexPart, pa.Table]]:
    """Joins small pieces that go to one index. Most files hold few rows, and each piece has a fixed cost."""
    for part, of_part in groupby(found, lambda piece: part_of(table, piece[0])):
        pieces: list[pa.Table] = []
        count = 0
        for _day, rows in of_part:
            pieces.append(rows)
            count += len(rows)
            if count >= _ROWS_AT_ONCE:
                yield part, pa.concat_tables(pieces).combine_chunks()
                pieces, count = [], 0
        if pieces:
            yield part, pa.concat_tables(pieces).combine_chunks()


def _plain(table: Table, found: Iterable[tuple[IndexPart, pa.Table]]) -> Iterator[tuple[IndexPart, Iterable[Json]]]:
    for part, pieces in groupby(found, itemgetter(0)):
        yield part, chain.from_iterable(plain_rows(table, piece) for _part, piece in pieces)


def levels_below(floor: str) -> tuple[str, ...]:
    """Returns the levels that are less severe than `floor`."""
    return LEVELS[: LEVELS.index(floor)]


def _days(sources: list[IndexedSource]) -> set[str]:
    return {day for source in sources for day in source.days}
