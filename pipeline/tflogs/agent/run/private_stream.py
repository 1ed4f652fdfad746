"""Reads a log or a stderr that only tflogs holds, from files that have no name."""

import ctypes
import os
from dataclasses import dataclass

from tflogs.agent.reader import READ_BYTES, FilePosition
from tflogs.agent.run.disk_space import is_disk_full
from tflogs.agent.run.log_drop import is_closed
from tflogs.agent.run.trace_filter import TraceFilter
from tflogs.redact.redactor import Redactor

_PUNCH_HOLE_AND_KEEP_SIZE = 3


@dataclass
class _File:
    descriptor: int
    is_from_drop: bool
    offset: int = 0
    freed: int = 0


class PrivateStream:
    """A log or a stderr, read as redacted lines. It owns the descriptors that it is given.

    A stream has several files if its process opened TF_LOG_PATH several times.
    """

    def __init__(self, redactor: Redactor, *, trace_filtered: bool = False, frees_disk: bool = True) -> None:
        self.position, self.redactor = FilePosition(), redactor
        self._filter = TraceFilter() if trace_filtered else None
        self._frees_disk = frees_disk
        self._files: list[_File] = []
        self._is_ending = False

    @property
    def offset(self) -> int:
        return self.position.hasher.size

    def add(self, descriptor: int, *, is_from_drop: bool) -> None:
        self._files.append(_File(descriptor, is_from_drop))

    def unread(self) -> int:
        return sum(max(os.fstat(file.descriptor).st_size - file.offset, 0) for file in self._files)

    def is_disk_full(self) -> bool:
        return any(is_disk_full(file.descriptor) for file in self._files)

    def has_writers(self) -> bool:
        return not all(is_closed(file.descriptor) for file in self._files)

    def end(self) -> None:
        """Makes `read` stop waiting for the end of a last line."""
        self._is_ending = True

    def read(self) -> bytes | None:
        """Returns the next whole, redacted lines; None if there are no more bytes."""
        for file in list(self._files):
            is_complete = file.is_from_drop and is_closed(file.descriptor)
            data = os.pread(file.descriptor, READ_BYTES, file.offset)
            if len(data) == READ_BYTES:
                data = data[: data.rfind(b"\n") + 1] or data
            elif not (is_complete or self._is_ending):
                data = data[: data.rfind(b"\n") + 1]
            if data:
                self._advance(file, len(data))
                self.position.hasher.update(data)
                return self.redactor.feed(self._filter.feed(data) if self._filter else data)
            if is_complete:
                self._files.remove(file)
                os.close(file.descriptor)
        return None

    def close(self) -> None:
        while self._files:
            os.close(self._files.pop().descriptor)

    def _advance(self, file: _File, size: int) -> None:
        """Moves on in a file, and on Linux gives the disk blocks that were read back while the writer carries on."""
        file.offset += size
        if not self._frees_disk or file.offset - file.freed < READ_BYTES:
            return
        if fallocate := getattr(ctypes.CDLL(None), "fallocate", None):
            fallocate(file.descriptor, _PUNCH_HOLE_AND_KEEP_SIZE, ctypes.c_int64(0), ctypes.c_int64(file.offset))
        file.freed = file.offset
