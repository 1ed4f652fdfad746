"""Tells who wrote a line, and where its text is. A provider's output may be relayed with a header on each line."""

import re
from typing import NamedTuple

from tflogs.redact.syntax import inside_quotes

TIME = rb"\d{4}[-/]\d\d[-/]\d\d[T ][\d:.]\S*+ "
_RELAYED = re.compile(
    rb"\s*" + TIME + rb"\[[A-Z ]+\] +((?:provider|plugin)(?:\.|: )terraform[\w.+-]*)(?:: ?|$)|\s*" + TIME
)
_JSON = re.compile(rf'\{{"@.{{0,400}}?"@message":"({inside_quotes(0)})(?:","@module":"([^"]*))?'.encode())


class EmittedLine(NamedTuple):
    emitter: bytes | None  # the provider that it is relayed from; empty for another record; None without a header
    start: int
    end: int


def line_at(lines: bytes, start: int) -> tuple[EmittedLine, int]:
    """Returns the line that begins at `start`, and the start of the next one."""
    following = lines.find(b"\n", start) + 1 or len(lines) + 1
    return _split(lines, start, following - 1), following


def _split(lines: bytes, start: int, end: int) -> EmittedLine:
    if header := _RELAYED.match(lines, start, end):
        return EmittedLine(header[1] or b"", header.end(), end)
    if record := _JSON.match(lines, start, end):
        return EmittedLine(record[2] or b"", *record.span(1))
    return EmittedLine(None, start, end)
