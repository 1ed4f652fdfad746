"""Finds the cheapest way to go on parsing a log that has more text. The runs that it has finished are final."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from math import inf
from typing import NamedTuple

from tflogs.enrich.enricher import RunStart
from tflogs.enrich.reading import opens_run
from tflogs.load.parsing import LogParser
from tflogs.load.pending import PackedText, PendingChunks, after_lines
from tflogs.load.staged_log import as_enriched
from tflogs.store.objects import ObjectStore
from tflogs.store.raw import read_raw
from tflogs.store.sources import StoredSource
from tflogs.tables import Row


class OpenLog(NamedTuple):
    """A parser that has read exactly what one row of `sources` accounts for."""

    parser: LogParser
    source: StoredSource
    provisional: dict[str, list[Row]]  # its stored provisional rows in each table, but for events
    previewed_at: float  # when those were last worked out, by the monotonic clock


class Resumption(NamedTuple):
    parser: LogParser
    text: Iterable[bytes]  # what the parser must read, for the first time or again
    first_stale_run: int | None = None  # the stored rows of this run and the later ones are made again
    open_log: OpenLog | None = None  # if `parser` is its parser
    has_lost_lines: bool = False  # so a stale run may not be made again


def resume(pending: PendingChunks, source: StoredSource, open_log: OpenLog | None) -> Resumption:
    """Chooses where to go on. `source` is the new state of the log, and `open_log` what is in memory of it."""
    stored, new_text = pending.stored, [*pending.new_text(), pending.tail]
    if _rows_hold(stored, source):
        if open_log and open_log.source == stored:
            return Resumption(open_log.parser, new_text, open_log=open_log)
        if pending.before.next_start and pending.new_text() and opens_run(new_text[0]):
            return Resumption(LogParser(as_enriched(source), RunStart(*pending.before.next_start)), new_text)
    resumption = _again(stored, source, pending.earlier_text)
    return resumption._replace(text=chain(resumption.text, new_text))


def resume_changed(
    objects: ObjectStore, stored: StoredSource | None, source: StoredSource, packed: PackedText, changed_line: int
) -> Resumption:
    """Chooses where to go on in a log in which some lines are emptied or masked, the first being `changed_line`."""
    again = _again(stored, source, lambda skipped: after_lines(read_raw(objects, packed.raw), skipped), changed_line)
    return again._replace(has_lost_lines=True)


def _rows_hold(stored: StoredSource | None, source: StoredSource) -> bool:
    return bool(stored and stored.has_rows and as_enriched(stored) == as_enriched(source))


def _again(
    stored: StoredSource | None,
    source: StoredSource,
    text_after: Callable[[int], Iterator[bytes]],
    changed_line: float = inf,
) -> Resumption:
    """Goes back to the first run that is not final, or else to the log's start. `text_after` skips so many lines."""
    point = stored.shipment.restart_point if stored and stored.shipment and _rows_hold(stored, source) else None
    if point and (start := RunStart(*point)).number > 1 and start.line < changed_line:
        text = filter(None, text_after(start.line - source.first_line))
        opening = next(text, b"") + next(text, b"")
        if opens_run(opening):  # not so after a kill, when a run starts in the middle of a line
            return Resumption(LogParser(as_enriched(source), start), chain([opening], text), start.number)
    return Resumption(LogParser(as_enriched(source)), text_after(0), first_stale_run=1 if stored else None)
