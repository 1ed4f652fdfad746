"""Keeps the logging variables and the shims of `tflogs run` out of the containers that a script starts.

The log's path does not exist in a container, so Terraform would print its whole log on the job's console. A shim
cannot run there, as it would have to after `-v $(command -v docker):/usr/bin/docker`.
"""

import os
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from tflogs.agent.run.flags import with_flag_values

CONTAINER_TOOLS = ("docker", "docker-compose", "podman", "podman-compose", "nerdctl")
_FILE_FLAG = "--env-file"


def names_a_container_tool(script: bytes) -> bool:
    return any(tool.encode() in script for tool in CONTAINER_TOOLS)


def own_assignments(around: Mapping[str, str], given: Mapping[str, str]) -> dict[str, str]:
    """Maps the text that assigns each `given` variable, as in `-e TF_LOG=$TF_LOG`, to that with the job's own value."""
    return {
        f"{name}={quote}{value}": f"{name}={quote}{around.get(name, '')}"
        for name, value in given.items()
        for quote in ("", "'", '"')
    }


def with_replacements(command: Sequence[str], own: Mapping[str, str]) -> list[str]:
    """Returns the command with each key of `own` replaced by its value, in its arguments and its files of variables."""
    words = with_flag_values(command, [_FILE_FLAG], lambda path: _file_with(path, own))
    return [replace_all(word, own) for word in words]


def replace_all(text: str, own: Mapping[str, str]) -> str:
    """Replaces each key of `own` with its value. Longer keys go first, since `docker` begins `docker-compose`."""
    for old in sorted(own, key=len, reverse=True):
        text = text.replace(old, own[old])
    return text


def _file_with(path: str, own: Mapping[str, str]) -> str:
    """Returns the path of a file with those replacements. A copy has no name, since such files hold secrets."""
    try:
        text = os.fsdecode(Path(path).read_bytes())
    except OSError:
        return path
    if (replaced := replace_all(text, own)) == text and Path(path).is_file():  # a pipe can be read only once
        return path
    with tempfile.TemporaryFile() as copy:
        copy.write(os.fsencode(replaced))
        copy.seek(0)
        descriptor = os.dup(copy.fileno())
    os.set_inheritable(descriptor, True)
    return f"/dev/fd/{descriptor}"
