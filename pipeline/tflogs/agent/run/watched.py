"""Runs one command, and hands its log, its stderr and its exit status to the worker that ships them.

This module needs only the standard library, since each call of Terraform in a script waits for it to load.
"""

import os
import tempfile
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from tflogs.agent.run import log_settings
from tflogs.agent.run.channel import Note, NoteSender, private_folder
from tflogs.agent.run.ci import job_identity
from tflogs.agent.run.disk_space import endangers_own_log
from tflogs.agent.run.environment import secret_inputs
from tflogs.agent.run.jobs_log import AppendList, append_to
from tflogs.agent.run.log_drop import LogDrop, LogFile, is_closed, release, sole_opener
from tflogs.agent.run.own_defaults import has_own_defaults
from tflogs.agent.run.relay import Relay, streams_are_merged
from tflogs.agent.run.stacks import stack
from tflogs.agent.run.supervisor import CommandEnding, Supervisor

TOOLS = {"terraform": "terraform", "tofu": "opentofu"}


class WatchedCommand:
    """A command that is ready to run. The constructor raises OSError if it cannot be watched."""

    def __init__(
        self,
        job: Path,
        command: Sequence[str],
        executable: str,
        environment: Mapping[str, str],
        *,
        by_shim: bool,
        logs_to_stderr: bool = False,
    ) -> None:
        self._job, self.command, self._worker = job, list(command), NoteSender(job)
        self.executable, self.interpreter = executable, interpreter_line(executable)
        self._is_script = not tool_of(command[0])
        self._supervisor = Supervisor(poses_as_the_command=by_shim)
        own = environment.get("TF_LOG_PATH", "")
        # A script with its own defaults for the log variables is left alone, and recorded by its shims only.
        may_have_defaults = self._is_script and not log_settings.logging_variables(environment)
        scripts = [executable] if self.interpreter else []
        needs_shims = may_have_defaults and has_own_defaults(command, scripts)
        is_left_alone = logs_to_stderr or needs_shims
        levels = log_settings.LogLevels({}) if is_left_alone else log_settings.levels_for(environment)
        # A file for which the job has set no level must get no log, since the job may publish it.
        if own and not log_settings.writes_own_log(environment):
            may_set_one = self._is_script or (
                self.interpreter and log_settings.sets_a_level(Path(executable).read_bytes())
            )
            if may_set_one and _can_be_a_log(Path(own)):
                levels = log_settings.LogLevels({})  # the script may yet set one, and then read the file
            else:
                _create_if_missing(Path(own))
                own = ""
        jobs_log = str(Path(own).absolute()) if own else None
        # The calls in a script may run side by side, so each gets a file of its own even if the job has named one.
        self._appends = AppendList(job, own) if own and not by_shim and _can_be_a_log(Path(own)) else None
        # So does Terraform where another `run` reads that file. A script keeps its path, since it may use the file.
        in_place = self._appends is not None and (self._appends.claim() or self._is_script)
        if self._appends and not in_place and endangers_own_log(job, environment):
            raise OSError("the temporary folder is too small for its log; set TMPDIR to another")
        self._appends_to = None if in_place else jobs_log
        self._drop = None if in_place or is_left_alone else LogDrop.create(job)
        self._files: list[LogFile] = []
        self._files_taken = 0
        self._stderr: int | None = None
        levels = log_settings.for_a_script(levels) if self._is_script else levels
        self.environment = {**environment, **levels.variables}
        if self._drop:
            self.environment["TF_LOG_PATH"] = str(self._drop.path)
        self._start_note = {
            **describe(command, self.environment),
            "is_script": self._is_script,
            "by_shim": by_shim,
            "needs_shims": needs_shims,
            "drop": self._drop and str(self._drop.path),
            "logs_to_stderr": logs_to_stderr,
            "trace_filtered": levels.trace_filtered,
            "job": str(job),
            "jobs_log": jobs_log,
            "offset": (Path(own).stat().st_size if Path(own).exists() else 0) if in_place else None,
        }

    def start(self) -> None:
        relay = self._make_relay()
        pid = self._supervisor.start(self.command, self.executable, self.environment, relay)
        self._worker.send("start", {**self._start_note, "pid": pid}, self._stderr)

    def wait(self) -> CommandEnding:
        ending, offsets = self._supervisor.wait(self._poll), {}
        with suppress(OSError):
            self._take_log_file()
            offsets = append_to(self._job, self._appends_to, self._files) if self._appends_to else {}
        if self._drop:
            self._drop.close()
        self._worker.send("end", {"status": ending.status, "interrupted": ending.interrupted, "offsets": offsets})
        return ending

    def release(self) -> None:
        """Lets another `run` read the job's own log in place. Call it when the worker is done."""
        if self._appends:
            self._appends.release()

    def _make_relay(self) -> Relay | None:
        """Makes the relay for stderr. A script whose streams go to one place gets none: it could reorder them."""
        is_merged = streams_are_merged()
        if is_merged and self._is_script:
            return None
        with tempfile.TemporaryFile(dir=private_folder(self._job)) as file:
            self._stderr = os.dup(file.fileno())
        # Node, which runs setup-terraform's wrapper, may lose output on a full pipe.
        is_node = b"node" in self.interpreter
        # Terraform wraps its text to the width of a terminal, which stdout must therefore stay.
        return Relay(self._stderr, keep_order=is_merged and not os.isatty(1) and not is_node)

    def _poll(self) -> None:
        """Does the periodic work while the command runs."""
        self._take_log_file()
        if not self._worker.is_connected():  # nothing reads these files, and they must not fill the disk
            unread = [] if self._appends_to else [file.descriptor for file in self._files]
            for descriptor in filter(None, (self._stderr, *unread)):
                os.ftruncate(descriptor, 0)

    def _take_log_file(self) -> None:
        """If a process has opened the log drop, hands its file to the worker."""
        if not self._drop or (descriptor := self._drop.take()) is None:
            return
        closed = [file for file in self._files if is_closed(file.descriptor)]
        file = LogFile(self._files_taken, descriptor, overlaps=len(closed) < len(self._files))
        self._files_taken += 1
        if not self._appends_to:
            for done in closed:
                self._files.remove(done)
                os.close(done.descriptor)
        self._files.append(file)
        if self._is_script or self.interpreter or file.overlaps:
            # This takes some milliseconds, in which the drop must be ready for the next process.
            threading.Thread(target=self._send_log_file, args=(file, True), daemon=True).start()
        else:
            self._send_log_file(file, False)

    def _send_log_file(self, file: LogFile, with_opener: bool) -> None:
        try:
            opener = _describe_opener(file.descriptor) if with_opener else None
            note = {"number": file.number, "overlaps": file.overlaps, "opener": opener}
            self._worker.send("log", note, file.descriptor)
        finally:
            release(file.descriptor)


