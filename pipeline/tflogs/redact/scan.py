"""One pass over a block of text that finds where any of many patterns ends.

Rule tables use it to pick the few places that deserve a look from Python.
"""

import threading
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import cast

import hyperscan

# For a few dozen literals Hyperscan picks a matcher that stops at many near misses. These occur in no UTF-8, and make
# it pick the one for large sets, which is faster on logs.
_PADDING = [r"\xff" * 7 + rf"\x{byte:02x}" for byte in range(48)]
_FEW_ALTERNATIVES = 16
_ONCE = hyperscan.HS_FLAG_SINGLEMATCH


class Scanner:
    """A set of Hyperscan patterns. Every end of every match is reported, so none should finish with a repetition."""

    def __init__(self, patterns: Sequence[str], stop_patterns: Sequence[str] = ()) -> None:
        """`stop_patterns` show that a text must be rewritten before it is scanned. One pass looks for both."""
        self._patterns, self._stop_patterns = patterns, stop_patterns
        self._padding = _PADDING if "|".join(patterns).count("|") >= _FEW_ALTERNATIVES else []
        self._per_thread = threading.local()

    @cached_property
    def _database(self) -> hyperscan.Database:
        # For single blocks Hyperscan would spend most of its time on a matcher for texts of a few bytes.
        database = hyperscan.Database(mode=hyperscan.HS_MODE_VECTORED)
        patterns = [*self._patterns, *self._stop_patterns, *self._padding]
        database.compile(
            [pattern.encode() for pattern in patterns],
            ids=range(len(patterns)),
            flags=[hyperscan.HS_FLAG_MULTILINE | _ONCE * (pattern in self._stop_patterns) for pattern in patterns],
        )
        return database

    @property
    def _scratch(self) -> hyperscan.Scratch:
        if not hasattr(self._per_thread, "scratch"):
            self._per_thread.scratch = hyperscan.Scratch(self._database)
        scratch: hyperscan.Scratch = self._per_thread.scratch
        return scratch

    def compile(self) -> None:
        """Compiles the patterns now, so that the first scan does not wait for it."""
        _ = self._database

    def hits(self, text: bytes | memoryview) -> list[list[int]]:
        """Returns each pattern's match ends, in order. An end at the last `$` can come twice."""
        return self._hits(text, may_stop=False)

    def hits_unless_stopped(self, text: bytes | memoryview) -> list[list[int]] | None:
        try:
            return self._hits(text, may_stop=True)
        except hyperscan.ScanTerminated:
            return None

    def _hits(self, text: bytes | memoryview, *, may_stop: bool) -> list[list[int]]:
        found: list[list[int]] = [[] for _pattern in self._patterns]
        notes: list[Callable[[int], bool | None]] = [ends.append for ends in found]
        notes += [lambda _end: may_stop] * (len(self._stop_patterns) + len(self._padding))
        self._scan(text, lambda index, _from, end, _flags, _context: notes[index](end))
        for ends in found:
            ends.sort()
        return found

    def finds(self, text: bytes | memoryview) -> bool:
        try:
            self._scan(text, lambda *_: True)
        except hyperscan.ScanTerminated:
            return True
        return False

    def _scan(self, text: bytes | memoryview, note: Callable[[int, int, int, int, object], bool | None]) -> None:
        self._database.scan(cast(bytes, [text]), note, scratch=self._scratch)  # the stub knows only single blocks
