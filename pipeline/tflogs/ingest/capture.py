"""Reads one input once: hashes it as it is, and writes its redacted text to a scratch file."""

import codecs
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from tflogs.enrich.recognise import MOST_UNRECOGNISED_BYTES, shows_terraform
from tflogs.failures import BadInputError
from tflogs.ingest.inputs import Input, read_chunks
from tflogs.marks import Marker, hash_of
from tflogs.redact.redactor import Policy, Redactor, redact_text
from tflogs.store.catalog import Catalog
from tflogs.store.kinship import Log
from tflogs.store.raw import raw_writer

_HEAD_BYTES, _MOST_WAITING_BYTES = 1024, 1 << 16


class UnrelatedFileError(BadInputError):
    """The file can be read, and is no log."""


@dataclass(kw_only=True)
class Capture(Log):
    first_line_hash: int
    text_size: int


def capture(
    source: Input, policy: Policy, catalog: Catalog, scratch: Path, report: Callable[[float], None]
) -> Capture | None:
    """None for an empty file, which is what a healthy run leaves at `TF_LOG=ERROR`."""
    marker, redactor = Marker(catalog.sizes), Redactor(policy)
    raw = scratch / f"{uuid.uuid4().hex}.log.zst"
    head, waiting, recognised, blank, text_size = b"", b"", False, True, 0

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
        with ExitStack() as stack:
            # Not before it is needed: most of the cost of a small file that is no log would lie here.
            file = cache(lambda: stack.enter_context(raw_writer(raw)))
            for lines in redacted():
                recognised = recognised or shows_terraform(lines)
                blank = blank and not lines.strip()
                if not recognised and marker.size > MOST_UNRECOGNISED_BYTES:
                    break
                waiting += lines
                if recognised or len(waiting) > _MOST_WAITING_BYTES:
                    text_size += file().write(waiting)
                    waiting = b""
        if not recognised and (not blank or (marker.size and not head)):
            is_text = head and (b"\0" not in head or _is_utf16(head))
            raise UnrelatedFileError("not a Terraform or OpenTofu log" if is_text else "a binary file, not a log")
    except BadInputError:
        raw.unlink(missing_ok=True)
        raise
    if blank:
        raw.unlink(missing_ok=True)
        return None
    return Capture(
        path=redact_text(source.name, policy),
        raw=raw,
        size=marker.size,
        marks=marker.marks,
        prefixes=marker.prefixes,
        first_line_hash=hash_of(head.partition(b"\n")[0]),
        text_size=text_size,
    )


def _is_utf16(head: bytes) -> bool:
    return head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))


def _is_binary(head: bytes) -> bool:
    return head.count(b"\0") > len(head) / 10 and not _is_utf16(head)
