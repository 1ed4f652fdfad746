"""Regular expressions that take linear time on any text, and match within one line."""

import re
from collections.abc import Iterator
from typing import cast

import real

from tflogs.redact.re2_syntax import translate

_UNDECODED_BYTE = re.compile("[\udc80-\udcff]")


class LinePattern:
    """A pattern in RE2's syntax, for text in UTF-8. `^` and `$` match at the ends of each line.

    The constructor raises ValueError for a pattern that is wrong or too large. All offsets count bytes.
    """

    def __init__(self, pattern: str) -> None:
        try:
            self._compiled = cast("re.Pattern[str]", real.compile(translate(pattern), real.MULTILINE))
        except real.error as error:
            raise ValueError(re.split(r" at position | \(", str(error))[0]) from None

    def finds(self, text: bytes) -> bool:
        return self._compiled.search(_decode(text)) is not None

    def spans(self, text: bytes) -> Iterator[tuple[int, int]]:
        """Yields the start and the end of each match."""
        return self._spans(text, range(1))

    def group_spans(self, text: bytes) -> Iterator[tuple[int, int]]:
        """Yields the start and the end of each group in each match, or of the match if the pattern has no group."""
        return self._spans(text, range(1, self._compiled.groups + 1) or range(1))

    def _spans(self, text: bytes, groups: range) -> Iterator[tuple[int, int]]:
        decoded = _decode(text)
        spans = (match.span(group) for match in self._compiled.finditer(decoded) for group in groups)
        matched = (span for span in spans if span[0] >= 0)
        return matched if len(decoded) == len(text) else _in_bytes(matched, decoded)


def _decode(text: bytes) -> str:
    """Decodes UTF-8. Each byte that is not valid becomes a control character of one byte, so that offsets hold."""
    try:
        return text.decode()
    except UnicodeDecodeError:
        return _UNDECODED_BYTE.sub("\x1a", text.decode(errors="surrogateescape"))


def _in_bytes(spans: Iterator[tuple[int, int]], text: str) -> Iterator[tuple[int, int]]:
    """Converts spans of characters to spans of bytes, measuring each from the one before it."""
    previous = offset = 0
    for start, end in spans:
        distance = len(text[min(previous, start) : max(previous, start)].encode())
        offset += distance if start >= previous else -distance
        previous = start
        yield offset, offset + len(text[start:end].encode())
