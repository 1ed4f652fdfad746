"""Many runners ship growing logs to one server at once, on Linux: python -m benchmarks.runners [LOG]

Each runner is a thread with a spool, a shipper and a connection of its own. The log is redacted once, beforehand,
and the spools are in memory, so that the machine's cores and disk are left to the server.
"""

import argparse
import sys
import tempfile
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from harness.chaos import EXAMPLES
from harness.processes import cpu_seconds, peak_megabytes
from harness.servers import eventually
from harness.service import Service
from tflogs.agent.shipper import Shipper
from tflogs.agent.spool import Spool
from tflogs.enrich.enricher import Enricher, Source
from tflogs.redact.policy import Policy
from tflogs.redact.redactor import redact_bytes
from tflogs.store.delta import DeltaStore
from tflogs.store.query import Database
from tflogs.wire.client import Server
from tflogs.wire.prefix_hashes import Marker
from tflogs.wire.protocol import Chunk, Header, Process

JOB = Process("terraform", "apply")


def runner(folder, url, log, seconds, start):
    """Ships a part of the log each second."""
    lines, marker, source_id = log.splitlines(keepends=True), Marker(), uuid.uuid4().hex
    step = len(lines) // seconds + 1
    with closing(Spool(folder)) as spool:
        shipper = Shipper(spool, lambda: Server(url, None, None), print)
        start.wait()
        for number, first in enumerate(range(0, len(lines), step)):
            marker.update(text := b"".join(lines[first : first + step]))
            last = first + step >= len(lines)
            spool.add(Chunk(Header(source_id, number, "job", marker.size, marker.marks, last=last, process=JOB), text))
            shipper.wake()
            time.sleep(1)
        assert not shipper.end(120)


def events_in(log):
    enricher = Enricher(Source("s", "", {}, 0))
    enricher.finish(log)
    return enricher.events


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("log", nargs="?", type=Path, default=EXAMPLES / "ok-plan-then-apply.log")
    parser.add_argument("--runners", type=int, default=200)
    parser.add_argument("--megabytes", type=float, default=2, help="of each runner; the log is cut or repeated")
    parser.add_argument("--seconds", type=int, default=30, help="over which it is written")
    options = parser.parse_args()
    size, text = int(options.megabytes * 1e6), options.log.read_bytes()
    text = redact_bytes((text * (size // len(text) + 1))[:size].rpartition(b"\n")[0] + b"\n", Policy())
    with (
        tempfile.TemporaryDirectory() as scratch,
        tempfile.TemporaryDirectory(dir="/dev/shm") as spools,
        Service(Path(scratch), f"{scratch}/store").running() as service,
    ):
        start, started, lags = threading.Barrier(options.runners), time.monotonic(), []

        def ship(number):
            runner(Path(tempfile.mkdtemp(dir=spools)), service.url, b"job %d\n" % number + text, options.seconds, start)

        def is_done():
            lags.append(service.metrics()["tflogs_lag_seconds"])
            time.sleep(0.5)
            return all(job.done() for job in jobs) and service.is_level()

        with ThreadPoolExecutor(options.runners) as pool:
            jobs = [pool.submit(ship, number) for number in range(options.runners)]
            eventually(is_done, 3600)
            for job in jobs:
                job.result()
        took, seconds = time.monotonic() - started, cpu_seconds(service.process.pid)
        peak, chunks = peak_megabytes(service.process.pid), service.metrics()["tflogs_chunks_received_total"]
        sql = "select count(*) as rows, count(distinct (source_id, seq)) as different from events"
        [found] = Database(DeltaStore.existing(service.store)).read(sql).to_pylist()
    wanted = options.runners * events_in(b"job 0\n" + text)
    print(f"{options.runners} runners, {options.runners * size / 1e6:.0f} MB in {chunks:,.0f} chunks, {took:.0f} s")
    print(f"server: {seconds:.0f} CPU s, {peak:.0f} MB resident, at most {max(lags):.0f} s behind")
    lost, repeated = wanted - found["different"], found["rows"] - found["different"]
    print(f"events: {wanted:,} written, {lost} lost, {repeated} repeated")
    sys.exit(bool(lost or repeated))


if __name__ == "__main__":
    main()
