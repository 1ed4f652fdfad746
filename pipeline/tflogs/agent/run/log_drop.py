"""The path in TF_LOG_PATH: a file that is always empty, because each process that opens it gets a file of its own.

Terraform prints its log on the console if it cannot open that path for reading and writing, so every user whom the job
may become must be able to. Yet nobody must find a log there, and none must stay behind after a kill. So the file is
open to all, in a folder whose name only the job's environment holds, and it loses its name as soon as it is opened: a
fresh one takes its place. The log then lives only as long as a process holds a descriptor of it.

On Linux a lease on the file makes the opener wait until that is done. Without leases, the file is replaced when it is
first seen to hold text.
"""

import fcntl
import os
import re
import signal
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

# A pattern for the paths of all drops, from the job's folder.
ALL_DROPS = "drop-*/log"
_SECONDS_FOR_TURNING_AWAY = 0.5


class LogFile(NamedTuple):
    """A file that was taken from the log drop."""

    number: int
    descriptor: int
    overlaps: bool  # an earlier one was still being written when this one was opened


class LogDrop:
    """One TF_LOG_PATH. Its process must handle or ignore SIGIO, which tells that the file is being opened."""

    def __init__(self, path: Path, descriptor: int, *, is_leased: bool) -> None:
        self.path, self._descriptor, self._is_leased = path, descriptor, is_leased

    @classmethod
    def create(cls, job: Path) -> "LogDrop":
        path = job / ALL_DROPS.replace("*", os.urandom(16).hex())
        path.parent.mkdir()
        path.parent.chmod(0o711)
        descriptor, is_leased = _put_empty_file(path)
        return cls(path, descriptor, is_leased=is_leased)

    @classmethod
    def take_over(cls, path: Path) -> "LogDrop":
        """Goes on with the drop of a process that was killed."""
        return cls(path, os.open(path, os.O_RDWR), is_leased=False)

    def take(self) -> int | None:
        """If the file has been opened, replaces it and returns its descriptor. The opener waits for `release`."""
        if not self._was_opened():
            return None
        taken = self._descriptor
        try:
            self._descriptor, self._is_leased = _put_empty_file(self.path, lease=self._is_leased)
        except OSError:
            release(taken)
            self._is_leased = False
            raise
        return taken

    def close(self) -> None:
        """Points the path at /dev/null, so that what is written to it from now on is discarded."""
        with suppress(OSError):
            link = self.path.with_name("closed")
            link.symlink_to(os.devnull)
            link.replace(self.path)
        os.close(self._descriptor)

    def _was_opened(self) -> bool:
        if self._is_leased:
            return fcntl.fcntl(self._descriptor, fcntl.F_GETLEASE) != fcntl.F_WRLCK
        return os.fstat(self._descriptor).st_size > 0


def _put_empty_file(path: Path, *, lease: bool = True) -> tuple[int, bool]:
    """Puts a new file at the path. Returns its descriptor, and whether it is leased."""
    descriptor, draft = tempfile.mkstemp(dir=path.parent)
    is_leased = lease and _lease(descriptor)
    os.fchmod(descriptor, 0o666)
    Path(draft).replace(path)
    return descriptor, is_leased


def _lease(descriptor: int) -> bool:
    """Asks for a write lease, which the kernel grants only while nobody else has the file open."""
    try:
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_WRLCK)
    except (OSError, AttributeError):  # only Linux has leases
        return False
    return True


def release(descriptor: int) -> None:
    """Gives up the lease, which lets the process that is opening the file go on."""
    with suppress(OSError, AttributeError):
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_UNLCK)


def is_closed(descriptor: int) -> bool:
    """Whether it is certain that no process writes to a taken file any more."""
    closed = _lease(descriptor)
    if closed:
        release(descriptor)
    return closed


def sole_opener(descriptor: int) -> int | None:
    """Returns the one process that waits to open a taken file. None if it is unknown, or if several remain.

    Processes that start at one moment can all reach the file before it is replaced. All but the first are sent a
    SIGURG, after which the system repeats their `open`, which then finds the next file. Go programs send themselves
    that signal all the time, and others ignore it.
    """
    deadline = time.monotonic() + _SECONDS_FOR_TURNING_AWAY
    with suppress(OSError):
        while len(waiting := _openers(descriptor)) > 1 and time.monotonic() < deadline:
            for pid in waiting[1:]:
                os.kill(pid, signal.SIGURG)
            time.sleep(0.005)
        return waiting[0] if len(waiting) == 1 else None
    return None


def _openers(descriptor: int) -> list[int]:
    """Lists the processes that wait for this process's lease on a file."""
    locks, inode = Path("/proc/locks").read_text(), os.fstat(descriptor).st_ino
    if not (lease := re.search(rf"^(\d+): LEASE +BREAKING +\w+ +{os.getpid()} \S+:{inode} ", locks, re.MULTILINE)):
        return []
    # A process of another pid namespace shows as 0.
    return sorted(map(int, re.findall(rf"^{lease[1]}: +-> LEASE +BREAKER +\w+ +([1-9]\d*) ", locks, re.MULTILINE)))
