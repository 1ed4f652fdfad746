"""Many runners ship growing logs to one server at once, on Linux: python -m benchmarks.runners [LOG]

Each runner is a thread with the collector's own parts: a file, a watcher, a spool, a shipper and a connection.
"""

import argparse
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from harness.chaos import EXAMPLES
from harness.processes import cpu_seconds, peak_megabytes
from harness.servers import eventually
from harness.service import Service
from tflogs.collect.server import Server
from tflogs.collect.shipper import Shipper
from tflogs.collect.spool import Spool
from tflogs.collect.tail import Setup
from tflogs.collect.watcher import Watcher
from tflogs.enrich.enricher import Enricher, Source
from tflogs.redact.redactor import Policy, redact_bytes
from tflogs.store.folder import Folder
from tflogs.store.query import Database


def runner(folder, url, log, seconds, start):
    """Writes a part of the log each second."""
    path, step = folder / "job.log", len(log) // seconds + 1
    with closing(Spool(folder)) as spool, path.open("ab", buffering=0) as file:
        watcher = Watcher([str(path)], Setup(spool, Policy(), {}), print)
        shipper = Shipper(spool, lambda: Server(url, None, None), print)
        start.wait()
        for offset in range(0, len(log), step):
            file.write(log[offset : offset + step])
            watcher.turn()
            shipper.wake()
            time.sleep(1)
        while watcher.turn(finish=True):
            pass
        assert not shipper.end(120)


def events_in(log):
    enricher = Enricher(Source("s", "", {}, 0))
    enricher.finish(redact_bytes(log, Policy()))
    return enricher.events


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("log", nargs="?", type=Path, default=EXAMPLES / "ok-plan-then-apply.log")
    parser.add_argument("--runners", type=int, default=200)
    parser.add_argument("--megabytes", type=float, default=2, help="of each runner; the log is cut or repeated")
    parser.add_argument("--seconds", type=int, default=30, help="over which it is written")
    options = parser.parse_args()
    size, text = int(options.megabytes * 1e6), options.log.read_bytes()
    text = (text * (size // len(text) + 1))[:size]
    with tempfile.TemporaryDirectory() as scratch, Service(Path(scratch), f"{scratch}/store").running() as service:
        start, started, lags = threading.Barrier(options.runners), time.monotonic(), []

        def ship(number):
            runner(
                Path(tempfile.mkdtemp(dir=scratch)), service.url, b"job %d\n" % number + text, options.seconds, start
            )

        def is_done():
            metrics = service.metrics()
            lags.append(metrics["tflogs_lag_seconds"])
            time.sleep(0.5)
            is_busy = metrics["tflogs_backlog_chunks"] or metrics["tflogs_open_sources"]
            return all(job.done() for job in jobs) and not is_busy and not Folder(service.store).list("inbox")

        with ThreadPoolExecutor(options.runners) as pool:
            jobs = [pool.submit(ship, number) for number in range(options.runners)]
            eventually(is_done, 3600)
            for job in jobs:
                job.result()
        took, seconds = time.monotonic() - started, cpu_seconds(service.process.pid)
        peak, chunks = peak_megabytes(service.process.pid), service.metrics()["tflogs_chunks_received_total"]
        sql = "select count(*) as rows, count(distinct (source_id, seq)) as different from events"
        [found] = Database(Folder.existing(service.store)).read(sql).to_pylist()
    wanted = options.runners * events_in(b"job 0\n" + text)
    print(f"{options.runners} runners, {options.runners * size / 1e6:.0f} MB in {chunks:,.0f} chunks, {took:.0f} s")
    print(f"server: {seconds:.0f} CPU s, {peak:.0f} MB resident, at most {max(lags):.0f} s behind")
    lost, repeated = wanted - found["different"], found["rows"] - found["different"]
    print(f"events: {wanted:,} written, {lost} lost, {repeated} repeated")
    sys.exit(bool(lost or repeated))


if __name__ == "__main__":
    main()
