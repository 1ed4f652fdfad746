"""Reads a growing file, and notices when it is no longer the file that was being read."""

import os
import re

from tflogs.agent.spool import FileSignature
from tflogs.redact.policy import Policy
from tflogs.redact.redactor import Redactor
from tflogs.redact.state import LogState
from tflogs.wire.prefix_hashes import PrefixHasher

READ_BYTES = 900_000  # the peak memory is several times this
# The bytes at the start and before the offset are compared at each read. They hold timestamps.
_REMEMBERED_BYTES = 512
_ENDS_A_LINE = re.compile(rb"(?:\n|\A)(?:\x1b\[[\d;]*m)*\Z")  # Terraform resets the colour after its last line


class RewrittenError(Exception):
    """The file was truncated or overwritten."""


def signature_of(status: os.stat_result) -> FileSignature:
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns


class FilePosition:
    """An offset in a file, with the prefix hashes and the number of lines up to it."""

    def __init__(self) -> None:
        self.hasher = PrefixHasher()
        self.lines = 0

    def skip(self, descriptor: int, end: int) -> None:
        """Moves on to the offset `end`, or to the end of the file if that comes first."""
        while data := os.pread(descriptor, max(min(READ_BYTES, end - self.hasher.size), 0), self.hasher.size):
            self.hasher.update(data)
            self.lines += data.count(b"\n")


class LogFileReader:
    """Reads a file as redacted lines.

    An unfinished line may hold half a secret, so it is never saved. Reading from the start restores it.
    """

    def __init__(self, descriptor: int, policy: Policy, start_state: str = "") -> None:
        self.descriptor = descriptor
        self.position = FilePosition()
        self.redactor = Redactor(policy, LogState.decode(start_state) if start_state else None)
        self.head = self._recent = b""
        self.last_read = b""  # as it stands in the file

    @property
    def offset(self) -> int:
        return self.position.hasher.size

    def read(self, end: int | None = None) -> bytes | None:
        """Returns the next whole lines, from before the offset `end` if given; None if there are no more bytes."""
        new = self.read_bytes(end)
        return self.redactor.feed(new) if new else None

    def read_bytes(self, end: int | None) -> bytes:
        """Returns the next bytes as they stand in the file. The redactor does not see them."""
        wanted = READ_BYTES if end is None else min(READ_BYTES, end - self.offset)
        # One read, so that no truncation can come between the comparison and the new bytes.
        data = os.pread(self.descriptor, len(self._recent) + wanted, self.offset - len(self._recent))
        if not data.startswith(self._recent) or os.pread(self.descriptor, len(self.head), 0) != self.head:
            raise RewrittenError
        new = data[len(self._recent) :]
        if not new:
            return b""
        if self.offset == len(self.head):
            self.head += new[: _REMEMBERED_BYTES - len(self.head)]
        self._recent, self.last_read = data[-_REMEMBERED_BYTES:], new
        self.position.hasher.update(new)
        return new

    def state_after_truncation(self) -> str:
        """Returns the state in which to redact what its writer goes on with, if the file is emptied here."""
        is_inside_a_line = not _ENDS_A_LINE.search(self._recent.replace(b"\0", b""))  # the zeros of UTF-16
        state = self.redactor.state
        return (state.inside_a_line() if is_inside_a_line else state).encode()

    def is_intact(self) -> bool:
        """Whether the file still holds what has been read."""
        try:
            self.read(self.offset)
        except RewrittenError:
            return False
        return True

    def start_over(self) -> None:
        """Goes back to the start of a file that was emptied. The redactor keeps its state."""
        self.position, self.head, self._recent = FilePosition(), b"", b""
