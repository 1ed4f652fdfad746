"""Writes a store of the present format for later releases to open: python -m harness.freeze_store

Run it once for each format, and never change an archive that has been released.
"""

import json
import re
import shutil
import socket
import subprocess
import tarfile
import tempfile
from pathlib import Path

from harness.service import COMMAND
from harness.stored import stored_bytes
from tflogs.load.local import LocalReceiver
from tflogs.redact.policy import Policy
from tflogs.store.delta import FORMAT_VERSION
from tflogs.wire.prefix_hashes import PrefixHasher
from tflogs.wire.protocol import Chunk, Header, pack

ROOT = Path(__file__).parent.parent
EXAMPLES, STORES = ROOT / "examples" / "logs", ROOT / "tests" / "stores"
PRUNED, INGESTED, WRAPPED = "crashed-random-3.1.0.log", "ok-plan-then-apply.log", "crashed-random-3.7.2.log"
ARRIVING = "ok-random-3.6.3-1.log"
RUNS = "select run_id, outcome, exit_code, repository from runs order by run_id"


def chunks_of_the_arriving_log():
    """The store has committed the first, and acknowledged the second."""
    lines, hasher = (EXAMPLES / ARRIVING).read_bytes().splitlines(keepends=True), PrefixHasher()
    for number, part in enumerate((lines[:40], lines[40:80], lines[80:])):
        hasher.update(text := b"".join(part))
        yield Chunk(Header("a" * 16, number, ARRIVING, hasher.size, hasher.marks, last=number == 2), text)


def fill(work):
    """Returns what the store answers."""
    environment = {"PATH": f"{work}:/usr/bin:/bin", "HOME": str(work), "TFLOGS_STORE": "store"}

    def tflogs(*arguments, status=0):
        done = subprocess.run([*COMMAND, *arguments], cwd=work, env=environment, capture_output=True)
        assert done.returncode == status, done.stderr
        return done.stdout

    def piped(name, *arguments):
        """By way of standard input, so that no path of this machine is stored."""
        with (EXAMPLES / name).open("rb") as log:
            subprocess.run([*COMMAND, "ingest", "-", *arguments], cwd=work, env=environment, stdin=log, check=True)

    def answer(*arguments):
        return json.loads(tflogs(*arguments, "--format", "json"))

    piped(PRUNED, "--label=repository=acme/dns")
    tflogs("prune", "--keep-raw=0")
    piped(INGESTED, "--label=repository=acme/network")
    [first] = answer("sql", "select run_id from runs where command = 'plan'")
    tflogs("prune", "--erase-run", first["run_id"], "--grace=0")
    shutil.copy(EXAMPLES / WRAPPED, work)
    (work / "terraform").write_text(f'#!/bin/sh\ncat {WRAPPED} > "$TF_LOG_PATH"\necho "Error: lost" >&2\nexit 1\n')
    (work / "terraform").chmod(0o755)
    labels = ["--label=repository=acme/compute", "--label=runner=linux-1", "--label=stack=compute"]
    here = re.escape(f"{socket.gethostname()}:{work}")
    tflogs("run", "--state=state", *labels, "--redact", here, "--", "terraform", "apply", status=1)
    receiver, (committed, waiting, _rest) = LocalReceiver(str(work / "store"), Policy()), chunks_of_the_arriving_log()
    receiver.send(pack(committed))
    receiver.flush()
    receiver.send(pack(waiting))
    tflogs("schedule", "--once")
    shutil.rmtree(work / "store" / "reports", ignore_errors=True)
    tflogs("compact", "--grace=0")
    for commit in work.glob("store/**/_delta_log/*.json"):  # a table's first commit notes where it was made
        commit.write_text(commit.read_text().replace(str(work), ""))
    assert str(work).encode() not in stored_bytes(work / "store")
    return {"runs": answer("sql", RUNS), "rates": answer("rates")}


def anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", mtime=int(member.mtime), deep=False)


if __name__ == "__main__":
    STORES.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        answers = fill(Path(scratch))
        with tarfile.open(STORES / f"format-{FORMAT_VERSION}.tar.xz", "x:xz") as archive:
            archive.add(Path(scratch, "store"), "store", filter=anonymous)
    (STORES / f"format-{FORMAT_VERSION}.json").write_text(json.dumps(answers, indent=1) + "\n")
