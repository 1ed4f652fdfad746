"""Finds where one run ends and the next begins in console text that has no log records, as `tee -a` leaves it."""

import re

from tflogs.enrich import console_rules as wording
from tflogs.enrich.console import is_plain_error
from tflogs.enrich.console_errors import read_error

_BEGINS_ANEW = re.compile(rf"{wording.NODE}Refreshing state\.\.\.|{wording.OPENS_COMMAND}")
_BEGINS_WORK = re.compile(rf"{wording.NODE}(?:Creating|Modifying|Destroying|Reading)\.\.\.")
_PLANNED = re.compile(wording.PLANNED)
_PLAN_IS_OVER = re.compile(wording.PLAN_IS_OVER, re.MULTILINE)
_APPLIED = re.compile(wording.APPLIED)
_FAILED = re.compile(rf"^ *(?:(?:{wording.BAR}) ?)?{wording.ERROR}|{wording.BANNER}", re.MULTILINE)
# Terraform can still fail to release its lock when it has shown a plan.
_ERROR_BOX = re.compile(rf"(?:{wording.BOX_TOP})\n(?:{wording.BAR}) ?Error: (?!Error releasing)")


class ConsoleRuns:
    """Remembers how far the current run has come, to tell a line that only a new run can print."""

    def __init__(self) -> None:
        self._reset()

    def _reset(self) -> None:
        self._has_planned = self._has_applied = self._is_over = self._has_failed = self._has_worked = False
        self._in_warning = self._awaits_apply = False
        self._started: set[str] = set()  # lines such as `a.b: Creating...`

    def opens_run(self, block: str) -> bool:
        """Takes the next block of console text, and tells whether it is the first of a new run."""
        if opens := self._follows_a_run(block):
            self._reset()
        if work := _BEGINS_WORK.match(block):
            self._started.add(work[0])
        self._has_worked |= bool(work or _BEGINS_ANEW.match(block))
        is_a_plan = bool(_PLANNED.match(block))
        self._has_planned |= is_a_plan
        self._awaits_apply = not work and (self._awaits_apply or is_a_plan)
        self._has_applied |= bool(_APPLIED.match(block))
        self._is_over |= bool(self._has_applied or _PLAN_IS_OVER.search(block))
        # An error with nothing above it may be a run's stderr, saved before its stdout.
        # The apply may yet follow a plan's warning, of which a paragraph looks like an error.
        may_go_on = self._in_warning and self._awaits_apply and _may_continue_a_warning(block)
        self._in_warning = may_go_on or block.startswith("Warning: ")
        self._has_failed |= self._has_worked and not may_go_on and bool(_FAILED.search(block))
        return opens

    def _follows_a_run(self, block: str) -> bool:
        if _APPLIED.match(block):
            return self._has_applied
        if _ERROR_BOX.match(block):
            return self._is_over
        if _BEGINS_ANEW.match(block):
            return self._is_over or self._has_planned or self._has_failed
        # An error can overtake the last lines on stdout, but no run begins the same work twice.
        work = _BEGINS_WORK.match(block)
        is_new_attempt = bool(work and (work[0] in self._started or work[0].endswith("Reading...")))
        return bool(work and self._is_over) or (self._has_failed and is_new_attempt)


def _may_continue_a_warning(block: str) -> bool:
    lines = [line.strip() for line in block.split("\n")]
    return is_plain_error(lines[0]) and read_error(lines).is_vague
