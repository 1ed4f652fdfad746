"""Stands in for `terraform` and `tofu` on a script's PATH, so that each call gets its own log, stderr and status."""

import os
import shlex
import shutil
import sys
from pathlib import Path
from typing import NoReturn

from tflogs.collect.recording import TOOLS, Watched
from tflogs.collect.supervisor import exit_like, run_plainly

# Without `site`, Python starts in a third of the time.
_LOAD = "import sys; sys.path.append(sys.argv.pop(1)); from tflogs.collect.shim import main; main(sys.argv[1:])"
# How a self-contained build, which has no Python to call, is told to be a shim.
FROZEN_FLAG = "--as-shim"


def install_shims(job: Path, path: str) -> str:
    """Return the new PATH. A tool that is not installed gets no shim, so a script that looks for it is not misled."""
    folder = job / "bin"
    folder.mkdir()
    packages = str(Path(__file__).parents[2])
    start = [FROZEN_FLAG] if getattr(sys, "frozen", False) else ["-I", "-S", "-c", _LOAD, packages]
    for tool in (tool for tool in TOOLS if shutil.which(tool, path=path)):
        (folder / tool).write_text(f'#!/bin/sh\nexec {shlex.join([sys.executable, *start, str(job), tool])} "$@"\n')
        (folder / tool).chmod(0o700)
    return f"{folder}{os.pathsep}{path}"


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
