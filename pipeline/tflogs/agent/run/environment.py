"""Gathers the inputs of a command that can hold its secrets: variables, arguments and variable files.

The command waits for this, so it only reads, with the standard library. `known_values` parses the result in the worker.
The files are read now, since a script may delete them as soon as the command ends.
"""

import json
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypedDict

MAX_FILE_BYTES = 4 << 20

_VARIABLE_FILE = re.compile(r"(?:terraform|.*\.auto)\.tfvars(?:\.json)?")
_CONFIGURATION_FILE = re.compile(r".*\.(?:(?:tf|tofu)(?:\.json)?|tfquery\.(?:hcl|json))")
_TEST_FILE = re.compile(r".*\.(?:tf|tofu)test\.(?:hcl|json)")
_DECLARES_OR_CALLS = ("variable", "module")
# Stacks have hundreds of child modules, so only the files that can make a value secret are taken from those.
_TELLS_OF_SECRETS = ("sensitive", "ephemeral", "module ", 'module"')
_OPTION = re.compile(r"--?([a-z-]+)(?:=(.*))?", re.DOTALL)


class SecretInputs(TypedDict):
    environment: dict[str, str]
    assignments: list[str]  # each `NAME=VALUE` of `-var` and `-backend-config`
    variable_files: list[str]  # their text, in HCL or JSON
    tests: list[str]  # the text of the files that `test` runs
    plan_variables: dict[str, str]  # those of a saved plan, as `saved_plan` gives them
    # The text of the files that declare variables or call modules, by module: "" is the root, and "a.b" a grandchild.
    modules: dict[str, list[str]]


def secret_inputs(command: Sequence[str], environment: Mapping[str, str]) -> SecretInputs:
    """Returns what `known_values` needs, in a form that JSON can hold."""
    words = [*command[1:], *_extra_arguments(environment)]
    folder = Path(value_of("-chdir", words))
    files = _files(folder)
    test_folder = next((value for _option, value in _options(words, "test-directory")), "tests")
    test_files = _files(folder / test_folder) if "test" in words else []
    variable_files = [path for path in files + test_files if _VARIABLE_FILE.fullmatch(path.name)]
    children = _child_modules(folder / environment.get("TF_DATA_DIR", ".terraform"))
    assignments = []
    for option, value in _options(words, "var", "var-file", "backend-config"):
        if option == "var-file" or "=" not in value:
            variable_files.append(folder / value)
        else:
            assignments.append(value)
    return SecretInputs(
        environment=dict(environment),
        assignments=assignments,
        variable_files=[read_start(path) for path in variable_files],
        tests=[read_start(path) for path in files + test_files if "test" in words and _TEST_FILE.fullmatch(path.name)],
        plan_variables=_plan_variables(folder / command[-1]) if "apply" in words else {},
        modules={key: _configuration(folder / place, _TELLS_OF_SECRETS) for key, place in children.items()}
        | {"": _configuration(folder, _DECLARES_OR_CALLS)},
    )


def value_of(flag: str, words: Sequence[str]) -> str:
    """Returns what follows `FLAG=` in the first word that begins so, or nothing."""
    return next((word.partition("=")[2] for word in words if word.startswith(f"{flag}=")), "")


def _child_modules(data_folder: Path) -> dict[str, str]:
    """Returns the folder of each module that `init` has installed, by its key."""
    try:
        listed = json.loads(read_start(data_folder / "modules/modules.json"))["Modules"]
        return {str(module["Key"]): str(module["Dir"]) for module in listed if module["Key"]}
    except (ValueError, KeyError, TypeError):
        return {}


def _configuration(folder: Path, words: Sequence[str]) -> list[str]:
    """Returns the text of each of a module's files that holds one of the words."""
    texts = (read_start(path) for path in _files(folder) if _CONFIGURATION_FILE.fullmatch(path.name))
    return [text for text in texts if any(word in text for word in words)]


def _plan_variables(path: Path) -> dict[str, str]:
    if not _is_regular_file(path):
        return {}
    from tflogs.agent.run.saved_plan import plan_variables

    return plan_variables(path, MAX_FILE_BYTES)


def _extra_arguments(environment: Mapping[str, str]) -> Iterator[str]:
    for name, value in environment.items():
        if name.startswith("TF_CLI_ARGS"):
            with suppress(ValueError):  # Terraform refuses an open quote too
                yield from shlex.split(value)


def _options(words: Sequence[str], *names: str) -> Iterator[tuple[str, str]]:
    """Yields each option of those names, with its own value, which follows `=` or is the next word."""
    for word, next_word in zip(words, [*words[1:], ""], strict=False):
        if (option := _OPTION.fullmatch(word)) and option[1] in names:
            yield option[1], next_word if option[2] is None else option[2]


def _files(folder: Path) -> list[Path]:
    try:
        return list(folder.iterdir())
    except OSError:
        return []


def _is_regular_file(path: Path) -> bool:
    """Reading a pipe, a device or one of the command's own descriptors would take its content from the command."""
    with suppress(OSError):
        return path.is_file() and not str(path.absolute()).startswith(("/dev/fd/", "/dev/std"))
    return False


def read_start(path: Path) -> str:
    """Returns the start of a regular file."""
    if _is_regular_file(path):
        with suppress(OSError), path.open("rb") as file:
            return file.read(MAX_FILE_BYTES).decode("utf-8-sig", errors="replace")
    return ""
