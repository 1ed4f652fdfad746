"""Finds the Terragrunt unit behind the hash in a stack's name.

It searches the job's checkout, so it is for the worker: no call of Terraform should wait for that.
"""

import os
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path

from tflogs.agent.run.stacks import TERRAGRUNT_CACHE, TERRAGRUNT_COPY, checkout_of, unit_hash

_WITHOUT_UNITS = {".git", ".terraform", TERRAGRUNT_CACHE, "node_modules"}


def named_by_unit(name: str, environment: Mapping[str, str]) -> str:
    """Returns a stack's name, with the unit's folder in place of Terragrunt's copy."""
    if not (copy := TERRAGRUNT_COPY.fullmatch(name)):
        return name
    unit = None
    with suppress(OSError):  # the job may have deleted its folder
        if root := checkout_of(Path.cwd(), environment):
            unit = _folder_with_hash(_spellings(root, environment), copy["unit"])
    above, cache_folder, _below = name.partition(f"{TERRAGRUNT_CACHE}/")
    if not unit and cache_folder:
        unit = str(Path(above))
    return unit + (copy["workspace"] or "") if unit else name


def _spellings(root: Path, environment: Mapping[str, str]) -> tuple[Path, ...]:
    """Returns the root, and then its path through links if the job came that way. Terragrunt does not resolve those."""
    current = Path(environment.get("PWD", root))
    return root, *(one for one in (current, *current.parents) if one != root and one.resolve() == root)


@cache
def _folder_with_hash(spellings: tuple[Path, ...], wanted: str) -> str | None:
    """Returns the folder, relative to a root, to whose absolute path Terragrunt gives that hash."""
    for root in spellings:
        for folder, children, _files in os.walk(root):
            if unit_hash(folder) == wanted:
                return os.path.relpath(folder, root)
            children[:] = set(children) - _WITHOUT_UNITS
    return None
