"""Turns one recording into chunks."""

import os
import re
import signal
import time
import uuid
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from tflogs.collect.known_values import known_values
from tflogs.collect.reader import READ_BYTES, Position, Reader, RewrittenError
from tflogs.collect.recording import Recording
from tflogs.enrich.recognise import shows_terraform
from tflogs.protocol import Chunk, Header, Process
from tflogs.redact.policy import Policy
from tflogs.redact.redactor import redact_labels, redact_text

_SECONDS_BETWEEN_CHUNKS = 2
# An apply can be silent for an hour, and the server takes silence for a runner that has vanished.
_SECONDS_BETWEEN_SIGNS_OF_LIFE = 60
_EXCERPT_BYTES = 4 << 20


class ProcessLog:
    def __init__(self, recording: Recording, start: dict[str, Any], policy: Policy, labels: Mapping[str, str]) -> None:
        self._recording, self._start = recording, start
        self._policy = msgspec.structs.replace(policy, known_values=known_values(start["secrets"]))
        self._stderr = Reader(os.open(recording.stderr, os.O_RDWR), self._policy)
        self._log: Reader | None = None
        self.by_shim: bool = start["by_shim"]
        # A script is no run itself. Its log counts if it has called Terraform in a way that passes the shims by.
        self.is_script: bool = not start["tool"]
        self._is_run = not self.is_script
        self._held_stderr = b""
        self._excerpt: deque[Chunk] = deque()
        self._sent_at = time.monotonic()
        command = start["command"] if re.fullmatch(r"[a-z0-9.-]{1,40}", start["command"] or "") else None
        labels = redact_labels({**start["labels"], **labels}, self._policy)
        path = redact_text(start["jobs_log"] or f"{start['labels']['runner']}:{start['labels']['stack']}", self._policy)
        self.header = Header(
            uuid.uuid4().hex, 0, path, 0, [], labels, process=Process(start["tool"], command), kept=policy.kept
        )

    @property
    def in_place(self) -> bool:
        return self._start["offset"] is not None

    def end(self) -> dict[str, Any] | None:
        return self._recording.note("end")

    def is_running(self) -> bool:
        running = self._recording.note("running")
        if not running or self.end():
            return False
        try:
            os.kill(running["pid"], 0)
        except OSError:
            return False
        state = Path(f"/proc/{running['pid']}/stat")
        with suppress(OSError):  # where nothing reaps orphans, as in many containers, the dead linger
            return state.read_text().rpartition(") ")[2][0] != "Z"
        return True

    def chunks(self, *, now: bool = False, others_ran: bool = False) -> Iterator[Chunk]:
        """What has been written since the last call. Small amounts wait, unless `now`."""
        if not now and time.monotonic() - self._sent_at < _SECONDS_BETWEEN_CHUNKS and self._unread() < READ_BYTES:
            return
        # Once the shims are at work, the script's stderr and the job's own log file only repeat what they have.
        is_muted = self.is_script and others_ran
        while True:
            log, stderr = None if is_muted and self.in_place else self._read_log(), self._read(self._stderr)
            if log is None and stderr is None:
                break
            self._is_run = self._is_run or bool(log and log.strip())
            self._held_stderr = b"" if is_muted else (self._held_stderr + (stderr or b""))[-4 * READ_BYTES :]
            if self._is_run and (log or self._held_stderr):
                yield self._chunk(log or b"")
            self._free()
        if self._is_run and time.monotonic() - self._sent_at > _SECONDS_BETWEEN_SIGNS_OF_LIFE:
            yield self._chunk(b"")

    def take_back(self, chunk: Chunk) -> None:
        """Forget the latest chunk, which was not sent."""
        self.header = chunk.header
        self._is_run = chunk.header.number > 0

    def last_chunk(self, others_ran: bool, positions: dict[str, Position]) -> Chunk | None:
        end = self.end()
        tail = self._log.redactor.finish() if self._log and not (self.is_script and others_ran) else b""
        if not (self.is_script and others_ran):
            self._held_stderr += self._stderr.redactor.finish()
            if end:
                self._set_ending(end["status"], end["interrupted"])
        if not (self._is_run or tail.strip() or shows_terraform(self._held_stderr)):
            return None
        chunk = self._chunk(b"")
        header = msgspec.structs.replace(chunk.header, last=True, **self._place_in_jobs_log(end, positions))
        return Chunk(header, stderr=chunk.stderr, tail=tail)

    def excerpt(self, last: Chunk) -> Chunk:
        """The end of the log and of stderr, from which the cause of a crash can be told."""
        log, stderr = b"".join(one.log for one in self._excerpt), b"".join(one.stderr for one in self._excerpt)
        return Chunk(last.header, log, stderr, last.tail)

    def close(self) -> None:
        for reader in filter(None, (self._log, self._stderr)):
            os.close(reader.descriptor)

    def _set_ending(self, status: int, interrupted: bool) -> None:
        name = next((one.name for one in signal.Signals if one == -status), f"SIG{-status}") if status < 0 else None
        assert self.header.process
        process = msgspec.structs.replace(
            self.header.process,
            exit_code=None if name else status,
            signal=name,
            interrupted=interrupted and status != 0,
        )
        self.header = msgspec.structs.replace(self.header, process=process)

    def _place_in_jobs_log(self, end: dict[str, Any] | None, positions: dict[str, Position]) -> dict[str, Any]:
        """Describe the job's own file up to this log's end, so that a later `ingest` of it knows these lines."""
        jobs_log = self._start["jobs_log"]
        if not jobs_log or self.in_place or not self._log:
            return {}
        with suppress(OSError):
            offset = end["offset"] if end else self._recording.append_to(jobs_log)
            if offset is None or not Path(jobs_log).is_file():
                return {}
            if jobs_log not in positions or positions[jobs_log].marker.size > offset:
                positions[jobs_log] = Position()
            position = positions[jobs_log]
            with Path(jobs_log).open("rb") as file:
                position.skip(file.fileno(), offset)
                first_line = position.lines + 1
                position.skip(file.fileno(), offset + self._log.offset)
            return {"first_line": first_line, "size": position.marker.size, "marks": position.marker.marks}
        return {}

    def _unread(self) -> int:
        return os.fstat(self._log.descriptor).st_size - self._log.offset if self._log else 0

    def _read_log(self) -> bytes | None:
        if self._log is None:
            path, mode = (self._start["jobs_log"], os.O_RDONLY) if self.in_place else (self._recording.log, os.O_RDWR)
            try:
                self._log = Reader(os.open(path, mode), self._policy)
            except FileNotFoundError:
                return None
            self._log.position.skip(self._log.descriptor, self._start["offset"] or 0)
            self.header = msgspec.structs.replace(self.header, first_line=self._log.position.lines + 1)
        return self._read(self._log)

    def _read(self, reader: Reader) -> bytes | None:
        try:
            return reader.read()
        except RewrittenError:  # the job has emptied the file; what it writes next is more of the same job
            reader.start_over()
            return reader.read()

    def _free(self) -> None:
        self._stderr.free_read_part()
        if self._log and not self._start["jobs_log"]:
            self._log.free_read_part()

    def _chunk(self, log: bytes) -> Chunk:
        marker = (self._log.position if self._log else Position()).marker
        header = msgspec.structs.replace(self.header, size=marker.size, marks=marker.marks)
        chunk, self._held_stderr = Chunk(header, log, self._held_stderr), b""
        self.header = msgspec.structs.replace(header, number=header.number + 1)
        self._sent_at = time.monotonic()
        while sum(len(one.log) + len(one.stderr) for one in self._excerpt) > _EXCERPT_BYTES:
            self._excerpt.popleft()
        self._excerpt.append(chunk)
        return chunk
