"""The commands that docs/systems.md promises for Windows need nothing of POSIX, and the others say that they do."""

import json
import re
import socket
import subprocess
import sys

from tests.support import EXAMPLES, ROOT
from tflogs.cli.install import POSIX_COMMANDS
from tflogs.cli.main import main


def documented(on_windows):
    rows = re.findall(rf"^\| (`.*?) \|.*\| {on_windows} \|$", (ROOT / "docs/systems.md").read_text(), re.MULTILINE)
    return set(re.findall(r"`(\w+)`", " ".join(rows)))


def test_the_table_has_every_command():
    assert (documented("yes"), documented("no")) == (main.commands.keys() - POSIX_COMMANDS, set(POSIX_COMMANDS))


def test_commands_without_posix(tmp_path, nowhere):
    log = str(EXAMPLES / "crashed-random-3.7.2.log")
    (tmp_path / ".terraform.lock.hcl").write_text('provider "example.com/acme/dns" {\n  version = "1.0.0"\n}\n')
    with socket.create_server(("127.0.0.1", 0)) as taken:
        succeeding = [
            *(["ingest", log], ["explain", log], ["search", "panic"], ["sql", "from runs"]),
            *(["report", "--week", "latest", "--out", "report"], ["prune", "--keep-raw", "1y"]),
            *([name] for name in ("rates", "crashes", "advisories", "regressions", "check", "doctor")),
            *([name] for name in ("compact", "reprocess", "verify")),
        ]
        # These load all that they need, and then cannot connect or listen.
        failing = [
            ["index", "--opensearch", nowhere, "--wait", "0"],
            ["dashboards", "push", "--url", nowhere],
            ["doctor", "--server", nowhere],
            ["ui", "--listen", f"127.0.0.1:{taken.getsockname()[1]}"],
        ]
        job = ["run", "--", sys.executable, "-c", "raise SystemExit(3)"]
        commands = [*succeeding, *failing, ["collect"], ["serve"], ["schedule"], job]
        script = [sys.executable, ROOT / "tests/without_posix.py", *map(json.dumps, commands)]
        done = subprocess.run(script, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    results = json.loads(done.stdout)
    assert {command[0] for command in commands} == main.commands.keys()
    assert [status for status, _said in results] == [0] * len(succeeding) + [1] * (len(failing) + 3) + [3], results
    assert all("does not run on Windows" in said for _status, said in results[-len(POSIX_COMMANDS) :])
