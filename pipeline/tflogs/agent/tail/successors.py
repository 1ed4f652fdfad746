"""Narrows down which files could continue a log whose own file has changed or is gone."""

import os
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from tflogs.agent.spool import Checkpoint
from tflogs.agent.tail.files import Inode
from tflogs.wire.prefix_hashes import PrefixHasher, prefix_length

_HEAD_HASHES = 8  # of up to 4 KiB


class Successors:
    """Serves one poll. It lists each folder and reads each file's head once, however many logs are looked for."""

    def __init__(self, new: Mapping[Inode, str]) -> None:
        self._new = new
        self._names: dict[Path, list[str]] = {}

    def starting_like(self, checkpoint: Checkpoint) -> dict[Inode, str]:
        """Returns those of the new files that begin as the log does."""
        *prefix_hashes, _whole = checkpoint.header.marks
        return self._by_head.get(tuple(prefix_hashes[:_HEAD_HASHES]), {})

    def beside(self, checkpoint: Checkpoint) -> Iterator[str]:
        """Yields the paths in the log's folder whose names begin with the stem of its name."""
        path = Path(os.fsdecode(checkpoint.path))
        if path.parent not in self._names:
            self._names[path.parent] = []
            with suppress(OSError):
                self._names[path.parent] = sorted(one.name for one in path.parent.iterdir())
        names = self._names[path.parent]
        index = bisect_left(names, path.stem)
        while index < len(names) and names[index].startswith(path.stem):
            yield str(path.with_name(names[index]))
            index += 1

    @cached_property
    def _by_head(self) -> dict[tuple[int, ...], dict[Inode, str]]:
        """Each new file stands under its first prefix hash, under its first two, and so on, and under none."""
        files: defaultdict[tuple[int, ...], dict[Inode, str]] = defaultdict(dict)
        for inode, path in self._new.items():
            hasher = PrefixHasher()
            with suppress(OSError), Path(path).open("rb", buffering=0) as file:
                hasher.update(file.read(prefix_length(_HEAD_HASHES - 1)))
            for count in range(len(hasher.marks)):
                files[tuple(hasher.marks[:count])][inode] = path
        return files
