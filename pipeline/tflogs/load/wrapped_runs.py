"""Takes the runs that `tflogs run` has sent out of a file's text. Its other runs keep their line numbers and ids."""

from collections.abc import Sequence
from pathlib import Path

from tflogs.enrich.log_rules import VERSION_LINE_STARTS, WRAPPED_VERSION
from tflogs.redact.normalize.line_tags import SKIPPED
from tflogs.store.objects import ObjectStore
from tflogs.store.raw import open_raw, raw_writer

# An id is a run's place in its log, so a version line stays in that place. The run that it opens gives no rows.
WRAPPED_PLACEHOLDER = f"2000-01-01T00:00:00.000Z [INFO]  Terraform version: {WRAPPED_VERSION}".encode()


def leave_out(objects: ObjectStore, raw: str | Path, copy: Path, lines: Sequence[range]) -> bool:
    """Writes a copy of a text without the lines with those numbers, and tells whether any other text is left."""
    spans = sorted(lines, key=lambda span: span.start, reverse=True)
    has_text = False
    with open_raw(objects, raw) as file, raw_writer(copy) as writer:
        for number, line in enumerate(file, 1):
            while spans and spans[-1].stop <= number:
                spans.pop()
            if spans and number in spans[-1]:
                opens_run = any(start in line for start in VERSION_LINE_STARTS)
                writer.write((WRAPPED_PLACEHOLDER if opens_run else SKIPPED) + b"\n")
            else:
                has_text = has_text or line.strip() not in (b"", SKIPPED, WRAPPED_PLACEHOLDER)
                writer.write(line)
    return has_text
