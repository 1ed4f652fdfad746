"""Installs programs from conda-forge, once per machine."""

import fcntl
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

# Not under the home folder: OpenSearch refuses to run as root, and its user must be able to read it.
TOOLS = Path(os.environ.get("TFLOGS_TEST_TOOLS") or Path(tempfile.gettempdir(), f"tflogs-tools-{os.getuid()}"))


class UnavailableError(Exception):
    """The program cannot be installed on this machine."""


def need_program(name: str) -> None:
    """Raises UnavailableError under `make check`, which leaves out the tests that need an outside program."""
    if os.environ.get("NO_PROGRAMS"):
        raise UnavailableError(f"{name} is an outside program")


def install(*packages: str, dependencies: bool = False) -> Path:
    """Return the folder that holds the packages, each given as `name==version`."""
    need_program(packages[0])
    prefix = TOOLS / packages[0].replace("==", "-")
    TOOLS.mkdir(exist_ok=True, parents=True)
    with (TOOLS / f".{prefix.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (prefix / ".installed").exists():
            if not shutil.which("micromamba"):
                raise UnavailableError(f"micromamba is needed to install {packages[0]}")
            shutil.rmtree(prefix, ignore_errors=True)
            command = ["micromamba", "create", "-y", "-q", "-p", prefix, "--override-channels", "-c", "conda-forge"]
            subprocess.run([*command, *([] if dependencies else ["--no-deps"]), *packages], check=True)
            (prefix / ".installed").touch()
    return prefix
