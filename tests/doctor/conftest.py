import pytest

from harness.service import Service


@pytest.fixture(autouse=True)
def plain_job(monkeypatch, tmp_path):
    """No proxy, log level or CI system of the machine that runs the tests."""
    for name in ("no_proxy", "http_proxy", "https_proxy", "tf_log", "tf_log_provider", "github_actions", "gitlab_ci"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="package")
def service(tmp_path_factory):
    folder = tmp_path_factory.mktemp("service")
    tokens = {"TFLOGS_TOKEN": "s3cret-send,s3cret-clé", "TFLOGS_CHECK_TOKEN": "s3cret-ask"}
    with Service(folder, folder / "store", environment=tokens).running() as running:
        yield running
