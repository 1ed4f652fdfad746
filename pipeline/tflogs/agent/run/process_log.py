"""Turns the log and the stderr of one process into chunks."""

import os
import re
import signal
import socket
import time
import uuid
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import filterfalse, islice
from pathlib import Path
from typing import Any

import msgspec

from tflogs.agent.reader import READ_BYTES, FilePosition
from tflogs.agent.run.channel import Note
from tflogs.agent.run.ci import identity_with_origin
from tflogs.agent.run.disk_space import is_disk_full
from tflogs.agent.run.jobs_log import AppendList
from tflogs.agent.run.jobs_log_reader import JobsLogReader
from tflogs.agent.run.known_values import known_values
from tflogs.agent.run.log_summary import LogSummary, shows_a_run
from tflogs.agent.run.memory import MemoryMeter
from tflogs.agent.run.private_stream import PrivateStream
from tflogs.agent.run.script_output import ScriptOutputFilter
from tflogs.agent.run.stacks import Stack, within_repository
from tflogs.agent.run.terragrunt_units import named_by_unit
from tflogs.parse.recognise import shows_terraform
from tflogs.redact.known import is_common
from tflogs.redact.normalize.line_tags import without_tags
from tflogs.redact.policy import Policy
from tflogs.redact.redactor import Redactor, redact_labels, redact_name
from tflogs.redact.state import LogState
from tflogs.wire.protocol import MAX_MEASURED_PLUGINS, Chunk, Header, Process

_SECONDS_BETWEEN_CHUNKS = 2
# An apply can be silent for an hour, and the server takes silence for a runner that has vanished.
_HEARTBEAT_SECONDS = 60
_EXCERPT_BYTES = 4 << 20
_DISK_WAS_FULL = "the disk of the temporary folder or of TF_LOG_PATH was full"
_REWRITTEN = "the file in TF_LOG_PATH, which another job logs to as well, was rewritten"


