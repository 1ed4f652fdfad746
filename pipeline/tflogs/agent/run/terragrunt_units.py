"""Finds the Terragrunt unit behind the hash in a stack's name.

It searches the job's checkout, so it is for the worker: no call of Terraform should wait for that.
"""

import hashlib
import os
from base64 import urlsafe_b64encode
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path

from tflogs.agent.run.stacks import TERRAGRUNT_COPY, checkout_of

_WITHOUT_UNITS = {".git", ".terraform", ".terragrunt-cache", "node_modules"}


def named_by_unit(name: str, environment: Mapping[str, str]) -> str:
    """Returns a stack's name, with the unit's folder in place of Terragrunt's copy."""
    if not (copy := TERRAGRUNT_COPY.fullmatch(name)):
        return name
    with suppress(OSError):  # the job may have deleted its folder
        if (root := checkout_of(Path.cwd(), environment)) and (unit := _folder_with_hash(root, copy["unit"])):
            return unit + (copy["workspace"] or "")
    return name


@cache
def _folder_with_hash(root: Path, wanted: str) -> str | None:
    """Returns the folder, relative to the root, to whose absolute path Terragrunt gives that hash."""
    for folder, children, _files in os.walk(root):
        digest = hashlib.sha1(os.fsencode(folder), usedforsecurity=False).digest()
        if urlsafe_b64encode(digest).decode().rstrip("=") == wanted:
            return os.path.relpath(folder, root)
        children[:] = set(children) - _WITHOUT_UNITS
    return None
