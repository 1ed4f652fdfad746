"""The process beside a job that ships its logs. The job depends on nothing that happens here."""

import select
import threading
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from tflogs.agent.reader import Position
from tflogs.agent.run.advisories import advice_for
from tflogs.agent.run.channel import Note
from tflogs.agent.run.command_logs import CommandLogs
from tflogs.agent.run.digest import digests_of_backlog
from tflogs.agent.run.log_summary import Release
from tflogs.agent.run.process_log import ProcessLog
from tflogs.agent.run.recording import Recorder, Recording
from tflogs.agent.shipper import Shipper, Sink
from tflogs.agent.spool import Spool
from tflogs.errors import TflogsError
from tflogs.redact.policy import Policy
from tflogs.redact.redactor import redact_bytes
from tflogs.redact.scan import Scanner
from tflogs.wire.client import BriefAdvisory
from tflogs.wire.protocol import Chunk

_POLL_SECONDS = 0.2
_MOST_EXPLAINED = 5
_MAYBE_A_CRASH = Scanner(["exit status 2|signal: |did not respond|CRASH|panic|Stack trace from"])


class Plan(NamedTuple):
    state: Path
    spool_megabytes: float
    policy: Policy
    labels: Mapping[str, str]
    open_sink: Callable[[], Sink]
    explain: Callable[[Chunk], list[str]]
    advisories: Callable[[], list[BriefAdvisory]]
    rescue: str  # the command that delivers what is left


class Worker:
    def __init__(self, recorder: Recorder, plan: Plan) -> None:
        self._recorder, self._plan = recorder, plan
        self._spool = Spool(plan.state, plan.spool_megabytes)
        self._ours: set[str] = set()
        self._shipper = Shipper(self._spool, plan.open_sink, is_ours=self._ours.__contains__)
        self._commands: dict[Recording, CommandLogs] = {}
        self._shims_ran = False
        self._policy = plan.policy
        self._positions: dict[str, Position] = {}
        self._abandoned: dict[str, str] = {}  # why, by source
        self._crashed: list[Chunk] = []
        self._releases: set[Release] = set()
        self._uncounted_reason: str | None = None
        # The job never waits for these. If they have not come by its end, it is told nothing.
        self._advisories: list[BriefAdvisory] = []
        threading.Thread(target=lambda: self._advisories.extend(plan.advisories()), daemon=True).start()

    def follow(self, job_is_over: int) -> float:
        """Return when the job ended. `job_is_over` is a pipe that closes when `tflogs run` sees that, or is killed."""
        redact_bytes(b"\x1b\n", self._plan.policy)  # the rules are compiled while the job runs, not after it
        while not select.select([job_is_over], [], [], _POLL_SECONDS)[0]:
            self._turn()
        ended_at = time.monotonic()
        self._discover()
        while any(one.is_running() and not one.start["by_shim"] for one in self._commands):
            time.sleep(_POLL_SECONDS)
            self._turn()
            ended_at = time.monotonic()
        self._turn(is_last=True)
        return ended_at

    def deliver(self, deadline: float) -> str | None:
        """Return a warning if something is lost or left."""
        problem = self._shipper.end_by(deadline, digests_of_backlog(self._spool, self._ours))
        if self._abandoned:
            return f"part of the log is lost: {next(iter(self._abandoned.values()))}"
        return problem and f"{problem}; `{self._plan.rescue}` delivers what is left"

    def causes(self) -> list[str]:
        return [sentence for excerpt in self._crashed for sentence in self._plan.explain(excerpt)]

    def notes(self) -> list[str]:
        """What else the job is told, a line each."""
        uncounted = self._uncounted_reason and f"a run of this job enters no rate: {self._uncounted_reason}"
        return [line for line in (advice_for(self._releases, self._advisories), uncounted) if line]

    def _turn(self, *, is_last: bool = False) -> None:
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
        for recording in self._recorder.recordings():
            if recording not in self._commands:
                self._commands[recording] = command = CommandLogs(recording, self._policy, self._plan.labels)
                self._policy = command.own.policy  # an apply of a saved plan is not given the plan's secrets again
                self._shims_ran |= recording.start["by_shim"]

    def _read(self, log: ProcessLog, command: CommandLogs, *, now: bool) -> None:
        for chunk in log.chunks(now=now, others_ran=self._shims_ran or command.had_others):
            if log.is_script and log.in_place and not self._shims_ran:
                self._discover()  # what was just read from the job's own file may be a shim's, appended to it
                if self._shims_ran:
                    log.take_back(chunk)
                    break
            self._add(chunk)

    def _finish(self, log: ProcessLog, command: CommandLogs, end: Note | None, offset: int | None) -> None:
        if last := log.last_chunk(end, self._shims_ran or command.had_others, offset, self._positions):
            self._add(last)
            self._releases |= log.summary.releases
            self._uncounted_reason = self._uncounted_reason or log.uncounted_reason()
            excerpt, process = log.excerpt(last), last.header.process
            if process and (
                process.signal or (process.exit_code and _MAYBE_A_CRASH.finds(excerpt.log + excerpt.stderr))
            ):
                self._crashed.append(excerpt)
                del self._crashed[_MOST_EXPLAINED:]
        log.close()

    def _add(self, chunk: Chunk) -> None:
        """A source that has lost a chunk gets no more, and the server closes it as incomplete."""
        source_id = chunk.header.source_id
        if source_id in self._abandoned:
            return
        self._ours.add(source_id)
        try:
            while self._spool.is_full():
                if (
                    self._shipper.problem
                    or self._shipper.refused
                    or not self._ours & dict(self._spool.waiting()).keys()
                ):
                    raise TflogsError(f"{self._spool.path} has reached its limit; `tflogs collect --once` empties it")
                time.sleep(0.02)
            self._spool.add(chunk)
        except TflogsError as error:
            self._abandoned[source_id] = str(error)
        self._shipper.wake()