class ProcessLog:
    """The log of one process.

    `start` is the note that `WatchedCommand` sends. `stderr` is the descriptor of the copy of its stderr, if any.
    """

    def __init__(
        self, start: Note, stderr: int | None, memory: MemoryMeter | None, policy: Policy, labels: Mapping[str, str]
    ) -> None:
        self._start, self.policy, self._labels = start, policy, labels
        log_state = LogState.at_the_start() if start["logs_to_stderr"] else LogState.without_console()
        self.private_log = PrivateStream(
            Redactor(policy, log_state), trace_filtered=start["trace_filtered"], frees_disk=not start["jobs_log"]
        )
        self._stderr = PrivateStream(Redactor(policy))
        if stderr is not None:
            (self.private_log if start["logs_to_stderr"] else self._stderr).add(stderr, is_from_drop=False)
        self._jobs_log: JobsLogReader | None = None
        # A script is no run itself. Its log counts if it has called Terraform in a way that passes the shims by.
        self.is_script: bool = start["is_script"]
        self._is_run = not self.is_script
        self._held_stderr = b""
        self._script_output = ScriptOutputFilter() if self.is_script and not policy.keep_script_output else None
        self._excerpt: deque[Chunk] = deque()
        self._sent_at = time.monotonic()
        self.summary = LogSummary()
        self.cause_of_gaps: str | None = None  # why parts of it may be missing
        self.describe(start, memory)

    def describe(self, process: Note, memory: MemoryMeter | None) -> None:
        """Sets the process that writes the log. For a script, that shows only when a Terraform opens its log."""
        self.add_secrets(process)
        policy, values = self.policy, self.policy.known_values
        self._memory, self._level = memory, process["level"]
        command = process["command"] if re.fullmatch(r"[a-z0-9.-]{1,40}", process["command"] or "") else None
        # Without a tool, the exit status is known to be a script's. A script that ends in `exec` has Terraform's.
        is_in_script = self.is_script and process["pid"] != self._start["pid"]
        tool = None if is_in_script else process["tool"]
        self._process = Process(tool, command, trace_filtered=self._start["trace_filtered"])
        found = _job_and_stack(process)
        # Which job and stack this is must not depend on what its secrets happen to spell.
        for_names = msgspec.structs.replace(policy, known_values=())
        for_labels = msgspec.structs.replace(policy, known_values=tuple(filterfalse(is_common, values)))
        path = redact_name(self._start["jobs_log"] or f"{found['runner']}:{found.get('stack', '')}", for_names)
        labels = redact_labels(found, for_names) | redact_labels(self._labels, for_labels)
        self.header = Header(uuid.uuid4().hex, 0, path, 0, [], labels, kept=policy.kept)

    def add_secrets(self, process: Note) -> None:
        """Masks the secrets that a process was given too, from here on."""
        values = sorted({*self.policy.known_values, *known_values(process["secrets"])}, key=len, reverse=True)
        if len(values) > len(self.policy.known_values):
            self.policy = msgspec.structs.replace(self.policy, known_values=tuple(values))
            for stream in (self.private_log, self._stderr):
                stream.redactor = Redactor(self.policy, stream.redactor.state)

    @property
    def in_place(self) -> bool:
        """Whether the log is read from the job's own file."""
        return self._start["offset"] is not None

    def uncounted_reason(self) -> str | None:
        return self.summary.uncounted_reason(self._process.command, self._level)

    def chunks(self, *, now: bool = False, others_ran: bool = False) -> Iterator[Chunk]:
        """Yields what has been written since the last call. Small amounts wait, unless `now` marks the last call."""
        self._look_at_disk()  # before reading, which gives space back
        if now:
            self.private_log.end()
            self._stderr.end()
        elif time.monotonic() - self._sent_at < _SECONDS_BETWEEN_CHUNKS and self._unread() < READ_BYTES:
            return
        # Once the shims are at work, the script's stderr and the job's own log file only repeat what they have.
        is_muted = self.is_script and others_ran
        while True:
            log, stderr = None if is_muted and self.in_place else self._read_log(is_last=now), self._stderr.read()
            if log is None and stderr is None:
                break
            self._look_at_disk()
            if log and not self._is_run:
                self._look_for_a_run(log)
            if is_muted:
                self._held_stderr = b""
            else:
                self._hold_stderr(stderr or b"")
            if self._is_run and (log or self._held_stderr):
                yield self._chunk(log or b"")
        if self._is_run and time.monotonic() - self._sent_at > _HEARTBEAT_SECONDS:
            yield self._chunk(b"")

    def take_back(self, chunk: Chunk) -> None:
        """Forgets the latest chunk, which was not sent."""
        self.header, self.summary = chunk.header, LogSummary()
        self._is_run = chunk.header.number > 0

    def last_chunk(
        self, end: Note | None, others_ran: bool, offset: int | None, positions: dict[str, FilePosition]
    ) -> Chunk | None:
        """Returns the chunk that ends the log, or None for a script that has shown no run of its own.

        `offset` is where the log has been appended to the job's own file, and `positions` how far that is read.
        """
        is_muted = self.is_script and others_ran
        tail = b"" if is_muted and self.in_place else self._log.redactor.finish()
        if not is_muted:
            self._hold_stderr(self._stderr.redactor.finish())
            if end:
                self._set_ending(end["status"], end["interrupted"])
        if not (self._is_run or shows_a_run(tail) or shows_terraform(self._held_stderr)):
            return None
        chunk = self._chunk(b"")
        header = msgspec.structs.replace(chunk.header, last=True, **self._place_in_jobs_log(offset, positions))
        return Chunk(header, stderr=chunk.stderr, tail=tail)

    def excerpt(self, last: Chunk) -> Chunk:
        """Returns the end of the log and of stderr, from which the cause of a crash can be told."""
        log, stderr = b"".join(one.log for one in self._excerpt), b"".join(one.stderr for one in self._excerpt)
        return Chunk(last.header, log, stderr, last.tail)

    def close(self) -> None:
        self.private_log.close()
        self._stderr.close()
        if self._jobs_log:
            os.close(self._jobs_log.descriptor)

    @property
    def _log(self) -> JobsLogReader | PrivateStream:
        return self._jobs_log or self.private_log

    def _look_for_a_run(self, log: bytes) -> None:
        """Notes that a script's log begins with these lines, or else after them."""
        self._is_run = shows_a_run(without_tags(log))
        if self.in_place and not self._is_run:
            self.header = msgspec.structs.replace(self.header, first_line=self.header.first_line + log.count(b"\n"))

    def _look_at_disk(self) -> None:
        is_jobs_disk_full = self._jobs_log is not None and is_disk_full(self._jobs_log.descriptor)
        if is_jobs_disk_full or self.private_log.is_disk_full() or self._stderr.is_disk_full():
            self.cause_of_gaps = _DISK_WAS_FULL

    def _hold_stderr(self, lines: bytes) -> None:
        """Keeps the latest of stderr for the next chunk."""
        kept = self._script_output.filter(lines) if self._script_output else lines
        self._held_stderr = (self._held_stderr + kept)[-4 * READ_BYTES :]

    def _set_ending(self, status: int, interrupted: bool) -> None:
        name = next((one.name for one in signal.Signals if one == -status), f"SIG{-status}") if status < 0 else None
        self._process = msgspec.structs.replace(
            self._process, exit_code=None if name else status, signal=name, interrupted=interrupted and status != 0
        )

    def _place_in_jobs_log(self, offset: int | None, positions: dict[str, FilePosition]) -> dict[str, Any]:
        """Describes the job's own file up to this log's end, so that a later `ingest` of it knows these lines."""
        jobs_log = self._start["jobs_log"]
        if offset is None or not Path(jobs_log).is_file():
            return {}
        if jobs_log not in positions or positions[jobs_log].hasher.size > offset:
            positions[jobs_log] = FilePosition()
        position = positions[jobs_log]
        with suppress(OSError), Path(jobs_log).open("rb") as file:
            position.skip(file.fileno(), offset)
            first_line = position.lines + 1
            position.skip(file.fileno(), offset + self.private_log.offset)
            return {"first_line": first_line, "size": position.hasher.size, "marks": position.hasher.marks}
        return {}

    def _unread(self) -> int:
        if self._jobs_log:
            return os.fstat(self._jobs_log.descriptor).st_size - self._jobs_log.offset
        return self.private_log.unread()

    def _read_log(self, *, is_last: bool) -> bytes | None:
        if not self.in_place:
            return self.private_log.read()
        if self._jobs_log is None:
            try:
                descriptor = os.open(self._start["jobs_log"], os.O_RDONLY)
            except FileNotFoundError:
                return None
            appends = AppendList(Path(self._start["job"]), self._start["jobs_log"])
            self._jobs_log = JobsLogReader(descriptor, self.policy, appends)
            self._jobs_log.position.skip(self._jobs_log.descriptor, self._start["offset"])
            self.header = msgspec.structs.replace(self.header, first_line=self._jobs_log.position.lines + 1)
        log = self._jobs_log.read_own(is_last=is_last)
        if self._jobs_log.has_lost_track:
            self.cause_of_gaps = _REWRITTEN
        return log

    def _measured_process(self) -> Process:
        if not (memory := self._memory):
            return self._process
        return msgspec.structs.replace(
            self._process,
            core_peak_bytes=memory.core_peak,
            plugin_peak_bytes=dict(islice(reversed(memory.plugin_peaks.copy().items()), MAX_MEASURED_PLUGINS)),
            memory_limit_bytes=memory.limit,
            oom_kills=memory.oom_kills,
        )

    def _chunk(self, log: bytes) -> Chunk:
        hasher = self._log.position.hasher
        header = msgspec.structs.replace(
            self.header, size=hasher.size, marks=hasher.marks, process=self._measured_process()
        )
        chunk, self._held_stderr = Chunk(header, log, self._held_stderr), b""
        self.header = msgspec.structs.replace(header, number=header.number + 1)
        self._sent_at = time.monotonic()
        self.summary.feed(log)
        while sum(len(one.log) + len(one.stderr) for one in self._excerpt) > _EXCERPT_BYTES:
            self._excerpt.popleft()
        self._excerpt.append(chunk)
        return chunk


def _job_and_stack(process: Note) -> dict[str, str]:
    """Returns the labels that say where a process runs."""
    # The worker has the job's own variables, which a script may keep from its calls, as `env -i` and tox do.
    found = {"runner": socket.gethostname(), **identity_with_origin(os.environ), **process["labels"]}
    if process["stack"]:
        name, origin = process["stack"]
        if origin:
            found.setdefault("repository", origin)
        found["stack"] = within_repository(Stack(named_by_unit(name, os.environ), origin), found.get("repository", ""))
    return found
