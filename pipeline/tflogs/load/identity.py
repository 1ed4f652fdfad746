"""The one rule that decides whether a log is new, a duplicate, a stored log that has grown, or one that was erased.

Logs are compared by the hashes of their original bytes: of the whole, and of the first 32, 64, 128, … bytes. Two logs
are candidates for each other if these agree as far as the shorter one has them, which is for at least half of it. The
rest is settled by a hash of the longer one at the shorter one's size, if there is one, and else by their redacted text.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple

from tflogs.load.comparing import ends_inside, has_time, starts_with
from tflogs.load.erased_runs import erased_in_copy, erased_without_text, has_erased_lines
from tflogs.store.catalog import MAX_CANDIDATES, Catalog
from tflogs.store.objects import ObjectStore
from tflogs.store.raw import UNREADABLE, open_raw
from tflogs.store.sources import StoredSource, erased_name
from tflogs.wire.prefix_hashes import prefix_length

_MAX_BYTES_SEARCHED = 1 << 20


@dataclass(kw_only=True)
class IncomingLog:
    """A log that is to be compared with the stored ones."""

    path: str
    raw: str | Path  # its redacted text: a name in the store, or a scratch file
    size: int
    marks: list[int]
    kept: list[str] | None  # the text that was kept on request
    # The hash of its first n bytes, for each n that was the size of a candidate when it was read.
    prefixes: dict[int, int] = field(default_factory=dict)
    shipped: StoredSource | None = None  # its own row, if a collector sends it

    @classmethod
    def of(cls, source: StoredSource, raw: str | Path = "") -> "IncomingLog":
        """Describes a log that a collector sends. `has_candidates` needs no `raw`."""
        return cls(path=source.source, raw=raw, size=source.size, marks=source.marks, kept=source.kept, shipped=source)

    @property
    def first_line(self) -> int:
        """Where its text begins in the file that `size` and `marks` describe."""
        return self.shipped.first_line if self.shipped else 1

    @property
    def has_process(self) -> bool:
        return bool(self.shipped and self.shipped.has_process)

    @property
    def is_wrapped(self) -> bool:
        return bool(self.shipped and self.shipped.is_wrapped)


class Identity(Enum):
    NEW = auto()
    DUPLICATE = auto()  # a stored log holds all of its text
    EXTENDS = auto()  # it holds all the text of stored logs, and takes their place
    ERASED = auto()  # it repeats erased text that cannot be taken out of it


class Resolution(NamedTuple):
    identity: Identity
    replaces: tuple[StoredSource, ...] = ()  # the shortest first
    # Parts of a file that `tflogs run` has sent. They stay, since they have the stderr and exit status that no file
    # shows, and their lines are left out of this log.
    wrapped: tuple[StoredSource, ...] = ()
    erased_runs: frozenset[int] = frozenset()  # the numbers of its runs that were erased from a matching log
    # The other way round: this log is from `tflogs run`, and its lines must be left out of those stored files.
    holders: tuple[StoredSource, ...] = ()

    @property
    def has_rows(self) -> bool:
        return self.identity in (Identity.NEW, Identity.EXTENDS)


class Matches(NamedTuple):
    same: list[StoredSource]
    longer: list[StoredSource]  # they begin with the log
    parts: list[StoredSource]  # the log begins with them


def resolve(log: IncomingLog, catalog: Catalog) -> Resolution:
    """Decides what a log is to the store."""
    same, longer, parts = _find_matches(log, catalog)
    wrapped = tuple(source for source in parts + same + longer if source.is_wrapped and log.first_line == 1)
    longer = [source for source in longer if source not in wrapped]
    cut = _may_end_inside(log, catalog)
    holders = tuple(source for source in longer + same + parts + cut if _gives_way(source, log, catalog.store))
    same, longer, parts = ([one for one in group if one not in holders] for group in (same, longer, parts))
    replaced = [source for source in parts + same if source not in wrapped]
    erased_inside = [source for source in cut if source.raw and source not in holders]
    if any(_keeps_out(source, log) for source in replaced + longer + erased_inside):
        return Resolution(Identity.ERASED)
    erased_runs = frozenset(run for one in replaced + longer for run in _erased_runs_in(log, one, wrapped, catalog))
    if longer or any(_stands_for(source, log) for source in same):
        return Resolution(Identity.DUPLICATE, wrapped=wrapped, erased_runs=erased_runs)
    return Resolution(Identity.EXTENDS if replaced else Identity.NEW, tuple(replaced), wrapped, erased_runs, holders)


def has_candidates(log: IncomingLog, catalog: Catalog) -> bool:
    """Tells, without reading the log's text, whether `resolve` could find it to be anything but new."""
    return any(_find_candidates(log, catalog))


