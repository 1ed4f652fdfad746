"""Takes out the empty line that some exports put below each line, as `jq -r` does if a message has its own break."""

import re
from bisect import bisect_left
from itertools import accumulate

from tflogs.redact.normalize.line_tags import SKIPPED, TAG_START

# Each sign has an empty line that was put in as its group.
_SIGNS = (
    # Ten lines of text, each with an odd number of empty ones below it. Terraform prints at most five in a row.
    # A line with a tag has been here before.
    re.compile(rb"\n(\r?\n)(?:(?!\r?\n|%b)[^\n]++\n\r?\n(?>\r?\n\r?\n)*+){10}" % TAG_START),
    re.compile(r"╷[^\n]{0,20}\n(\r?\n)[^\n]{0,200}│ ?[^\n]{0,30}(?:Error|Warning): ".encode()),
)


class DoubleSpacing:
    """Looks for double spacing in the first text of a log, and in all later text if it has found any."""

    def __init__(self) -> None:
        self._is_spaced: bool | None = None  # unknown until the first text
        self._next_gaps: list[int] = []  # if it goes on: the index, among the next lines, of the first that was put in

    def remove(self, text: bytes) -> bytes:
        """Returns whole lines with `SKIPPED` for each that was put in."""
        if not text or self._is_spaced is False:
            return text
        offsets = [found.start(1) for sign in _SIGNS for found in sign.finditer(text)]
        self._is_spaced = self._is_spaced or bool(offsets)
        if not self._is_spaced:
            return text
        lines = text.split(b"\n")[:-1]
        starts = list(accumulate((len(line) + 1 for line in lines), initial=0))
        gaps = self._next_gaps + [bisect_left(starts, offset) for offset in offsets]
        ends = [_skip_gaps(lines, gap) for gap in gaps]
        self._next_gaps = [end - len(lines) for end in ends if end >= len(lines)][:1]
        return b"\n".join([*lines, b""])


def _skip_gaps(lines: list[bytes], gap: int) -> int:
    """Skips every second line around a gap, as far as those are empty. Returns the index at which that ends."""
    while gap >= 2 and _is_empty(lines[gap - 2]):
        gap -= 2
    while gap < len(lines) and _is_empty(lines[gap]):
        lines[gap] = SKIPPED
        gap += 2
    return gap


def _is_empty(line: bytes) -> bool:
    return line in (b"", b"\r")
