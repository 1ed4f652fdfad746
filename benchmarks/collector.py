"""What a runner pays for `tflogs collect` and `tflogs run`, on Linux: python -m benchmarks.collector [LOG...]"""

import argparse
import os
import shutil
import statistics
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from harness import terraform as tf
from harness.chaos import EXAMPLES
from harness.processes import cpu_seconds, peak_megabytes
from harness.servers import eventually
from harness.service import COMMAND, Service

IDLE_FILES = 100


@contextmanager
def daemon(folder, url, program=COMMAND):
    command = [*program, "collect", f"{folder}/*.log", "--state", folder / "state", "--server", url]
    with subprocess.Popen(command) as process:
        try:
            yield process
        finally:
            process.terminate()


def wait_until_idle(process):
    def is_idle():
        before = cpu_seconds(process.pid)
        time.sleep(3)
        return cpu_seconds(process.pid) - before < 0.05

    eventually(is_idle, 600)


def throughput(folder, service, log, program, rounds):
    """From the start of the process until the server has the last chunk."""
    megabytes, speeds, peaks = log.stat().st_size / 1e6, [], []
    for number in range(rounds):
        (own := folder / str(number)).mkdir()
        shutil.copy(log, own / "job.log")
        with daemon(own, service.url, program) as process:
            wait_until_idle(process)
            speeds.append(megabytes / cpu_seconds(process.pid))
            peaks.append(peak_megabytes(process.pid))
        shutil.rmtree(own)
    speed = f"{statistics.median(speeds):.0f} MB per CPU second ({min(speeds):.0f} to {max(speeds):.0f})"
    print(f"{log.name}: {megabytes:.0f} MB, {speed}, {max(peaks):.0f} MB resident", flush=True)


def idle(folder, service, seconds):
    for number in range(IDLE_FILES):
        (folder / f"{number}.log").write_bytes(b"job %d\n" % number + (EXAMPLES / "crashed-core.log").read_bytes())
    with daemon(folder, service.url) as process:
        wait_until_idle(process)
        before = cpu_seconds(process.pid)
        time.sleep(seconds)
        share, peak = (cpu_seconds(process.pid) - before) / seconds, peak_megabytes(process.pid)
    print(f"idle with {IDLE_FILES} open logs: {share:.2%} of a core, {peak:.0f} MB resident")


def overhead(folder, service, rounds):
    project = tf.Project(folder, "terraform==1.9.8", {"random": "3.7.2"}, tf.HEALTHY)
    wrapper = [*COMMAND, "run", "--server", service.url, "--"]

    def took(command):
        started = time.monotonic()
        done = subprocess.run(command, cwd=folder, env=project.environment, check=True, capture_output=True)
        assert not done.stderr, done.stderr
        return time.monotonic() - started

    for job in (["terraform", "version"], ["terraform", "plan"], ["sh", "-c", "terraform plan"]):
        pairs = [(took(job), took(wrapper + job)) for _round in range(rounds)]
        plain, wrapped = map(statistics.median, zip(*pairs, strict=True))
        print(f"{' '.join(job)}: {plain:.2f} s alone, {wrapped:.2f} s under run, {wrapped - plain:.2f} s more")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("logs", nargs="*", type=Path, help="default: 100 MB of an example, repeated")
    parser.add_argument("--only", choices=["throughput", "idle", "overhead"])
    parser.add_argument("--idle-seconds", type=int, default=30)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--program", nargs=1, default=COMMAND, help="the `tflogs` whose throughput is measured")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, Service(Path(scratch), f"{scratch}/store").running() as service:

        def place():
            return Path(tempfile.mkdtemp(dir=scratch))

        print(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}")
        if options.only in (None, "overhead"):
            overhead(place(), service, options.rounds)
        if options.only in (None, "idle"):
            idle(place(), service, options.idle_seconds)
        if options.only in (None, "throughput"):
            if not options.logs:
                example = (EXAMPLES / "ok-plan-then-apply.log").read_bytes()
                options.logs = [place() / "examples.log"]
                options.logs[0].write_bytes(example * (10**8 // len(example)))
            for log in options.logs:
                throughput(place(), service, log, options.program, options.rounds)


if __name__ == "__main__":
    main()
