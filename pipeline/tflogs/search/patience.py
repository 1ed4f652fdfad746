"""Waits out a cluster that is down, full or in another indexer's hands."""

import logging
import time
from collections.abc import Callable, Iterator
from typing import TypeVar

from tflogs.search.client import UnavailableError
from tflogs.search.cursor import BusyError

T = TypeVar("T")
logger = logging.getLogger(__name__)

_BUSY_SECONDS = 0.2
# Short enough that a new line is searchable soon after the cluster is back.
_LONGEST_PAUSE_SECONDS = 10.0


def pauses() -> Iterator[float]:
    pause = 1.0
    while True:
        yield pause
        pause = min(pause * 2, _LONGEST_PAUSE_SECONDS)


def patiently(attempt: Callable[[], T], seconds: float, progress: Callable[[], int] = lambda: 0) -> T:
    """Gives up when tries have failed so long with no rise in `progress`. Another indexer's turn is no failure."""
    deadline, waits, has_told = None, pauses(), False
    while True:
        before = progress()
        try:
            return attempt()
        except BusyError as error:
            if not has_told:
                logger.warning("%s; waiting", error)
            deadline, has_told = None, True
            time.sleep(_BUSY_SECONDS)
        except UnavailableError as error:
            now = time.monotonic()
            if deadline is None or progress() > before:
                deadline, waits = now + seconds, pauses()
            if now >= deadline:
                raise
            pause = min(next(waits), deadline - now)
            logger.warning("%s; trying again in %.0f s", error, pause)
            time.sleep(pause)
