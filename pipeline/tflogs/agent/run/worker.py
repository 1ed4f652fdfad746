"""The process beside a job that ships its logs. The job depends on nothing that happens here."""

import math
import os
import select
import threading
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

import msgspec

from tflogs.agent.reader import FilePosition
from tflogs.agent.run.advisories import advice_for
from tflogs.agent.run.channel import Note
from tflogs.agent.run.command_logs import CommandLogs
from tflogs.agent.run.digest import digests_of_backlog
from tflogs.agent.run.log_summary import UsedRelease
from tflogs.agent.run.process_log import ProcessLog
from tflogs.agent.run.recording import Recorder, Recording
from tflogs.agent.shipper import Shipper, Sink
from tflogs.agent.spool import Spool
from tflogs.errors import TflogsError
from tflogs.redact.policy import Policy
from tflogs.redact.redactor import redact_bytes
from tflogs.redact.scan import Scanner
from tflogs.wire.client import BriefAdvisory, CrashCause
from tflogs.wire.protocol import Chunk

_POLL_SECONDS = 0.2
_MAX_EXPLAINED = 5
_MAX_SECONDS_OVER_LIMIT = 4
_MAYBE_A_CRASH = Scanner(["exit status 2|signal: |did not respond|CRASH|panic|Stack trace from"])
_NO_CALL_RECORDED = (
    "no call of Terraform was recorded: the script has its own default for a TF_LOG variable, so call Terraform by "
    "its name, or set TF_LOG around `tflogs run`"
)


class WorkerSettings(NamedTuple):
    """Where a job's logs go, and how they are redacted."""

    state: Path
    spool_megabytes: float
    policy: Policy
    labels: Mapping[str, str]
    open_sink: Callable[[], Sink]
    explain: Callable[[Chunk], CrashCause]
    advisories: Callable[[], list[BriefAdvisory]]
    rescue: str  # the command that delivers what is left


