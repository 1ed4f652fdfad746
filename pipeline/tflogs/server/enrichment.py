"""Runs a server's inbox consumer: in the server's own process, or in a second one once the server is crowded.

Python gives one process only one core. With hundreds of runners, answering them takes half of it, and parsing would
fall behind.
"""

import logging
import multiprocessing
import signal
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import TypeVar

from tflogs.errors import TflogsError
from tflogs.load.consumer import MANY_LOGS, Backlog, InboxConsumer
from tflogs.load.workers import default_jobs, end_with_parent
from tflogs.server.replicas import Replica
from tflogs.server.runtime import set_up_process
from tflogs.store.delta import DeltaStore
from tflogs.store.inbox.inbox import Inbox

T = TypeVar("T")

_SECONDS_BETWEEN_POLLS_AT_REST = 30.0

log = logging.getLogger(__name__)


class Enrichment:
    """Commits this replica's part of the inbox. Only one thread may call it at a time."""

    def __init__(self, store: DeltaStore, inbox: Inbox, replica: Replica, idle_seconds: float) -> None:
        self._store, self._inbox, self._replica, self._idle_seconds = store, inbox, replica, idle_seconds
        self._consumer = InboxConsumer(store, idle_seconds, inbox)
        self._process: ProcessPoolExecutor | None = None
        self._backlog_in_process = Backlog()
        self._polled_at = -_SECONDS_BETWEEN_POLLS_AT_REST

    @property
    def backlog(self) -> Backlog:
        return self._backlog_in_process if self._process else self._consumer.backlog

    def poll(self) -> bool:
        """Commits one micro-batch, if one is due, and tells whether it was."""
        if not self._process and self._inbox.log_count > MANY_LOGS and default_jobs() > 1:
            self._start_process()
        if self._is_resting():
            return False
        self._polled_at = time.monotonic()
        if not self._process:
            return self._consumer.poll(self._replica.partition())
        has_committed, self._backlog_in_process = self._call(self._process, _poll)
        if has_committed:
            self._inbox.refresh()  # so that this process forgets what the other has tidied away
        return has_committed

    def finish(self) -> None:
        """Commits all that is waiting, whoever acknowledged it."""
        if process := self._process:
            try:
                self._call(process, _drain)
                return
            except TflogsError as error:
                log.error("%s", error)
            finally:
                process.shutdown()
        self._consumer.drain_present()

    def _is_resting(self) -> bool:
        """Whether a poll would only cost a request to S3: no chunk has come here, and no replica can have taken one."""
        if self._store.is_local or self._inbox.log_count or self.backlog.open_sources:
            return False
        return time.monotonic() < self._polled_at + _SECONDS_BETWEEN_POLLS_AT_REST and self._replica.is_alone()

    def _start_process(self) -> None:
        log.info("over %d logs are arriving; a second process parses them", MANY_LOGS)
        self._backlog_in_process = self._consumer.backlog
        self._consumer.forget_open_logs()
        arguments = (self._store, self._replica.name, self._idle_seconds)
        self._process = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _set_up, arguments)

    def _call(self, process: ProcessPoolExecutor, function: Callable[[], T]) -> T:
        try:
            return process.submit(function).result()
        except BrokenProcessPool:
            self._process = None
            raise TflogsError("the process that parses logs has died; its work is taken over") from None


# What follows runs in the second process.
_consumer: InboxConsumer
_replica: Replica


def _set_up(store: DeltaStore, replica_name: str, idle_seconds: float) -> None:
    global _consumer, _replica
    end_with_parent()
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # the server still needs it for the last commit
    set_up_process()
    _consumer, _replica = InboxConsumer(store, idle_seconds), Replica(store, replica_name)


def _poll() -> tuple[bool, Backlog]:
    return _consumer.poll(_replica.partition()), _consumer.backlog


def _drain() -> None:
    _consumer.drain_present()
