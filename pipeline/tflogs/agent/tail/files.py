"""Finds the files that match glob patterns."""

import glob
import os
import stat
from collections import deque
from collections.abc import Iterator
from contextlib import suppress

Inode = tuple[int, int]
_ANY_FOLDERS = "/**/"


def matching_paths(pattern: str) -> Iterator[str]:
    """Yields what an absolute pattern matches, as `glob` does, but for `**`.

    That enters hidden folders such as `.terragrunt-cache` too, unless every file is wanted or the folder is `.git`.
    It enters no folder twice, so a link that leads back up cannot make it endless.
    """
    top, any_folders, rest = (f"{pattern}/*" if pattern.endswith("/**") else pattern).partition(_ANY_FOLDERS)
    paths = glob.iglob(top or "/")  # noqa: PTH207 (Path.glob takes no absolute pattern)
    if not any_folders:
        yield from paths
        return
    for path in paths:
        for folder in _folders_from(path, with_hidden=rest != "*"):
            yield from matching_paths(f"{glob.escape(folder).rstrip('/')}/{rest}")


def _folders_from(top: str, *, with_hidden: bool) -> Iterator[str]:
    """Yields a folder and all below it. Links come last, so a folder has its own name if it can."""
    seen: set[Inode] = set()
    waiting = deque([top])
    while waiting:
        folder = waiting.popleft()
        with suppress(OSError):
            status = os.stat(folder)  # noqa: PTH116 (a Path costs more than the call, for each folder each second)
            if not stat.S_ISDIR(status.st_mode) or (status.st_dev, status.st_ino) in seen:
                continue
            seen.add((status.st_dev, status.st_ino))
            yield folder
            for entry in list(os.scandir(folder)):
                if entry.name == ".git" or (entry.name[0] == "." and not with_hidden):
                    continue
                if entry.is_symlink():
                    waiting.append(entry.path)
                elif entry.is_dir():
                    waiting.appendleft(entry.path)
