"""Stores to index, and a view of their indices as a reader has it."""

import json
import re
import tempfile
from pathlib import Path

import msgspec
from opensearchpy import OpenSearch

from tests.support import EXAMPLES, query, tflogs
from tests.support.written import begin, box, exited, lost, record, relayed, started, trace, walk
from tflogs.enrich.enricher import Enricher, Source
from tflogs.search.settings import Cluster
from tflogs.store.catalog import Catalog
from tflogs.store.delta import DeltaStore, now
from tflogs.store.sources import StoredSource
from tflogs.store.staged_write import StagedWrite
from tflogs.tables import ENRICHED


class Indices:
    def __init__(self, url, prefix, store):
        self.prefix, self.store = prefix, store
        self.cluster = Cluster(url, prefix=prefix)
        self.client = OpenSearch(url, timeout=120)
        self.options = ["--opensearch", url, "--index-prefix", prefix]

    def __enter__(self):
        return self

    def __exit__(self, *_error):
        self.client.close()

    @property
    def folder(self):
        return DeltaStore.existing(self.store)

    def run(self, *options, status=0):
        return tflogs("index", "--store", self.store, *self.options, "--wait", 0, *options, status=status)

    def index(self, *options):
        """Returns how many documents were sent."""
        return json.loads(self.run(*options, "--format", "json").stdout)[0]["sent"]

    def names(self):
        return sorted(name.partition(".")[2] for name in self.client.indices.get_alias(index=f"{self.prefix}.*"))

    def wipe(self):
        self.client.indices.delete(index=f"{self.prefix}.*")

    def count(self, table, search=None):
        body = {"query": search or {"match_all": {}}}
        return self.client.count(index=f"{self.prefix}-{table}*", body=body)["count"]

    def documents(self, table):
        hits = self.client.search(index=f"{self.prefix}-{table}*", size=10_000)["hits"]["hits"]
        return [hit["_source"] for hit in hits]

    def counts(self):
        return {table.name: self.count(table.name) for table in ENRICHED}

    def stored_counts(self):
        counts = (f"(select count(*) from {table.name}) as {table.name}" for table in ENRICHED)
        return query(self.store, f"select {', '.join(counts)}")[0]

    def assert_in_sync(self):
        assert self.counts() == self.stored_counts()
        events = [(one["run_id"], one["seq"], one["message"]) for one in self.documents("events")]
        stored = query(self.store, "select run_id, seq, message from events")
        assert sorted(events) == sorted(tuple(row.values()) for row in stored)


def healthy(note="", day="2026-03-02", tool="1.9.8", **provider):
    text = begin(version=tool) + record(f"job {note}") + walk() + started(**provider) + exited(**provider)
    return text.replace("2026-03-02", day)


def crashed(note="", day="2026-03-02", name="acme", version="1.2.3", **provider):
    provider |= {"name": name, "version": version}
    text = begin() + record(f"job {note}") + walk() + started(**provider) + relayed(trace(), name, version)
    return (text + exited(error="exit status 2", **provider) + lost()).replace("2026-03-02", day)


def without_namespace(text):
    return re.sub(r"\.terraform/providers/\S+/linux_amd64", ".terraform/plugins/linux_amd64", text)


def ingest(store, *texts, **labels):
    with tempfile.TemporaryDirectory() as folder:
        for number, text in enumerate(texts):
            Path(folder, f"{number}.log").write_text(text)
        tflogs("ingest", folder, "--store", store, *(f"--label={key}={value}" for key, value in labels.items()))


def commit(store, write):
    folder = DeltaStore.existing_or_new(store)
    with tempfile.TemporaryDirectory() as scratch:
        draft, catalog = StagedWrite(Path(scratch)), Catalog(folder)
        write(draft, catalog)
        draft.publish(folder).commit(catalog)


def erase(store, source_id):
    def write(draft, catalog):
        [stored] = catalog.by_id([source_id])
        draft.clear(stored)
        draft.set_source(msgspec.structs.replace(stored.as_duplicate(), state="erased"))

    commit(store, write)


class Arriving:
    """A log that is committed piece by piece, as the server does it."""

    def __init__(self, store):
        self._store = store
        self._new = StoredSource(source_id="arriving", source="job.log", labels={}, size=1, marks=[1], seen_at=now())
        self._enricher = Enricher(Source("arriving", "job.log", {}, self._new.seen_at))

    def add(self, text, last=False):
        def write(draft, catalog):
            settled = (self._enricher.finish if last else self._enricher.feed)(text.encode())
            draft.add_rows("arriving", settled.events, settled.rows)
            if not last:
                rest = self._enricher.provisional(quiet=False)
                draft.add_rows("arriving", rest.events, rest.rows, provisional=True)
            [stored] = catalog.by_id(["arriving"]) or [self._new]
            state = "closed" if last else "open"
            draft.set_source(msgspec.structs.replace(stored, state=state, events=self._enricher.events))

        commit(self._store, write)


def build_fleet(folder):
    """The examples, and each case in which a rate could go wrong."""
    store = folder / "store"
    labels = ["repository=examples", "runner=linux-1", "job_url=https://ci.example/1", "team=platform"]
    tflogs("ingest", EXAMPLES, "--store", store, *(f"--label={label}" for label in labels))
    old, new = {"version": "5.9.0"}, {"version": "5.10.0"}
    mirrored = (started(42, **new) + exited(42, **new)).replace("registry.terraform.io", "registry.opentofu.org")
    fields = "aws.region=eu-west-1 http.status_code=429 tf_req_id=3c9cedc5-ce3d-8dbe-41ca-718aeca20000"
    throttled = relayed(f"HTTP Response Received: {fields}", **old)
    ingest(
        store,
        *(healthy(number, f"2026-03-{number + 10}", **old) for number in range(3)),
        *(crashed(number, f"2026-0{number + 1}-05", **new) for number in range(3)),
        healthy("later tool", tool="1.10.0", version="5.100.0"),
        healthy("candidate", version="5.10.0-rc1"),
        crashed("two versions", **old) + started(42, **new) + exited(42, **new),
        crashed("two registries", **new) + mirrored,
        without_namespace(crashed("old layout", **old)),
        healthy("throttled", **old) + throttled + box("Rate exceeded", "ThrottlingException: Rate exceeded"),
        repository="acme/network",
        runner="linux-2",
    )
    ingest(
        store,
        crashed(name="proxmox", namespace="telmate"),
        healthy(name="proxmox", namespace="bpg"),
        without_namespace(healthy(name="proxmox")),
        *(healthy(name=f"cloud{letter}") for letter in "abc"),
        begin() + record("cut short") + walk() + started(**old),
        repository="acme/compute",
    )
    Arriving(store).add(crashed("still arriving", **new))
    return store
