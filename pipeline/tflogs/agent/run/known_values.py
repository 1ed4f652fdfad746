"""The values of a job's secret variables, which are masked wherever they appear."""

import json
import re
from collections.abc import Mapping
from typing import Any

from tflogs.redact.syntax import SECRET_KEY

_SECRET_NAME = re.compile(rf"{SECRET_KEY}|_key$|_pat$|_sas$|_jwt")
_ABOUT_A_SECRET = re.compile(r"(?i)_(?:file|path|dir|url|uri|name|arn|type|sock|helper|enabled|expiration|version)$")
# A shorter value would be found by chance.
_SHORTEST = 6
# To mask one of Terraform's own words would make its log unreadable, and such a password is no secret.
_OWN_WORDS = (
    "registry.terraform.io/hashicorp terraform-provider- registry.opentofu.org providers plugins process started "
    "starting exited version command goroutine running runtime github.com vertex destroy validate refresh default"
)


def known_values(inputs: Mapping[str, Any]) -> tuple[str, ...]:
    """Each line of each value, also as it looks inside quotes."""
    values = set()
    for name, value in inputs["environment"].items():
        if _SECRET_NAME.search(name) and (not _ABOUT_A_SECRET.search(name) or "WEBHOOK" in name.upper()):
            for line in map(str.strip, value.encode(errors="replace").decode().splitlines()):
                if len(line) >= _SHORTEST and line.lower() not in _OWN_WORDS and not line.startswith("-----"):
                    escaped = json.dumps(line, ensure_ascii=False)[1:-1]
                    # Go's JSON escapes these three as well.
                    in_json = re.sub("[<>&]", lambda character: f"\\u{ord(character[0]):04x}", escaped)
                    values |= {line, escaped, in_json, json.dumps(escaped, ensure_ascii=False)[1:-1]}
    return tuple(sorted(values, key=len, reverse=True))
