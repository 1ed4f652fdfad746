"""Keeps the logging variables of `tflogs run` out of the containers that a script starts.

The log's path does not exist in a container, so Terraform would print its whole log on the job's console.
"""

import os
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

CONTAINER_TOOLS = ("docker", "docker-compose", "podman", "podman-compose", "nerdctl")
_FILE_FLAG = "--env-file"


def without_given_values(command: Sequence[str], given: Mapping[str, str], around: Mapping[str, str]) -> list[str]:
    """Returns the command with the job's own logging variables where the script has copied the `given` ones.

    They can stand in an argument, as in `-e TF_LOG=$TF_LOG`, and in a file of variables.
    """
    own = {f"{name}={value}": f"{name}={around.get(name, '')}" for name, value in given.items()}
    words = [_replace(word, own) for word in command]
    for index, word in enumerate(command[1:], 1):
        if command[index - 1] == _FILE_FLAG:
            words[index] = _file_with(word, own)
        elif word.startswith(f"{_FILE_FLAG}="):
            words[index] = f"{_FILE_FLAG}={_file_with(word.partition('=')[2], own)}"
    return words


def _replace(text: str, own: Mapping[str, str]) -> str:
    for old, new in own.items():
        text = text.replace(old, new)
    return text


def _file_with(path: str, own: Mapping[str, str]) -> str:
    """Returns the path of a file with those replacements. A copy has no name, since such files hold secrets."""
    try:
        text = os.fsdecode(Path(path).read_bytes())
    except OSError:
        return path
    if (replaced := _replace(text, own)) == text and Path(path).is_file():  # a pipe can be read only once
        return path
    with tempfile.TemporaryFile() as copy:
        copy.write(os.fsencode(replaced))
        copy.seek(0)
        descriptor = os.dup(copy.fileno())
    os.set_inheritable(descriptor, True)
    return f"/dev/fd/{descriptor}"
