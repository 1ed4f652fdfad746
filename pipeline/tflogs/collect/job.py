"""`tflogs run`: runs the job, with a worker beside it. Whatever fails here, the job runs and its result stands."""

import json
import os
import select
import shutil
import signal
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, NoReturn

from tflogs.collect.recording import Watched, tool_of
from tflogs.collect.shim import install_shims
from tflogs.collect.supervisor import exit_like, run_plainly

if TYPE_CHECKING:
    from tflogs.collect.worker import Plan

# The job ends at most 10 s late.
_SECONDS_FOR_THE_WORKER, _SECONDS_FOR_SENDING = 8.5, 7.5


class Report(NamedTuple):
    warning: str | None = None
    causes: Sequence[str] = ()


def run_job(command: Sequence[str], make_plan: "Callable[[], Plan]", tell: Callable[[Report], None]) -> NoReturn:
    """`make_plan` is called in the worker, so that the job does not wait for what it loads."""
    environment, job, worker = dict(os.environ), None, None
    executable = shutil.which(command[0])
    if executable is None:
        run_plainly(command, environment)
    try:
        job = Path(tempfile.mkdtemp(prefix="tflogs-"))
        worker = _WorkerProcess(job, make_plan)
        if not tool_of(command[0]):
            environment["PATH"] = install_shims(job, environment.get("PATH", os.defpath))
        watched = Watched(job, command, environment, by_shim=False)
        watched.start(executable)
    except Exception as error:
        if worker:
            worker.kill()
        if job:
            shutil.rmtree(job, ignore_errors=True)
        with suppress(OSError):
            tell(Report(f"the job runs without tflogs: {error}"))
        run_plainly(command, os.environ)
    status = watched.wait(worker.bound_logs).status
    try:
        report = worker.report()
        shutil.rmtree(job, ignore_errors=True)
        tell(report)
    finally:
        exit_like(status)


class _WorkerProcess:
    def __init__(self, job: Path, make_plan: "Callable[[], Plan]") -> None:
        self._job = job
        job_is_over, self._job_runs = os.pipe()
        self._answers, answer = os.pipe()
        self._pid = os.fork()
        if not self._pid:
            try:
                os.close(self._job_runs)
                _work(job, make_plan, job_is_over, answer)
            finally:
                os._exit(0)
        os.close(job_is_over)
        os.close(answer)

    def bound_logs(self) -> None:
        """If the worker has given up, nothing reads the private logs, and they must not fill the disk."""
        if select.select([self._answers], [], [], 0)[0]:
            for name in ("log", "stderr"):
                for path in self._job.glob(f"process-*/{name}"):
                    os.truncate(path, 0)

    def report(self) -> Report:
        os.close(self._job_runs)
        deadline, text = time.monotonic() + _SECONDS_FOR_THE_WORKER, b""
        while select.select([self._answers], [], [], max(deadline - time.monotonic(), 0))[0]:
            if not (more := os.read(self._answers, 1 << 16)):
                break
            text += more
        self.kill()
        answers = text.split(b"\n")[:-1]
        return (
            Report(*json.loads(answers[-1]))
            if answers
            else Report("part of the log may be lost: its shipping did not end")
        )

    def kill(self) -> None:
        os.kill(self._pid, signal.SIGKILL)
        os.waitpid(self._pid, 0)


def _work(job: Path, make_plan: "Callable[[], Plan]", job_is_over: int, answer: int) -> None:
    # Out of the job's process group, and deaf to a cancellation: the end of a cancelled job is worth having.
    os.setsid()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    nowhere = os.open(os.devnull, os.O_RDWR)
    for descriptor in (0, 1, 2):
        os.dup2(nowhere, descriptor)

    def say(report: Report) -> None:
        with suppress(BrokenPipeError):
            os.write(answer, json.dumps(report).encode() + b"\n")

    try:
        from concurrent.futures import ThreadPoolExecutor

        from tflogs.collect.worker import Worker

        worker = Worker(job, make_plan())
        ended_at = worker.follow(job_is_over)
        shutil.rmtree(job, ignore_errors=True)
        causes = ThreadPoolExecutor(1).submit(worker.causes)
        warning = worker.deliver(ended_at + _SECONDS_FOR_SENDING - time.monotonic())
        say(Report(warning))
        if not causes.exception():
            say(Report(warning, causes.result()))
    except Exception as error:
        say(Report(f"the log is not shipped: {error}"))
        select.select([job_is_over], [], [])
        shutil.rmtree(job, ignore_errors=True)