def holds(objects: ObjectStore, holder: StoredSource, raw: str | Path, log: IncomingLog) -> bool:
    """Tells whether `raw`, the whole text of a holder, has the log or its start. `resolve` may have seen half."""
    if holder.size < log.size and log.first_line > 1:
        return ends_inside(objects, raw, log.raw, log.first_line)
    if holder.size == log.size or holder.kept != log.kept:
        return True
    if holder.size < log.size:
        return starts_with(objects, log.raw, raw, skipped_lines=0)
    return starts_with(objects, raw, log.raw, skipped_lines=log.first_line - 1)


def _gives_way(stored: StoredSource, log: IncomingLog, objects: ObjectStore) -> bool:
    """Tells whether a stored file, which has lines of a wrapped log, is to be parsed again without them."""
    may_have_more = bool(stored.shipment) or stored.size > log.size or log.first_line > 1
    has_text = bool(stored.raw or stored.has_unpacked_chunks) and not stored.is_sealed
    if not (log.shipped and log.is_wrapped and stored.first_line == 1 and may_have_more and has_text):
        return False
    if stored.erased_runs and stored.raw:
        with suppress(*UNREADABLE):
            return not has_erased_lines(objects, stored.raw, stored.erased_runs, log.shipped.lines)
    return not stored.erased_runs


def _keeps_out(stored: StoredSource, log: IncomingLog) -> bool:
    """Tells whether an erasure from a matching log rules out all of this one, and not only some of its runs."""
    # Runs are numbered alike only from the same first line, and a process's stderr has no runs.
    is_all_or_nothing = stored.first_line != log.first_line or log.has_process
    return stored.state == "erased" or (bool(stored.own_erased_runs) and is_all_or_nothing)


def _erased_runs_in(
    log: IncomingLog, stored: StoredSource, wrapped: Iterable[StoredSource], catalog: Catalog
) -> list[int]:
    """Returns the numbers that the log gives to the runs which were erased from a matching one."""
    if stored.erased_runs and stored.raw and stored.first_line == 1:
        with suppress(*UNREADABLE):
            return erased_in_copy(catalog.store, stored.raw, stored.own_erased_runs, log.raw)
    if stored.erased_runs and not stored.shipment:
        left_out = log.shipped.shipment.wrapped_lines if log.shipped and log.shipped.shipment else ()
        if lines := [*(source.lines for source in wrapped), *(range(*span) for span in left_out)]:
            return erased_without_text(catalog.head, stored, log.raw, lines)
    return stored.own_erased_runs


def _stands_for(same: StoredSource, log: IncomingLog) -> bool:
    """Tells whether a stored source with the same hash is at least as good as the log."""
    if same.first_line > log.first_line or (log.has_process and log.first_line == 1):
        return False
    # A collector that lost sight of its file has sent all but the unfinished last line.
    may_lack_last_line = same.shipment and not same.has_process
    return not (may_lack_last_line and log.shipped and same.lines.stop < log.shipped.lines.stop)


def _find_matches(log: IncomingLog, catalog: Catalog) -> Matches:
    same, longer, parts = _find_candidates(log, catalog)
    return Matches(
        same,
        [source for source in longer if _is_longer_copy(catalog.store, source, log)],
        [source for source in parts if source.size in log.prefixes or _is_part(catalog.store, source, log)],
    )


def _find_candidates(log: IncomingLog, catalog: Catalog) -> Matches:
    *prefix_hashes, whole = log.marks
    same = catalog.ending_at(prefix_hashes, {log.size: whole})
    longer = [source for source in catalog.longer_than(prefix_hashes, log.size) if _may_reach(log, source)]
    parts = sorted(_possible_parts(log, catalog), key=lambda source: source.size) if log.first_line == 1 else []
    return Matches(*([source for source in group if _is_rival(source, log)] for group in (same, longer, parts)))


def _may_reach(log: IncomingLog, longer: StoredSource) -> bool:
    """Tells whether the log can share lines with a source that ends later in the file."""
    has_lines_of_it = not log.shipped or log.shipped.lines.stop > longer.first_line
    return longer.first_line == 1 or (longer.is_wrapped and log.first_line == 1 and has_lines_of_it)


