"""Stands in for `terraform` and `tofu` in a script, so that each call gets its own log, stderr and status."""

import os
import shlex
import shutil
import sys
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, NoReturn

from tflogs.agent.run.channel import private_folder
from tflogs.agent.run.containers import (
    CONTAINER_TOOLS,
    names_a_container_tool,
    own_assignments,
    replace_all,
    with_replacements,
)
from tflogs.agent.run.disk_space import endangers_own_log, mark_unrecorded_call
from tflogs.agent.run.flags import with_flag_values
from tflogs.agent.run.log_settings import call_in_script, logging_variables, without_given
from tflogs.agent.run.supervisor import exit_like, fill_closed_streams, restore_locale, run_plainly
from tflogs.agent.run.watched import TOOLS, WatchedCommand, tool_of

# How a self-contained build, which has no Python to call, is told to run a shim's script.
FROZEN_FLAG = "--as-shim"
_MAX_SHEBANG_BYTES = 127
_TERRAGRUNT = "terragrunt"
# How Terragrunt is told where Terraform is.
_TERRAGRUNT_VARIABLES = ("TG_TF_PATH", "TERRAGRUNT_TFPATH")
_TERRAGRUNT_FLAGS = ("--tf-path", "--terragrunt-tfpath")


class Shims(NamedTuple):
    """The shims of one script. Only the job's own user can see them: any other finds the real programs."""

    job: str
    name: str  # of their folder
    around: dict[str, str]  # the logging variables that the script would have had
    given: dict[str, str]  # and those that it was given

    @property
    def folder(self) -> Path:
        return private_folder(Path(self.job)) / self.name

    @property
    def terragrunt_folder(self) -> Path:
        """The folder of Terragrunt's shim. It leaves the PATH when Terragrunt starts, while the other shims stay."""
        return private_folder(Path(self.job)) / f"{self.name}-terragrunt"

    def install(self, folder: Path, names: Sequence[str], environment: dict[str, str]) -> None:
        """Writes shims for those programs, and puts their folder at the front of the environment's PATH.

        A program that is not installed gets no shim, so a script that looks for it is not misled.
        """
        path = environment.get("PATH", os.defpath)
        folder.mkdir()
        for program in filter(None, (shutil.which(name, path=path) for name in names)):
            self._write(folder, str(Path(program).absolute()))
        environment["PATH"] = f"{folder}{os.pathsep}{path}"

    def for_terragrunt(self, command: Sequence[str], environment: dict[str, str]) -> list[str]:
        """Replaces each absolute path of Terraform that Terragrunt is given with that of a shim for it."""
        for name in environment.keys() & _TERRAGRUNT_VARIABLES:
            environment[name] = self._shim_for(environment[name])
        return with_flag_values(command, _TERRAGRUNT_FLAGS, self._shim_for)

    def program_behind(self, shim: Path, installed: str) -> str:
        """Returns the program that the script would have found in a shim's place.

        That is the next one on the PATH, since an earlier one may be a link to the shim. For a shim that is not on the
        PATH, it is the one that was `installed` when the job began.
        """
        path = os.get_exec_path()
        later = path[path.index(str(shim.parent)) :] if str(shim.parent) in path else []
        return shutil.which(shim.name, path=_path_without(later, self.folder, self.terragrunt_folder)) or installed

    def real_paths(self) -> dict[str, str]:
        """Maps the path of each shim on the PATH to that of its program."""
        shims = [*(self.folder / name for name in (*TOOLS, *CONTAINER_TOOLS)), self.terragrunt_folder / _TERRAGRUNT]
        return {str(shim): self.program_behind(shim, str(shim)) for shim in shims}

    def _shim_for(self, program: str) -> str:
        path = Path(program)
        if not (path.is_absolute() and tool_of(program) and shutil.which(program)) or self.folder in path.parents:
            return program
        return str(self._write(Path(tempfile.mkdtemp(dir=self.folder)), program))

    def _write(self, folder: Path, program: str) -> Path:
        """Writes a program's shim, and returns its path.

        In a folder that is mounted `noexec` it returns the program itself: Terraform's log comes without a shim too.
        Only a container tool must have one.
        """
        script = folder / Path(program).name
        load = f"import sys; sys.path.append({str(Path(__file__).parents[3])!a}); from tflogs.agent.run import shim"
        call = f"shim.main(shim.Shims{tuple(self)!a}, {str(script)!a}, {program!a}, sys.argv[1:])"
        script.write_text(f"{_header()}\n{load}\n{call}\n", "utf-8")
        script.chmod(0o700)
        if os.access(script, os.X_OK):
            return script
        if script.name in CONTAINER_TOOLS:
            remedy = "set TMPDIR to a folder that allows it and that all users can reach"
            raise PermissionError(f"no program can run in {Path(self.job).parent}; {remedy}")
        script.unlink()
        return Path(program)


