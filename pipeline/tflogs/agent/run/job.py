"""`tflogs run`: runs the job, with a worker beside it. Whatever fails here, the job runs and its result stands."""

import gc
import json
import os
import select
import shutil
import signal
import socket
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, NoReturn

from tflogs.agent.run.channel import is_inside_a_job, listen, make_job_folder
from tflogs.agent.run.containers import CONTAINER_TOOLS
from tflogs.agent.run.disk_space import had_unrecorded_call
from tflogs.agent.run.janitor import clear_away, start_janitor
from tflogs.agent.run.shim import add_shims
from tflogs.agent.run.supervisor import exit_like, fill_closed_streams, run_plainly
from tflogs.agent.run.watched import WatchedCommand

if TYPE_CHECKING:
    from tflogs.agent.run.worker import WorkerSettings

# The job ends at most 10 s late.
_SECONDS_FOR_THE_WORKER, _SECONDS_FOR_SENDING = 9.2, 8.5
_NO_ROOM = "a call of Terraform is not recorded: the temporary folder is too small for its log; set TMPDIR to another"


class JobReport(NamedTuple):
    """What the job is told at its end."""

    warning: str | None = None
    causes: Sequence[str] = ()
    notes: Sequence[str] = ()
    links: Sequence[str] = ()  # to the pages of the crashed runs


def run_job(
    command: Sequence[str], make_settings: "Callable[[], WorkerSettings]", tell: Callable[[JobReport], None]
) -> NoReturn:
    """Runs the command, passes the worker's report to `tell`, and exits as the command did.

    `make_settings` is called in the worker, so that the job does not wait for what it loads.
    """
    job, worker, watched = None, None, None
    executable = shutil.which(command[0])
    if executable is None or is_inside_a_job(os.environ):
        run_plainly(command, os.environ)
    if Path(command[0]).name in CONTAINER_TOOLS:
        with suppress(OSError):
            tell(JobReport("the job runs without tflogs: put `tflogs run` inside the container"))
        run_plainly(command, os.environ)
    try:
        fill_closed_streams()
        job = make_job_folder()
        with listen(job) as listener:
            start_janitor(job)
            worker = _WorkerProcess(job, listener, make_settings)
            watched = WatchedCommand(job, command, executable, os.environ, by_shim=False)
        add_shims(job, watched, os.environ)
        watched.start()
    except Exception as error:
        if worker:
            worker.kill()
        if watched:
            watched.release()
        if job:
            clear_away(job)
        with suppress(OSError):
            tell(JobReport(f"the job runs without tflogs: {error}"))
        run_plainly(command, os.environ)
    status = watched.wait().status
    try:
        had_no_room = had_unrecorded_call(job)  # the worker deletes the folder
        report = worker.report()
        if had_no_room and not report.warning:
            report = report._replace(warning=_NO_ROOM)
        clear_away(job)
        tell(report)
    finally:
        watched.release()
        exit_like(status)


class _WorkerProcess:
    """The worker, as the job's process sees it: a forked child that answers over a pipe."""

    def __init__(self, job: Path, listener: socket.socket, make_settings: "Callable[[], WorkerSettings]") -> None:
        job_is_over, self._job_runs = os.pipe()
        self._answers, answer = os.pipe()
        self._pid = os.fork()
        if not self._pid:
            try:
                os.close(self._job_runs)
                _work(job, listener, make_settings, job_is_over, answer)
            finally:
                os._exit(0)
        os.close(job_is_over)
        os.close(answer)

    def report(self) -> JobReport:
        """Tells the worker that the job is over, and returns the last report that it gives in time."""
        ended_at = time.monotonic()
        with suppress(BrokenPipeError):
            os.write(self._job_runs, str(ended_at).encode())
        os.close(self._job_runs)
        deadline, text = ended_at + _SECONDS_FOR_THE_WORKER, b""
        while select.select([self._answers], [], [], max(deadline - time.monotonic(), 0))[0]:
            if not (more := os.read(self._answers, 1 << 16)):
                break
            text += more
        self.kill()
        answers = text.split(b"\n")[:-1]
        return (
            JobReport(*json.loads(answers[-1]))
            if answers
            else JobReport("part of the log may be lost: its shipping did not end")
        )

    def kill(self) -> None:
        os.kill(self._pid, signal.SIGKILL)
        os.waitpid(self._pid, 0)


def _work(
    job: Path, listener: socket.socket, make_settings: "Callable[[], WorkerSettings]", job_is_over: int, answer: int
) -> None:
    """Ships the job's logs, in the worker's process. It writes a report to `answer` each time that it knows more."""
    # Out of the job's process group, and deaf to a cancellation: the end of a cancelled job is worth having.
    os.setsid()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGIO):
        signal.signal(number, signal.SIG_IGN)
    nowhere = os.open(os.devnull, os.O_RDWR)
    for descriptor in (0, 1, 2):
        os.dup2(nowhere, descriptor)

    def say(report: JobReport) -> None:
        with suppress(BrokenPipeError):
            os.write(answer, json.dumps(report).encode() + b"\n")

    gc.set_threshold(100_000)  # more than the imports make; the job needs the CPU
    from tflogs.agent.run.recording import Recorder

    recorder = Recorder(listener)  # before the slow imports, so that it measures from the start
    try:
        from concurrent.futures import ThreadPoolExecutor

        from tflogs.agent.run.worker import JobWorker

        worker = JobWorker(recorder, make_settings())
        ended_at = worker.follow(job_is_over)
        clear_away(job)
        causes = ThreadPoolExecutor(1).submit(worker.causes)
        warning = worker.deliver(ended_at + _SECONDS_FOR_SENDING)
        say(JobReport(warning, notes=worker.notes()))
        if not causes.exception():
            sentences = [sentence for cause in causes.result() for sentence in cause.sentences]
            say(JobReport(warning, sentences, worker.notes(), [cause.url for cause in causes.result() if cause.url]))
    except Exception as error:
        recorder.close()
        say(JobReport(f"the log is not shipped: {error}"))
        select.select([job_is_over], [], [])
        clear_away(job)
