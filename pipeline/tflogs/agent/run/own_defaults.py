"""Tells whether a script would work otherwise if it inherited the TF_LOG variables. It then gets none from `run`."""

import re
from collections.abc import Sequence
from pathlib import Path

from tflogs.agent.run.environment import read_start

_NAME = r"\bTF_LOG(?:_PATH|_CORE|_PROVIDER)?\b"
# How a script gives a variable a value only if it has none, with an example that a test runs.
DEFAULTS = {
    rf"""{_NAME}=["']?\$\$?\{{{_NAME}:?-[^}}]""": "export TF_LOG_PATH=${TF_LOG_PATH:-my.log}",
    rf"\$\{{{_NAME}:?=[^}}]": ': "${TF_LOG:=INFO}"',
    rf'-z "?\$\{{?{_NAME}[^=]{{,40}}{_NAME}=': 'if [ -z "$TF_LOG" ]; then\n  export TF_LOG=INFO',
    rf"{_NAME}\s*\?=|ifndef {_NAME}": "export TF_LOG ?= DEBUG",
    rf"""setdefault\(["']{_NAME}""": 'environ.setdefault("TF_LOG", "INFO")',
    rf"{_NAME} := env": 'export TF_LOG := env("TF_LOG", "INFO")',
}
_ANY_DEFAULT = "|".join(DEFAULTS)
# What shows one in the files that task runners read from the working folder.
_IN_TASK_FILES = {
    **dict.fromkeys(("Makefile", "makefile", "GNUmakefile", "justfile", "Justfile"), _ANY_DEFAULT),
    # Task lets an inherited value win over any in `env`.
    **dict.fromkeys(("Taskfile.yml", "Taskfile.yaml", "taskfile.yml", "taskfile.yaml"), rf"{_NAME}: |{_ANY_DEFAULT}"),
    # Turborepo's cache depends on the values of the variables that it names.
    "turbo.json": rf'"(?:{_NAME}|TF_(?:LOG_?)?\*)"',
}
_IN_DOTENV = rf"{_NAME}=\S"  # its readers let an inherited value win too
_COMMENT_OR_MESSAGE = r"(?m)^[ \t]*#.*|\b(?:echo|printf) [^;\n]*"
_WORDS_BEFORE_DATA = 8  # a script is named early, as in `timeout 10m bash -e plan.sh`


def has_own_defaults(command: Sequence[str], programs: Sequence[str]) -> bool:
    """Looks at the command, the files among its first arguments, those `programs`, and the files of task runners."""
    scripts = [*command, *(read_start(Path(word)) for word in (*programs, *command[1:_WORDS_BEFORE_DATA]))]
    searches = [(_ANY_DEFAULT, text) for text in scripts]
    searches += [(pattern, read_start(Path(name))) for name, pattern in _IN_TASK_FILES.items()]
    if any("dotenv" in text for _pattern, text in searches):
        searches.append((_IN_DOTENV, read_start(Path(".env"))))
    return any(re.search(pattern, re.sub(_COMMENT_OR_MESSAGE, "", text)) for pattern, text in searches if "TF_" in text)
