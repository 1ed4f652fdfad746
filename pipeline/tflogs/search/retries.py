"""Waits out a cluster that is down, full or in another indexer's hands."""

import logging
import time
from collections.abc import Callable
from typing import TypeVar

from tenacity import RetryCallState, Retrying, retry_if_exception_type, wait_exponential, wait_fixed

from tflogs.search.client import ClusterUnavailableError
from tflogs.search.cursor import BusyError

T = TypeVar("T")
logger = logging.getLogger(__name__)

# The longest pause is short enough that a new line is searchable soon after the cluster is back.
BACKOFF = wait_exponential(max=10)
_LEASE_POLL_SECONDS = 0.2


def with_retries(attempt: Callable[[], T], timeout: float, progress: Callable[[], int] = lambda: 0) -> T:
    """Calls `attempt` until it succeeds, or has failed for `timeout` seconds without a rise in `progress`.

    Waiting for another indexer's lease is no failure, and has no time limit.
    """
    deadline, progress_at_failure = None, progress()

    def is_out_of_time(state: RetryCallState) -> bool:
        nonlocal deadline, progress_at_failure
        if deadline is None or progress() > progress_at_failure:
            deadline, progress_at_failure = time.monotonic() + timeout, progress()
        state.upcoming_sleep = min(state.upcoming_sleep, deadline - time.monotonic())
        return state.upcoming_sleep <= 0

    def on_busy(state: RetryCallState) -> None:
        nonlocal deadline
        deadline = None
        if state.attempt_number == 1:
            logger.warning("%s; waiting", _failure(state))

    until_free = Retrying(
        retry=retry_if_exception_type(BusyError), wait=wait_fixed(_LEASE_POLL_SECONDS), before_sleep=on_busy
    )
    until_available = Retrying(
        retry=retry_if_exception_type(ClusterUnavailableError),
        wait=BACKOFF,
        stop=is_out_of_time,
        sleep=time.sleep,
        before_sleep=lambda state: logger.warning("%s; trying again in %.0f s", _failure(state), state.upcoming_sleep),
        reraise=True,
    )
    return until_available(lambda: until_free(attempt))


def _failure(state: RetryCallState) -> BaseException | None:
    return state.outcome.exception() if state.outcome else None
