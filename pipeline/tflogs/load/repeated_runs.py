"""Finds the runs with which both an incoming file and a stored one begin, where the two then go on differently.

That happens when a log is restored from an artifact or a cache more than once, and each job appends to it.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from tflogs.enrich.log_rules import ERASED_VERSION, NOTICES, VERSION_LINE_STARTS
from tflogs.load.comparing import has_time, lines_may_be_equal
from tflogs.load.incoming_log import IncomingLog
from tflogs.store.catalog import Catalog
from tflogs.store.raw import UNREADABLE, open_raw
from tflogs.store.sources import StoredSource
from tflogs.wire.prefix_hashes import prefix_length

_PREFIX_HASHES = 6  # of up to 1 KiB, which the shortest run has
_OPENS_RUN = re.compile(
    rb'(?:\] +|"@message":")(?:%b)' % b"|".join([*VERSION_LINE_STARTS, *map(str.encode, NOTICES)])
).search
_PLACEHOLDER = f" version: {ERASED_VERSION}".encode()  # of a run that is erased or left out


def repeated_lines(log: IncomingLog, replaced: Sequence[StoredSource], catalog: Catalog) -> tuple[range, ...]:
    """Returns the lines of each of the log's runs that another file has too. `replaced` are its own stored parts."""
    found: set[range] = set()
    for other in _earlier_files(log, replaced, catalog):
        with (
            suppress(*UNREADABLE),
            open_raw(catalog.store, log.raw) as lines,
            open_raw(catalog.store, other) as stored_lines,
        ):
            found.update(_runs_in_both(lines, stored_lines))
    new = (lines for lines in found if not (log.shipped and log.shipped.leaves_out(lines)))
    return tuple(sorted(new, key=lambda lines: lines.start))


def _earlier_files(log: IncomingLog, replaced: Sequence[StoredSource], catalog: Catalog) -> list[str]:
    """Returns the raw text of the files with rows that begin as the log does.

    If both have rows, only the later one gives way. Else two writers could each leave a run to the other.
    """
    if log.first_line > 1 or log.has_process or len(log.marks) <= _PREFIX_HASHES:
        return []
    own = [*replaced, log.shipped] if log.shipped and log.shipped.has_rows else replaced
    texts = [
        other.raw
        for other in catalog.longer_than(log.marks[:_PREFIX_HASHES], 0)
        if other.has_rows and other.raw and other.first_line == 1 and not other.has_process
        if all((other.seen_at, other.source_id) < (one.seen_at, one.source_id) for one in own)
    ]
    return texts if texts and _begins_with_a_time(log, catalog) else []


def _begins_with_a_time(log: IncomingLog, catalog: Catalog) -> bool:
    """Without one, the beginning is a banner that any number of jobs print."""
    with open_raw(catalog.store, log.raw) as file:
        return has_time(file.read(prefix_length(_PREFIX_HASHES - 1)))


def _runs_in_both(lines: Iterable[bytes], stored_lines: Iterable[bytes]) -> Iterator[range]:
    """Yields the lines of each whole run before the first difference, if the stored text has that run itself."""
    first, is_stored, shows_time = 1, False, False
    for number, (line, stored) in enumerate(zip(lines, stored_lines, strict=False), 1):
        if _OPENS_RUN(line) and _OPENS_RUN(stored):
            if is_stored and shows_time:
                yield range(first, number)
            first, is_stored, shows_time = number, _PLACEHOLDER not in stored, False
        if not lines_may_be_equal(line, stored):
            return
        shows_time = shows_time or has_time(stored)
