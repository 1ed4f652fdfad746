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


def patiently(attempt: Callable[[], T], seconds: float) -> T:
    """Gives up when failures have lasted so long. Another indexer's turn is no failure, however long it takes."""
    waited, waits, has_told = 0.0, pauses(), False
    while True:
        started = time.monotonic()
        try:
            return attempt()
        except BusyError as error:
            if not has_told:
                logger.warning("%s; waiting", error)
            has_told = True
            time.sleep(_BUSY_SECONDS)
        except UnavailableError as error:
            if waited >= seconds:
                raise
            pause = min(next(waits), seconds - waited)
            logger.warning("%s; trying again in %.0f s", error, pause)
            # The first failure may end hours of good work, which was no wait.
            waited += pause + (time.monotonic() - started if waited else 0)
            time.sleep(pause)
