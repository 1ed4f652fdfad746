"""A cluster that fails, indexers that die, and indexers that meet."""

import subprocess
import threading
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from harness.servers import eventually, free_port
from tests.search.support import Arriving, crashed, erase, healthy, ingest
from tests.support import COMMAND, query, tflogs
from tests.support.written import record
from tflogs.search import bulk, cursor, indexer, mappings, retries, sending
from tflogs.search.client import ClusterUnavailableError
from tflogs.search.following import IndexFollower
from tflogs.search.indexer import Indexer
from tflogs.search.settings import Cluster
from tflogs.store.delta import DeltaStore
from tflogs.tables import RUNS


@contextmanager
def following(folder, cluster):
    stop, statuses = threading.Event(), []
    follower = IndexFollower(folder, cluster, stop)

    def follow():
        while not stop.wait(0.2):
            follower.poll()
            statuses.append(follower.status)

    thread = threading.Thread(target=follow)
    thread.start()
    try:
        eventually(lambda: statuses)
        yield statuses
    finally:
        stop.set()
        thread.join()


def before_write(monkeypatch, number, action):
    """Runs `action` once, in the middle of an indexer's turn."""
    calls = []

    def write_all(*arguments):
        calls.append(None)
        if len(calls) == number:
            action()
        return bulk.write_all(*arguments)

    monkeypatch.setattr(sending, "write_all", write_all)


def test_a_killed_indexer_is_continued(indices, fleet_store, monkeypatch):
    indices.store = fleet_store
    with subprocess.Popen([*COMMAND, "index", "--store", fleet_store, *indices.options]) as process:
        eventually(lambda: any(name.startswith("events.b1.20") for name in indices.names()))
        process.kill()
    monkeypatch.setattr(cursor, "LEASE_SECONDS", 0.5)
    assert indices.index("--wait", 60) > 0
    indices.assert_in_sync()


def test_a_restart_in_the_middle_loses_nothing(indices, store, server, monkeypatch):
    ingest(store, *map(crashed, range(4)))
    monkeypatch.setattr(indexer, "SOURCES_AT_ONCE", 2)
    restart = threading.Thread(target=server.start)
    before_write(monkeypatch, 11, lambda: (server.stop(), restart.start()))
    try:
        sent = indices.index("--wait", 600)
    finally:
        restart.join()
    eventually(lambda: indices.client.cluster.health(index=f"{indices.prefix}.*")["status"] == "green")
    indices.assert_in_sync()
    assert sent < 1.5 * sum(indices.counts().values())  # the first two logs were not sent again


def test_a_cluster_that_hangs_delays_indexing_and_not_ingestion(indices, store, server, monkeypatch):
    ingest(store, healthy())
    indices.index()
    with following(indices.folder, indices.cluster) as statuses:
        with server.frozen(), monkeypatch.context() as impatient:
            impatient.setattr("tflogs.search.client._TIMEOUT_SECONDS", 0.2)
            ingest(store, crashed())
            assert "timed out" in indices.run(status=1).stderr
        eventually(lambda: indices.counts() == indices.stored_counts() and not statuses[-1].error)


def test_the_wait_starts_again_after_progress(monkeypatch):
    clock, done = [0.0], []
    monkeypatch.setattr(retries, "time", SimpleNamespace(monotonic=lambda: sum(clock), sleep=clock.append))

    def attempt():
        if len(done) < 5:
            done.append("an hour's work")
            clock.append(3600)
        raise ClusterUnavailableError("crowded")

    with pytest.raises(ClusterUnavailableError):
        retries.with_retries(attempt, 120, lambda: len(done))
    assert sum(clock) == 5 * 3600 + (1 + 2 + 4 + 8) + 120


def test_a_follower_backs_off_and_asks_s3_only_when_woken_or_after_a_while(store, monkeypatch):
    clock, tries, is_down = [0], [], [True]

    def catch_up(_indexer):
        tries.append(clock[0])
        if is_down[0]:
            raise ClusterUnavailableError("down")

    def poll_until(end, woken_at=()):
        tries.clear()
        for clock[0] in range(clock[0], end):  # noqa: B020
            if clock[0] in woken_at:
                follower.wake()
            follower.poll()
        return tries

    ingest(store, healthy())
    monkeypatch.setattr("tflogs.search.following.time", SimpleNamespace(monotonic=lambda: clock[0]))
    monkeypatch.setattr(Indexer, "catch_up", catch_up)
    follower = IndexFollower(DeltaStore.existing(store), Cluster("http://127.0.0.1:1"))
    assert poll_until(40, woken_at=[5]) == [0, 1, 3, 7, 15, 25, 35]
    is_down[0] = False
    assert poll_until(48) == [45, 46, 47]
    monkeypatch.setattr(follower, "_store", SimpleNamespace(is_local=False))
    assert poll_until(75, woken_at=[60]) == [47, 57, 60, 70]


