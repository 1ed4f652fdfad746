"""Finds the runs with which both an incoming file and a stored one begin, where the two then go on differently.

That happens when a log is restored from an artifact or a cache more than once, and each job appends to it.
Each keeps its text and rows, so that it can be masked and erased by itself. Only the earlier copy enters the rates.
"""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress

from tflogs.enrich.log_rules import NOTICES, VERSION_LINE_STARTS
from tflogs.load.comparing import begins_with_a_time, differs_by_redaction
from tflogs.load.incoming_log import IncomingLog
from tflogs.store.catalog import Catalog
from tflogs.store.raw import UNREADABLE, open_raw
from tflogs.store.sources import StoredSource
from tflogs.wire.prefix_hashes import prefix_length

_PREFIX_HASHES = 6  # of up to 1 KiB, which the shortest run has
_OPENS_RUN = re.compile(
    rb'(?:\] +|"@message":")(?:%b)' % b"|".join([*VERSION_LINE_STARTS, *map(str.encode, NOTICES)])
).search


def repeated_lines(log: IncomingLog, replaced: Sequence[StoredSource], catalog: Catalog) -> int:
    """Returns how many of the log's first lines are whole runs that another file has. It `replaced` its own parts."""
    own = [*replaced, log.shipped] if log.shipped and log.shipped.has_rows else replaced
    known = min((source.repeated_lines or 0 for source in own), default=0)
    # Neither may leave a run to the other. So a log that has rows yields only to an earlier one which counts it.
    earlier = [other for other in _files_that_begin_alike(log, catalog) if all(_precedes(other, one) for one in own)]
    if not (earlier and begins_with_a_time(catalog.store, log.raw, prefix_length(_PREFIX_HASHES - 1))):
        return known
    for other in earlier:
        with (
            suppress(*UNREADABLE),
            open_raw(catalog.store, log.raw) as lines,
            open_raw(catalog.store, other.raw or "") as stored_lines,
        ):
            shared = _lines_of_shared_runs(lines, stored_lines)
            if not own or shared > (other.repeated_lines or 0):
                known = max(known, shared)
    return known


def _files_that_begin_alike(log: IncomingLog, catalog: Catalog) -> list[StoredSource]:
    if log.first_line > 1 or log.has_process or len(log.marks) <= _PREFIX_HASHES:
        return []
    found = catalog.longer_than(log.marks[:_PREFIX_HASHES], 0)
    return [one for one in found if one.has_rows and one.raw and one.first_line == 1 and not one.has_process]


def _precedes(one: StoredSource, other: StoredSource) -> bool:
    return (one.seen_at, one.source_id) < (other.seen_at, other.source_id)


def _lines_of_shared_runs(lines: Iterable[bytes], stored_lines: Iterable[bytes]) -> int:
    """Counts the lines before the first difference other than a mask, if each text opens another run with it."""
    for count, (line, stored) in enumerate(zip(lines, stored_lines, strict=False)):
        if line == stored:
            continue
        if bool(_OPENS_RUN(line)) != bool(_OPENS_RUN(stored)):
            return 0
        if not differs_by_redaction(line, stored):
            return count if _OPENS_RUN(line) else 0
    return 0
