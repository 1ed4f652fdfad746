"""Stores of earlier releases open, and those of later ones are refused."""

import json
import tarfile

import pytest

from harness.freeze_store import EXAMPLES, INGESTED, PRUNED, RUNS, STORES, WRAPPED, chunks_of_the_arriving_log
from tests.maintenance.support import assert_sound, do, ship
from tests.support import pick, query, rows, tflogs
from tflogs.store.delta import FORMAT_VERSION


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_store_of_each_format_gives_its_answers_and_can_be_carried_on(tmp_path, store, version):
    with tarfile.open(STORES / f"format-{version}.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    expected = json.loads((STORES / f"format-{version}.json").read_text())
    assert query(store, RUNS) == expected["runs"]
    counts = ("provider", "provider_version", "runs", "crashed_runs")
    assert pick(rows("rates", "--store", store), *counts) == pick(expected["rates"], *counts)
    tflogs("ingest", *(EXAMPLES / name for name in (PRUNED, INGESTED, WRAPPED)), "--store", store)
    ship(store, list(chunks_of_the_arriving_log())[2:])
    assert do("reprocess", store)["pruned"] == 1
    tflogs("schedule", "--once", "--store", store)
    ended = [run | {"outcome": "ok"} if run["outcome"] == "incomplete" else run for run in expected["runs"]]
    assert query(store, RUNS) == ended
    assert_sound(store)


@pytest.mark.parametrize(
    "command", ["compact", "prune", "reprocess", "verify", "schedule", "serve --listen=127.0.0.1:0"]
)
def test_a_newer_store_is_refused_whatever_else_its_marker_says(store, command):
    store.mkdir()
    (store / "tflogs-store.json").write_text(json.dumps({"format": FORMAT_VERSION + 1, "shards": 4}))
    said = tflogs(*command.split(), "--store", store, status=1).stderr
    assert (
        said
        == f"tflogs: {store}: the store has format {FORMAT_VERSION + 1}, newer than {FORMAT_VERSION}; upgrade tflogs\n"
    )
    assert [path.name for path in store.iterdir()] == ["tflogs-store.json"]
