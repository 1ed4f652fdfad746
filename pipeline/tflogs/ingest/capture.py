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
from tflogs.redact.policy import Policy
from tflogs.redact.redactor import Redactor, redact_text
from tflogs.store.catalog import Catalog
from tflogs.store.folder import now
from tflogs.store.kinship import Log
from tflogs.store.raw import raw_frames

_HEAD_BYTES, _MOST_WAITING_BYTES = 1024, 1 << 16


class UnrelatedFileError(BadInputError):
    """The file can be read, and is no log."""


@dataclass(kw_only=True)
class Capture(Log):
    received_at: int
    kept: list[str]  # the text that the policy keeps on request
    first_line_hash: int = 0
    text_size: int = 0


def capture(
    source: Input, policy: Policy, catalog: Catalog, scratch: Path, listen: Callable[[Capture, bytes, float], None]
) -> Capture | None:
    """None for an empty file, which is what a healthy run leaves at `TF_LOG=ERROR`.

    Once the input is known to be a log, `listen` gets the capture so far, its next text and the share that is read.
    """
    marker, redactor = Marker(catalog.sizes), Redactor(policy)
    raw = scratch / f"{uuid.uuid4().hex}.log.zst"
    log = Capture(path="", raw=raw, size=0, marks=[], received_at=now(), kept=policy.kept)
    head, waiting, recognised, blank = b"", b"", False, True

    def redacted() -> Iterator[tuple[bytes, float]]:
        nonlocal head
        for chunk, share in read_chunks(source):
            if not head:
                if _is_binary(head := chunk.lstrip(b"\0")[:_HEAD_BYTES]):
                    raise UnrelatedFileError("a binary file, not a log (UTF-16 text needs a byte order mark)")
                log.first_line_hash = hash_of(head.partition(b"\n")[0])
            marker.update(chunk)
            log.size, log.marks, log.prefixes = marker.size, marker.marks, marker.prefixes
            yield redactor.feed(chunk), share
        yield redactor.finish(), 1

    try:
        with ExitStack() as stack:
            # Not before it is needed: most of the cost of a small file that is no log would lie here.
            writer = cache(lambda: stack.enter_context(raw_frames(raw)))
            for lines, share in redacted():
                if not recognised and (recognised := shows_terraform(lines)):
                    log.path = redact_text(source.name, policy)
                blank = blank and not lines.strip()
                if not recognised and marker.size > MOST_UNRECOGNISED_BYTES:
                    break
                waiting += lines
                if waiting and (recognised or len(waiting) > _MOST_WAITING_BYTES):
                    writer()(waiting)
                    if recognised:
                        listen(log, waiting, share)
                    log.text_size, waiting = log.text_size + len(waiting), b""
        if not recognised and (not blank or (marker.size and not head)):
            is_text = head and (b"\0" not in head or _is_utf16(head))
            raise UnrelatedFileError("not a Terraform or OpenTofu log" if is_text else "a binary file, not a log")
    except BadInputError:
        raw.unlink(missing_ok=True)
        raise
    if blank:
        raw.unlink(missing_ok=True)
        return None
    return log


def _is_utf16(head: bytes) -> bool:
    return head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))


def _is_binary(head: bytes) -> bool:
    return head.count(b"\0") > len(head) / 10 and not _is_utf16(head)
