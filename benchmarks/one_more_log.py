"""What one more log costs each writer in an old store, beside a new one, on Linux: python -m benchmarks.one_more_log

The old store has three years of logs, as compaction leaves them. Each figure is the median of whole processes. Exit
status 1 means that a writer took over 1.5 times the CPU, or 1.25 times the memory, that it takes in the new store.
"""

import argparse
import itertools
import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks.compaction import log, tflogs, write_history
from harness import s3
from harness.servers import answers, free_port, running
from harness.service import COMMAND
from harness.stored import copy_store

DAYS, MAX_CPU_RATIO, MAX_MEMORY_RATIO = 1095, 1.5, 1.25
# A child starts with its parent's peak memory, so a small process stands in between. It passes SIGTERM on.
MEASURE = """
import os, signal, subprocess, sys
child = subprocess.Popen(sys.argv[2:], stdout=subprocess.DEVNULL)
signal.signal(signal.SIGTERM, lambda *_: child.terminate())
_, status, usage = os.wait4(child.pid, 0)
with open(sys.argv[1], "w") as figures:
    print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, file=figures)
sys.exit(os.waitstatus_to_exitcode(status))
"""


class Writers:
    """Each method stores one new log, and returns the writer's CPU seconds and its peak memory in MB."""

    def __init__(self, scratch):
        self._scratch, self._numbers = scratch, itertools.count()
        self._measured = [sys.executable, "-c", MEASURE, scratch / "figures", *COMMAND]

    def ingest(self, store):
        return self._run("ingest", self._new_log(), "--store", store)

    def collect(self, store):
        return self._run("collect", "--once", self._new_log(), "--store", store, *self._new_state())

    def run(self, store):
        job = ["sh", "-c", 'cat "$0" >> "$TF_LOG_PATH"', self._new_log()]
        return self._run("run", "--store", store, *self._new_state(), "--", *job)

    def serve(self, store):
        url = f"http://{(address := f'127.0.0.1:{free_port()}')}"
        command = [*self._measured, "serve", "--listen", address, "--store", store, "--compact-every", "never"]
        with running(command, self._scratch / "serve.log", lambda: answers(f"{url}/healthz")) as server:
            send = [*COMMAND, "collect", "--once", self._new_log(), "--server", url, *self._new_state()]
            subprocess.run(send, check=True, capture_output=True)
            server.terminate()
            assert server.wait(120) == 0
        return self._figures()

    def _run(self, *arguments):
        subprocess.run([*self._measured, *arguments], check=True, capture_output=True)
        return self._figures()

    def _figures(self):
        return tuple(map(float, (self._scratch / "figures").read_text().split()))

    def _new_log(self):
        number = next(self._numbers)
        (path := self._scratch / f"{number}.log").write_bytes(log(number))
        return path

    def _new_state(self):
        return "--state", self._scratch / f"state-{next(self._numbers)}"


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
        sys.exit(not compare(Writers(scratch), stores, options.rounds))


if __name__ == "__main__":
    main()