def _header() -> str:
    """Returns a shim's first lines.

    They use no shell if the interpreter's path fits a `#!` line: dash drops variables with names like TF_VAR_my-name.
    """
    flag = FROZEN_FLAG if getattr(sys, "frozen", False) else "-IS"  # without `site`, it starts in a third of the time
    direct = f"#!{sys.executable} {flag}"
    if len(direct.split()) == 2 and len(direct.encode()) <= _MAX_SHEBANG_BYTES:
        return direct
    return f"#!/bin/sh\n'''exec' {shlex.quote(sys.executable)} {flag} \"$0\" \"$@\"\n'''"


def add_shims(job: Path, watched: WatchedCommand, around: Mapping[str, str]) -> None:
    """Gives a command the shims that it needs. `around` is the environment that it would have without tflogs.

    A script gets all. A wrapper named like Terraform is recorded already, and gets those of the container tools if
    it names one.
    """
    environment, program = watched.environment, watched.command[0]
    shims = Shims(str(job), f"bin-{os.urandom(4).hex()}", logging_variables(around), logging_variables(environment))
    if not tool_of(program):
        shims.install(shims.terragrunt_folder, [_TERRAGRUNT], environment)
        shims.install(shims.folder, [*TOOLS, *CONTAINER_TOOLS], environment)
    elif watched.interpreter and names_a_container_tool(Path(watched.executable).read_bytes()):
        shims.install(shims.folder, CONTAINER_TOOLS, environment)
    if Path(program).name == _TERRAGRUNT:
        watched.command = shims.for_terragrunt(watched.command, environment)


def main(shims: Shims, shim: str, installed: str, arguments: list[str]) -> NoReturn:
    """Runs one call that came through a shim, and exits as it did."""
    restore_locale()
    command, executable = [Path(shim).name, *arguments], shims.program_behind(Path(shim), installed)
    if command[0] == _TERRAGRUNT:
        environment = _without(shims.terragrunt_folder)
        with suppress(OSError):
            command = shims.for_terragrunt(command, environment)
        run_plainly(command, environment, executable)
    environment = _without(shims.folder, shims.terragrunt_folder)
    if command[0] in CONTAINER_TOOLS:
        real_paths, plain = shims.real_paths(), without_given(environment, shims.around, shims.given)
        with suppress(OSError):
            command = with_replacements(command, own_assignments(shims.around, shims.given) | real_paths)
        run_plainly(command, {name: replace_all(value, real_paths) for name, value in plain.items()}, executable)
    call = call_in_script(environment, shims.around, shims.given)
    if Path(shims.job) in Path(call.environment.get("TF_LOG_PATH", "")).parents:  # another shim records this call
        run_plainly(command, environment, executable)
    if endangers_own_log(Path(shims.job), call.environment):
        if call.environment["TF_LOG_PATH"] != shims.given.get("TF_LOG_PATH"):  # that file is read anyway
            mark_unrecorded_call(Path(shims.job))
        run_plainly(command, call.environment, executable)
    try:
        fill_closed_streams()
        watched = WatchedCommand(
            Path(shims.job), command, executable, call.environment, by_shim=True, logs_to_stderr=call.logs_to_stderr
        )
        add_shims(Path(shims.job), watched, call.environment)
        watched.start()
    except OSError:
        run_plainly(command, call.environment if call.logs_to_stderr else environment, executable)
    exit_like(watched.wait().status)


def _without(*folders: Path) -> dict[str, str]:
    """Returns the environment with those folders off its PATH, since a wrapper may look its own name up again."""
    return {**os.environ, "PATH": _path_without(os.get_exec_path(), *folders)}


def _path_without(path: Sequence[str], *folders: Path) -> str:
    return os.pathsep.join(one for one in path if Path(one) not in folders)
