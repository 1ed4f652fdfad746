"""Gives a log the masks of its stored copies, so that a secret which was masked there does not come back.

The store cannot remember a `--redact` pattern, which is often the secret itself. The masked lines show what it did.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, repeat
from pathlib import Path

from tflogs.redact.syntax import ANY_MASK, SECRET_MASK, VALUE_MASK
from tflogs.store.objects import ObjectStore
from tflogs.store.raw import UNREADABLE, open_raw, raw_writer, skip_lines
from tflogs.store.sources import StoredSource

_MASK = re.compile(ANY_MASK.encode())


def first_line_masked_in(
    objects: ObjectStore, copies: Iterable[StoredSource], raw: str | Path, first_line: int
) -> int | None:
    """Returns the number of the first line of a text that one of its copies masks more, if there is one."""
    numbers = []
    for copy in copies:
        with open_raw(objects, raw) as file:
            pairs = enumerate(zip(_lines_from(objects, copy, first_line), file, strict=False), first_line)
            numbers.append(next((number for number, (stored, line) in pairs if _masks_more(stored, line)), None))
    return min(filter(None, numbers), default=None)


def write_masked(
    objects: ObjectStore, copies: Sequence[StoredSource], raw: str | Path, first_line: int, target: Path
) -> None:
    """Writes a text again, with the copies' lines in place of those that they mask more."""
    stored_texts = [chain(_lines_from(objects, copy, first_line), repeat(b"")) for copy in copies]
    with open_raw(objects, raw) as file, raw_writer(target) as writer:
        for line, *stored_lines in zip(file, *stored_texts, strict=False):
            writer.write(next((stored for stored in stored_lines if _masks_more(stored, line)), line))


def _lines_from(objects: ObjectStore, source: StoredSource, first_line: int) -> Iterator[bytes]:
    """Yields the lines of a source from that line of the original file on. Those before its own first are empty."""
    if not source.raw:
        return
    yield from repeat(b"", source.first_line - first_line)
    with suppress(*UNREADABLE), open_raw(objects, source.raw) as file:
        skip_lines(file, max(first_line - source.first_line, 0))
        yield from file


def _masks_more(stored: bytes, line: bytes) -> bool:
    """Tells whether a stored line is another with a secret masked: all that it shows, the other shows in that order."""
    if stored == line or stored.endswith(b"\n") != line.endswith(b"\n"):
        return False
    if SECRET_MASK not in stored and VALUE_MASK not in stored:  # what the other marks leave out, an option may keep
        return False
    first, *middle, last = _MASK.split(stored)
    position = len(first)
    for piece in middle:
        if (found := line.find(piece, position)) < 0:
            return False
        position = found + len(piece)
    return line.startswith(first) and line.endswith(last, position)
