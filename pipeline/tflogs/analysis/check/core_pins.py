"""Finds the version of Terraform or OpenTofu that a root module runs with."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from functools import cache
from itertools import product
from pathlib import Path
from typing import NamedTuple

from tflogs.agent.repository import repository_root
from tflogs.analysis.check.pins import Pin, without_comments

_PROGRAMS = {"terraform": "terraform", "opentofu": "tofu"}
_MAX_FILE_BYTES = 1 << 20
_MAX_PROGRAM_SECONDS = 5
_VERSION = r"v?(?P<version>\d+\.\d+\.\d+(?:-[\w.]+)?)"


class VersionFile(NamedTuple):
    """A version manager's file. `{tool}` stands for `terraform` or `opentofu`."""

    name: str
    entry: str  # what stands before the version
    example: str


VERSION_FILES = (
    VersionFile(".{tool}-version", r"^[ \t]*(?=[^#\s])", "1.10.0\n"),
    VersionFile(".tool-versions", r"^{tool}[ \t]+", "nodejs 24.1.0\n{tool} 1.10.0 # why\n"),
    *(
        VersionFile(name, r"""^{tool}[ \t]*=[ \t]*["']?""", '[tools]\n{tool} = "1.10.0"\n')
        for name in ("mise.toml", ".mise.toml")
    ),
)
_REQUIRED_VERSION = re.compile(rf'\brequired_version(?:\s*=|"\s*:)\s*"\s*=?\s*{_VERSION}\s*"')
_PROGRAM_VERSION = re.compile(rf"^(?P<tool>Terraform|OpenTofu) {_VERSION}", re.MULTILINE)


def core_pin(lock_file: Path, tool: str) -> Pin | None:
    """Takes an exact version from `required_version`, else a version manager's file, else the program on PATH."""
    folder = lock_file.parent
    suffixes = (".tofu", ".tofu.json", ".tf", ".tf.json") if tool == "opentofu" else (".tf", ".tf.json")
    for path in (path for suffix in suffixes for path in sorted(folder.glob(f"*{suffix}"))):
        if pin := _pin_in(path, without_comments(_text(path)), _REQUIRED_VERSION, tool):
            return pin
    for place, file in product(_up_to_repository(folder), VERSION_FILES):
        path, entry = place / file.name.format(tool=tool), file.entry.format(tool=tool)
        if re.search(entry, text := _text(path), re.MULTILINE):
            if pin := _pin_in(path, text, re.compile(rf"""{entry}{_VERSION}(?![^\s"'])""", re.MULTILINE), tool):
                return pin
            break  # the nearest entry holds even if it is no exact version, such as `latest`
    version = _program_version(tool, os.environ.get("PATH"))
    return Pin(lock_file, 1, "core", None, tool, version) if version else None


def _text(path: Path) -> str:
    """A file's text. One that cannot be read counts as empty, since the user did not name it."""
    try:
        is_usable = path.is_file() and path.stat().st_size <= _MAX_FILE_BYTES
        return path.read_text("utf-8-sig", "replace") if is_usable else ""
    except OSError:
        return ""


def _pin_in(path: Path, text: str, pattern: re.Pattern[str], tool: str) -> Pin | None:
    if not (found := pattern.search(text)):
        return None
    return Pin(path, text.count("\n", 0, found.start("version")) + 1, "core", None, tool, found["version"])


def _up_to_repository(folder: Path) -> Iterator[Path]:
    """The folder and those above it, as far as the root of its Git repository. A relative path stays relative."""
    start = folder.resolve()
    root = repository_root(start)
    for place in (start, *start.parents):
        yield place if folder.is_absolute() else Path(os.path.relpath(place))
        if place == root:
            return


@cache
def _program_version(tool: str, search_path: str | None) -> str | None:
    if not (program := shutil.which(_PROGRAMS[tool], path=search_path)):
        return None
    # It must neither ask for the latest release, nor write into the job's log, nor make tfenv install anything.
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("TF_LOG", "TF_CLI_ARGS"))}
    environment |= {"CHECKPOINT_DISABLE": "1", "TFENV_AUTO_INSTALL": "false", "TOFUENV_AUTO_INSTALL": "false"}
    try:
        done = subprocess.run(
            [program, "version"],
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_MAX_PROGRAM_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired):
        return None
    found = _PROGRAM_VERSION.search(done.stdout.decode(errors="replace"))
    return found["version"] if found and found["tool"].lower() == tool else None
