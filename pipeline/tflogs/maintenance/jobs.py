"""Upkeep on a schedule. A server runs each job in a process of its own, which it can end at any moment."""

import logging
import multiprocessing
import os
import signal
import threading
import time
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import timedelta
from multiprocessing.process import BaseProcess
from typing import Self

from tflogs.errors import TflogsError
from tflogs.maintenance.compact import compact
from tflogs.maintenance.leases import LEDGER, Turn, read_turns, take_turn
from tflogs.maintenance.prune import Retention, prune
from tflogs.maintenance.reprocess import reprocess
from tflogs.maintenance.sweep import DeltaLog, sweep
from tflogs.maintenance.verify import verify
from tflogs.redact.policy import Policy
from tflogs.search.settings import Cluster
from tflogs.store.delta import DeltaStore
from tflogs.store.query import Period
from tflogs.text import counted

_MOST_SECONDS_BETWEEN_LOOKS = 30
_MOST_FINDINGS_LOGGED = 20
_NICENESS = 10

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Chores:
    intervals: Mapping[str, timedelta]  # of the jobs that are on
    retention: Retention
    grace: timedelta
    cluster: Cluster | None
    policy: Policy


def _sweep(folder: DeltaStore, chores: Chores) -> Counter[str]:
    turns = DeltaLog(folder, f"ledgers/{LEDGER}", time.time() - chores.grace.total_seconds())
    return sweep(folder, chores.grace) + turns.trim()


def _reprocess(folder: DeltaStore, chores: Chores) -> Counter[str]:
    summary = reprocess(folder, chores.policy, Period())
    if summary.failures:
        raise TflogsError(f"cannot read {counted(len(summary.failures), 'log')}; see `tflogs verify`")
    return summary.counts


def _verify(folder: DeltaStore, chores: Chores) -> Counter[str]:
    counts, findings = verify(folder, Period(), chores.cluster)
    for finding in findings[:_MOST_FINDINGS_LOGGED]:
        log.error("verify: %r %s; mend: %s", *finding)
    if findings:
        raise TflogsError(f"{counted(len(findings), 'difference')}; `tflogs verify` lists them")
    return counts


_JOBS: dict[str, Callable[[DeltaStore, Chores], Counter[str]]] = {
    "prune": lambda folder, chores: prune(folder, chores.retention, chores.cluster),
    "reprocess": _reprocess,
    "compact": lambda folder, _chores: compact(folder),
    "sweep": _sweep,
    "verify": _verify,
}


def run_due(folder: DeltaStore, chores: Chores) -> list[str]:
    """Run them in this process, one after the other, and return those that failed."""
    return [name for name in _JOBS if name in chores.intervals and not _attempt(folder, name, chores)]


def _attempt(folder: DeltaStore, name: str, chores: Chores) -> bool:
    def job() -> None:
        if counts := +_JOBS[name](folder, chores):
            log.info("%s: %s", name, " ".join(f"{key}={count}" for key, count in counts.items()))

    try:
        take_turn(folder, name, chores.intervals[name], job)
    except Exception as error:
        log.error("%s failed: %s", name, error, exc_info=not isinstance(error, OSError | TflogsError))
        return False
    return True


def _in_own_process(folder: DeltaStore, name: str, chores: Chores) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers it
    os.nice(_NICENESS)
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    log.setLevel(logging.INFO)
    _attempt(folder, name, chores)


class Caretaker:
    """Within its `with` block, it starts each job when that is due."""

    def __init__(self, folder: DeltaStore, chores: Chores) -> None:
        self._folder, self._chores = folder, chores
        self._running: dict[str, BaseProcess] = {}
        self._turns: dict[str, Turn] = {}
        self._since = time.time()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._watch, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_error: object) -> None:
        self._stopping.set()
        self._thread.join()
        for process in self._running.values():
            process.kill()
            process.join()

    def overdue_seconds(self) -> float:
        due = (
            (self._turns.get(name, Turn()).done_at or self._since) + every.total_seconds()
            for name, every in self._chores.intervals.items()
        )
        return max([0, *(time.time() - moment for moment in due)])

    def _watch(self) -> None:
        pause = min([_MOST_SECONDS_BETWEEN_LOOKS, *(one.total_seconds() for one in self._chores.intervals.values())])
        while self._chores.intervals and not self._stopping.wait(pause):
            try:
                self._start_due()
            except Exception as error:  # the next look may find the store again
                log.error("cannot start upkeep: %s", error)

    def _start_due(self) -> None:
        for name in [name for name, process in self._running.items() if not process.is_alive()]:
            if status := self._running.pop(name).exitcode:
                log.error("%s ended with status %s; it will be tried again", name, status)
        self._turns = read_turns(self._folder)
        for name, every in self._chores.intervals.items():
            if name not in self._running and self._turns.get(name, Turn()).is_due(every):
                arguments = (self._folder, name, self._chores)
                process = multiprocessing.get_context("spawn").Process(target=_in_own_process, args=arguments)
                process.start()
                self._running[name] = process
