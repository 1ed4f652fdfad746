"""One file that `collect` follows."""

import os
import time
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple, Self

import msgspec

from tflogs.agent.reader import LogFileReader, RewrittenError, signature_of
from tflogs.agent.spool import Checkpoint, Spool
from tflogs.parse.recognise import Recogniser
from tflogs.redact.policy import Policy
from tflogs.redact.redactor import redact_name
from tflogs.wire.prefix_hashes import hash_of, prefix_length
from tflogs.wire.protocol import Chunk, Header

_QUICK_PREFIX = 7  # the hash of the first 4 KiB


class TailSettings(NamedTuple):
    """What all tailed files share."""

    spool: Spool
    policy: Policy
    labels: Mapping[str, str]
    store_folder: Path | None = None  # if the collector writes to a store on a disk

    @property
    def own_paths(self) -> list[Path]:
        """What the collector writes itself, and so must not take for logs."""
        spool_files = [self.spool.path, Path(f"{self.spool.path}-journal")]
        return [*spool_files, self.store_folder] if self.store_folder else spool_files


class TailedFile:
    """Turns a growing file into chunks. It spools nothing until the file shows that it is a Terraform log."""

    def __init__(self, path: str, descriptor: int, settings: TailSettings, start_state: str) -> None:
        self.path, self._settings, self._start_state = path, settings, start_state
        self.reader = LogFileReader(descriptor, settings.policy, start_state)
        self.checkpoint: Checkpoint | None = None
        self.recogniser = Recogniser()
        self.grew_at = _changed_at(descriptor)
        self._is_log = self._is_flushed = False

    @classmethod
    def resume(cls, path: str, descriptor: int, checkpoint: Checkpoint, settings: TailSettings) -> Self | None:
        """Goes on from a checkpoint. Returns None unless the file starts with every byte that the checkpoint saw."""
        *prefix_hashes, _whole = checkpoint.header.marks
        index = min(_QUICK_PREFIX, len(prefix_hashes) - 1)
        if os.fstat(descriptor).st_size < checkpoint.header.size:
            return None
        if prefix_hashes and hash_of(os.pread(descriptor, prefix_length(index), 0)) != prefix_hashes[index]:
            return None
        tail = cls(path, descriptor, settings, settings.spool.start_state(checkpoint.signature[:2]))
        tail.checkpoint, tail._is_log = checkpoint, True
        try:
            tail._read_again()
        except RewrittenError:
            return None
        return tail

    @property
    def source_id(self) -> str | None:
        return self.checkpoint.header.source_id if self.checkpoint else None

    @property
    def is_finished(self) -> bool:
        return self.checkpoint is not None and self.checkpoint.header.last

    def read_more(self) -> bool:
        """Spools the next part, and returns False if there is none. After an error, drop this object."""
        if self._is_flushed:
            if os.fstat(self.reader.descriptor).st_size == self.reader.offset:
                return False
            self._read_again()
        start = self.reader.offset
        if self.recogniser.is_refused:
            return False
        lines = self.reader.read()
        if lines is None:
            return False
        self.grew_at = max(self.grew_at, _changed_at(self.reader.descriptor))
        if not self._is_log and self._recognises(lines, self.reader.last_read) and start > 0:
            self._read_again()  # the text above the first sign of a log is part of it
        elif self._is_log:
            self._spool(lines)
        return True

    def finish(self) -> None:
        """Spools the unfinished last line too. If the file grows after all, the log goes on without that line."""
        if self.is_finished and self.checkpoint and self.checkpoint.header.size == self.reader.offset:
            return
        rest, self._is_flushed = self.reader.redactor.finish(), True
        if not self._is_log and self._recognises(rest):
            self._read_again()
            while self.read_more():
                pass
            rest, self._is_flushed = self.reader.redactor.finish(), True
        if self._is_log:
            self._spool(b"", rest)

    def start_again(self) -> None:
        """Goes back to the file's start, to send it as a new log. The server counts what it has already only once."""
        self.checkpoint = None
        self._read_again()

    def _recognises(self, lines: bytes, original: bytes = b"") -> bool:
        self.recogniser.feed(lines, original)
        self._is_log = self.recogniser.is_log
        return self._is_log

    def _read_again(self) -> None:
        """Reads from the start up to the checkpoint, if there is one, which restores the redactor's state."""
        self.reader, self._is_flushed = (
            LogFileReader(self.reader.descriptor, self._settings.policy, self._start_state),
            False,
        )
        self.recogniser = Recogniser()
        if self.checkpoint:
            while self.reader.read(self.checkpoint.header.size) is not None:
                pass
            if self.reader.position.hasher.marks != self.checkpoint.header.marks:
                raise RewrittenError

    def _spool(self, lines: bytes, rest: bytes | None = None) -> None:
        """Adds a chunk to the spool. With `rest`, the unfinished last line, that is the log's last chunk."""
        if not lines and rest is None:
            return
        if self.checkpoint:
            header = msgspec.structs.replace(self.checkpoint.header, number=self.checkpoint.header.number + 1)
        else:
            path = redact_name(self.path, self._settings.policy)
            header = Header(uuid.uuid4().hex, 0, path, 0, [], dict(self._settings.labels))
        hasher = self.reader.position.hasher
        header = msgspec.structs.replace(
            header,
            size=hasher.size,
            marks=hasher.marks,
            last=rest is not None,
            kept=self._settings.policy.kept,
            read_at=time.time_ns() // 1000,
        )
        checkpoint = Checkpoint(
            header,
            os.fsencode(self.path),
            signature_of(os.fstat(self.reader.descriptor)),
            self.reader.state_after_truncation(),
        )
        stored = self._settings.spool.add(Chunk(header, lines, tail=rest or b""), checkpoint)
        self.checkpoint = msgspec.structs.replace(checkpoint, header=stored)


def _changed_at(descriptor: int) -> float:
    """Returns when a file was last written, by the clock that is never set."""
    return time.monotonic() - max(time.time() - os.fstat(descriptor).st_mtime, 0)


def finish_without_file(checkpoint: Checkpoint, spool: Spool) -> None:
    """Ends a log whose file is gone, and forgets it."""
    if not checkpoint.header.last:
        header = msgspec.structs.replace(checkpoint.header, number=checkpoint.header.number + 1, last=True)
        spool.add(Chunk(header), msgspec.structs.replace(checkpoint, header=header))
    spool.forget(checkpoint.header.source_id)
