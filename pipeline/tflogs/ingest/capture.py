"""Reads one input once: hashes it as it is, and writes its redacted text to a scratch file."""

import codecs
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from tflogs.enrich.recognise import shows_terraform
from tflogs.failures import BadInputError
from tflogs.ingest.inputs import CHUNK_BYTES, Input, read_chunks
from tflogs.ingest.marks import Marker, hash_of
from tflogs.ingest.zstd import zstd
from tflogs.redact.redactor import Policy, Redactor, redact_text
from tflogs.store.catalog import Catalog

# No log has this much text above it.
MOST_UNRECOGNISED_BYTES = 64 << 20
_HEAD_BYTES = 1024


class UnrelatedFileError(BadInputError):
    """The file can be read, and is no log."""


@dataclass
class Capture:
    path: str
    raw: Path
    size: int
    marks: list[int]
    prefixes: dict[int, int]  # the hash of its first n bytes, for each n that was the size of a stored log like it
    first_line_hash: int
    text_size: int


def capture(
    source: Input, policy: Policy, catalog: Catalog, scratch: Path, report: Callable[[float], None]
) -> Capture | None:
    """None for an empty file, which is what a healthy run leaves at `TF_LOG=ERROR`."""
    marker, redactor = Marker(catalog), Redactor(policy)
    raw = scratch / f"{uuid.uuid4().hex}.log.zst"
    head, recognised, blank, text_size = b"", False, True, 0

    def redacted() -> Iterator[bytes]:
        nonlocal head
        for chunk, share in read_chunks(source):
            if not head and _is_binary(head := chunk.lstrip(b"\0")[:_HEAD_BYTES]):
                raise UnrelatedFileError("a binary file, not a log (UTF-16 text needs a byte order mark)")
            marker.update(chunk)
            report(share)
            yield redactor.feed(chunk)
        yield redactor.finish()

    try:
        with zstd.ZstdFile(raw, "wb", level=1) as file:
            for lines in redacted():
                recognised = recognised or shows_terraform(lines)
                blank = blank and not lines.strip()
                if not recognised and marker.size > MOST_UNRECOGNISED_BYTES:
                    break
                text_size += file.write(lines)
        if not recognised and (not blank or (marker.size and not head)):
            is_text = head and (b"\0" not in head or _is_utf16(head))
            raise UnrelatedFileError("not a Terraform or OpenTofu log" if is_text else "a binary file, not a log")
    except BadInputError:
        raw.unlink()
        raise
    if blank:
        raw.unlink()
        return None
    path = redact_text(source.name, policy)
    return Capture(path, raw, marker.size, marker.marks, marker.prefixes, hash_of(head.partition(b"\n")[0]), text_size)


def read_raw(raw: Path) -> Iterator[bytes]:
    with zstd.ZstdFile(raw) as file:
        while chunk := file.read(4 * CHUNK_BYTES):
            yield chunk


def _is_utf16(head: bytes) -> bool:
    return head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))


def _is_binary(head: bytes) -> bool:
    return head.count(b"\0") > len(head) / 10 and not _is_utf16(head)
