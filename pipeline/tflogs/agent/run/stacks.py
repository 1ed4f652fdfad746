"""Names the stack of a run, from its working folder.

Terragrunt runs Terraform in a copy: `DOWNLOADS/UNIT/SOURCE/MODULE`, where UNIT and SOURCE are hashes. DOWNLOADS is
`.terragrunt-cache` in the unit's own folder, unless the job has chosen another. Then only the hash tells the unit.
"""

import hashlib
import os
import re
from base64 import urlsafe_b64encode
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from tflogs.agent.repository import repository_root
from tflogs.agent.run.environment import value_of

_CHECKOUTS = ("GITHUB_WORKSPACE", "CI_PROJECT_DIR", "BUILD_SOURCESDIRECTORY", "BUILDKITE_BUILD_CHECKOUT_PATH")
_COPY = re.compile(r"(?P<downloads>.*/)?(?P<unit>[\w-]{27})/[\w-]{27}(?:/[^:]*)?(?P<workspace>:.*)?")
_WITHOUT_UNITS = {".git", ".terraform", ".terragrunt-cache", "node_modules"}


def stack(arguments: Sequence[str], folder: Path, environment: Mapping[str, str]) -> str:
    """Names the stack: the root module's folder in its repository, then `:workspace` unless that is the default."""
    folder = (folder / value_of("-chdir", arguments)).resolve()
    selected = folder / environment.get("TF_DATA_DIR", ".terraform") / "environment"
    workspace = environment.get("TF_WORKSPACE") or (
        selected.read_text(errors="replace").strip() if selected.is_file() else ""
    )
    folder = Path(str(folder).partition("/.terragrunt-cache/")[0])
    copy = _COPY.fullmatch(str(folder))  # it may have the `.git` of the module's source
    root = _checkout_of(Path(copy["downloads"]) if copy else folder, environment)
    name = str(folder.relative_to(root) if root else folder)
    return name if workspace in ("", "default") else f"{name}:{workspace}"


def named_by_unit(name: str, environment: Mapping[str, str]) -> str:
    """Returns a stack's name, with the unit's folder in place of Terragrunt's copy.

    It searches the job's checkout, so it is for the worker: no call of Terraform should wait for that.
    """
    if not (copy := _COPY.fullmatch(name)):
        return name
    with suppress(OSError):  # the job may have deleted its folder
        if (root := _checkout_of(Path.cwd(), environment)) and (unit := _folder_with_hash(root, copy["unit"])):
            return unit + (copy["workspace"] or "")
    return name


def _checkout_of(folder: Path, environment: Mapping[str, str]) -> Path | None:
    return repository_root(folder, {Path(environment[name]).resolve() for name in _CHECKOUTS if environment.get(name)})


@cache
def _folder_with_hash(root: Path, wanted: str) -> str | None:
    """Returns the folder, relative to the root, to whose absolute path Terragrunt gives that hash."""
    for folder, children, _files in os.walk(root):
        digest = hashlib.sha1(os.fsencode(folder), usedforsecurity=False).digest()
        if urlsafe_b64encode(digest).decode().rstrip("=") == wanted:
            return os.path.relpath(folder, root)
        children[:] = set(children) - _WITHOUT_UNITS
    return None
