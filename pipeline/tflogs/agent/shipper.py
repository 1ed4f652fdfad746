"""Empties the spool, in order, from a thread of its own. A chunk leaves the spool only when it is acknowledged."""

import random
import threading
import time
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Protocol, TypeVar

import tenacity

from tflogs.agent.spool import ChunkKey, Spool
from tflogs.wire.client import ChunkConflictError, RefusedError, UnavailableError

T = TypeVar("T")

# The jitter keeps a fleet of runners from coming back at one moment.
_BACKOFF = tenacity.wait_random_exponential(multiplier=0.25, min=0.1, max=30)
_MAX_RETRY_AFTER_SECONDS = 300
_MAX_ATTEMPTS_AT_THE_END = 4
# The longest waits while a job is held up: for a server that is away, and for one that says it is busy.
_MAX_JOB_WAIT_SECONDS, _MAX_JOB_RETRY_AFTER_SECONDS = 0.5, 2
_IDLE_SECONDS = 1
# It may be a proxy that has refused a chunk, and someone may have mended that.
_SECONDS_BEFORE_RETRYING_REFUSED = 300
# A removal waits for the disk, and a chunk that is sent again does no harm.
_REMOVED_AT_ONCE = 16


class Sink(Protocol):
    """Where chunks go: a server, or a store."""

    def send(self, body: bytes) -> int | None:
        """Returns once the chunk is durable, with the number of an earlier chunk of its log if that is missing."""

    def idle(self) -> None:
        """Does the sink's periodic work. It is called about once a second."""

    def flush(self) -> None:
        """Finishes the sink's work. It is called last."""


