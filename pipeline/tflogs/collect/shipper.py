"""Empties the spool, in order, from a thread of its own. A chunk leaves the spool only when it is acknowledged."""

import random
import threading
import time
from collections.abc import Callable
from typing import Protocol

from tflogs.collect.spool import Spool
from tflogs.failures import TflogsError

_FIRST_WAIT_SECONDS, _LONGEST_WAIT_SECONDS = 0.25, 30.0
_IDLE_SECONDS = 1
_MOST_FAILURES_AT_THE_END = 4
# A removal waits for the disk, and a chunk that is sent again does no harm.
_REMOVED_AT_ONCE = 16


class RefusedError(TflogsError):
    """This chunk will never be taken."""


class UnavailableError(TflogsError):
    """No chunk is taken at present."""

    def __init__(self, message: str, retry_after: float = 0) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class Sink(Protocol):
    def send(self, body: bytes) -> None:
        """Return once the chunk is durable."""

    def idle(self) -> None:
        """Is called about once a second."""

    def flush(self) -> None:
        """Is called last."""


class Shipper:
    def __init__(
        self,
        spool: Spool,
        open_sink: Callable[[], Sink],
        warn: Callable[[str], None] = lambda _message: None,
        is_ours: Callable[[str], bool] = lambda _source_id: True,
    ) -> None:
        self._spool, self._open_sink, self._warn, self._is_ours = spool, open_sink, warn, is_ours
        self._sink: Sink | None = None
        self.refused: dict[str, str] = {}  # why, by source; its later chunks are of no use without the refused one
        self.problem: str | None = None  # why the latest try failed
        self._progress_at = time.monotonic()
        self._more, self._ending = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._ship, daemon=True)
        self._thread.start()

    def wake(self) -> None:
        self._more.set()

    def end(self, patience: float, *, in_all: bool = False) -> str | None:
        """Send what is left, and return why not if that fails. `patience` is in all, or else since the last success."""
        started = self._progress_at = time.monotonic()
        self._ending.set()
        self._more.set()
        while self._thread.is_alive() and time.monotonic() < (started if in_all else self._progress_at) + patience:
            self._thread.join(0.05)
        if self._thread.is_alive():
            return self.problem or "sending took too long"
        return self.problem or next(iter(self.refused.values()), None)

    def _ship(self) -> None:
        failures = failures_at_the_end = 0
        while failures_at_the_end < _MOST_FAILURES_AT_THE_END:
            is_last = self._ending.is_set()
            self._more.clear()
            before = self._progress_at
            try:
                self._send_all(is_last)
            except Exception as error:  # whatever went wrong, the chunks are still in the spool
                if str(error) != self.problem:
                    self._warn(f"{error}; the data stays in the spool")
                self.problem = str(error)
                if self._progress_at != before:
                    failures = failures_at_the_end = 0
                failures, failures_at_the_end = failures + 1, failures_at_the_end + is_last
                self._back_off(error, failures_at_the_end or failures, is_last)
                continue
            failures, self.problem = 0, None
            if is_last:
                return
            self._more.wait(_IDLE_SECONDS)

    def _send_all(self, is_last: bool) -> None:
        sink = self._sink = self._sink or self._open_sink()
        waiting = [chunk for chunk in self._spool.waiting() if self._is_ours(chunk[0])]
        for start in range(0, len(waiting), _REMOVED_AT_ONCE):
            acknowledged = []
            try:
                for chunk in waiting[start : start + _REMOVED_AT_ONCE]:
                    acknowledged += [chunk] if self._send(sink, *chunk) else []
            finally:
                self._spool.remove(acknowledged)
        sink.flush() if is_last else sink.idle()

    def _send(self, sink: Sink, source_id: str, number: int) -> bool:
        if source_id in self.refused or not (body := self._spool.body(source_id, number)):
            return False
        try:
            sink.send(body)
        except RefusedError as error:
            self.refused[source_id] = f"chunk {number} of source {source_id} is refused: {error}"
            self._warn(self.refused[source_id])
        self._progress_at = time.monotonic()
        return source_id not in self.refused

    def _back_off(self, error: Exception, failures: int, is_last: bool) -> None:
        # The jitter keeps a fleet of runners from coming back at one moment.
        wait = min(_FIRST_WAIT_SECONDS * 2 ** min(failures - 1, 10), _LONGEST_WAIT_SECONDS) * random.uniform(0.5, 1)
        wait = max(
            wait, min(error.retry_after, 10 * _LONGEST_WAIT_SECONDS) if isinstance(error, UnavailableError) else 0
        )
        if not is_last:
            self._ending.wait(wait)
        elif failures < _MOST_FAILURES_AT_THE_END:
            time.sleep(wait)
