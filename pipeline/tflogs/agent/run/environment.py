"""Notes where a job's secrets are, as a command starts. Only the standard library: the command waits for this."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from tflogs.redact.syntax import SECRET_KEY


def secret_inputs(command: Sequence[str], environment: Mapping[str, str]) -> dict[str, Any]:
    """Returns what `known_values` needs, in a form that JSON can hold."""
    secret_name = re.compile(rf"{SECRET_KEY}|_key$|_pat$|_sas$|_jwt")
    return {"environment": {name: value for name, value in environment.items() if secret_name.search(name)}}