class Shipper:
    """Sends the chunks of the logs for which `is_ours` holds, from its creation until `end` or `end_by`."""

    def __init__(
        self,
        spool: Spool,
        open_sink: Callable[[], Sink],
        warn: Callable[[str], None] = lambda _message: None,
        is_ours: Callable[[str], bool] = lambda _source_id: True,
    ) -> None:
        self._spool, self._open_sink, self._warn, self._is_ours = spool, open_sink, warn, is_ours
        self._sink: Sink | None = None
        self.refused: dict[str, str] = {}  # the reason, by source; a log's chunks after a refused one are held back
        self._held_back: set[str] = set()  # those of them that are not yet to be tried again
        self._retried_at = time.monotonic()
        self.out_of_sync: set[str] = set()  # sources of which the server lacks a chunk, or has other content
        self.problem: str | None = None  # why the latest attempt failed
        self._told: str | None = None  # the latest warning, until a whole round succeeds
        self._progress_at = time.monotonic()
        self._job_deadline: float | None = None
        self._digests: dict[str, bytes] = {}
        self._is_final_round = False
        self._has_more, self._ending = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._ship, daemon=True)
        self._thread.start()

    def wake(self) -> None:
        """Tells the thread that the spool has a new chunk."""
        self._has_more.set()

    def end(self, timeout: float) -> str | None:
        """Sends what is left, and returns the reason if that fails. The timeout counts from the last success."""
        self._progress_at = time.monotonic()
        return self._end(lambda: self._progress_at + timeout)

    def end_by(self, deadline: float, digests: Mapping[str, bytes]) -> str | None:
        """Like `end`, but tries until the deadline, and sends these digests, by source, before any backlog."""
        self._job_deadline, self._digests = deadline, dict(digests)
        return self._end(lambda: deadline)

    def _end(self, deadline: Callable[[], float]) -> str | None:
        self._ending.set()
        self._has_more.set()
        while self._thread.is_alive() and time.monotonic() < deadline():
            self._thread.join(0.05)
        if self._thread.is_alive():
            return self.problem or "sending took too long"
        return self.problem or next(iter(self.refused.values()), None)

    def _ship(self) -> None:
        while not self._is_final_round:
            self._has_more.clear()
            self._is_final_round = self._ending.is_set()
            try:
                self._send_waiting()
                self.problem = self._told = None
            except Exception as error:  # whatever went wrong, the chunks are still in the spool
                self._note_problem(error)
            if not self._ending.is_set():
                self._has_more.wait(_IDLE_SECONDS)

    def _send_waiting(self) -> None:
        sink = self._sink = self._sink or self._with_retries(self._open_sink)
        if time.monotonic() - self._retried_at > _SECONDS_BEFORE_RETRYING_REFUSED:
            self._held_back, self._retried_at = set(), time.monotonic()
        waiting = [key for key in self._spool.waiting() if self._is_ours(key.source_id)]
        if self._is_final_round and self._job_deadline:
            self._send_digests(sink)
            # A digest is of use only after its log's first chunk. Then come the logs that are quickest to complete.
            lengths = Counter(key.source_id for key in waiting)
            waiting.sort(key=lambda key: lengths[key.source_id] if key.number else 0)
        for start in range(0, len(waiting), _REMOVED_AT_ONCE):
            acknowledged = []
            try:
                for key in waiting[start : start + _REMOVED_AT_ONCE]:
                    if self._ending.is_set() and not self._is_final_round:
                        return  # the final round has an order of its own
                    if self._send(sink, key):
                        acknowledged.append(key)
            finally:
                self._spool.remove(acknowledged)
        self._with_retries(sink.flush if self._is_final_round else sink.idle)

    def _send_digests(self, sink: Sink) -> None:
        for body in self._digests.values():
            with suppress(RefusedError):  # by a server that knows no digests
                self._with_retries(sink.send, body)

    def _send(self, sink: Sink, key: ChunkKey) -> bool:
        """Sends one chunk, and returns whether it was acknowledged."""
        if key.source_id in self._held_back or not (body := self._spool.body(*key)):
            return False
        try:
            if self._with_retries(sink.send, body) is not None:
                self.out_of_sync.add(key.source_id)
            self.refused.pop(key.source_id, None)
            return True
        except RefusedError as error:
            reason = f"chunk {key.number} of source {key.source_id} is refused: {error}"
            if reason != self.refused.get(key.source_id):
                self._warn(reason)
            self.refused[key.source_id] = reason
            self._held_back.add(key.source_id)
            if isinstance(error, ChunkConflictError):
                self.out_of_sync.add(key.source_id)
            return False
        finally:
            if not self.problem:
                self._progress_at = time.monotonic()

    def _with_retries(self, request: Callable[..., T], *arguments: bytes) -> T:
        def attempt() -> T:
            try:
                result = request(*arguments)
            except RefusedError:
                self.problem = None
                raise
            except Exception as error:
                self._note_problem(error)
                raise
            self.problem = None
            return result

        return tenacity.Retrying(
            retry=tenacity.retry_if_not_exception_type(RefusedError),
            wait=self._seconds_to_wait,
            stop=self._gives_up,
            sleep=self._sleep,
            reraise=True,
        )(attempt)

    def _seconds_to_wait(self, state: tenacity.RetryCallState) -> float:
        error = _unavailability(state)
        retry_after = min(error.retry_after, _MAX_RETRY_AFTER_SECONDS) if error else 0
        seconds = max(_BACKOFF(state), retry_after)
        if not self._job_deadline:
            return seconds
        longest = _MAX_JOB_RETRY_AFTER_SECONDS if retry_after else _MAX_JOB_WAIT_SECONDS
        return min(seconds, longest * random.uniform(0.5, 1))

    def _gives_up(self, state: tenacity.RetryCallState) -> bool:
        if not self._is_final_round:
            return self._ending.is_set()
        error = _unavailability(state)
        if self._job_deadline and error and error.is_transient:
            return time.monotonic() >= self._job_deadline
        return state.attempt_number >= _MAX_ATTEMPTS_AT_THE_END

    def _sleep(self, seconds: float) -> None:
        """Waits before a retry. The end cuts that short, and the final round then decides what is sent first."""
        if self._is_final_round:
            time.sleep(seconds)
        elif self._ending.wait(seconds):
            raise UnavailableError(self.problem or "")

    def _note_problem(self, error: Exception) -> None:
        if str(error) != self._told:
            self._warn(f"{error}; the data stays in the spool")
        self.problem = self._told = str(error)


def _unavailability(state: tenacity.RetryCallState) -> UnavailableError | None:
    error = state.outcome.exception() if state.outcome else None
    return error if isinstance(error, UnavailableError) else None
