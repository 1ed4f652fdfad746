"""Finds the root of the repository that a folder is in."""

import re
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

_GIT_FILE_OF_SUBMODULE = re.compile(r"gitdir: .*\.git/(?:worktrees/[^/]+/)?modules/(?!.*/worktrees/[^/]+$)")
_ORIGIN = re.compile(r'^\[remote "origin"\]\n(?:[ \t].*\n)*?[ \t]+url = (\S+)', re.MULTILINE)


def repository_root(folder: Path, checkouts: Collection[Path] = ()) -> Path | None:
    """Returns the nearest folder, from this resolved one up, that has a `.git` or is one of the known checkouts.

    A submodule belongs to the repository around it, which is the one that CI names.
    """
    return next((one for one in (folder, *folder.parents) if one in checkouts or _is_root(one)), None)


def origin_url(folder: Path) -> str | None:
    """Returns the URL from which a folder's repository was cloned. It may hold a token."""
    with suppress(OSError, ValueError):
        root = repository_root(folder.resolve())
        if root and (origin := _ORIGIN.search((_git_folder(root) / "config").read_text(errors="replace"))):
            return origin[1]
    return None


def _git_folder(root: Path) -> Path:
    """Returns the folder with a checkout's settings. That of a worktree is its main clone's."""
    git = root / ".git"
    if git.is_file():
        git = root / git.read_text().removeprefix("gitdir: ").strip()
    return git / (git / "commondir").read_text().strip() if (git / "commondir").exists() else git


def _is_root(folder: Path) -> bool:
    git = folder / ".git"
    with suppress(OSError):
        return not _GIT_FILE_OF_SUBMODULE.match(git.read_text(errors="replace"))
    return git.exists()
