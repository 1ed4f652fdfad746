"""Tells whether a script would work otherwise if it inherited the TF_LOG variables. It then gets none from `run`."""

import re
from collections.abc import Sequence
from pathlib import Path

from tflogs.agent.run.environment import read_start

# How a script gives a variable a value only if it has none, with an example that a test runs.
DEFAULTS = {
    r"\$\{TF_LOG\w*:?[-=][^}]": "export TF_LOG_PATH=${TF_LOG_PATH:-my.log}",
    r'-z "?\$\{?TF_LOG': 'if [ -z "$TF_LOG" ]; then',
    r"TF_LOG\w*\s*\?=|ifndef TF_LOG": "export TF_LOG ?= DEBUG",
    r"""(?:setdefault|get|getenv|env|env_var_or_default)\(["']TF_LOG\w*["'],""": 'environ.setdefault("TF_LOG", "INFO")',
}
_ASSIGNMENT = r"(?m)^[^#\n]*TF_LOG\w*\s*[:=]"
# What shows it in the files that task runners read from the working folder.
_IN_TASK_FILES = {
    **dict.fromkeys(("Makefile", "makefile", "GNUmakefile", "justfile", "Justfile"), "|".join(DEFAULTS)),
    # Task and the readers of `.env` let an inherited value win over any assignment.
    **dict.fromkeys(("Taskfile.yml", "Taskfile.yaml", "taskfile.yml", "taskfile.yaml", ".env"), _ASSIGNMENT),
    # Turborepo's cache depends on the values of the variables that it names.
    "turbo.json": r'"TF_(?:LOG|\*)',
}


def has_own_defaults(command: Sequence[str], programs: Sequence[str]) -> bool:
    """Looks at the command's words, the files that they name, those `programs`, and the files of task runners."""
    scripts = [*command, *(read_start(Path(word)) for word in (*programs, *command[1:]))]
    searches = [
        *(("|".join(DEFAULTS), text) for text in scripts),
        *((pattern, read_start(Path(name))) for name, pattern in _IN_TASK_FILES.items()),
    ]
    return any("TF_" in text and re.search(pattern, text) for pattern, text in searches)
