"""The one scheduler, which runs every timed job of `serve` and `schedule`.

A job does one round and returns. It works out from the store what is left to do, so a round that is missed or killed
is made up by the next, on any replica. That is why even the weekly report runs on a short interval.
"""

import logging
import os
import threading
from collections.abc import Callable
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from typing import Self

from apscheduler.executors.pool import ThreadPoolExecutor
from apscheduler.schedulers.background import BackgroundScheduler
from apscheduler.triggers.base import BaseTrigger

from tflogs.errors import TflogsError

# More than there are jobs, so that none waits for another.
_THREADS = 8
# At the end, so long is left to a round that is under way, such as a report or a request to a slow cluster.
_SECONDS_FOR_THE_LAST_ROUNDS = 5
_SECONDS_BETWEEN_CLOCK_CHECKS = 1

log = logging.getLogger(__name__)


class _Interval(BaseTrigger):  # type: ignore[misc]
    """Counts from the present. APScheduler's own trigger would list each round that a jump of the clock skips."""

    def __init__(self, seconds: float) -> None:
        self.length = timedelta(seconds=seconds)

    def get_next_fire_time(self, _previous: datetime | None, now: datetime) -> datetime:
        return now + self.length


class Scheduler:
    """Runs its jobs within its `with` block. A job never runs beside itself, and a failure costs only one round."""

    def __init__(self) -> None:
        # APScheduler would warn each time that a round outlasts its interval.
        logging.getLogger("apscheduler").setLevel(logging.ERROR)
        self._scheduler = BackgroundScheduler(
            timezone=UTC,  # in a zone with summer time, some releases misjudge an interval when the clocks change
            executors={"default": ThreadPoolExecutor(_THREADS)},
            job_defaults={"misfire_grace_time": None, "coalesce": True, "max_instances": 1},
        )
        self._endings = ExitStack()
        self.stopping = threading.Event()  # a long round may watch this

    def every(
        self,
        seconds: float,
        job: Callable[[], object],
        purpose: str,
        *,
        at_once: bool = True,
        finish: Callable[[], object] | None = None,
    ) -> None:
        """Adds a job. If it fails, the log says "cannot" and the `purpose`.

        `finish` is called at the end, after the job's last round. The job that was added last finishes first.
        """
        running = threading.Lock()

        def one_round() -> None:
            try:
                with running:
                    if not self.stopping.is_set():
                        job()
            except Exception as error:
                log.error("cannot %s: %s", purpose, error, exc_info=not isinstance(error, OSError | TflogsError))

        first = {"next_run_time": datetime.now(UTC)} if at_once else {}
        self._scheduler.add_job(one_round, _Interval(seconds), id=purpose, **first)
        if finish:
            self._endings.callback(_when_free, running, finish)

    def __enter__(self) -> Self:
        self._scheduler.start()
        threading.Thread(target=self._follow_the_clock, daemon=True).start()
        return self

    def _follow_the_clock(self) -> None:
        """Brings the next rounds forward if the clock is set back. Else no job would run until it had caught up."""
        while not self.stopping.wait(_SECONDS_BETWEEN_CLOCK_CHECKS):
            for job in self._scheduler.get_jobs():
                if job.next_run_time > (now := datetime.now(UTC)) + job.trigger.length:
                    job.modify(next_run_time=now)

    def __exit__(self, *_error: object) -> None:
        self.stopping.set()
        self._scheduler.shutdown(wait=False)
        self._endings.close()


def _when_free(lock: threading.Lock, call: Callable[[], object]) -> None:
    with lock:
        call()


def limit_the_exit(status: int) -> None:
    """Ends the process in a few seconds, if Python is then still waiting for a job's thread."""
    deadline = threading.Timer(_SECONDS_FOR_THE_LAST_ROUNDS, os._exit, [status])
    deadline.daemon = True
    deadline.start()
