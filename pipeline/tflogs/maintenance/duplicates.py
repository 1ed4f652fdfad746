"""Takes erased text out of duplicates, which have text but no rows."""

from contextlib import suppress

import pyarrow.compute as pc
from msgspec.structs import replace

from tflogs.load.identity import Identity, resolve
from tflogs.load.incoming_log import IncomingLog
from tflogs.maintenance.text import without_wrapped_or_erased_text
from tflogs.store.catalog import Catalog
from tflogs.store.commits import Head
from tflogs.store.raw import UNREADABLE
from tflogs.store.rows import read_sources
from tflogs.store.sources import StoredSource
from tflogs.tables import SOURCES


def duplicates_of(head: Head, sources: list[StoredSource]) -> list[StoredSource]:
    """Returns the duplicates that may have text of those sources."""
    wrapped, others = [one for one in sources if one.is_wrapped], [one for one in sources if not one.is_wrapped]
    beginnings = {tuple(source.marks[:count]) for source in others for count in range(len(source.marks))}
    ids = {source.source_id for source in sources}
    return [
        source
        for source in read_sources(head.store, head.files(SOURCES) if sources else (), pc.field("state") == "duplicate")
        if source.size and source.source_id not in ids
        if tuple(source.marks[:-1]) in beginnings or any(_may_hold(source, log) for log in wrapped)
    ]


def may_grow(duplicate: StoredSource) -> bool:
    """Tells whether it is a tailed file, which needs its other text when it grows past the log that it repeats."""
    is_tailed = bool(duplicate.shipment) and not duplicate.has_process
    return is_tailed and duplicate.first_line == 1 and not duplicate.is_sealed


def cleaned(duplicate: StoredSource, catalog: Catalog) -> StoredSource:
    """Returns a duplicate without the text that is erased from the catalog's sources. In doubt, all its text goes."""
    source = duplicate.without_names()
    if may_grow(duplicate) and duplicate.raw:
        with suppress(*UNREADABLE):
            found = resolve(IncomingLog.of(duplicate, duplicate.raw), catalog)
            if found.identity is Identity.DUPLICATE or found.wrapped or found.erased_runs:
                inheriting = source.with_erased_runs(found.erased_runs)
                return without_wrapped_or_erased_text(catalog.store, inheriting, [log.lines for log in found.wrapped])
    # An erased run makes the purge look for the rows that it had before it became a duplicate.
    return replace(source.without_text(), erased_runs=source.erased_runs or [source.run_id(0)])


def _may_hold(file: StoredSource, wrapped: StoredSource) -> bool:
    """Tells whether a file, shorter or longer, may still have lines of a log from `tflogs run`."""
    shared = min(len(file.marks), len(wrapped.marks)) - 1
    if file.marks[:shared] != wrapped.marks[:shared] or (not shared and len(file.marks) > 1):
        return False
    if not may_grow(file):
        return True
    lines = range(wrapped.first_line, min(wrapped.lines.stop, file.lines.stop))
    return bool(lines) and not file.leaves_out(lines)