def describe(command: Sequence[str], environment: Mapping[str, str]) -> Note:
    """Returns what the worker needs to know of a command: its tool, its labels and where its secrets are."""
    tool = tool_of(command[0])
    return {
        "tool": tool,
        "command": next((word for word in command[1:] if not word.startswith("-")), None) if tool else None,
        "level": environment.get("TF_LOG", ""),
        "labels": job_identity(environment),
        "stack": stack(command, Path.cwd(), environment),
        "secrets": secret_inputs(command, environment),
    }


def _can_be_a_log(path: Path) -> bool:
    """Whether the path is, or can become, a file that Terraform may open. If not, it would log to the console."""
    if os.access(path, os.F_OK):
        return path.is_file() and os.access(path, os.R_OK | os.W_OK)
    return os.access(path.parent, os.W_OK)


def _create_if_missing(path: Path) -> None:
    """Makes an empty log file, as Terraform does even if it logs nothing."""
    with suppress(OSError):
        path.open("x").close()


def _describe_opener(descriptor: int) -> Note | None:
    """Describes a Terraform that no shim has started, while it waits for its log file."""
    if not (pid := sole_opener(descriptor)):
        return None
    process = Path("/proc", str(pid))
    try:
        words, pairs = (os.fsdecode((process / name).read_bytes()).split("\0")[:-1] for name in ("cmdline", "environ"))
        chdir = next((word for word in words if word.startswith("-chdir=")), "")
        folder = (process / "cwd").readlink() / chdir.partition("=")[2]
        command = [*words[:1], f"-chdir={folder}", *(word for word in words[1:] if word != chdir)]
        return {**describe(command, dict(pair.partition("=")[::2] for pair in pairs)), "pid": pid}
    except OSError:  # it belongs to another user
        return None


def interpreter_line(executable: str) -> bytes:
    """Returns a script's `#!` line, or nothing for any other program."""
    with suppress(OSError), Path(executable).open("rb") as file:
        first_line = file.readline(256)
        return first_line if first_line.startswith(b"#!") else b""
    return b""


def tool_of(program: str) -> str | None:
    """Returns `terraform` or `opentofu` for such a program, also with a version after its name, as in Atlantis."""
    return TOOLS.get(Path(program).name.rstrip("0123456789._-"))
