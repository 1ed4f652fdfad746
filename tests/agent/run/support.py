"""A CI job under `tflogs run`, in which a script named `terraform` plays Terraform."""

import os
import subprocess
import sys
import textwrap

from tests.support import COMMAND, EXAMPLES, pick, query
from tflogs.agent.spool import Spool

HEALTHY, CRASHED = EXAMPLES / "ok-random-3.6.3-1.log", EXAMPLES / "crashed-random-3.1.0.log"
# `run` waits ten seconds for its delivery, and a busy machine can take longer to write to its disk.
# Tests that are not about that limit use this command, which waits much longer.
_PATIENT = """
from tflogs.agent.run import job
job._SECONDS_FOR_THE_WORKER += 120
job._SECONDS_FOR_SENDING += 120
import tflogs.__main__
"""
PATIENT_COMMAND = [sys.executable, "-P", "-c", _PATIENT]


class Job:
    def __init__(self, folder, scratch, refusing):
        self.folder, self.store, self.state, self.scratch = folder, folder / "store", folder / "state", scratch
        (folder / "bin").mkdir()
        self.environment = {
            "PATH": f"{folder}/bin:{os.environ['PATH']}",
            "TMPDIR": str(self.scratch),
            "HOME": str(folder),
        }
        self.to_store = ["--store", self.store]
        self.to_spool = ["--server", refusing]

    def terraform(self, script, interpreter="/bin/sh"):
        self.program("terraform", script, interpreter)

    def program(self, name, script, interpreter="/bin/sh"):
        (self.folder / "bin" / name).write_text(f"#!{interpreter}\n{textwrap.dedent(script)}\n")
        (self.folder / "bin" / name).chmod(0o755)

    def start(self, where, *command, streams=None, **environment):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE) | (streams or {})
        program = PATIENT_COMMAND if where[:2] in (self.to_store, self.to_spool) else COMMAND
        arguments = [*program, "run", *where, "--state", self.state, "--", *command]
        return subprocess.Popen(
            arguments, cwd=self.folder, env=self.environment | environment, process_group=0, **pipes
        )

    def run(self, where, *command, stdin=b"", **environment):
        with self.start(where, *command, **environment) as process:
            return (*process.communicate(stdin), process.returncode)

    def runs(self, *columns):
        return pick(query(self.store, "select * from runs order by started_at"), *columns)

    def count(self, rows):
        return query(self.store, f"select count(*) n from {rows}")[0]["n"]

    def spooled(self):
        spool = Spool(self.state)
        bodies = [spool.body(*key) for key in spool.waiting()]
        spool.close()
        return bodies
