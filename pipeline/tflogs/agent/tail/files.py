"""Finds the files that match glob patterns. `glob` follows links in circles, and hides what it may not read."""

import glob
import os
import stat
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")

Inode = tuple[int, int]
_ANY_FOLDERS = "**"


def absolute_patterns(given: str) -> list[str]:
    """Returns the patterns for what a user has named. A name may be that of a folder, even of one that comes later."""
    path = Path(os.path.expanduser(given))  # noqa: PTH111 (Path raises for an unknown user)
    pattern = str(path if path.is_absolute() else glob.escape(str(Path.cwd())) / path)
    return [pattern] if "*" in given else [pattern, f"{pattern}/{_ANY_FOLDERS}"]


class FileFinder:
    """Looks for regular files, outside the files and folders that are `skipped`.

    `report` gets each path that it may not look into, and the cause.
    """

    def __init__(
        self, skipped: Iterable[Path] = (), report: Callable[[str, str], None] = lambda _path, _cause: None
    ) -> None:
        self._skipped = tuple(f"{os.path.realpath(path)}/" for path in skipped)
        self._report = report

    def matching(self, pattern: str) -> Iterator[str]:
        """Yields the paths that an absolute pattern matches, as in a shell. Some may be missing, or no files.

        `**` enters hidden folders such as `.terragrunt-cache` too, unless every file is wanted or the folder is `.git`.
        A name with brackets, such as `job[1]`, also matches itself.
        """
        parts = [part for part in pattern.split("/") if part]
        return self._below("/", [*parts, "*"] if parts[-1:] == [_ANY_FOLDERS] else parts)

    def regular(self, paths: Iterable[str]) -> Iterator[tuple[str, os.stat_result]]:
        """Yields those paths that lead to a regular file which is not skipped, each with its status."""
        real_path = cache(os.path.realpath)  # many files share a folder
        for path in paths:
            if (status := self._status(path)) and stat.S_ISREG(status.st_mode):
                folder, _, name = path.rpartition("/")
                if not f"{real_path(folder or '/')}/{name}/".startswith(self._skipped):
                    yield path, status

    def _below(self, folder: str, parts: Sequence[str]) -> Iterator[str]:
        if not parts:
            yield folder
            return
        part, *rest = parts
        if part == _ANY_FOLDERS:
            paths: Iterable[str] = self._folders_from(folder, with_hidden=rest != ["*"])
        elif glob.escape(part) == part:
            paths = [f"{folder.rstrip('/')}/{part}"]
        else:
            paths = [entry.path for entry in self._entries(folder) if _matches(entry.name, part)]
        for path in paths:
            yield from self._below(path, rest)

    def _folders_from(self, top: str, *, with_hidden: bool) -> Iterator[str]:
        """Yields a folder and all below it, each once. Links come last, so a folder has its own name if it can."""
        seen: set[Inode] = set()
        waiting = deque([top])
        while waiting:
            status = self._status(folder := waiting.popleft())
            if not status or not stat.S_ISDIR(status.st_mode) or (status.st_dev, status.st_ino) in seen:
                continue
            seen.add((status.st_dev, status.st_ino))
            yield folder
            for entry in self._entries(folder):
                if entry.name == ".git" or (entry.name[0] == "." and not with_hidden):
                    continue
                if entry.is_symlink():
                    waiting.append(entry.path)
                elif entry.is_dir():
                    waiting.appendleft(entry.path)

    def _status(self, path: str) -> os.stat_result | None:
        return self._read(os.stat, path)

    def _entries(self, folder: str) -> list[os.DirEntry[str]]:
        return self._read(lambda path: list(os.scandir(path)), folder) or []

    def _read(self, read: Callable[[str], T], path: str) -> T | None:
        """Returns what `read` gives for a path, or None if it fails. Only a refusal is reported: files come and go."""
        try:
            return read(path)
        except PermissionError as error:
            self._report(path, str(error.strerror))
        except OSError:
            pass
        return None


def _matches(name: str, part: str) -> bool:
    return name == part or (fnmatchcase(name, part) and (name[0] != "." or part[0] == "."))
