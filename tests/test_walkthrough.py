"""Follows docs/walkthrough.md with the page's own commands, real Terraform and a local mirror of the provider."""

import os
import re
import signal
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

import urllib3

from harness import terraform as tf
from harness.servers import free_port
from tests.support import COMMAND, ROOT

END = "--- end of the block ---"


@contextmanager
def terminal(folder, environment):
    """Yields a function that pastes a block into one shell, and returns what that prints."""
    streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    options = {"cwd": folder, "env": environment, "text": True, "bufsize": 1, "start_new_session": True}
    with subprocess.Popen(["bash"], **streams, **options) as shell:

        def paste(block):
            shell.stdin.write(f"{{\n{block}}} </dev/null; echo; echo {END}\n")
            lines = []
            while (line := shell.stdout.readline()) != f"{END}\n":
                assert line, "".join(lines)
                lines.append(line)
            return "".join(lines)

        try:
            yield paste
        finally:
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)


def test_a_new_user_gets_from_a_server_to_a_pin(tmp_path):
    page = (ROOT / "docs/walkthrough.md").read_text().replace("8642", str(free_port()))
    install, serve, doctor, first, history, upgrade, advisory, hold_back, stop = re.findall(
        r"^```sh\n(.*?)^```", page, re.DOTALL | re.MULTILINE
    )
    assert "pip install ." in install  # tests/deploy installs the package
    mirror = tf.Project(tmp_path / "mirror", "terraform==1.9.8", {"random": "3.6.3"}, tf.HEALTHY)
    mirror.add_provider("registry.terraform.io", "random", "3.7.2")
    path = f"{Path(COMMAND[0]).parent}:{mirror.environment['PATH']}"

    with terminal(tmp_path, mirror.environment | {"PATH": path}) as paste:
        assert paste(serve).strip() == "ok"
        assert set(re.findall(r"^\w+", paste(doctor), re.MULTILINE)) == {"ok", "skipped"}
        assert "1 added" in paste(first)
        assert paste(history).count("Apply complete") == 14
        crashes = paste(upgrade)
        assert len(re.findall(r"^tflogs: .*random 3\.7\.2.*random_id\.name", crashes, re.MULTILINE)) == 3
        alert = paste(advisory)
        assert re.search(r"Early advisory: \S*random 3\.7\.2 crashes", alert)
        assert len(re.findall(r"Pin \S*random to 3\.6\.3", alert)) == 2

        token = {"Authorization": f"Bearer {re.search(r'sign in with `(.+?)`', page)[1]}"}
        for text, place in ((alert, "providers"), (crashes, "sources")):
            answer = urllib3.request("GET", re.search(rf"http://\S+/{place}/\S+", text)[0], headers=token, timeout=120)
            assert (answer.status, b"3.7.2" in answer.data) == (200, True)

        held_back = paste(hold_back)
        assert re.search(
            r"\A\.terraform\.lock\.hcl:\d+: warning: .*^No advisory.*Apply complete", held_back, re.S | re.M
        )
        assert paste(f"{stop}wait $SERVER; echo $?; rm -r $DEMO\n").strip() == "0"
