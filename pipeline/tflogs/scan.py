"""One pass over a block of text that finds where any of many patterns ends.

Rule tables use it to pick the few places that deserve a look from Python.
"""

import re
import threading
from collections.abc import Sequence
from functools import cached_property
from typing import cast

import hyperscan
import re2


class Scanner:
    """Hyperscan reports every end of every match, so a pattern should not finish with a repetition."""

    def __init__(self, patterns: Sequence[str]) -> None:
        self._patterns = patterns
        self._per_thread = threading.local()

    @cached_property
    def _database(self) -> hyperscan.Database:
        database = hyperscan.Database()
        database.compile(
            [pattern.encode() for pattern in self._patterns],
            ids=range(len(self._patterns)),
            flags=hyperscan.HS_FLAG_MULTILINE,
        )
        return database

    @property
    def _scratch(self) -> hyperscan.Scratch:
        if not hasattr(self._per_thread, "scratch"):
            self._per_thread.scratch = hyperscan.Scratch(self._database)
        scratch: hyperscan.Scratch = self._per_thread.scratch
        return scratch

    def hits(self, text: bytes | memoryview) -> list[tuple[int, int]]:
        """Return (end offset, index of the pattern) for each match, in order."""
        found: list[tuple[int, int]] = []
        add = found.append
        block = cast(bytes, text)  # any buffer will do
        self._database.scan(block, lambda index, _from, end, _flags, _context: add((end, index)), scratch=self._scratch)
        found.sort()
        return found

    def finds(self, text: bytes) -> bool:
        try:
            self._database.scan(text, lambda *_: True, scratch=self._scratch)
        except hyperscan.ScanTerminated:
            return True
        return False


def within_lines(pattern: str) -> "re.Pattern[bytes]":
    """An RE2 pattern that matches no line break, and takes `^` and `$` for the ends of a line."""
    options = re2.Options()
    options.log_errors = False
    options.never_nl = True
    compiled: re.Pattern[bytes] = re2.compile(b"(?m)" + pattern.encode(), options)
    return compiled
