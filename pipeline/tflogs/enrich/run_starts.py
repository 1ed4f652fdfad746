"""Finds where each run of a log begins."""

from tflogs.enrich.console_runs import ConsoleRuns
from tflogs.enrich.log_rules import (
    ERASED_VERSION,
    MAX_NOTICES,
    NOTICES,
    VERSION_LINE,
    VERSION_LINE_STARTS,
    WRAPPED_VERSION,
)
from tflogs.parse.grammar import RecordSequence


class RunStarts:
    """A version line begins a run, unless only console text and start-up notices stand above it.

    Until a run's first log record, console text alone can begin the next. A run that was erased, or left
    to `tflogs run`, is a placeholder of one version line, which is a run of its own whatever stands around it.
    """

    def __init__(self, first_seq: int) -> None:
        self._first_seq = first_seq
        self.restart()

    def restart(self) -> None:
        """Forgets the run so far, since the next record is known to begin another."""
        self._has_log_records = False
        self._placeholder: str | None = None  # its version, if the run so far is one
        self._console_runs = ConsoleRuns()

    def first_rows(self, records: RecordSequence) -> list[int]:
        """Returns, in order, the rows that begin a new run."""
        first_rows, unread = [], 0
        for row in records.core_rows_beginning_with(VERSION_LINE_STARTS):
            if not (version := VERSION_LINE.match(records.message(row))):
                continue
            first = _first_notice_above(records, row)
            first_rows += self._first_rows_on_console(records, range(unread, first))
            placeholder = version["version"] if version["version"] in (ERASED_VERSION, WRAPPED_VERSION) else None
            has_text_above = records.first_seq + first > self._first_seq
            if self._has_log_records or self._placeholder or (placeholder and has_text_above):
                first_rows.append(first)
            self._has_log_records, self._placeholder = not placeholder, placeholder
            unread = row + 1
        return first_rows + self._first_rows_on_console(records, range(unread, len(records)))

    def _first_rows_on_console(self, records: RecordSequence, rows: range) -> list[int]:
        """Returns those of the rows that begin a run without a version line."""
        first_rows = []
        for row in rows:
            if self._has_log_records:
                break
            # An erased run that still writes to its file keeps its further records.
            if self._placeholder == WRAPPED_VERSION or (self._placeholder and not records.has_level(row)):
                self.restart()
                first_rows.append(row)
            if records.is_console(row) and self._console_runs.opens_run(records.message(row)):
                first_rows.append(row)
            self._has_log_records = records.has_level(row)
        return first_rows


def _first_notice_above(records: RecordSequence, row: int) -> int:
    """Returns the first of the start-up notices just above a row, or that row if there is none."""
    first = row
    while first > max(0, row - MAX_NOTICES) and records.message(first - 1).startswith(NOTICES):
        first -= 1
    return first
