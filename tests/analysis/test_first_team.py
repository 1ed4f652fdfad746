"""With real Terraform and two real versions of a provider, the first stack's crashes warn the second."""

import json
import subprocess
import time

from harness import terraform as tf
from harness.servers import eventually
from harness.service import COMMAND, Service
from tests.analysis.stories import Fleet
from tests.analysis.support import put
from tests.support import pick, rows
from tests.support.servers import http_server

TERRAFORM, GOOD, BAD = "terraform==1.9.8", "3.6.3", "3.7.2"
GOOD_APPLIES, CRASHES = 8, 3


def test_the_alert_is_out_and_another_stack_is_warned_within_two_minutes(tmp_path, store, monkeypatch):
    """The server has its default timings. The configuration stands in for the bug, since both versions have it."""
    good = tf.Project(tmp_path / "good", TERRAFORM, {"random": GOOD}, 'resource "random_id" "a" { byte_length = 4 }')
    bad = tf.Project(tmp_path / "bad", TERRAFORM, {"random": BAD}, tf.PANICKING)
    posts = []

    def apply(project, stack):
        labels = ["--label", f"repository=acme/{stack}", "--label", f"stack={stack}"]
        wrapper = [*COMMAND, "run", "--server", server.url, "--state", tmp_path / "state", *labels, "--"]
        (project.folder / "terraform.tfstate").unlink(missing_ok=True)
        environment = project.environment | {"TFLOGS_TOKEN": "send"}
        command = [*wrapper, "terraform", "apply", "-auto-approve"]
        return subprocess.run(command, cwd=project.folder, env=environment, capture_output=True, text=True)

    def answer(_request, body):
        posts.append(json.loads(body)["text"])
        return 200, b"ok"

    monkeypatch.setenv("TFLOGS_CHECK_TOKEN", "ask")
    with http_server(answer) as chat:
        server = Service(tmp_path, store, "--webhook", chat, environment={"TFLOGS_TOKEN": "send"})
        with server.running():
            check = ("check", bad.folder, "--server", server.url)
            for stack in ["second", *["first"] * GOOD_APPLIES]:
                assert apply(good, stack).returncode == 0
            assert rows(*check) == []
            for _ in range(CRASHES):
                assert apply(bad, "first").returncode == 1
            crashed_at = time.monotonic()

            def alerts():
                return [post for post in posts if f"Pin hashicorp/random to {GOOD}." in post]

            eventually(lambda: alerts() and rows(*check), 120, "the alert and the warning")
            print(f"Both came within {time.monotonic() - crashed_at:.0f} s of the last crash.")
            columns = ("provider_version", "symptom", "confidence", "recommended_version")
            assert pick(rows(*check), *columns) == [(BAD, "crash", "early", GOOD)]
            assert f"hashicorp/random {BAD} crashes when it changes random_id" in apply(bad, "second").stderr
    for text in ("makeslice: len out of range", "acme/first", "acme/second"):
        assert text in alerts()[0]


def test_check_asks_the_terraform_on_the_path_for_its_version(tmp_path, store, monkeypatch):
    project = tf.Project(tmp_path / "project", TERRAFORM, {"random": GOOD}, tf.HEALTHY)
    fleet = Fleet(1)
    fleet.past(core="1.9.7")
    fleet.spread(fleet.stacks, "1.0.0", (40, 56), apply=24, core_crash=24, core="1.9.8")
    put(store, fleet.runs)
    for name, value in (project.environment | {"TF_LOG": "TRACE", "TF_LOG_PATH": str(tmp_path / "job.log")}).items():
        monkeypatch.setenv(name, value)
    found = rows("check", project.folder, "--store", store)
    assert pick(found, "provider", "provider_version", "recommended_version") == [("terraform", "1.9.8", "1.9.7")]
    assert not (tmp_path / "job.log").exists()
