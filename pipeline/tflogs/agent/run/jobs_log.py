"""The log file that a job has named in TF_LOG_PATH, which several processes may share.

The first `tflogs run` claims the file, and reads it in place. A later Terraform, and each shim, records its call in a
private file and appends that afterwards. It lists the appended bytes, so that the reader does not record them again.

This module needs only the standard library, since each call of Terraform in a script waits for it to load.
"""

import fcntl
import os
import re
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from tflogs.agent.run.log_drop import LogFile

_COPY_BYTES = 1 << 20
_CHECKED_BYTES = 256  # they hold a time


class AppendedPart(NamedTuple):
    """Some bytes of the job's log, by their offsets."""

    start: int
    stop: int
    checksum: int  # of its first bytes

    def stands_in(self, descriptor: int) -> bool:
        """Tells whether it is still in its place in the log."""
        head = os.pread(descriptor, min(_CHECKED_BYTES, self.stop - self.start), self.start)
        return zlib.crc32(head) == self.checksum


class AppendList:
    """A file beside the jobs' folders, which lists the parts that tflogs has appended to one log.

    Each append is a line of `START-STOP-CHECKSUM` words, which is begun before the first write. The log's reader holds
    a lock on the file.
    """

    def __init__(self, job: Path, jobs_log: str) -> None:
        checksum = zlib.crc32(bytes(Path(jobs_log).resolve()))
        self.path = job.with_name(f".tflogs-appends-{os.geteuid()}-{checksum:08x}")
        self._claimed: int | None = None

    def claim(self) -> bool:
        """Makes this process the log's reader, with an empty list. Returns False if it has one already."""
        with suppress(OSError):
            descriptor = self._open(os.O_WRONLY | os.O_CREAT)
            with suppress(OSError):
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                if os.fstat(descriptor).st_nlink:  # else the last reader has just deleted it
                    os.ftruncate(descriptor, 0)
                    self._claimed = descriptor
                    return True
            os.close(descriptor)
        return False

    def release(self) -> None:
        """Deletes the list, if this process has claimed it."""
        if self._claimed is not None:
            with suppress(OSError):
                self.path.unlink()
            os.close(self._claimed)
            self._claimed = None

    def read(self) -> tuple[list[AppendedPart], bool]:
        """Returns the listed parts, and whether an append is under way."""
        text = b""
        with suppress(OSError), os.fdopen(self._open(os.O_RDONLY), "rb") as file:
            text = file.read()
        parts = [AppendedPart(*map(int, numbers)) for numbers in re.findall(rb"(\d+)-(\d+)-(\d+)", text)]
        return parts, bool(text) and not text.endswith(b"\n")

    @contextmanager
    def adding(self) -> Iterator[list[AppendedPart]]:
        """Lends a list for the parts of one append, and adds them at the end of the block."""
        parts: list[AppendedPart] = []
        self._add(" ")
        try:
            yield parts
        finally:
            self._add(" ".join("-".join(map(str, part)) for part in parts) + "\n")

    def _add(self, text: str) -> None:
        """Adds to the list, if the log has a reader."""
        with suppress(OSError), os.fdopen(self._open(os.O_WRONLY | os.O_APPEND), "ab") as file:
            file.write(text.encode())

    def _open(self, flags: int) -> int:
        """Opens the list, unless another user has put something in its place."""
        descriptor = os.open(self.path, flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o600)
        if os.fstat(descriptor).st_uid != os.geteuid():
            os.close(descriptor)
            raise PermissionError(f"{self.path} belongs to another user")
        return descriptor


def append_to(job: Path, jobs_log: str, files: Sequence[LogFile]) -> dict[str, int]:
    """Gives the job the log that it asked for, in one piece. Returns where each file begins there, by its number."""
    offsets = {}
    with Path(jobs_log).open("ab", buffering=0) as target:
        fcntl.flock(target, fcntl.LOCK_EX)
        with AppendList(job, jobs_log).adding() as parts:
            for file in sorted(files, key=lambda file: file.overlaps):
                offsets[str(file.number)], done = os.fstat(target.fileno()).st_size, 0
                while data := os.pread(file.descriptor, _COPY_BYTES, done):
                    done += (written := target.write(data))
                    if target.seekable():
                        checksum = zlib.crc32(data[: min(written, _CHECKED_BYTES)])
                        parts.append(AppendedPart(target.tell() - written, target.tell(), checksum))
    return offsets