class JobWorker:
    """Reads the logs of one job into the spool while it runs, and delivers the rest at its end."""

    def __init__(self, recorder: Recorder, settings: WorkerSettings) -> None:
        self._recorder, self._settings = recorder, settings
        self._spool = Spool(settings.state, settings.spool_megabytes)
        self._next_numbers: dict[str, int] = {}  # for each log of this job
        self._shipper = Shipper(self._spool, settings.open_sink, is_ours=self._next_numbers.__contains__)
        self._commands: dict[Recording, CommandLogs] = {}
        self._shims_ran = self._needs_shims = False
        self._policy = settings.policy
        self._positions: dict[str, FilePosition] = {}
        self._abandoned: dict[str, str] = {}  # why, by source
        # The logs that were let into a spool which other jobs have filled, and until when their chunk may wait there.
        self._over_limit: dict[str, float] = {}
        self._crashed: list[Chunk] = []
        self._releases: set[UsedRelease] = set()
        self._uncounted_reason: str | None = None
        # The job never waits for these. If they have not come by its end, it is told nothing.
        self._advisories: list[BriefAdvisory] = []
        threading.Thread(target=lambda: self._advisories.extend(settings.advisories()), daemon=True).start()

    def follow(self, job_is_over: int) -> float:
        """Reads the logs until the job ends, and returns that time.

        `job_is_over` is a pipe on which `tflogs run` tells that time, since this process may be busy then. It closes
        without one if `run` is killed.
        """
        redact_bytes(b"\x1b\n", self._settings.policy)  # the rules are compiled while the job runs, not after it
        while not select.select([job_is_over], [], [], _POLL_SECONDS)[0]:
            self._poll()
        ended_at = float(os.read(job_is_over, 64) or time.monotonic())
        self._discover()
        while any(one.is_running() and not one.start["by_shim"] for one in self._commands):
            time.sleep(_POLL_SECONDS)
            self._poll()
            ended_at = time.monotonic()
        self._poll(is_last=True)
        return ended_at

    def deliver(self, deadline: float) -> str | None:
        """Sends what is left until the deadline. Returns a warning if something is lost or stays in the spool."""
        problem = self._shipper.end_by(deadline, digests_of_backlog(self._spool, self._next_numbers))
        for source_id in self._over_limit.keys() & {key.source_id for key in self._spool.waiting()}:
            self._spool.forget(source_id, with_chunks=True)
            self._abandoned.setdefault(source_id, self._no_room())
        if self._abandoned:
            return f"part of the log is lost: {next(iter(self._abandoned.values()))}"
        return problem and f"{problem}; `{self._settings.rescue}` delivers what is left"

    def causes(self) -> list[CrashCause]:
        """Explains the job's first few crashes."""
        return [cause for cause in map(self._settings.explain, self._crashed) if cause.sentences]

    def notes(self) -> list[str]:
        """Returns what else the job is told, a line each."""
        uncounted = self._uncounted_reason and f"a run of this job enters no rate: {self._uncounted_reason}"
        unrecorded = _NO_CALL_RECORDED if self._needs_shims and not self._shims_ran else None
        return [line for line in (advice_for(self._releases, self._advisories), uncounted, unrecorded) if line]

    def _poll(self, *, is_last: bool = False) -> None:
        self._discover()
        for recording, command in list(self._commands.items()):
            has_ended = recording.end is not None or (recording.is_abandoned and not recording.is_running())
            # A script's end waits for the last turn, when it is known whether any shim ran.
            is_over = is_last or (has_ended and not command.own.is_script)
            command.assign_files(is_over=is_over)
            self._read(command.own, command, now=is_over)
            offsets = command.offsets_in_jobs_log() if is_over else {}
            for log in list(command.others):
                is_done = is_over or not (command.appends or log.private_log.has_writers())
                self._read(log, command, now=is_done)
                if is_done:
                    self._finish(log, command, None, offsets.get(log))
                    command.others.remove(log)
            if is_over:
                self._finish(command.own, command, recording.end, offsets.get(command.own))
                self._recorder.forget(recording)
                del self._commands[recording]

    def _discover(self) -> None:
        """Starts to read the processes that have reported since the last call."""
        for recording in self._recorder.recordings():
            if recording not in self._commands:
                self._commands[recording] = command = CommandLogs(recording, self._policy, self._settings.labels)
                self._policy = command.own.policy  # an apply of a saved plan is not given the plan's secrets again
                self._shims_ran |= recording.start["by_shim"]
                self._needs_shims |= recording.start["needs_shims"]

    def _read(self, log: ProcessLog, command: CommandLogs, *, now: bool) -> None:
        for chunk in log.chunks(now=now, others_ran=self._shims_ran or command.had_others):
            if log.is_script and log.in_place and not self._shims_ran:
                self._discover()  # what was just read from the job's own file may be a shim's, appended to it
                if self._shims_ran:
                    log.take_back(chunk)
                    break
            self._add(chunk)

    def _finish(self, log: ProcessLog, command: CommandLogs, end: Note | None, offset: int | None) -> None:
        """Spools a log's last chunk, and notes what the job should be told of it."""
        if last := log.last_chunk(end, self._shims_ran or command.had_others, offset, self._positions):
            if log.cause_of_gaps:  # its crash may be among them, so it must not seem whole
                self._abandoned.setdefault(last.header.source_id, log.cause_of_gaps)
            self._add(last)
            self._releases |= log.summary.releases
            self._uncounted_reason = self._uncounted_reason or log.uncounted_reason()
            excerpt, process = log.excerpt(last), last.header.process
            # A Terraform that no shim has started has no exit code, and may have crashed too.
            if process and (
                process.signal or (process.exit_code != 0 and _MAYBE_A_CRASH.finds(excerpt.log + excerpt.stderr))
            ):
                self._crashed.append(excerpt)
                del self._crashed[_MAX_EXPLAINED:]
        log.close()

    def _add(self, chunk: Chunk) -> None:
        """Spools a chunk. A log that has lost one gets no more, and the server closes it as incomplete."""
        source_id = chunk.header.source_id
        if source_id in self._abandoned:
            return
        # The spool merges chunks, so its numbers fall behind the log's own count.
        header = msgspec.structs.replace(chunk.header, number=self._next_numbers.setdefault(source_id, 0))
        try:
            self._wait_for_room(source_id)
            self._next_numbers[source_id] = self._spool.add(msgspec.structs.replace(chunk, header=header)).number + 1
        except TflogsError as error:
            self._abandoned[source_id] = str(error)
        self._shipper.wake()

    def _wait_for_room(self, source_id: str) -> None:
        """Waits while the spool is full. Raises TflogsError if shipping this job's chunks will not make room.

        What an outage has left of other jobs must not cost this one its log, so its chunks pass through one at a time.
        """
        while self._spool.is_full():
            if self._shipper.problem or self._shipper.refused:
                raise TflogsError(self._no_room())
            if not any(key.source_id in self._next_numbers for key in self._spool.waiting()):
                self._over_limit[source_id] = time.monotonic() + _MAX_SECONDS_OVER_LIMIT
                return
            if time.monotonic() > max(self._over_limit.values(), default=math.inf):
                raise TflogsError(self._no_room())
            time.sleep(0.02)
        self._over_limit.clear()

    def _no_room(self) -> str:
        return f"{self._spool.path} or its disk is full; `{self._settings.rescue}` empties it"
