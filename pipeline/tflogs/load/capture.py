"""Reads one input once: hashes it as it is, and writes its redacted text to a scratch file."""

import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from tflogs.errors import BadInputError
from tflogs.load.identity import Log
from tflogs.load.inputs import Input, read_chunks
from tflogs.parse.recognise import Recogniser
from tflogs.redact.policy import Policy
from tflogs.redact.redactor import Redactor, redact_text
from tflogs.store.catalog import Catalog
from tflogs.store.delta import now
from tflogs.store.raw import raw_frames
from tflogs.wire.prefix_hashes import Marker, hash_of

_MOST_WAITING_BYTES = 1 << 16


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
    recogniser, waiting = Recogniser(), b""

    def redacted() -> Iterator[tuple[bytes, float]]:
        for chunk, share in read_chunks(source):
            marker.update(chunk)
            log.size, log.marks, log.prefixes = marker.size, marker.marks, marker.prefixes
            recogniser.feed(lines := redactor.feed(chunk), chunk)
            if recogniser.is_refused:
                return
            yield lines, share
        recogniser.feed(lines := redactor.finish())
        yield lines, 1

    try:
        with ExitStack() as stack:
            # Not before it is needed: most of the cost of a small file that is no log would lie here.
            writer = cache(lambda: stack.enter_context(raw_frames(raw)))
            for lines, share in redacted():
                if recogniser.is_log and not log.path:
                    log.path = redact_text(source.name, policy)
                    log.first_line_hash = hash_of(recogniser.head.partition(b"\n")[0])
                waiting += lines
                if waiting and (recogniser.is_log or len(waiting) > _MOST_WAITING_BYTES):
                    writer()(waiting)
                    if recogniser.is_log:
                        listen(log, waiting, share)
                    log.text_size, waiting = log.text_size + len(waiting), b""
        if not recogniser.is_log and not recogniser.is_empty:
            raise recogniser.refusal()
    except BadInputError:
        raw.unlink(missing_ok=True)
        raise
    if recogniser.is_empty:
        raw.unlink(missing_ok=True)
        return None
    return log
