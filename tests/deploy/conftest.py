import shutil
import sys

import pytest

from harness.service import Service
from tests.analysis.support import put, regressed
from tests.deploy.support import CHECK_TOKEN, TOKEN, call
from tests.support import ROOT


@pytest.fixture(scope="package")
def repository(tmp_path_factory):
    """The working tree as a git repository elsewhere, without what git ignores."""
    copy = tmp_path_factory.mktemp("repository")
    for name in call("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT).stdout.splitlines():
        if (ROOT / name).exists():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, copy / name)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    for arguments in (["init"], ["add", "."], ["commit", "-m", "Copy"]):
        call(*git, *arguments, cwd=copy)
    return copy


@pytest.fixture(scope="package")
def collector(repository, tmp_path_factory):
    """The `tflogs` of a new environment that has only the collector, from a git URL."""
    venv = tmp_path_factory.mktemp("collector")
    call(sys.executable, "-m", "venv", "--without-pip", venv)
    source = f"git+{repository.as_uri()}#subdirectory=deploy/collector"
    call(sys.executable, "-m", "pip", "--python", venv, "install", "-c", ROOT / "requirements.lock", source)
    return venv / "bin" / "tflogs"


@pytest.fixture(scope="package")
def service(tmp_path_factory):
    """A server that knows of a regression in corp/dns 2.10.0."""
    folder = tmp_path_factory.mktemp("service")
    tokens = {"TFLOGS_TOKEN": TOKEN, "TFLOGS_CHECK_TOKEN": CHECK_TOKEN}
    with Service(folder, put(folder / "store", regressed()), environment=tokens).running() as service:
        yield service


@pytest.fixture
def access(service):
    return {"TFLOGS_SERVER": service.url, "TFLOGS_TOKEN": TOKEN}
