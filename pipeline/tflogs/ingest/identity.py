"""Decides whether a log is new, stored already, or a stored one that has grown."""

import sys
from bisect import bisect
from collections.abc import Callable
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

import xxhash

from tflogs.ingest.capture import Capture, read_raw
from tflogs.ingest.marks import mark_offset
from tflogs.store.catalog import Catalog, StoredSource

# If more stored logs than this share half of a log, then starting alike is simply what these logs do.
_MOST_COMPARED = 8


class Kinship(NamedTuple):
    is_stored: bool
    earlier_parts: list[StoredSource]  # stored logs that it starts with, shortest first


def kinship(log: Capture, catalog: Catalog, raw_of: Callable[[StoredSource], Path]) -> Kinship:
    *doublings, whole = log.marks
    if catalog.latest(whole, range(log.size, log.size + 1), 1):
        return Kinship(True, [])
    longer = catalog.latest(doublings[-1], range(log.size + 1, sys.maxsize), _MOST_COMPARED) if doublings else []
    if any(_starts_with(raw_of(stored), log.raw) for stored in longer):
        return Kinship(True, [])
    parts = [stored for size, mark in log.prefixes.items() for stored in catalog.latest(mark, range(size, size + 1), 1)]
    # Another writer may have stored a part since the log was hashed.
    for index, mark in enumerate(doublings):
        sizes = range(mark_offset(index), min(mark_offset(index + 1), log.size))
        for size in sorted(catalog.sizes(mark, sizes) - log.prefixes.keys())[-_MOST_COMPARED:]:
            alike = catalog.latest(mark, range(size, size + 1), _MOST_COMPARED)
            parts += [stored for stored in alike if _starts_with(log.raw, raw_of(stored))]
    return Kinship(False, sorted(parts, key=lambda stored: stored.size))


def new_source_id(log: Capture, catalog: Catalog) -> str:
    """From the path and the first line, so that it is the same however much of the file was there at first."""
    source_id = xxhash.xxh3_64_hexdigest(f"{log.path}\n{log.first_line_hash}".encode())
    while catalog.has_id(source_id):
        source_id = xxhash.xxh3_64_hexdigest(f"{source_id}\n{log.marks[-1]}".encode())
    return source_id


def _starts_with(longer: Path, shorter: Path) -> bool:
    """Compares redacted text. A last line that was cut inside a secret or a character may have come out otherwise."""
    pairs = zip_longest(read_raw(shorter), read_raw(longer), fillvalue=b"")
    for part, whole in pairs:
        if not part:
            break
        if not whole.startswith(part):
            same = bisect(range(len(part)), False, key=lambda end: not whole.startswith(part[: end + 1]))
            rest = part[same:] + next(pairs, (b"", b""))[0]
            altered = whole[same : same + 1] == b"[" or rest.startswith((b"[", "\ufffd".encode()))
            return b"\n" not in rest and altered
    return True
