"""One pass over a block of text that finds where any of many patterns ends.

Rule tables use it to pick the few places that deserve a look from Python.
"""

import re
import threading
from collections.abc import Collection, Sequence
from functools import cached_property
from typing import cast

import hyperscan
import re2

# For a few dozen literals Hyperscan picks a matcher that stops at many near misses. These occur in no UTF-8, and make
# it pick the one for large sets, which is faster on logs.
_PADDING = [r"\xff" * 7 + rf"\x{byte:02x}" for byte in range(48)]
_FEW_PATTERNS = 16


class Scanner:
    """Hyperscan reports every end of every match, so a pattern should not finish with a repetition."""

    def __init__(self, patterns: Sequence[str], once: Collection[str] = ()) -> None:
        """Of the patterns in `once`, only the first match is reported."""
        self._patterns, self._once = patterns, once
        self._per_thread = threading.local()

    @cached_property
    def _database(self) -> hyperscan.Database:
        database = hyperscan.Database()
        patterns = [*self._patterns, *(_PADDING if len(self._patterns) > _FEW_PATTERNS else ())]
        database.compile(
            [pattern.encode() for pattern in patterns],
            ids=range(len(patterns)),
            flags=[hyperscan.HS_FLAG_MULTILINE | hyperscan.HS_FLAG_SINGLEMATCH * (one in self._once) for one in patterns],
        )
        return database

    @property
    def _scratch(self) -> hyperscan.Scratch:
        if not hasattr(self._per_thread, "scratch"):
            self._per_thread.scratch = hyperscan.Scratch(self._database)
        scratch: hyperscan.Scratch = self._per_thread.scratch
        return scratch

    def hits(self, text: bytes | memoryview) -> list[list[int]]:
        """For each pattern, the offsets at which its matches end, in order. The text must be UTF-8."""
        found: list[list[int]] = [[] for _pattern in self._patterns]
        block = cast(bytes, text)  # any buffer will do
        self._database.scan(
            block, lambda index, _from, end, _flags, _context: found[index].append(end), scratch=self._scratch
        )
        for ends in found:
            ends.sort()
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
