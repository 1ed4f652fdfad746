"""Finds the stored logs that share text with an incoming one.

Logs are compared by the hashes of their original bytes: of the whole, and of the first 32, 64, 128, … bytes. Two logs
are candidates for each other if these agree as far as the shorter one has them, which is for at least half of it. The
rest is settled by a hash of the longer one at the shorter one's size, if there is one, and else by their redacted text.
"""

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

from tflogs.load.comparing import begins_with_a_time, ends_inside, starts_with
from tflogs.load.incoming_log import IncomingLog
from tflogs.store.catalog import MAX_CANDIDATES, Catalog
from tflogs.store.objects import ObjectStore
from tflogs.store.sources import StoredSource, erased_name
from tflogs.wire.prefix_hashes import prefix_length


class Matches(NamedTuple):
    """Stored sources, by where they end in the file that they share with a log."""

    same: list[StoredSource]
    longer: list[StoredSource]  # they begin with the log
    parts: list[StoredSource]  # the log begins with them
    cut: list[StoredSource]  # files that may end inside the log, which is a later one from `tflogs run`
    erased_further_on: list[StoredSource]  # they begin in the middle of its file, end after it, and have erased runs

    def without(self, sources: Collection[StoredSource]) -> "Matches":
        return Matches(*([source for source in group if source not in sources] for group in self))


def find_matches(log: IncomingLog, catalog: Catalog) -> Matches:
    """Returns the sources that share text with the log. Of those that are `cut`, only `holds` can tell for sure."""
    same, longer, parts, erased_further_on = _find_candidates(log, catalog)
    return Matches(
        same,
        [source for source in longer if _is_longer_copy(catalog.store, source, log)],
        [source for source in parts if source.size in log.prefixes or _is_part(catalog.store, source, log)],
        _may_end_inside(log, catalog),
        erased_further_on,
    )


def has_candidates(log: IncomingLog, catalog: Catalog) -> bool:
    """Tells, without reading the text of a tailed file, whether it could match any source."""
    return any(_find_candidates(log, catalog))


def holds(objects: ObjectStore, holder: StoredSource, raw: str | Path, log: IncomingLog) -> bool:
    """Tells whether `raw`, a file's whole text, has a wrapped log or its start. A match may rest on half of it."""
    if holder.size < log.size and log.first_line > 1:
        return ends_inside(objects, raw, log.raw, log.first_line)
    if holder.size == log.size or holder.kept != log.kept:
        return True
    if holder.size < log.size:
        return starts_with(objects, log.raw, raw, skipped_lines=0)
    return starts_with(objects, raw, log.raw, skipped_lines=log.first_line - 1)


def _find_candidates(log: IncomingLog, catalog: Catalog) -> list[list[StoredSource]]:
    """Returns the sources that, by their hashes, may be `same`, `longer`, `parts` and `erased_further_on`."""
    *prefix_hashes, whole = log.marks
    same = catalog.ending_at(prefix_hashes, {log.size: whole})
    ending_later = catalog.longer_than(prefix_hashes, log.size)
    longer = [source for source in ending_later if _may_reach(log, source)]
    parts = sorted(_possible_parts(log, catalog), key=lambda source: source.size) if log.first_line == 1 else []
    rivals = [[source for source in group if _is_rival(source, log)] for group in (same, longer, parts)]
    is_file_from_its_start = log.first_line == 1 and not log.has_process
    return [*rivals, [source for source in ending_later if source.erased_starts and is_file_from_its_start]]


def _may_reach(log: IncomingLog, longer: StoredSource) -> bool:
    """Tells whether the log can share lines with a source that ends later in the file."""
    has_lines_of_it = not log.shipped or log.shipped.lines.stop > longer.first_line
    return longer.first_line == 1 or (longer.is_wrapped and log.first_line == 1 and has_lines_of_it)


def _may_end_inside(log: IncomingLog, catalog: Catalog) -> list[StoredSource]:
    """Returns the files that may end inside a wrapped log which is not their first."""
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
    return begins_with_a_time(objects, log.raw, prefix_length(prefix_count - 1))
