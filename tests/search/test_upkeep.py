"""OpenSearch follows upkeep."""

from datetime import UTC, date, datetime

from tests.maintenance.support import SECRET, THREE_RUNS, do, ingest, job, run_of, ship, wrapped
from tests.support import rows, tflogs


def test_compact_causes_no_indexing_and_an_indexer_that_missed_it_catches_up(indices, store):
    for note in "ab":
        ingest(store, job(1, note))
    sent = indices.index()
    assert do("compact", store, "--grace=0")["merged"]
    assert indices.index() == 0
    for note in "cd":
        ingest(store, job(1, note))
    assert do("compact", store, "--grace=0")["merged"]
    assert indices.index() == sent
    indices.assert_in_sync()


def test_the_indices_follow_reprocess_erasure_and_their_own_retention(indices, store):
    def since(day):
        return f"{(datetime.now(UTC).date() - date(2026, 3, day)).days}d"

    def findings(status=0):
        return tflogs("verify", "--store", store, *indices.options, status=status).stdout

    ingest(store, THREE_RUNS + job(5))
    ship(store, wrapped(job(4)))
    assert "Fix: tflogs index\n" in findings(status=1)
    indices.index()
    do("reprocess", store, "--redact=job 3", *indices.options)
    indices.assert_in_sync()
    do("prune", store, *(f"--erase-run={run_of(store, number)}" for number in (2, 4)), *indices.options)
    indices.assert_in_sync()
    assert SECRET not in str([indices.documents(table) for table in indices.counts()])
    each = job(1).count("\n")
    keep = ["--keep-raw=0", "--keep-events", since(5), "--keep-indexed", since(3), *indices.options]
    for dry_run, left in ((["--dry-run"], 3), ([], 2)):
        result = do("prune", store, *keep, *dry_run)
        indices.index()
        assert (result["events"], result["indexed"], indices.count("events")) == (2 * each, each, left * each)
    assert rows("verify", "--store", store, *indices.options) == []
    indices.client.delete_by_query(index=f"{indices.prefix}-runs", body={"query": {"match_all": {}}}, refresh=True)
    assert "Fix: tflogs index --rebuild\n" in findings(status=1)


def test_a_secret_leaves_the_events_that_only_opensearch_still_has(indices, store):
    ingest(store, job(1, SECRET))
    ingest(store, job(2, "other-secret"))
    indices.index()
    do("prune", store, "--keep-events=0")
    assert do("reprocess", store, f"--redact={SECRET}", *indices.options)["redacted"] == 1
    assert SECRET not in str(indices.documents("events"))
    assert indices.count("events") == job(2).count("\n")
    do("prune", store, "--keep-raw=0")
    assert "index --rebuild" not in tflogs("reprocess", "--store", store).stderr
    assert "index --rebuild" in tflogs("reprocess", "--store", store, "--redact=other-secret").stderr
