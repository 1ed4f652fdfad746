"""Reads one input once: hashes it as it is, and writes its redacted text to a scratch file."""

import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from tflogs.errors import BadInputError
from tflogs.load.incoming_log import IncomingLog
from tflogs.load.inputs import Input, read_chunks
from tflogs.load.parsing import redact_log
from tflogs.parse.recognise import Recogniser
from tflogs.redact.policy import Policy
from tflogs.redact.redactor import redact_name
from tflogs.store.catalog import Catalog
from tflogs.store.delta import now
from tflogs.store.raw import raw_frames
from tflogs.wire.prefix_hashes import PrefixHasher, hash_of

# So much text is held in memory while it is unknown whether the input is a log.
_MAX_WAITING_BYTES = 1 << 16


@dataclass(kw_only=True)
class CapturedLog(IncomingLog):
    """A log from a file."""

    received_at: int
    first_line_hash: int = 0
    text_size: int = 0  # of `raw`


Listener = Callable[[CapturedLog, bytes, float], None]


def capture(source: Input, policy: Policy, catalog: Catalog, scratch: Path, listen: Listener) -> CapturedLog | None:
    """Returns the log, or None for an empty file, which is what a healthy run leaves at `TF_LOG=ERROR`.

    Once the input is known to be a log, `listen` gets the log so far, its next text and the fraction that is read.
    """
    hasher, recogniser = PrefixHasher(_sizes_of_candidates(catalog)), Recogniser()
    raw = scratch / f"{uuid.uuid4().hex}.log.zst"
    log = CapturedLog(path="", raw=raw, size=0, marks=[], received_at=now(), kept=policy.kept)
    waiting, fraction_read = b"", 0.0

    def hashed() -> Iterator[bytes]:
        nonlocal fraction_read
        for chunk, fraction in read_chunks(source):
            hasher.update(chunk)
            log.size, log.marks, log.prefixes, fraction_read = hasher.size, hasher.marks, hasher.prefixes, fraction
            yield chunk

    try:
        with ExitStack() as stack:
            # The file is made only when it is needed, since that is most of the cost of a small input that is no log.
            writer = cache(lambda: stack.enter_context(raw_frames(raw)))
            for lines in redact_log(hashed(), policy, recogniser):
                if recogniser.is_log and not log.path:
                    log.path = redact_name(source.name, policy)
                    log.first_line_hash = hash_of(recogniser.head.partition(b"\n")[0])
                waiting += lines
                if waiting and (recogniser.is_log or len(waiting) > _MAX_WAITING_BYTES):
                    writer()(waiting)
                    if recogniser.is_log:
                        listen(log, waiting, fraction_read)
                    log.text_size, waiting = log.text_size + len(waiting), b""
    except BadInputError:
        raw.unlink(missing_ok=True)
        raise
    if recogniser.is_empty:
        raw.unlink(missing_ok=True)
        return None
    return log


def _sizes_of_candidates(catalog: Catalog) -> Callable[[int, range], Iterable[int]]:
    """Returns what tells a hasher, after each prefix hash, the sizes at which stored logs that begin alike end."""
    prefix_hashes: list[int] = []

    def sizes(prefix_hash: int, within: range) -> Iterable[int]:
        prefix_hashes.append(prefix_hash)
        return (size for size in catalog.sizes(prefix_hashes) if size in within)

    return sizes
