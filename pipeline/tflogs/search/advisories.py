"""Keeps the advisories in an index of their own.

Advisories are not a table of the store, but are computed from all runs. So the index is rewritten as a whole: each
advisory has a fixed id, and the documents of withdrawn ones are deleted.
"""

from collections.abc import Callable, Iterator

import pyarrow as pa

from tflogs.analysis.advisories import wording
from tflogs.analysis.advisories.assessment import Assessment
from tflogs.analysis.advisories.schemas import ADVISORIES as SCHEMA
from tflogs.analysis.triage import Triage
from tflogs.search.builds import IndexPart
from tflogs.search.bulk import IndexStats, write_all
from tflogs.search.client import Json
from tflogs.search.cursor import Lease
from tflogs.search.documents import plain_rows, release_fields
from tflogs.search.mappings import ADVISORIES, SORT_KEYS
from tflogs.store.delta import DeltaStore
from tflogs.store.query import Database, Period
from tflogs.text.versions import version_number

PART = IndexPart(ADVISORIES.name)


def send_advisories(lease: Lease, store: DeltaStore, stats: IndexStats, check_stop: Callable[[], None]) -> None:
    """Makes the index equal to the advisories of the store's latest batch, and notes that batch in the cursor."""
    build, database = lease.build, Database(store)
    batch = database.snapshot.number
    documents = {
        f"{document['component']}:{document['release']}:{document['symptom']}": document | {"batch": batch}
        for document in _documents(Assessment(database, Period(), Triage()))
    }
    writes = ((build.writer(PART), id, document) for id, document in documents.items())
    stats.sent += write_all(build.client, writes, batch, stats, check_stop)
    build.refresh()
    not_newer = {"range": {"batch": {"lte": batch}}}
    build.delete_documents(
        {"bool": {"filter": not_newer, "must_not": {"ids": {"values": list(documents)}}}}, PART.table
    )
    lease.update(assessed_batch=batch)


def _documents(assessment: Assessment) -> Iterator[Json]:
    rows = assessment.advisories
    for row, document in zip(rows, plain_rows(ADVISORIES, pa.Table.from_pylist(rows, SCHEMA)), strict=True):
        yield {
            **document,
            **release_fields(row["provider_namespace"], row["provider"], row["provider_version"]),
            SORT_KEYS["provider_version"]: version_number(row["provider_version"]),
            "headline": wording.headline(row),
            "comparison": wording.comparison(row),
        }
