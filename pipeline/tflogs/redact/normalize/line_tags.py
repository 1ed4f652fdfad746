"""The tag that keeps, in a stored line, what its CI prefix or its JSON wrapper said about it.

Redaction takes prefixes and wrappers off, and enrichment still needs the time and the writer of a line. So a line of
redacted text may begin with `ESC _ tf;TIME;STREAM;UNIT BEL`, which a terminal does not show. A plain log has no tags.

Stored text has as many lines as the original. Where one line of the original held several of the log, they follow each
other in the stored line, each behind its tag. A line that holds none is `SKIPPED`.
"""

import re
from typing import NamedTuple

TAG_START = b"\x1b_tf;"
# Its text was joined to an earlier line, or repeats earlier lines.
SKIPPED = TAG_START + b";-;\x07"
STDOUT, STDERR = b"o", b""
# Begins the unit of a log that is known only from Terragrunt's report of its failure.
REPRINTED = b"*"
MAX_UNIT_BYTES = 400

TAG = re.compile(rb"\x1b_tf;([\d:.TZ+-]{0,40});(-|o?\d{0,2});([^\x00-\x1f]{0,%d})\x07" % (MAX_UNIT_BYTES + 100))


class Line(NamedTuple):
    """One line of a log, without its line break."""

    text: bytes
    time: bytes = b""  # ISO 8601 with a zone, or the time of day alone
    stream: bytes = STDERR  # also if it is not known; with a number, if the line has one of several learned prefixes
    unit: bytes = b""  # the container or Terragrunt unit that wrote it, among others

    def tagged(self) -> bytes:
        return b"%b%b;%b;%b\x07%b" % (TAG_START, self.time, self.stream, self.unit, self.text)


def folder_unit(folder: bytes) -> bytes:
    """Returns the unit for a folder of Terragrunt's. Unlike a container's name, it begins with `.` or `/`."""
    return folder if folder.startswith((b".", b"/")) else (b"./" + folder).removesuffix(b"/")


def folder_of(unit: bytes) -> str | None:
    """Returns the folder in a unit's name, which may begin with a container. None if Terragrunt ran in just one."""
    found = re.search(rb"(?:^\*?| )(?:\./|(?=\.\./|/))(.+?)(?:/\.terragrunt-cache/.*)?$", unit)
    return found[1].decode() if found and not found[1].startswith(b".terragrunt-cache/") else None


def read_tagged(stored: bytes) -> list[Line]:
    """Returns the lines that one stored line holds."""
    if stored == SKIPPED:
        return []
    untagged, *parts = TAG.split(stored)
    lines = [Line(untagged)] if untagged or not parts else []
    for start in range(0, len(parts), 4):
        time, stream, unit, text = parts[start : start + 4]
        lines.append(Line(text, time, stream, unit))
    return lines


def without_tags(text: bytes) -> bytes:
    """Returns stored text as the log's own lines."""
    if TAG_START not in text:
        return text
    return b"\n".join(line.text for stored in text.split(b"\n") for line in read_tagged(stored))
