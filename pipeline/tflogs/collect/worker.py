"""The process beside a job that ships its logs. The job depends on nothing that happens here."""

import select
import shutil
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from tflogs.collect.process_log import ProcessLog
from tflogs.collect.reader import Position
from tflogs.collect.recording import Recording
from tflogs.collect.shipper import Shipper, Sink
from tflogs.collect.spool import Spool
from tflogs.failures import TflogsError
from tflogs.protocol import Chunk
from tflogs.redact.policy import Policy
from tflogs.redact.redactor import redact_bytes
from tflogs.scan import Scanner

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
    rescue: str  # the command that delivers what is left


class Worker:
    def __init__(self, job: Path, plan: Plan) -> None:
        self._job, self._plan = job, plan
        self._spool = Spool(plan.state, plan.spool_megabytes)
        self._ours: set[str] = set()
        self._shipper = Shipper(self._spool, plan.open_sink, is_ours=self._ours.__contains__)
        self._logs: dict[Path, ProcessLog] = {}
        self._shims_ran = False
        self._positions: dict[str, Position] = {}
        self._abandoned: dict[str, str] = {}  # why, by source
        self._crashed: list[Chunk] = []

    def follow(self, job_is_over: int) -> float:
        """Return when the job ended. `job_is_over` is a pipe that closes when `tflogs run` sees that, or is killed."""
        redact_bytes(b"\x1b\n", self._plan.policy)  # the rules are compiled while the job runs, not after it
        while not select.select([job_is_over], [], [], _POLL_SECONDS)[0]:
            self._turn()
        ended_at = time.monotonic()
        self._discover()
        while any(log.is_running() and not log.by_shim for log in self._logs.values()):
            time.sleep(_POLL_SECONDS)
            self._turn()
            ended_at = time.monotonic()
        self._turn(is_last=True)
        return ended_at

    def deliver(self, patience: float) -> str | None:
        """Return a warning if something is lost or left."""
        problem = self._shipper.end(patience, in_all=True)
        if self._abandoned:
            return f"part of the log is lost: {next(iter(self._abandoned.values()))}"
        return problem and f"{problem}; `{self._plan.rescue}` delivers what is left"

    def causes(self) -> list[str]:
        return [sentence for excerpt in self._crashed for sentence in self._plan.explain(excerpt)]

    def _turn(self, *, is_last: bool = False) -> None:
        self._discover()
        for folder, log in list(self._logs.items()):
            # A script's end waits for the last turn, when it is known whether any shim ran.
            has_ended = is_last or (log.end() is not None and not log.is_script)
            for chunk in log.chunks(now=has_ended, others_ran=self._shims_ran):
                if log.is_script and not self._shims_ran:
                    self._discover()  # what was just read from the job's own file may be a shim's, appended to it
                    if self._shims_ran and log.in_place:
                        log.take_back(chunk)
                        break
                self._add(chunk)
            if has_ended:
                self._finish(folder, log)

    def _discover(self) -> None:
        for folder in self._job.glob("process-*"):
            recording = Recording(folder)
            if folder not in self._logs and (start := recording.note("start")):
                self._logs[folder] = log = ProcessLog(recording, start, self._plan.policy, self._plan.labels)
                (folder / "start").unlink()  # it holds the values of secret variables
                self._ours.add(log.header.source_id)
                self._shims_ran |= log.by_shim

    def _finish(self, folder: Path, log: ProcessLog) -> None:
        if last := log.last_chunk(self._shims_ran, self._positions):
            self._add(last)
            excerpt, process = log.excerpt(last), last.header.process
            if process and (
                process.signal or (process.exit_code and _MAYBE_A_CRASH.finds(excerpt.log + excerpt.stderr))
            ):
                self._crashed.append(excerpt)
                del self._crashed[_MOST_EXPLAINED:]
        log.close()
        del self._logs[folder]
        if log.by_shim and log.end():
            shutil.rmtree(folder, ignore_errors=True)

    def _add(self, chunk: Chunk) -> None:
        """A source that has lost a chunk gets no more, and the server closes it as incomplete."""
        source_id = chunk.header.source_id
        if source_id in self._abandoned:
            return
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
