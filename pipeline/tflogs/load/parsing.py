"""Turns a log's text into rows, in blocks that bound the memory. Whatever parses a log does it through this module."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tflogs.enrich.enricher import Enriched, Enricher, RunStart, Source
from tflogs.parse.recognise import Recogniser
from tflogs.redact.policy import Policy
from tflogs.redact.redactor import Redactor
from tflogs.wire.protocol import Process

# Each block has a fixed cost, and takes memory for its bytes, its lines and the rows that it gives beside events.
# Larger blocks are no quicker, and leave more holes in the heap of a long job.
_BLOCK_BYTES, _BLOCK_LINES, _BLOCK_ROWS = 9 << 20, 40_000, 10_000
# A longer text is cut into pieces of half this size, since it could be nothing but line breaks.
_MAX_PIECE_BYTES = 2 << 20


class ProcessEnd(NamedTuple):
    """What `tflogs run` knows of a log beside its text."""

    process: Process
    stderr: Iterable[bytes]
    is_whole: bool  # the log's last chunk has come


class LogParser:
    """Takes the redacted text of one log, cut anywhere. Its methods are generators, which must be run to their end."""

    def __init__(self, source: Source, start: RunStart | None = None) -> None:
        self.source, self.enricher = source, Enricher(source, start)
        self._bytes = self._lines = 0  # of the block that is being gathered
        self._max_lines = _BLOCK_LINES

    def feed(self, text: bytes) -> Iterator[Enriched]:
        """Yields the rows of each block that the text fills."""
        for piece in _pieces(text):
            lines = self.enricher.gather(piece)
            self._bytes += len(piece)
            self._lines += lines
            # The block is full if half of another such piece would not fit.
            if self._bytes + len(piece) // 2 > _BLOCK_BYTES or self._lines + lines // 2 > self._max_lines:
                yield from self.flush()

    def flush(self) -> Iterator[Enriched]:
        """Ends the block, and yields the rows that are certain so far."""
        enriched = self.enricher.feed()
        # Rows cannot be counted beforehand, so the next block is taken to be like this one.
        rows = sum(map(len, enriched.rows.values()))
        self._max_lines = min((self._lines + 1) * _BLOCK_ROWS // (rows + 1), _BLOCK_LINES)
        self._bytes = self._lines = 0
        yield enriched

    def finish(self, end: ProcessEnd | None = None) -> Iterator[Enriched]:
        """Ends the log, and yields the rest of its rows."""
        if end:
            stderr = (piece for text in end.stderr for piece in _pieces(text))
            yield from self.enricher.finish_process(end.process, stderr, is_whole=end.is_whole)
        else:
            yield self.enricher.finish()


def parse_log(source: Source, text: Iterable[bytes], end: ProcessEnd | None = None) -> Iterator[Enriched]:
    """Yields all rows of a log, given its redacted text."""
    parser = LogParser(source)
    for part in text:
        yield from parser.feed(part)
    yield from parser.finish(end)


def redact_log(original: Iterable[bytes], policy: Policy, recogniser: Recogniser) -> Iterator[bytes]:
    """Yields the redacted text of a file, and raises BadInputError if the file is neither a log nor empty.

    At each yield, `recogniser` tells whether the text so far has shown itself to be a log.
    """
    redactor = Redactor(policy)
    for chunk in original:
        recogniser.feed(lines := redactor.feed(chunk), chunk)
        if recogniser.is_refused:
            raise recogniser.refusal()
        yield lines
    recogniser.feed(lines := redactor.finish())
    if not (recogniser.is_log or recogniser.is_empty):
        raise recogniser.refusal()
    yield lines


def _pieces(text: bytes) -> Iterator[bytes]:
    size = _MAX_PIECE_BYTES if len(text) <= _MAX_PIECE_BYTES else _MAX_PIECE_BYTES // 2
    return (text[start : start + size] for start in range(0, len(text), size))
