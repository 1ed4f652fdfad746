"""The loop of `tflogs collect`."""

import fcntl
import threading
import time
from collections.abc import Callable, Sequence

from tflogs.agent.shipper import Shipper, Sink
from tflogs.agent.spool import Spool
from tflogs.agent.tail.tailed_file import TailSettings
from tflogs.agent.tail.watcher import FileWatcher
from tflogs.errors import TflogsError

_POLL_SECONDS = 1
_TIMEOUT_SECONDS = 20


def collect(
    patterns: Sequence[str],
    settings: TailSettings,
    open_sink: Callable[[], Sink],
    warn: Callable[[str], None],
    stop: threading.Event | None,
) -> bool:
    """Ships the files that match until `stop` is set. Returns whether the command has succeeded.

    Without `stop`, it ships them once, as finished, and succeeds if all that it found is delivered.
    """
    spool = settings.spool
    with spool.path.with_name(".lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise TflogsError(f"{spool.path.parent}: another collector is using this state folder") from None
        watcher = FileWatcher(patterns, settings, warn)
        try:
            while True:
                shipper = Shipper(spool, open_sink, warn)
                if stop:
                    _follow(watcher, shipper, spool, warn, stop)
                is_read = bool(stop) or _read_all(watcher, shipper, spool)
                problem = shipper.end(_TIMEOUT_SECONDS)
                # The last answers may show that a file must be sent again.
                if not _send_again(watcher, shipper) or stop:
                    break
        finally:
            watcher.close()
    if left := len(spool.waiting()):
        warn(f"{left} of the chunks stay in {spool.path}: {problem}")
    return bool(stop) or (is_read and not problem and not left and not watcher.problems)


def _read_all(watcher: FileWatcher, shipper: Shipper, spool: Spool) -> bool:
    """Reads each file to its end. Returns False if the spool fills up and does not empty."""
    stuck_since = time.monotonic()
    while _poll(watcher, shipper, spool, finish=True) or watcher.was_held_back:
        if not spool.is_full():
            stuck_since = time.monotonic()
        elif shipper.problem or time.monotonic() - stuck_since > _TIMEOUT_SECONDS:
            return False
        else:
            time.sleep(0.02)
    return True


def _follow(
    watcher: FileWatcher, shipper: Shipper, spool: Spool, warn: Callable[[str], None], stop: threading.Event
) -> None:
    problem, is_last = None, False
    while not is_last:
        is_last = stop.is_set()  # one more poll, for what was written just before the signal
        if spool.is_deleted():
            shipper.end(_TIMEOUT_SECONDS)
            raise TflogsError(f"{spool.path} was deleted; start the collector again, and it sends the files again")
        earlier_problem = problem
        try:
            is_busy = _poll(watcher, shipper, spool)
            is_paused = watcher.was_held_back and bool(shipper.problem or shipper.refused)
            problem = f"{spool.path} is full, so reading pauses" if is_paused else None
        except (OSError, TflogsError) as error:  # a full disk, say; the files are still there for the next poll
            is_busy, problem = False, str(error)
        if problem and problem != earlier_problem:
            warn(problem)
        if not is_busy:
            stop.wait(_POLL_SECONDS)


def _poll(watcher: FileWatcher, shipper: Shipper, spool: Spool, *, finish: bool = False) -> bool:
    """Reads what is new in each file, and returns whether there may be more."""
    _send_again(watcher, shipper)
    try:
        # A file may soon be overwritten, so it is read even if it cannot be sent. But the others need room too.
        return watcher.poll(shipper.refused if spool.is_half_full() else (), finish=finish)
    finally:
        shipper.wake()


def _send_again(watcher: FileWatcher, shipper: Shipper) -> bool:
    """Starts over with each file whose copy on the server is out of sync. Returns whether there was one."""
    found = False
    while shipper.out_of_sync:
        source_id = shipper.out_of_sync.pop()
        if watcher.send_again(source_id, discard_waiting=source_id in shipper.refused):
            shipper.refused.pop(source_id, None)
            found = True
    return found