def _may_end_inside(log: IncomingLog, catalog: Catalog) -> list[StoredSource]:
    """Returns the files that may end inside a wrapped log which is not their first. Only `holds` can tell."""
    if not log.is_wrapped or log.first_line == 1:
        return []
    # Such a file is longer than all the wrapped logs before this one, so only the last few sizes matter.
    ends = [(size, count) for count in range(1, len(log.marks)) for size in catalog.sizes(log.marks[:count])]
    return [
        source
        for size, count in sorted(end for end in ends if end[0] < log.size)[-MAX_CANDIDATES:]
        for source in catalog.ending_at(log.marks[:count], {size: None})
        if not source.has_process and (not source.shipment or source.lines.stop > log.first_line)
    ]


def _possible_parts(log: IncomingLog, catalog: Catalog) -> Iterator[StoredSource]:
    for count in range(1, len(log.marks)):
        sizes = sorted(size for size in catalog.sizes(log.marks[:count]) if size < log.size)
        # A collector's log has no hash at those sizes, and neither has a file for a part that was stored meanwhile.
        unhashed = [size for size in sizes if size not in log.prefixes]
        ends = {size: log.prefixes[size] for size in sizes if size in log.prefixes}
        yield from catalog.ending_at(log.marks[:count], ends)
        yield from _longest_of(unhashed, log.marks[:count], catalog)


def _longest_of(sizes: list[int], prefix_hashes: list[int], catalog: Catalog) -> Iterator[StoredSource]:
    """Yields the sources with those prefix hashes and the last few of those sizes.

    It goes on to smaller sizes while it finds logs of processes, since any number of those can be parts of one file.
    """
    while sizes:
        found = catalog.ending_at(prefix_hashes, dict.fromkeys(sizes[-MAX_CANDIDATES:]))
        yield from found
        sizes = sizes[:-MAX_CANDIDATES] if any(source.has_process for source in found) else []


def _is_rival(stored: StoredSource, log: IncomingLog) -> bool:
    """Tells whether the two could be the same log, as far as their senders go."""
    if stored.shipment and stored.shipment.is_erased_excerpt:
        return False
    if not log.shipped:
        return True
    # Two processes are two runs, whatever they logged. A process's log is compared with the others when it ends.
    if stored.source_id == log.shipped.source_id or (stored.has_process and log.has_process):
        return False
    if stored.is_wrapped and log.shipped.leaves_out(stored.lines):
        return False
    return not (stored.has_process and stored.state == "open")


def _is_longer_copy(objects: ObjectStore, stored: StoredSource, log: IncomingLog) -> bool:
    if stored.first_line > 1 and stored.raw:
        return ends_inside(objects, log.raw, stored.raw, stored.first_line)
    if not _is_comparable(stored, log) and _half_suffices(objects, stored, log, prefix_count=len(log.marks) - 1):
        return True
    return bool(stored.raw and starts_with(objects, stored.raw, log.raw, skipped_lines=log.first_line - 1))


def _is_part(objects: ObjectStore, stored: StoredSource, log: IncomingLog) -> bool:
    if not _is_comparable(stored, log) and _half_suffices(objects, stored, log, prefix_count=len(stored.marks) - 1):
        return True
    if not stored.raw or stored.has_unpacked_chunks:
        return False
    return starts_with(objects, log.raw, stored.raw, skipped_lines=stored.first_line - 1)


def _is_comparable(stored: StoredSource, log: IncomingLog) -> bool:
    """Tells whether a difference in their raw text proves that two logs differ."""
    # A log that goes on behind a gap only guesses its first line.
    is_placed = all(one.first_line == 1 or one.has_process for one in (stored, log))
    is_whole = bool(stored.raw) and not stored.has_unpacked_chunks
    has_blanks = bool(stored.erased_runs or (log.shipped and log.shipped.erased_runs))
    return is_whole and is_placed and not has_blanks and stored.kept == log.kept


def _half_suffices(objects: ObjectStore, stored: StoredSource, log: IncomingLog, prefix_count: int) -> bool:
    """Tells whether hashes of half the shorter log show it: with one path, or with a time that only one run has."""
    has_lost_text = stored.state != "open" and (not stored.raw or bool(stored.erased_runs))
    if has_lost_text and stored.source in (log.path, erased_name(log.path)):
        return True
    shared_bytes = prefix_length(prefix_count - 1)
    with open_raw(objects, log.raw) as file:
        return has_time(file.read(min(shared_bytes, _MAX_BYTES_SEARCHED)))
