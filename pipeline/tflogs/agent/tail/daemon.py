"""The loop of `tflogs collect`."""

import fcntl
import signal
import threading
import time
from collections.abc import Callable, Sequence

from tflogs.agent.shipper import Shipper, Sink
from tflogs.agent.tail.tailed_file import Setup
from tflogs.agent.tail.watcher import Watcher
from tflogs.errors import TflogsError

_POLL_SECONDS = 1
_PATIENCE_SECONDS = 20


def collect(
    patterns: Sequence[str], setup: Setup, open_sink: Callable[[], Sink], warn: Callable[[str], None], *, once: bool
) -> bool:
    """Return whether all that was found is delivered."""
    with setup.spool.path.with_name(".lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise TflogsError(f"{setup.spool.path.parent}: another collector is using this state folder") from None
        watcher, shipper = Watcher(patterns, setup, warn), Shipper(setup.spool, open_sink, warn)
        try:
            is_read = _read_all(watcher, shipper, setup) if once else _follow(watcher, shipper, warn)
        finally:
            watcher.close()
        problem = shipper.end(_PATIENCE_SECONDS)
    if left := len(setup.spool.waiting()):
        warn(f"{left} of the chunks stay in {setup.spool.path}: {problem}")
    return not once or (is_read and not problem and not left and not watcher.problems)


def _read_all(watcher: Watcher, shipper: Shipper, setup: Setup) -> bool:
    stuck_since = time.monotonic()
    while watcher.turn(shipper.refused, finish=True) or setup.spool.is_full():
        shipper.wake()
        if not setup.spool.is_full():
            stuck_since = time.monotonic()
        elif shipper.problem or time.monotonic() - stuck_since > _PATIENCE_SECONDS:
            return False
        else:
            time.sleep(0.02)
    return True


def _follow(watcher: Watcher, shipper: Shipper, warn: Callable[[str], None]) -> bool:
    stopping = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stopping.set())
    problem, is_last = None, False
    while not is_last:
        is_last = stopping.is_set()  # one more turn, for what was written just before the signal
        try:
            busy, problem = watcher.turn(shipper.refused), None
        except (OSError, TflogsError) as error:  # a full disk, say; the files are still there for the next turn
            if str(error) != problem:
                warn(str(error))
            busy, problem = False, str(error)
        shipper.wake()
        stopping.wait(0 if busy else _POLL_SECONDS)
    return True
