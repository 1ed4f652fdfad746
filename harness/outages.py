"""Indexes a store through one mishap after another, and compares each table's count with the store's.

python -m harness.outages STORE [VERSION...]
"""

import json
import subprocess
import sys
import time
from contextlib import contextmanager

from opensearchpy import OpenSearch

from harness import opensearch
from harness.servers import eventually
from harness.service import COMMAND
from tflogs.store.delta import DeltaStore
from tflogs.store.query import Database
from tflogs.tables import ENRICHED

PATIENCE = 1800


class Trial:
    def __init__(self, server, store):
        self.server, self.client = server, OpenSearch(server.url, timeout=120)
        self._command = [*COMMAND, "index", "--store", store, "--opensearch", server.url, "--format", "json"]
        database = Database(DeltaStore.existing(store))
        self.stored = {one.name: database.read(f"select count(*) from {one.name}")[0][0].as_py() for one in ENRICHED}

    def counts(self):
        return {name: self.client.count(index=f"tflogs-{name}*")["count"] for name in self.stored}

    @contextmanager
    def indexer(self, *options):
        with subprocess.Popen([*self._command, "--wait", str(PATIENCE), *options], stdout=subprocess.PIPE) as process:
            try:
                yield process
            finally:
                process.kill()

    @contextmanager
    def midway(self):
        """Wipes the cluster, and yields an indexer that has sent a third of the events."""
        self.client.indices.delete(index="tflogs.*")
        with self.indexer() as indexer:
            eventually(lambda: self._events_written() > self.stored["events"] / 3, PATIENCE)
            assert indexer.poll() is None, "the store is too small to interrupt its indexing"
            yield indexer

    def _events_written(self):
        time.sleep(0.5)
        found = self.client.indices.stats(index="tflogs.events.*", metric="indexing")["_all"]["primaries"]
        return found.get("indexing", {}).get("index_total", 0)


def sent(indexer):
    output, _ = indexer.communicate()
    assert indexer.returncode == 0
    return json.loads(output)[0]["sent"]


def repeated(trial):
    with trial.indexer() as indexer:
        return sent(indexer)


def rebuilt(trial):
    with trial.indexer("--rebuild") as indexer:
        while indexer.poll() is None:
            assert trial.counts() == trial.stored, "a reader saw a gap, or rows twice"
            time.sleep(1)
        return sent(indexer)


def killed(trial):
    with trial.midway() as indexer:
        indexer.kill()
    return repeated(trial)


def restarted(trial):
    with trial.midway() as indexer:
        trial.server.stop()
        trial.server.start()
        return sent(indexer)


def main(store, *versions):
    for version in versions or (opensearch.CURRENT, opensearch.OLDEST):
        with opensearch.server(version) as server:
            trial = Trial(server, store)
            for mishap in (killed, repeated, restarted, rebuilt):
                count, found = mishap(trial), trial.counts()
                assert found == trial.stored, f"{version}, {mishap.__name__}: {found} for {trial.stored}"
                total = sum(found.values())
                print(f"{version:7} {mishap.__name__:10} sent {count:9,}; {total:,} documents, as stored", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
