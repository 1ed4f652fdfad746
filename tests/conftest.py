import os
import socket
import ssl
import uuid

import pytest
import trustme
from hypothesis import HealthCheck, settings

from harness import s3
from harness.conda import UnavailableError
from tests.support import EXAMPLES, tflogs
from tflogs.maintenance import erase

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

for name in [name for name in os.environ if name.startswith("TFLOGS_") and name != "TFLOGS_TEST_TOOLS"]:
    del os.environ[name]
os.environ.update(AWS_EC2_METADATA_DISABLED="true", CHECKPOINT_DISABLE="1")
# Most tests call commands in this process, which has used deltalake and so cannot fork workers.
os.environ["TFLOGS_JOBS"] = "1"


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """A program that cannot be installed skips its tests on a laptop, and fails them in CI."""
    report = yield
    if call.excinfo and call.excinfo.errisinstance(UnavailableError) and not os.environ.get("CI"):
        report.outcome, report.longrepr = "skipped", (str(item.path), 0, str(call.excinfo.value))
    return report


@pytest.fixture(autouse=True)
def _no_pause_before_a_purge(monkeypatch):
    monkeypatch.setattr(erase, "MAX_SECONDS_BEFORE_PURGE", 0)


@pytest.fixture(autouse=True, scope="session")
def _no_wait_for_the_disk():
    """Only a power cut would tell the difference. The processes that tests start still sync their files."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fsync", os.fstat)  # which fails as well if the file is not open
        yield


@pytest.fixture
def store(tmp_path):
    """Where a new store can go."""
    return tmp_path / "store"


@pytest.fixture
def nowhere():
    """The URL of a server that is down: the port is held, and nothing listens on it."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    with s3.server(tmp_path_factory.mktemp("s3")) as environment:
        yield environment


@pytest.fixture
def s3_store(s3_server, monkeypatch):
    """Where a new store can go on a real S3 server, with the environment set to reach it."""
    for name, value in s3_server.items():
        monkeypatch.setenv(name, value)
    return f"s3://{s3.BUCKET}/{uuid.uuid4().hex}"


@pytest.fixture(scope="session")
def example_store(tmp_path_factory):
    """All example logs, for tests that only read."""
    path = tmp_path_factory.mktemp("examples") / "store"
    tflogs("ingest", EXAMPLES, "--store", path, "--label", "repository=examples", "--label", "team=platform")
    return path


@pytest.fixture
def tls(tmp_path):
    """A server's context for 127.0.0.1, and the file of the authority that vouches for it."""
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    return context, tmp_path / "ca.pem"
