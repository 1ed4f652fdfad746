"""Indices that come back from a real snapshot."""

import json
from datetime import date

import pytest

from tests.search.support import crashed, healthy, ingest
from tests.support import query, tflogs
from tflogs.search.retention import drop_events


def take_snapshot(indices):
    """Returns a function that restores the indices that match a pattern."""
    client, name = indices.client, indices.prefix
    client.snapshot.create_repository(repository=name, body={"type": "fs", "settings": {"location": name}})
    client.snapshot.create(repository=name, snapshot=name, body={"indices": f"{name}.*"}, wait_for_completion=True)

    def restore(pattern, *, in_place=False):
        index = f"{name}.{pattern}"
        if in_place:
            client.indices.close(index=index)
            indices.index()  # a running indexer sees it closed
        else:
            client.indices.delete(index=index)
        client.snapshot.restore(repository=name, snapshot=name, body={"indices": index}, wait_for_completion=True)

    return restore


def indexed_text(indices):
    return json.dumps([indices.documents(table) for table in ("events", "runs", "crashes", "errors")])


@pytest.mark.parametrize(
    ("pattern", "in_place"), [("events.*", False), ("events.*", True), ("crashes.*", True), ("*", False)]
)
def test_a_restored_index_follows_the_store_again(indices, store, pattern, in_place, both_versions):
    ingest(store, crashed("sunflower"), healthy("marigold"), healthy("kept"))
    indices.index()
    restore = take_snapshot(indices)
    tflogs("prune", "--erase-run", query(store, "from crashes")[0]["run_id"], "--store", store)
    tflogs("reprocess", "--redact", "marigold", "--store", store)
    ingest(store, crashed("later", name="other"))
    indices.index()
    restore(pattern, in_place=in_place)
    indices.index()
    indices.assert_in_sync()
    assert [word for word in ("sunflower", "marigold", "kept") if word in indexed_text(indices)] == ["kept"]
    assert indices.index() == 0


def test_the_indices_that_a_restore_leaves_out_are_refilled(indices, store):
    ingest(store, crashed(), healthy())
    indices.index()
    restore = take_snapshot(indices)
    restore("events.*")
    indices.client.indices.delete(index=f"{indices.prefix}.spans.*,{indices.prefix}.runs.*")
    indices.index()
    indices.assert_in_sync()


def test_a_restore_keeps_the_events_that_only_the_cluster_has_unless_they_were_masked_or_dropped(indices, store):
    ingest(store, healthy("marigold"), healthy("kept"), healthy("dropped", day="2026-01-05"))
    indices.index()
    tflogs("prune", "--keep-events", "1d", "--store", store)
    restore = take_snapshot(indices)
    tflogs("reprocess", "--redact", "marigold", "--store", store)
    indices.index()
    drop_events(indices.folder, indices.cluster, date(2026, 2, 1))
    restore("events.*")
    assert "marigold" in indexed_text(indices)
    indices.index()
    assert [word for word in ("marigold", "dropped", "kept") if word in indexed_text(indices)] == ["kept"]
