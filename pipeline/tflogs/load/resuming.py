"""Finds the cheapest way to go on parsing a log that has more text. The runs that it has finished are final."""

from collections.abc import Iterable
from itertools import chain
from typing import NamedTuple

from tflogs.enrich.enricher import RunStart
from tflogs.enrich.reading import opens_run
from tflogs.load.parsing import LogParser
from tflogs.load.pending import PendingChunks
from tflogs.load.staged_log import as_enriched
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
    earlier_text: Iterable[bytes] = ()  # what the parser must read again
    first_stale_run: int | None = None  # the stored rows of this run and the later ones are made again
    open_log: OpenLog | None = None  # if `parser` is its parser


def resume(pending: PendingChunks, source: StoredSource, open_log: OpenLog | None) -> Resumption:
    """Chooses where to go on. `source` is the new state of the log, and `open_log` what is in memory of it."""
    stored, enriched_as = pending.stored, as_enriched(source)
    if stored and stored.has_rows and as_enriched(stored) == enriched_as:
        if open_log and open_log.source == stored:
            return Resumption(open_log.parser, open_log=open_log)
        if not source.has_process and (resumption := _at_a_later_run(pending, source)):
            return resumption
    return Resumption(LogParser(enriched_as), pending.earlier_text(), first_stale_run=1 if stored else None)


def _at_a_later_run(pending: PendingChunks, source: StoredSource) -> Resumption | None:
    """Goes on after the last run if the new text opens another, and else at the last run that is not final."""
    before, new_text = pending.before, pending.new_text()
    if before.next_start and new_text and opens_run(new_text[0]):
        return Resumption(LogParser(as_enriched(source), RunStart(*before.next_start)))
    if not before.restart_point or (start := RunStart(*before.restart_point)).number == 1:
        return None
    earlier_text = filter(None, pending.earlier_text(skipped_lines=start.line - source.first_line))
    opening = next(earlier_text, b"") + next(earlier_text, b"")
    if not opens_run(opening):  # as after a kill, when a run starts in the middle of a line
        return None
    return Resumption(LogParser(as_enriched(source), start), chain([opening], earlier_text), start.number)
