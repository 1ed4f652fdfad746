"""Empties the spool, in order, from a thread of its own. A chunk leaves the spool only when it is acknowledged."""

import random
import threading
import time
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Protocol

from tflogs.agent.spool import Spool
from tflogs.wire.client import RefusedError, UnavailableError

_FIRST_WAIT_SECONDS, _LONGEST_WAIT_SECONDS = 0.25, 30.0
_IDLE_SECONDS = 1
_MOST_FAILURES_AT_THE_END = 4
# While a job waits for a server to come back.
_LONGEST_WAIT_AT_THE_END, _LONGEST_RETRY_AFTER_AT_THE_END = 0.5, 2
# A removal waits for the disk, and a chunk that is sent again does no harm.
_REMOVED_AT_ONCE = 16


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
        self._deadline: float | None = None
        self._digests: dict[str, bytes] = {}
        self._more, self._ending = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._ship, daemon=True)
        self._thread.start()

    def wake(self) -> None:
        self._more.set()

    def end(self, patience: float) -> str | None:
        """Send what is left, and return why not if that fails. `patience` counts from the last success."""
        self._progress_at = time.monotonic()
        return self._end(lambda: self._progress_at + patience)

    def end_by(self, deadline: float, digests: Mapping[str, bytes]) -> str | None:
        """Like `end`, but try until the deadline, and send these digests, by source, before any backlog."""
        self._deadline, self._digests = deadline, dict(digests)
        return self._end(lambda: deadline)

    def _end(self, deadline: Callable[[], float]) -> str | None:
        self._ending.set()
        self._more.set()
        while self._thread.is_alive() and time.monotonic() < deadline():
            self._thread.join(0.05)
        if self._thread.is_alive():
            return self.problem or "sending took too long"
        return self.problem or next(iter(self.refused.values()), None)

    def _ship(self) -> None:
        failures = failures_at_the_end = 0
        while True:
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
                if not is_last:
                    self._ending.wait(_wait_after(error, failures))
                elif not self._wait_at_the_end(error, failures_at_the_end):
                    return
                continue
            failures, self.problem = 0, None
            if is_last:
                return
            self._more.wait(_IDLE_SECONDS)

    def _wait_at_the_end(self, error: Exception, failures: int) -> bool:
        """Wait for the next try. Return False if there is none."""
        if self._deadline and isinstance(error, UnavailableError) and error.may_pass:
            longest = _LONGEST_RETRY_AFTER_AT_THE_END if error.retry_after else _LONGEST_WAIT_AT_THE_END
            time.sleep(min(_wait_after(error, failures), longest * random.uniform(0.5, 1)))
            return time.monotonic() < self._deadline
        if failures < _MOST_FAILURES_AT_THE_END:
            time.sleep(_wait_after(error, failures))
        return failures < _MOST_FAILURES_AT_THE_END

    def _send_all(self, is_last: bool) -> None:
        sink = self._sink = self._sink or self._open_sink()
        waiting = [chunk for chunk in self._spool.waiting() if self._is_ours(chunk[0])]
        if is_last and self._deadline:
            self._send_digests(sink)
            # A digest is of use only after its log's first chunk. Then come the logs that are quickest to complete.
            lengths = Counter(source_id for source_id, _number in waiting)
            waiting.sort(key=lambda chunk: lengths[chunk[0]] if chunk[1] else 0)
        for start in range(0, len(waiting), _REMOVED_AT_ONCE):
            acknowledged = []
            try:
                for chunk in waiting[start : start + _REMOVED_AT_ONCE]:
                    if self._ending.is_set() and not is_last:
                        return  # the last round has an order of its own
                    acknowledged += [chunk] if self._send(sink, *chunk) else []
            finally:
                self._spool.remove(acknowledged)
        sink.flush() if is_last else sink.idle()

    def _send_digests(self, sink: Sink) -> None:
        for source_id, body in list(self._digests.items()):
            with suppress(RefusedError):  # by a server that knows no digests
                sink.send(body)
            del self._digests[source_id]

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


def _wait_after(error: Exception, failures: int) -> float:
    # The jitter keeps a fleet of runners from coming back at one moment.
    wait = min(_FIRST_WAIT_SECONDS * 2.0 ** min(failures - 1, 10), _LONGEST_WAIT_SECONDS) * random.uniform(0.5, 1)
    return max(wait, min(error.retry_after, 10 * _LONGEST_WAIT_SECONDS) if isinstance(error, UnavailableError) else 0)
