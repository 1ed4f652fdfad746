"""The scheduled maintenance jobs. A server runs each in a process of its own, which it can end at any moment."""

import logging
import multiprocessing
import os
import signal
import sys
import time
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import timedelta
from multiprocessing.process import BaseProcess

from msgspec.structs import replace

from tflogs.errors import TflogsError
from tflogs.maintenance.compact import compact
from tflogs.maintenance.leases import Lease, read_leases, run_with_lease
from tflogs.maintenance.prune import Retention, prune
from tflogs.maintenance.purge import purge_replaced
from tflogs.maintenance.reprocess import reprocess
from tflogs.maintenance.sweep import sweep
from tflogs.maintenance.text import Cleaning
from tflogs.maintenance.verify import verify
from tflogs.redact.policy import Policy
from tflogs.search.settings import Cluster
from tflogs.store.commits import Snapshot
from tflogs.store.delta import DeltaStore
from tflogs.store.query import Period
from tflogs.text import counted
from tflogs.text.log_format import LOG_FORMAT

_MAX_FINDINGS_LOGGED = 20
_NICENESS = 10
_MAX_SECONDS_BETWEEN_CALLS = 30

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class JobSettings:
    """Which jobs run, how often, and with which options."""

    intervals: Mapping[str, timedelta]  # of the jobs that are on
    retention: Retention
    grace: timedelta
    cluster: Cluster | None
    policy: Policy


def _reprocess(store: DeltaStore, settings: JobSettings) -> Counter[str]:
    summary = reprocess(store, Cleaning(settings.policy), Period())
    if summary.counts["redacted"]:
        purge_replaced(store, settings.grace)
    if summary.failures:
        raise TflogsError(f"cannot read {counted(len(summary.failures), 'log')}; see `tflogs verify`")
    return summary.counts


def _verify(store: DeltaStore, settings: JobSettings) -> Counter[str]:
    counts, findings = verify(store, Period(), settings.cluster)
    for finding in findings[:_MAX_FINDINGS_LOGGED]:
        log.error("verify: %r %s; mend: %s", *finding)
    if findings:
        raise TflogsError(f"{counted(len(findings), 'difference')}; `tflogs verify` lists them")
    return counts


_JOBS: dict[str, Callable[[DeltaStore, JobSettings], Counter[str]]] = {
    "prune": lambda store, settings: prune(store, settings.retention, settings.cluster),
    "reprocess": _reprocess,
    "compact": lambda store, _settings: compact(store),
    "sweep": lambda store, settings: sweep(store, settings.grace),
    "verify": _verify,
}


def run_due(store: DeltaStore, settings: JobSettings) -> list[str]:
    """Runs the jobs that are due in this process, one after the other, and returns those that failed."""
    return [name for name in _JOBS if name in settings.intervals and not _attempt(store, name, settings)]


def _attempt(store: DeltaStore, name: str, settings: JobSettings) -> bool:
    def job() -> None:
        if counts := +_JOBS[name](store, settings):
            log.info("%s: %s", name, " ".join(f"{key}={count}" for key, count in counts.items()))

    try:
        run_with_lease(store, name, settings.intervals[name], job)
    except Exception as error:
        log.error("%s failed: %s", name, error, exc_info=not isinstance(error, OSError | TflogsError))
        return False
    return True


def _in_own_process(store: DeltaStore, name: str, settings: JobSettings) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers it
    if sys.platform != "win32":
        os.nice(_NICENESS)
    logging.basicConfig(format=LOG_FORMAT)
    log.setLevel(logging.INFO)
    _attempt(store, name, settings)


class JobRunner:
    """Starts each job in a process of its own when it is due."""

    def __init__(self, store: DeltaStore, settings: JobSettings) -> None:
        self._store, self._settings = store, settings
        self._running: dict[str, BaseProcess] = {}
        self._leases: dict[str, Lease] = {}
        self._since = time.time()
        self._first_lease = Lease(done_at=store.created_at())  # a new store needs no upkeep yet
        self._last_batch, self._last_batch_seen_at = -1, 0.0
        self._found_compact_at = 0.0

    @property
    def seconds_between_calls(self) -> float:
        """How often `start_due` should be called."""
        return min([_MAX_SECONDS_BETWEEN_CALLS, *(one.total_seconds() for one in self._settings.intervals.values())])

    def start_due(self) -> None:
        """Starts the jobs that are due, and returns at once. It asks the store only if one may be."""
        for name in [name for name, process in self._running.items() if not process.is_alive()]:
            if status := self._running.pop(name).exitcode:
                log.error("%s ended with status %s; it will be tried again", name, status)
        if not self._due():
            return
        self._leases = read_leases(self._store)
        if "compact" in self._due():
            self._pass_over_a_needless_compaction()
        for name in self._due():
            arguments = (self._store, name, self._settings)
            process = multiprocessing.get_context("spawn").Process(target=_in_own_process, args=arguments)
            process.start()
            self._running[name] = process

    def overdue_seconds(self) -> float:
        """Returns how long ago the job that is furthest behind should have succeeded."""
        return max([0, *(time.time() - self._due_since(name) for name in self._settings.intervals)])

    def close(self) -> None:
        """Ends the running jobs. The next run of each finishes its work."""
        for process in self._running.values():
            process.kill()
            process.join()

    def _pass_over_a_needless_compaction(self) -> None:
        """Takes the store for compact if a compaction has begun and succeeded since its latest batch."""
        if (batch := Snapshot(self._store).number) != self._last_batch:
            self._last_batch, self._last_batch_seen_at = batch, time.time()
        elif self._lease("compact").done_at >= self._last_batch_seen_at:
            self._found_compact_at = time.time()

    def _due_since(self, name: str) -> float:
        """Returns when a job should succeed. One that nobody has tried gets an interval from this process's start."""
        every = self._settings.intervals[name]
        noted = self._lease(name).due_since(every) if name in self._leases else None
        return noted or self._since + every.total_seconds()

    def _due(self) -> list[str]:
        return [
            name
            for name, every in self._settings.intervals.items()
            if name not in self._running and self._lease(name).is_due(every)
        ]

    def _lease(self, name: str) -> Lease:
        lease = self._leases.get(name, self._first_lease)
        return replace(lease, done_at=max(lease.done_at, self._found_compact_at)) if name == "compact" else lease
