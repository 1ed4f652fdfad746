"""Keeps a fault in one rule from costing more than that rule's result."""

import logging
import traceback
from functools import cache

from tflogs.enrich.run import Run

log = logging.getLogger(__name__)


def note_rule_error(run: Run, error: Exception) -> None:
    """Takes the run out of the rates, and says where the fault lies. The error's own text may quote the log."""
    if isinstance(error, MemoryError):
        raise error
    run.has_rule_error = True
    frame = traceback.extract_tb(error.__traceback__)[-1]
    _warn_once(type(error).__name__, f"{frame.name}, line {frame.lineno}")


@cache
def _warn_once(kind: str, place: str) -> None:
    log.warning("a rule failed with %s in %s; its runs are kept, with the uncounted_reason rule_error", kind, place)
