"""The private folder of one watched process, through which it talks to the worker that ships its log.

It holds the unredacted `log` and `stderr`, and the notes `start` and `end`. This module needs only the standard
library, since each call of Terraform in a script waits for it to load.
"""

import fcntl
import json
import os
import shutil
import socket
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from tflogs.collect.ci import job_identity, stack
from tflogs.collect.environment import secret_inputs
from tflogs.collect.supervisor import Ending, Supervisor

TOOLS = {"terraform": "terraform", "tofu": "opentofu"}
DEFAULT_LEVEL = "DEBUG"


class Recording:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.log, self.stderr = folder / "log", folder / "stderr"

    def note(self, name: str) -> dict[str, Any] | None:
        try:
            note: dict[str, Any] = json.loads((self.folder / name).read_bytes())
        except FileNotFoundError:
            return None
        return note

    def write_note(self, name: str, **note: object) -> None:
        draft = self.folder / f".{name}"
        draft.write_text(json.dumps(note))
        draft.replace(self.folder / name)

    def append_to(self, jobs_log: str) -> int:
        """Give the job the log that it asked for, in one piece, and return where in its file that begins."""
        with self.log.open("rb") as log, Path(jobs_log).open("ab") as target:
            fcntl.flock(target, fcntl.LOCK_EX)
            offset = os.fstat(target.fileno()).st_size
            shutil.copyfileobj(log, target)
        return offset


class Watched:
    """A command that is ready to run. The constructor raises OSError if it cannot be watched."""

    def __init__(self, job: Path, command: Sequence[str], environment: Mapping[str, str], *, by_shim: bool) -> None:
        self._command, self._recording = command, Recording(Path(tempfile.mkdtemp(prefix="process-", dir=job)))
        # Terraform writes its log to stderr if it cannot open the file.
        for path in (self._recording.log, self._recording.stderr):
            path.touch(0o600)
        own = environment.get("TF_LOG_PATH", "")
        self._jobs_log = str(Path(own).absolute()) if own and job not in Path(own).parents else None
        # The calls in a script may run side by side, so each gets a file of its own even if the job has named one.
        in_place = bool(self._jobs_log) and not by_shim and (Path(own).is_file() or not Path(own).exists())
        self._appends = bool(self._jobs_log) and not in_place
        self._environment = {
            **environment,
            "TF_LOG": environment.get("TF_LOG") or _level_for(environment),
            "TF_LOG_PATH": own if in_place else str(self._recording.log),
        }
        tool = tool_of(command[0])
        self._recording.write_note(
            "start",
            tool=tool,
            command=next((word for word in command[1:] if not word.startswith("-")), None) if tool else None,
            by_shim=by_shim,
            jobs_log=self._jobs_log,
            offset=(Path(own).stat().st_size if Path(own).exists() else 0) if in_place else None,
            labels={
                "runner": socket.gethostname(),
                **job_identity(environment),
                "stack": stack(command, Path.cwd(), environment),
            },
            secrets=secret_inputs(command, environment),
        )
        self._supervisor = Supervisor(self._recording.stderr)

    def start(self, executable: str) -> None:
        pid = self._supervisor.start(self._command, executable, self._environment)
        with suppress(OSError):
            self._recording.write_note("running", pid=pid)

    def wait(self, check: Callable[[], None] = lambda: None) -> Ending:
        ending, offset = self._supervisor.wait(check), None
        with suppress(OSError):
            offset = self._recording.append_to(self._jobs_log) if self._jobs_log and self._appends else None
        with suppress(OSError):
            self._recording.write_note("end", status=ending.status, interrupted=ending.interrupted, offset=offset)
        return ending


def _level_for(environment: Mapping[str, str]) -> str:
    """TF_LOG overrides TF_LOG_CORE, and must not take from a job the detail that it asked for there."""
    core = environment.get("TF_LOG_CORE", "").upper()
    return core if core in ("TRACE", "JSON") else DEFAULT_LEVEL


def tool_of(program: str) -> str | None:
    """Version managers and Atlantis put the version after the name."""
    return TOOLS.get(Path(program).name.rstrip("0123456789._-"))
