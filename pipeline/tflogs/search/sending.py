"""Brings the documents of some sources level with one snapshot of the store.

Each document has a fixed id, and the snapshot's batch as its version: a repeat changes nothing, and a late write cannot
undo a newer one. The documents that a source should have are written first. Then those with an older batch go, and
last the source's receipt says how far its events are final.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
import xxhash
from opensearchpy.helpers import streaming_bulk

from tflogs.search.builds import STATE, Part, part_of
from tflogs.search.client import Json, UnavailableError, describe
from tflogs.search.cursor import Lease
from tflogs.search.documents import documents, facts_of_run, plain_rows
from tflogs.search.reading import Reader, Source
from tflogs.search.settings import LEVELS
from tflogs.tables import ENRICHED, EVENTS, RUNS, Table

# Some managed clusters take no more than 10 MB.
_BULK = {"chunk_size": 2000, "max_chunk_bytes": 4 << 20, "filter_path": "items.*._id,items.*.status,items.*.error"}
RETRIES_AFTER_429 = {"max_retries": 4, "initial_backoff": 0.5}
# A query may have 1,024 clauses.
_SOURCES_PER_QUERY = 200
_REJECTIONS_KEPT = 20


class Rejection(NamedTuple):
    id: str
    reason: str


@dataclass
class Tally:
    sent: int = 0
    rejected: int = 0
    rejections: list[Rejection] = field(default_factory=list)  # the first few since the list was emptied


class _Receipt(msgspec.Struct, frozen=True):
    batch: int = 0
    generation: int = 0
    events: int = 0
    # A digest of what each run's events repeat of it. An open run may show its command after its first events.
    runs: dict[str, str] = {}


class Sender:
    def __init__(self, lease: Lease, reader: Reader, tally: Tally, carry_on: Callable[[], None]) -> None:
        """`carry_on` is called often, and may raise."""
        self._lease, self._build, self._reader = lease, lease.build, reader
        self._tally, self._carry_on = tally, carry_on

    def update(self, sources: list[Source], doubted: Collection[str]) -> None:
        """The receipts of the doubted sources are not believed."""
        receipts = self._receipts(sources, doubted)
        sources = [source for source in sources if receipts[source.source_id].batch < source.batch]
        if not sources:
            return
        runs = self._runs(sources)
        digests: dict[str, dict[str, str]] = {source.source_id: {} for source in sources}
        for run_id, run in runs.items():
            digests[run["source_id"]][run_id] = xxhash.xxh3_64_hexdigest(msgspec.json.encode(facts_of_run(EVENTS, run)))
        kept = {
            one.source_id: receipts[one.source_id]
            if receipts[one.source_id].generation == one.generation
            else _Receipt()
            for one in sources
        }
        settled = {id: receipt.events for id, receipt in kept.items()}
        self._send(sources, runs, settled, lambda _part: True)
        changed = {
            run for id, old in kept.items() for run, digest in old.runs.items() if digests[id].get(run) != digest
        }
        self._send_again(sources, runs, changed & runs.keys())
        self._remove_outdated(settled)
        self._bulk(
            self._action(STATE, f"source:{id}", _Receipt(batch, generation, events, digests[id]))
            for id, batch, generation, events, _days in sources
        )

    def refill(self, sources: list[Source], parts: Collection[Part]) -> None:
        self._send(sources, self._runs(sources), {source.source_id: 0 for source in sources}, parts.__contains__)

    def _receipts(self, sources: list[Source], doubted: Collection[str]) -> dict[str, _Receipt]:
        ids = [source.source_id for source in sources]
        found = self._build.client.mget(index=self._build.index(STATE), body={"ids": [f"source:{id}" for id in ids]})
        if failed := [document["error"] for document in found["docs"] if "error" in document]:
            raise UnavailableError(f"cannot read the cursor: {describe(failed[0])}")
        return {
            id: msgspec.convert({} if id in doubted else document.get("_source", {}), _Receipt)
            for id, document in zip(ids, found["docs"], strict=True)
        }

    def _runs(self, sources: list[Source]) -> dict[str, Json]:
        found = self._reader.rows(RUNS, {source.source_id: 0 for source in sources}, _days(sources).__contains__)
        return {run["run_id"]: run for _day, rows in found for run in plain_rows(RUNS, rows)}

    def _send(
        self, sources: list[Source], runs: dict[str, Json], first_seqs: dict[str, int], takes: Callable[[Part], bool]
    ) -> None:
        days = _days(sources)
        for table in ENRICHED:
            wanted = {day for day in days if takes(part_of(table, day))}
            self._bulk(self._actions(table, self._rows(table, first_seqs, wanted), runs))

    def _send_again(self, sources: list[Source], runs: dict[str, Json], run_ids: set[str]) -> None:
        if run_ids:
            of_runs = pc.field("run_id").isin(list(run_ids))
            found = self._rows(EVENTS, {runs[id]["source_id"]: 0 for id in run_ids}, _days(sources))
            self._bulk(self._actions(EVENTS, ((day, rows.filter(of_runs)) for day, rows in found), runs))

    def _rows(self, table: Table, first_seqs: dict[str, int], days: set[str]) -> Iterator[tuple[str, pa.Table]]:
        cursor = self._lease.cursor
        since = cursor.events_since if table is EVENTS else ""
        below = pa.array(levels_below(cursor.level), pa.string())
        for day, rows in self._reader.rows(table, first_seqs, lambda day: day in days and day >= since):
            yield day, rows.filter(pc.invert(pc.is_in(rows["level"], below))) if table is EVENTS else rows

    def _actions(
        self, table: Table, found: Iterable[tuple[str, pa.Table]], runs: dict[str, Json]
    ) -> Iterator[tuple[Json, object]]:
        places: Counter[tuple[Part, str]] = Counter()
        for part, pieces in groupby(found, lambda piece: part_of(table, piece[0])):
            rows = (row for _day, piece in pieces for row in plain_rows(table, piece))
            for document in documents(table, rows, runs, self._lease.cursor.namespaces):
                if part not in self._lease.cursor.parts:
                    self._build.create({part})
                    self._lease.update(parts=self._lease.cursor.parts | {part})
                document["batch"] = self._reader.batch
                if table is EVENTS:
                    id = f"{document['source_id']}:{document['seq']}"
                else:  # a source's rows are always sent together, so their order does not matter
                    places[part, document["run_id"]] += 1
                    id = f"{document['run_id']}:{table.name}:{places[part, document['run_id']]}"
                self._tally.sent += 1
                yield self._action(part, id, document)

    def _action(self, part: Part, id: str, document: object) -> tuple[Json, object]:
        self._carry_on()
        self._lease.check()
        index, batch = self._build.writer(part), self._reader.batch
        return {"index": {"_index": index, "_id": id, "version": batch, "version_type": "external_gte"}}, document

    def _bulk(self, actions: Iterable[tuple[Json, object]]) -> None:
        options: Json = {
            "raise_on_error": False,
            "yield_ok": False,
            "require_alias": True,
            **_BULK,
            **RETRIES_AFTER_429,
        }
        for _ok, item in streaming_bulk(self._build.client, actions, expand_action_callback=lambda one: one, **options):
            status, reason = item["index"]["status"], describe(item["index"].get("error"))
            if status == 400 and not reason.startswith("index_closed_exception"):
                self._tally.rejected += 1
                if len(self._tally.rejections) < _REJECTIONS_KEPT:
                    self._tally.rejections.append(Rejection(item["index"]["_id"], reason[:500]))
            elif status != 409:  # a newer version is there
                raise UnavailableError(f"OpenSearch takes no documents: HTTP {status}: {reason[:500]}")

    def _remove_outdated(self, settled: dict[str, int]) -> None:
        self._build.refresh()
        ids, older = sorted(settled, key=settled.__getitem__), {"range": {"batch": {"lt": self._reader.batch}}}
        for start in range(0, len(ids), _SOURCES_PER_QUERY):
            share = ids[start : start + _SOURCES_PER_QUERY]
            final = [
                {"bool": {"filter": [{"term": {"source_id": id}}, {"range": {"seq": {"lt": settled[id]}}}]}}
                for id in share
                if settled[id]
            ]
            self._build.delete_documents(
                {"bool": {"filter": [{"terms": {"source_id": share}}, older], "must_not": final}}
            )


def levels_below(floor: str) -> tuple[str, ...]:
    return LEVELS[: LEVELS.index(floor)]


def _days(sources: list[Source]) -> set[str]:
    return {day for source in sources for day in source.days}
