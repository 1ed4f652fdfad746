"""Notices indices that were restored from a snapshot, by the identities that the cursor remembers.

Such an index lacks what came later, and holds what was since erased, masked or dropped. A snapshot does not copy all
indices at one moment, so that holds also if the cursor was restored with it.
"""

import logging

from tflogs.search import advisories
from tflogs.search.builds import STATE, IndexPart
from tflogs.search.cursor import Lease
from tflogs.search.retention import apply_retention

logger = logging.getLogger(__name__)


def create_parts(lease: Lease, parts: set[IndexPart]) -> None:
    """Creates those of the indices that are missing, and notes their identities in the cursor."""
    if not parts <= lease.build.aliases.keys():
        lease.build.create(parts)
        lease.update(identities=lease.build.identities() | lease.cursor.identities)


def note_restored(lease: Lease) -> None:
    """Notes in the cursor that the restored indices must be refilled, and drops the old events that came back."""
    build, known, found = lease.build, lease.cursor.identities, lease.build.identities()
    if found == known:
        return
    changed = {name for name in found.keys() & known.keys() if found[name] != known[name]}
    if restored := {part for part in build.aliases if build.index(part) in changed} - {STATE}:
        logger.warning("refilling %s, restored from a snapshot", ", ".join(sorted(map(build.index, restored))))
        build.extend_mappings()
    if lease.cursor.events_since:
        apply_retention(lease, lease.cursor.events_since)
    lease.update(
        identities=found,
        refill=lease.cursor.refill | (restored & lease.cursor.parts) - {advisories.PART},
        assessed_batch=None if advisories.PART in restored else lease.cursor.assessed_batch,
    )
