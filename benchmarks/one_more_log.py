"""What one more log costs each writer in an old store, beside a new one, on Linux: python -m benchmarks.one_more_log

The old store has three years of logs, as compaction leaves them. Each figure is the median of several logs. Exit
status 1 means that a writer took over 1.5 times the CPU, or 1.25 times the memory, that it takes in the new store.
"""

import argparse
import itertools
import os
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks.compaction import log, tflogs, write_history
from harness import s3
from harness.processes import cpu_seconds, peak_megabytes
from harness.servers import eventually
from harness.service import COMMAND, Service
from harness.stored import copy_store

DAYS, MAX_CPU_RATIO, MAX_MEMORY_RATIO = 1095, 1.5, 1.25
# A child starts with its parent's peak memory, so a small process stands in between.
MEASURE = """
import os, subprocess, sys
child = subprocess.Popen(sys.argv[2:], stdout=subprocess.DEVNULL)
_, status, usage = os.wait4(child.pid, 0)
with open(sys.argv[1], "w") as figures:
    print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, file=figures)
sys.exit(os.waitstatus_to_exitcode(status))
"""


class Writers:
    """Each method stores one new log, and returns the writer's CPU seconds and its peak memory in MB."""

    def __init__(self, scratch, stack):
        self._scratch, self._stack, self._numbers, self._servers = scratch, stack, itertools.count(), {}
        self._measured = [sys.executable, "-c", MEASURE, scratch / "figures", *COMMAND]

    def ingest(self, store):
        return self._run("ingest", self._new_log(), "--store", store)

    def collect(self, store):
        return self._run("collect", "--once", self._new_log(), "--store", store, *self._new_state())

    def run(self, store):
        job = ["sh", "-c", 'cat "$0" >> "$TF_LOG_PATH"', self._new_log()]
        return self._run("run", "--store", store, *self._new_state(), "--", *job)

    def serve(self, store):
        """The server keeps running, and its check for alerts is not part of storing a log."""
        if store not in self._servers:
            self._servers[store] = self._start_server(store)
        service = self._servers[store]
        before = cpu_seconds(service.process.pid)
        send = [*COMMAND, "collect", "--once", self._new_log(), "--server", service.url, *self._new_state()]
        subprocess.run(send, check=True, capture_output=True)
        eventually(lambda: time.sleep(1) or service.is_in_sync(), 300)
        return cpu_at_rest(service.process.pid) - before, peak_megabytes(service.process.pid)

    def _start_server(self, store):
        service = Service(self._scratch, store, "--alert-seconds", "86400", "--compact-every", "never")
        self._stack.enter_context(service.running())
        seconds = cpu_at_rest(service.process.pid)
        print(f"serve, on the {Path(store).name} store: {seconds:.1f} CPU s to start and check for alerts", flush=True)
        return service

    def _run(self, *arguments):
        subprocess.run([*self._measured, *arguments], check=True, capture_output=True)
        return tuple(map(float, (self._scratch / "figures").read_text().split()))

    def _new_log(self):
        number = next(self._numbers)
        (path := self._scratch / f"{number}.log").write_bytes(log(number))
        return path

    def _new_state(self):
        return "--state", self._scratch / f"state-{next(self._numbers)}"


def cpu_at_rest(pid):
    """Waits for a second in which a process does next to nothing, and returns its CPU seconds."""
    earlier = -1
    while (seconds := cpu_seconds(pid)) > earlier + 0.05:
        earlier = seconds
        time.sleep(1)
    return seconds


def runs_in(store):
    return tflogs("sql", "select count(*) as runs from runs", "--store", store)[0][0]["runs"]


def compare(writers, stores, rounds):
    """Prints a row for each writer, and returns whether all are within the bounds."""
    holds = True
    for write in (writers.ingest, writers.collect, writers.run, writers.serve):
        before = list(map(runs_in, stores))
        new, old = zip(*([write(store) for store in stores] for _ in range(rounds)), strict=True)
        assert list(map(runs_in, stores)) == [runs + rounds for runs in before], "a log was not stored"
        (new_cpu, new_memory), (cpu, memory) = (map(median, zip(*side, strict=True)) for side in (new, old))
        print(
            f"{write.__name__}: {cpu:.2f} CPU s against {new_cpu:.2f}, ratio {cpu / new_cpu:.2f}; "
            f"{memory:.0f} MB against {new_memory:.0f}, ratio {memory / new_memory:.2f}",
            flush=True,
        )
        holds &= cpu / new_cpu <= MAX_CPU_RATIO and memory / new_memory <= MAX_MEMORY_RATIO
    return holds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logs", type=int, default=1_000_000)
    parser.add_argument("--s3", action="store_true", help="put both stores on MinIO")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    with TemporaryDirectory() as name, ExitStack() as stack:
        scratch = Path(name)
        stores = [scratch / "new", scratch / "old"]
        for store, days, logs_a_day in zip(stores, (1, DAYS), (1, -(-options.logs // DAYS)), strict=True):
            write_history(store, days, logs_a_day)
            # As its server would have, this compacts the store and writes last week's report.
            subprocess.run([*COMMAND, "schedule", "--once", "--store", store], check=True, capture_output=True)
        if options.s3:
            os.environ.update(stack.enter_context(s3.server(scratch)))
            for store in stores:
                copy_store(store, f"s3://{s3.BUCKET}/{store.name}")
            stores = [f"s3://{s3.BUCKET}/{store.name}" for store in stores]
        sys.exit(not compare(Writers(scratch, stack), stores, options.rounds))


if __name__ == "__main__":
    main()
