import os
import uuid

import pytest

from harness import opensearch
from tests.search.support import Indices, build_fleet
from tflogs.search import bulk, indexer


def pytest_generate_tests(metafunc):
    """One server for each version. The oldest gets the tests that ask for it, or with ALL_VERSIONS=1 all of them."""
    if "server" in metafunc.fixturenames:
        both = "both_versions" in metafunc.fixturenames or os.environ.get("ALL_VERSIONS")
        versions = (opensearch.CURRENT, opensearch.OLDEST) if both else (opensearch.CURRENT,)
        grouped = [pytest.param(one, marks=pytest.mark.xdist_group(f"opensearch-{one}")) for one in versions]
        metafunc.parametrize("server", grouped, indirect=True, scope="session")


@pytest.fixture
def both_versions():
    """Runs the test on the oldest supported OpenSearch too."""


@pytest.fixture(scope="session")
def server(request):
    with opensearch.server(request.param) as running:
        yield running


@pytest.fixture
def indices(server, store, monkeypatch):
    """A prefix of the test's own, for a store that is yet to be filled."""
    monkeypatch.setattr(bulk, "TRIES", 2)
    monkeypatch.setattr(indexer, "SECONDS_FOR_LAST_SEARCHES", 0)
    with Indices(server.url, f"t{uuid.uuid4().hex[:8]}", store) as found:
        yield found
        found.wipe()


@pytest.fixture(scope="session")
def fleet_store(tmp_path_factory):
    return build_fleet(tmp_path_factory.mktemp("fleet"))


@pytest.fixture(scope="session")
def fleet(server, fleet_store):
    """The fleet under the default prefix, for tests that only read."""
    with Indices(server.url, "tflogs", fleet_store) as found:
        found.index()
        yield found
