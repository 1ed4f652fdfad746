"""Takes the runs that `tflogs run` has sent out of a file's text. Its other runs keep their line numbers and ids."""

import re
import sys
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import xxhash

from tflogs.enrich.log_rules import VERSION_LINE_STARTS, WRAPPED_VERSION
from tflogs.redact.normalize.line_tags import SKIPPED, without_tags
from tflogs.store.objects import ObjectStore
from tflogs.store.raw import open_raw, raw_writer, read_lines

# An id is a run's place in its log, so a version line stays in that place. The run that it opens gives no rows.
WRAPPED_PLACEHOLDER = f"2000-01-01T00:00:00.000Z [INFO]  Terraform version: {WRAPPED_VERSION}".encode()
_VERSION_LINE = re.compile(b"|".join(VERSION_LINE_STARTS))
_TIME = re.compile(rb"\d{4}[-/]\d\d[-/]\d\d[T ]\d\d:\d\d:\d\d(?:\.\d+)?")
_PAST_THE_END = range(sys.maxsize, sys.maxsize)


def leave_out(objects: ObjectStore, raw: str | Path, copy: Path, lines: Sequence[range]) -> bool:
    """Writes a copy of a text without the lines with those numbers, and tells whether any other text is left."""
    has_text, line_number = False, 1
    with open_raw(objects, raw) as file, raw_writer(copy) as writer:
        for span in [*sorted(lines, key=lambda span: span.start), _PAST_THE_END]:
            for block in read_lines(file, max(span.start - line_number, 0)):
                has_text = has_text or not block.isspace()
                writer.write(block)
            first = max(line_number, span.start)
            line_number = max(first, span.stop)
            writer.writelines(map(_in_place_of, islice(file, line_number - first)))
    return has_text


def placeholder_for(line: bytes) -> bytes:
    """Returns what holds the place of a version line. A hash of its time tells it from another run's in that place."""
    if line.startswith(WRAPPED_PLACEHOLDER):
        return line.rstrip()
    time = _TIME.search(without_tags(line))
    if not time or WRAPPED_PLACEHOLDER.startswith(time[0]):  # as that of an erased run does
        return WRAPPED_PLACEHOLDER
    return b"%b #%b" % (WRAPPED_PLACEHOLDER, xxhash.xxh32_hexdigest(time[0]).encode())


def _in_place_of(line: bytes) -> bytes:
    return (placeholder_for(line) if _VERSION_LINE.search(line) else SKIPPED) + b"\n"
