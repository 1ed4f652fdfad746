import shutil

import pytest

from tests.maintenance.support import THREE_RUNS, ingest, job, ship, tailed, wrapped


@pytest.fixture(scope="session")
def original(tmp_path_factory):
    """Jobs 1 to 3 in one file, 2 again in another repository, 4 by `run`, 5 by `collect`, and 6 still arriving."""
    store = tmp_path_factory.mktemp("original") / "store"
    ingest(store, THREE_RUNS, "--label=repository=acme/network")
    ingest(store, job(2, "elsewhere", crashes=True), "--label=repository=acme/dns")
    ship(store, wrapped(job(4), labels={"repository": "acme/core"}))
    ship(store, tailed(job(5), "c"))
    ship(store, tailed(job(6), "d", lines=4)[:1])
    return store


@pytest.fixture
def filled(original, store):
    return shutil.copytree(original, store)


@pytest.fixture
def settled(filled):
    """The same once job 6 has arrived whole, since a new pattern makes `reprocess` close an open log first."""
    ship(filled, tailed(job(6), "d", lines=4)[1:])
    return filled
