"""Finds the root of the repository that a folder is in."""

from collections.abc import Collection
from pathlib import Path


def repository_root(folder: Path, checkouts: Collection[Path] = ()) -> Path | None:
    """Returns the nearest folder, from this resolved one up, that has a `.git` or is one of the known checkouts."""
    return next((one for one in (folder, *folder.parents) if one in checkouts or (one / ".git").exists()), None)
