"""Compares what readers of a cluster see with the store."""

from datetime import date
from typing import NamedTuple

from opensearchpy import OpenSearch

from tflogs.search.builds import find_builds, live_build, pattern
from tflogs.search.client import Json, connected, whole
from tflogs.search.cursor import Claimant, Cursor, read_cursor
from tflogs.search.indexer import mismatch
from tflogs.search.reading import SourceReader
from tflogs.search.retries import with_retries
from tflogs.search.sending import levels_below
from tflogs.search.settings import Cluster
from tflogs.store.delta import DeltaStore
from tflogs.store.query import Database
from tflogs.tables import ENRICHED, EVENTS, Table

_INDEX, _REBUILD = "tflogs index", "tflogs index --rebuild"
_TERMS_PER_QUERY = 50_000


class Difference(NamedTuple):
    table: str | None  # None if it concerns the indices as a whole
    problem: str
    remedy: str  # the command that fixes it


class ClusterComparison(NamedTuple):
    differences: list[Difference]
    # Logs that changed since the indexer last ran. They are left out on both sides; `tflogs index` sends them.
    logs_waiting: int = 0


def compare(
    store: DeltaStore, cluster: Cluster, *, events_since: date | None = None, wait_seconds: float = 60
) -> ClusterComparison:
    """Counts each table's rows and documents, and returns where they differ.

    `events_since` leaves out earlier events, for a store that has pruned them while the cluster keeps them.
    """
    claimant, since = Claimant(), events_since.isoformat() if events_since else ""

    def attempt() -> ClusterComparison:
        with connected(cluster) as client:
            live = live_build(find_builds(client, cluster.prefix))
            if not live or not read_cursor(live):
                return ClusterComparison(
                    [Difference(None, "the cluster has no cursor: it is new or was wiped", _INDEX)]
                )
            with claimant.lease(live) as lease:  # no indexer moves while both sides are counted
                cursor = lease.cursor
                if problem := mismatch(cursor, SourceReader(store)):
                    return ClusterComparison([Difference(None, problem, _REBUILD)])
                live.refresh()
                lost = {part.table for part in cursor.refill | (cursor.parts - live.aliases.keys())}
                return _compare(Database(store), client, cluster.prefix, cursor, since, lost)

    return with_retries(attempt, wait_seconds)


def _compare(
    database: Database, client: OpenSearch, prefix: str, cursor: Cursor, since: str, lost: set[str]
) -> ClusterComparison:
    later = f"select source_id from sources where batch > {cursor.batch}"
    waiting = database.read(later)["source_id"].to_pylist()
    differences = []
    for table in ENRICHED:
        condition, filters = _scope(table, cursor, max(since, cursor.events_since))
        query = f"select count(*) from {table.name} where {condition} and source_id not in ({later})"
        rows = database.read(query)[0][0].as_py()
        documents = _count(client, pattern(prefix, table.name), filters, waiting)
        if documents != rows:
            problem = f"{table.name} has {rows:,} rows in the store and {documents:,} documents in OpenSearch"
            differences.append(Difference(table.name, problem, _INDEX if table.name in lost else _REBUILD))
    return ClusterComparison(differences, len(waiting))


def _scope(table: Table, cursor: Cursor, since: str) -> tuple[str, list[Json]]:
    """Returns an SQL condition for the rows that should have a document, and the filters for the documents."""
    if table is not EVENTS:
        return "true", []
    below = ", ".join(f"'{level}'" for level in ("none", *levels_below(cursor.level)))
    condition = f"coalesce(level, '') not in ({below})"
    if not since:
        return condition, []
    return f"{condition} and seen_at >= '{since}'", [{"range": {"seen_at": {"gte": f"{since}T00:00:00Z"}}}]


def _count(client: OpenSearch, indices: str, filters: list[Json], without: list[str]) -> int:
    """Counts the matching documents, except those of the sources in `without`."""

    def count(*more: Json) -> int:
        return int(whole(client.count(index=indices, body={"query": {"bool": {"filter": [*filters, *more]}}}))["count"])

    partitions = (without[start : start + _TERMS_PER_QUERY] for start in range(0, len(without), _TERMS_PER_QUERY))
    return count() - sum(count({"terms": {"source_id": partition}}) for partition in partitions)