def test_a_full_disk_or_a_closed_index_delays_and_a_rejection_blocks_nothing(indices, store):
    ingest(store, healthy())
    indices.index()
    client, runs = indices.client, f"{indices.prefix}.runs.b1.all"
    client.indices.put_settings(index=runs, body={"index.blocks.read_only_allow_delete": True})
    ingest(store, crashed())
    assert "HTTP 429: cluster_block_exception" in indices.run(status=1).stderr
    client.indices.put_settings(index=runs, body={"index.blocks.read_only_allow_delete": None})
    client.indices.close(index=runs)
    assert "index_closed_exception" in indices.run(status=1).stderr
    client.indices.open(index=runs)
    client.indices.put_alias(index=runs, name=f"{runs}.w", body={"is_write_index": False})
    assert "takes no documents: HTTP 400: illegal_argument_exception: no write" in indices.run(status=1).stderr
    client.indices.put_alias(index=runs, name=f"{runs}.w", body={"is_write_index": True})
    client.indices.put_settings(index=runs, body={"index.default_pipeline": "deleted"})
    assert "takes no documents: HTTP 400: illegal_argument_exception: pipeline" in indices.run(status=1).stderr
    client.indices.put_settings(index=runs, body={"index.default_pipeline": None})
    indices.index()
    indices.assert_in_sync()

    unfit = {"processors": [{"set": {"if": "ctx.outcome == 'crashed'", "field": "exit_code", "value": "none"}}]}
    client.ingest.put_pipeline(id=indices.prefix, body=unfit)
    client.indices.put_settings(index=runs, body={"index.default_pipeline": indices.prefix})
    ingest(store, crashed(2), healthy(2))
    [message] = indices.run(status=1).stderr.splitlines()
    assert ":runs:1: mapper_parsing_exception: failed to parse field [exit_code]" in message
    assert indices.counts() == indices.stored_counts() | {"runs": 3}
    ingest(store, crashed(3))
    with following(indices.folder, indices.cluster) as statuses:
        assert (statuses[0].rejected, statuses[0].batches_behind) == (1, 0)


def test_documents_that_meet_a_429_are_tried_again_alone(indices, store, monkeypatch):
    ingest(store, healthy(), healthy(day="2026-04-01"))
    indices.index()
    april, post, sizes = f"{indices.prefix}.events.b1.2026-04", bulk._post, []
    indices.client.indices.put_settings(index=april, body={"index.blocks.read_only_allow_delete": True})

    def post_and_unblock(client, entries, stats):
        sizes.append(len(entries))
        try:
            post(client, entries, stats)
        finally:
            client.indices.put_settings(index=april, body={"index.blocks.read_only_allow_delete": None})

    monkeypatch.setattr(bulk, "_post", post_and_unblock)
    ingest(store, healthy(2), healthy(2, "2026-04-01"))
    indices.index()
    assert sizes[0] == 2 * sizes[1]
    indices.assert_in_sync()


def test_replicas_take_turns(indices, store):
    log = Arriving(store)
    log.add(healthy())
    with following(indices.folder, indices.cluster) as ours, following(indices.folder, indices.cluster) as theirs:
        log.add(record("one more"))
        ingest(store, *map(crashed, range(20)))
        log.add(record("the last line"))
        eventually(lambda: indices.counts() == indices.stored_counts())
        eventually(lambda: ours[-1].batches_behind == theirs[-1].batches_behind == 0)
    indices.assert_in_sync()
    assert ours[-1].sent + theirs[-1].sent < 1.5 * sum(indices.counts().values())


def test_an_indexer_that_wakes_after_a_takeover_takes_back_its_late_writes(indices, store, monkeypatch):
    ingest(store, healthy())
    indices.index()
    ingest(store, crashed("secret"))
    monkeypatch.setattr(cursor, "LEASE_SECONDS", 0.1)
    monkeypatch.setattr(cursor.Lease, "renew_until", lambda *_: None)

    def overtake():
        erase(store, query(store, "select source_id from crashes")[0]["source_id"])
        indices.index()

    before_write(monkeypatch, 1, overtake)
    sleeper = Indexer(indices.folder, indices.cluster)
    with pytest.raises(cursor.BusyError, match="taken over"):
        sleeper.catch_up()
    assert indices.count("crashes") == 1
    sleeper.catch_up()
    indices.assert_in_sync()


def test_indices_of_an_older_release_gain_columns_and_those_of_a_newer_format_are_refused(indices, store, monkeypatch):
    ingest(store, healthy())
    whole = mappings.fields
    with monkeypatch.context() as older:
        older.setattr(mappings, "fields", lambda table: [one for one in whole(table) if one.name != "runner"])
        older.setattr(indexer, "_MAPPINGS", "older")
        indices.index()
    ingest(store, healthy(2), runner="linux-1")
    indices.index()
    assert indices.count(RUNS.name, {"term": {"host.name": "linux-1"}}) == 1
    stored = indices.client.get(index=f"{indices.prefix}.live", id="cursor")["_source"]
    indices.client.index(index=f"{indices.prefix}.live", id="cursor", body=stored | {"format": stored["format"] + 1})
    assert "upgrade tflogs" in indices.run(status=1).stderr


def test_with_no_cluster_the_command_fails_and_the_follower_reports_its_lag(store, caplog):
    ingest(store, healthy(1))
    ingest(store, healthy(2))
    url = f"http://127.0.0.1:{free_port()}"
    assert f"{url}: no answer" in tflogs("index", "--store", store, "--opensearch", url, "--wait", 0, status=1).stderr
    with following(DeltaStore.existing(store), Cluster(url)) as statuses:
        assert statuses[0].batches_behind == 2
        assert "no answer" in statuses[0].error
    assert "indexing is delayed" in caplog.text
