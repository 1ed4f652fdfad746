"""Names the stack of a run, from its working folder.

Terragrunt runs Terraform in a copy: `DOWNLOADS/UNIT/SOURCE/MODULE`, where UNIT and SOURCE are hashes. DOWNLOADS is
`.terragrunt-cache` in the unit's own folder, unless the job has chosen another. Then only the hash tells the unit.
"""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from tflogs.agent.repository import repository_root
from tflogs.agent.run.ci import SYSTEMS, origin_of
from tflogs.agent.run.environment import value_of

# The last is Jenkins's. Elsewhere it may be the name of a Terraform workspace.
_CHECKOUTS = (
    "GITHUB_WORKSPACE",
    "CI_PROJECT_DIR",
    "BUILD_SOURCESDIRECTORY",
    "PIPELINE_WORKSPACE",
    "BITBUCKET_CLONE_DIR",
    "BUILDKITE_BUILD_CHECKOUT_PATH",
    "WORKSPACE",
)
TERRAGRUNT_CACHE = ".terragrunt-cache"
# A SHA-1 in base64. It has a capital, and only these can be its last character.
_HASH = r"(?=[\w-]{0,26}[A-Z])[\w-]{26}[AEIMQUYcgkosw048]"
TERRAGRUNT_COPY = re.compile(
    rf"(?P<downloads>.*/)?(?P<unit>{_HASH})/(?!(?P=unit)){_HASH}(?:/[^:]*)?(?P<workspace>:.*)?"
)


class Stack(NamedTuple):
    name: str  # the root module's folder in its checkout, then `:workspace` unless that is the default
    origin: str | None  # the repository of which that checkout is a clone, unless CI says that it is the job's own


def stack(arguments: Sequence[str], folder: Path, environment: Mapping[str, str]) -> Stack:
    """Names the stack of a command that is run in that folder."""
    folder = (folder / value_of("-chdir", arguments)).resolve()
    selected = folder / environment.get("TF_DATA_DIR", ".terraform") / "environment"
    workspace = environment.get("TF_WORKSPACE") or (
        selected.read_text(errors="replace").strip() if selected.is_file() else ""
    )
    above, _, below = str(folder).partition(f"/{TERRAGRUNT_CACHE}/")
    if not TERRAGRUNT_COPY.fullmatch(below) or below.startswith(unit_hash(above)):  # else units may share the cache
        folder = Path(above)
    copy = TERRAGRUNT_COPY.fullmatch(str(folder))  # it may have the `.git` of the module's source
    root = checkout_of(Path(copy["downloads"]) if copy else folder, environment)
    name = str(folder.relative_to(root) if root else folder)
    # The job's own checkout may be a clone of a fork. Atlantis has no variable for it, and no other checkout.
    is_own = root in _folders(environment, _CHECKOUTS) or SYSTEMS["atlantis"].variable in environment
    origin = origin_of(root) if root and not is_own else None
    return Stack(name if workspace in ("", "default") else f"{name}:{workspace}", origin)


def within_repository(found: Stack, repository: str) -> str:
    """Returns the stack's name in the job's repository. One in a clone of another begins with the name of that."""
    if not found.origin or f"/{found.origin}".lower().endswith(f"/{repository}".lower()):
        return found.name
    return found.origin + re.sub(r"^/\.(?=:|$)", "", f"/{found.name}")


def unit_hash(folder: str) -> str:
    """Returns the hash that Terragrunt gives to the unit with that absolute path."""
    # These are imported late, since each call of Terraform waits for this module.
    import hashlib
    from base64 import urlsafe_b64encode

    return urlsafe_b64encode(hashlib.sha1(os.fsencode(folder), usedforsecurity=False).digest()).decode().rstrip("=")


def checkout_of(folder: Path, environment: Mapping[str, str]) -> Path | None:
    """Returns the root of the checkout that a resolved folder is in."""
    # CircleCI names only the job's working folder, which may be a stack's own or lie inside the checkout.
    above = _folders(environment, ["CIRCLE_WORKING_DIRECTORY"]).intersection(folder.parents)
    return repository_root(folder, _folders(environment, _CHECKOUTS)) or next(iter(above), None)


def _folders(environment: Mapping[str, str], variables: Sequence[str]) -> set[Path]:
    """Returns the absolute paths in those variables, resolved."""
    named = (Path(os.path.expanduser(environment.get(name, ""))) for name in variables)  # noqa: PTH111 (never raises)
    return {path.resolve() for path in named if path.is_absolute()}
