"""Stands in for `terraform` and `tofu` on a script's PATH, so that each call gets its own log, stderr and status."""

import os
import shlex
import shutil
import sys
from pathlib import Path
from typing import NoReturn

from tflogs.collect.recording import TOOLS, Watched
from tflogs.collect.supervisor import exit_like, run_plainly

# How a self-contained build, which has no Python to call, is told to run a shim's script.
FROZEN_FLAG = "--as-shim"
_LONGEST_SHEBANG = 127


def install_shims(job: Path, path: str) -> str:
    """Return the new PATH. A tool that is not installed gets no shim, so a script that looks for it is not misled."""
    folder = job / "bin"
    folder.mkdir()
    load = f"import sys; sys.path.append({str(Path(__file__).parents[2])!a}); from tflogs.collect.shim import main"
    for tool in (tool for tool in TOOLS if shutil.which(tool, path=path)):
        (folder / tool).write_text(f"{_header()}\n{load}\nmain([{str(job)!a}, {tool!a}, *sys.argv[1:]])\n", "utf-8")
        (folder / tool).chmod(0o700)
    return f"{folder}{os.pathsep}{path}"


def _header() -> str:
    """No shell if the interpreter's path fits a `#!` line: dash drops variables with names like TF_VAR_my-name."""
    flag = FROZEN_FLAG if getattr(sys, "frozen", False) else "-IS"  # without `site`, it starts in a third of the time
    direct = f"#!{sys.executable} {flag}"
    if len(direct.split()) == 2 and len(direct.encode()) <= _LONGEST_SHEBANG:
        return direct
    return f"#!/bin/sh\n'''exec' {shlex.quote(sys.executable)} {flag} \"$0\" \"$@\"\n'''"


def main(arguments: list[str]) -> NoReturn:
    job, command = Path(arguments[0]), arguments[1:]
    # The real tool may be a wrapper that looks itself up again, and must not find the shim.
    path = os.pathsep.join(one for one in os.get_exec_path() if one != str(job / "bin"))
    environment = {**os.environ, "PATH": path}
    try:
        watched = Watched(job, command, environment, by_shim=True)
        watched.start(shutil.which(command[0], path=path) or command[0])
    except OSError:
        run_plainly(command, environment)
    exit_like(watched.wait().status)
