"""Takes out the empty line that some exports put below each line, as `jq -r` does if a message has its own break."""

import re

from tflogs.redact.normalize.line_tags import SKIPPED

# Ten lines of text, each with an odd number of empty ones below it. Terraform prints no more than five such in a row.
_SPACED_LINES = re.compile(rb"\n\r?\n(?:(?!\r?\n)[^\n]++\n\r?\n(?>\r?\n\r?\n)*+){10}")


class DoubleSpacing:
    """Looks for double spacing in the first text of a log, and follows it for as long as it lasts."""

    def __init__(self) -> None:
        self._has_looked = False
        self._next_gap: int | None = None  # the index, among the next lines, of the first that was put in

    def remove(self, text: bytes) -> bytes:
        """Returns whole lines with `SKIPPED` for each that was put in."""
        found = None if self._has_looked else _SPACED_LINES.search(text)
        self._has_looked = self._has_looked or bool(text)
        if not found and self._next_gap is None:
            return text
        lines = text.split(b"\n")[:-1]
        gap = text.count(b"\n", 0, found.start() + 1) if found else self._next_gap or 0
        while gap >= 2 and _is_empty(lines[gap - 2]):
            gap -= 2
        while gap < len(lines) and _is_empty(lines[gap]):
            lines[gap] = SKIPPED
            gap += 2
        self._next_gap = gap - len(lines) if gap >= len(lines) else None
        return b"\n".join([*lines, b""])


def _is_empty(line: bytes) -> bool:
    return line in (b"", b"\r")
