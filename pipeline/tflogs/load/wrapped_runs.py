"""Takes the runs that `tflogs run` has sent out of a file's text. Its other runs keep their line numbers and ids."""

import re
import sys
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

from tflogs.enrich.log_rules import VERSION_LINE_STARTS, WRAPPED_VERSION
from tflogs.redact.normalize.line_tags import SKIPPED
from tflogs.store.objects import ObjectStore
from tflogs.store.raw import open_raw, raw_writer, read_lines

# An id is a run's place in its log, so a version line stays in that place. The run that it opens gives no rows.
WRAPPED_PLACEHOLDER = f"2000-01-01T00:00:00.000Z [INFO]  Terraform version: {WRAPPED_VERSION}".encode()
_VERSION_LINE = re.compile(b"|".join(VERSION_LINE_STARTS))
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


def _in_place_of(line: bytes) -> bytes:
    return (WRAPPED_PLACEHOLDER if _VERSION_LINE.search(line) else SKIPPED) + b"\n"
