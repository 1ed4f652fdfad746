"""Decides whether a log is new, stored already, or a stored one that has grown."""

import re
import sys
from bisect import bisect
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from tflogs.store.catalog import Catalog
from tflogs.store.objects import ObjectStore
from tflogs.store.raw import open_raw
from tflogs.store.sources import StoredSource, erased_name
from tflogs.wire.prefix_hashes import mark_offset

# If more stored logs than this share half of a log, then starting alike is simply what these logs do.
_MOST_COMPARED = 8
_COMPARED_AT_ONCE = 1 << 20
_MILLISECOND = re.compile(rb"\d\d:\d\d:\d\d\.\d{3}")


@dataclass(kw_only=True)
class Log:
    path: str
    raw: str | Path
    size: int
    marks: list[int]
    # The hash of its first n bytes, for each n that was the size of a stored log like it when it was read.
    prefixes: dict[int, int] = field(default_factory=dict)
    first_line: int = 1  # of the file that `size` and `marks` describe


class Kin(NamedTuple):
    same: list[StoredSource]
    longer: list[StoredSource]  # they hold all of it, and more
    parts: list[StoredSource]  # it starts with them; shortest first


def find_kin(log: Log, catalog: Catalog, but: str | None = None) -> Kin:
    """`but` is the log's own id, if it has one."""

    def others(sources: Iterator[StoredSource] | list[StoredSource]) -> list[StoredSource]:
        return [source for source in sources if source.source_id != but and source.state != "duplicate"]

    *doublings, whole = log.marks
    same = others(catalog.latest(whole, range(log.size, log.size + 1), _MOST_COMPARED))
    alike = catalog.latest(doublings[-1], range(log.size + 1, sys.maxsize), _MOST_COMPARED) if doublings else []
    longer = [stored for stored in others(alike) if _holds(catalog.folder, stored, log)]
    return Kin(same, longer, sorted(others(_parts(log, catalog)), key=lambda stored: stored.size))


def _holds(files: ObjectStore, stored: StoredSource, log: Log) -> bool:
    if stored.first_line > 1:
        return False
    if _marks_vouch(files, stored, log, shared_bytes=mark_offset(len(log.marks) - 2)):
        return True
    return stored.raw is not None and _starts_with(files, stored.raw, log.raw, skipped_lines=log.first_line - 1)


def _marks_vouch(files: ObjectStore, stored: StoredSource, log: Log, shared_bytes: int) -> bool:
    """If text is pruned or erased, half the shorter log must do: with one path, or a time that only one run has."""
    if stored.state == "open" or (stored.raw and not stored.erased_runs):
        return False
    if stored.source in (log.path, erased_name(log.path)):
        return True
    with open_raw(files, log.raw) as file:
        return bool(_MILLISECOND.search(file.read(min(shared_bytes, _COMPARED_AT_ONCE))))


def _parts(log: Log, catalog: Catalog) -> Iterator[StoredSource]:
    if log.first_line > 1:
        return
    for size, mark in log.prefixes.items():
        if size < log.size:
            yield from catalog.latest(mark, range(size, size + 1), _MOST_COMPARED)
    # A part that was stored after the log was hashed is known by its text.
    for index, mark in enumerate(log.marks[:-1]):
        sizes = range(mark_offset(index), min(mark_offset(index + 1), log.size))
        for size in sorted(catalog.sizes(mark, sizes) - log.prefixes.keys())[-_MOST_COMPARED:]:
            for stored in catalog.latest(mark, range(size, size + 1), _MOST_COMPARED):
                if _marks_vouch(catalog.folder, stored, log, shared_bytes=sizes.start) or (
                    stored.raw and _starts_with(catalog.folder, log.raw, stored.raw, stored.first_line - 1)
                ):
                    yield stored


def _starts_with(files: ObjectStore, longer: str | Path, shorter: str | Path, skipped_lines: int) -> bool:
    """Compares redacted text. A last line that was cut inside a secret or a character may have come out otherwise."""
    with open_raw(files, longer) as whole_file, open_raw(files, shorter) as part_file:
        next(islice(whole_file, skipped_lines, skipped_lines), None)
        while part := part_file.read(_COMPARED_AT_ONCE):
            whole = whole_file.read(len(part))
            if whole != part:
                same = bisect(range(len(part)), False, key=lambda end: not whole.startswith(part[: end + 1]))
                rest = part[same:] + part_file.readline()
                altered = whole[same : same + 1] == b"[" or rest.startswith((b"[", "\ufffd".encode()))
                return altered and b"\n" not in rest
    return True
