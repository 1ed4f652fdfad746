"""The one rule that decides whether a log is new, a duplicate, a stored log that has grown, or one that was erased."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from enum import Enum, auto

from tflogs.load.erased_runs import erased_by_time, erased_in_copy, erased_without_text, has_erased_lines
from tflogs.load.incoming_log import IncomingLog
from tflogs.load.matches import find_matches
from tflogs.load.repeated_runs import repeated_lines
from tflogs.store.catalog import Catalog
from tflogs.store.objects import ObjectStore
from tflogs.store.raw import UNREADABLE
from tflogs.store.sources import StoredSource


class Identity(Enum):
    NEW = auto()
    DUPLICATE = auto()  # a stored log holds all of its text
    EXTENDS = auto()  # it holds all the text of stored logs, and takes their place
    ERASED = auto()  # it repeats erased text that cannot be taken out of it


@dataclass(frozen=True)
class Resolution:
    identity: Identity
    replaces: tuple[StoredSource, ...] = ()  # the shortest first
    # Parts of a file that `tflogs run` has sent. They stay, since they have the stderr and exit status that no file
    # shows, and their lines are left out of this log.
    wrapped: tuple[StoredSource, ...] = ()
    erased_runs: frozenset[int] = frozenset()  # the numbers of its runs that were erased from a matching log
    # The other way round: this log is from `tflogs run`, and its lines must be left out of those stored files.
    holders: tuple[StoredSource, ...] = ()
    # All that share lines with it, and whose masks it takes over. One that grows does not change the decision.
    copies: tuple[StoredSource, ...] = field(default=(), compare=False)
    repeated_lines: int | None = None  # how many of its first lines are runs that another file has too

    @property
    def has_rows(self) -> bool:
        return self.identity in (Identity.NEW, Identity.EXTENDS)


def resolve(log: IncomingLog, catalog: Catalog) -> Resolution:
    """Decides what a log is to the store."""
    matches = find_matches(log, catalog)

    # A file and a wrapped log do not replace each other: the file gives up the lines that they share.
    overlapping = matches.parts + matches.same + matches.longer
    wrapped = tuple(source for source in overlapping if source.is_wrapped and log.first_line == 1)
    holders = tuple(source for source in overlapping + matches.cut if _gives_way(source, log, catalog.store))
    same, longer, parts, cut, further_on = matches.without(wrapped + holders)

    copies = parts + same + longer
    erased_runs = frozenset(run for source in further_on for run in erased_by_time(catalog.store, source, log.raw)[0])
    for source in copies + [file for file in cut if file.raw]:
        runs = _erased_runs_in(log, source, wrapped, catalog)
        if runs is None:
            return Resolution(Identity.ERASED)
        erased_runs = erased_runs.union(runs)
    masking = tuple(copies) + holders
    if longer or any(_stands_for(source, log) for source in matches.without(holders).same):
        return Resolution(Identity.DUPLICATE, wrapped=wrapped, erased_runs=erased_runs, copies=masking)
    replaced = tuple(parts + same)
    identity, repeated = Identity.EXTENDS if replaced else Identity.NEW, repeated_lines(log, replaced, catalog)
    return Resolution(identity, replaced, wrapped, erased_runs, holders, masking, repeated or None)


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


def _erased_runs_in(
    log: IncomingLog, stored: StoredSource, wrapped: Iterable[StoredSource], catalog: Catalog
) -> list[int] | None:
    """Returns the numbers that the log gives to the runs which were erased from a matching one.

    Returns None if the erasure rules out all of the log.
    """
    if stored.state == "erased" or (stored.own_erased_runs and log.has_process):  # a process's stderr has no runs
        return None
    if stored.first_line != log.first_line:  # runs are numbered alike only from the same first line
        if not stored.own_erased_runs:
            return []
        if log.first_line > 1:
            return None
        runs, is_certain = erased_by_time(catalog.store, stored, log.raw)
        return runs if is_certain else None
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
