"""Times each page of `tflogs ui` on a made-up store: python -m benchmarks.pages [FOLDER]

The store is kept for the next call. Exit status 1 means that a bound was missed. Linux only.

- first: the page's first request, with the pages above it already asked for.
- warm: the median of the next requests. Where a row has several addresses, each request takes one not asked for yet.
- busy: one more request right after a run is stored, as on a server that receives logs.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import tempfile
import time
import uuid
from datetime import UTC, datetime
from pathlib import Path

import urllib3

import tflogs
from benchmarks import large_store
from harness.servers import free_port, running
from harness.service import COMMAND
from harness.synthetic import Run, store_runs
from tflogs.text.links import Links

EXAMPLE = Path(__file__).parent.parent / "examples" / "logs" / "crashed-random-3.7.2.log"
PANIC = "panic: runtime error: makeslice"
BOUND, LONG_LOG_BOUND = 1, 2
REPEATS = 3


def ingest(store, name, filler_lines):
    """Stores a recorded crash, with lines added before its panic."""
    lines = EXAMPLE.read_text().splitlines(keepends=True)
    at = next(index for index, line in enumerate(lines) if PANIC in line)
    stamp = lines[at].partition(" ")[0]
    filler = (f'{stamp} [TRACE] dag/walk: vertex "{name}.r{n}" is waiting for "root"\n' for n in range(filler_lines))
    with tempfile.TemporaryDirectory() as scratch:
        (path := Path(scratch, "job.log")).write_text("".join([*lines[:at], *filler, *lines[at:]]))
        command = [*COMMAND, "ingest", path, "--store", store, "--label", f"repository={name}"]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


def addresses(store, links):
    """The name, the addresses and the bound of each row."""

    def column(query):
        return store.sql(query).iloc[:, 0].tolist()

    [long_run] = column("select run_id from runs where repository = 'long'")
    latest = "select run_id from runs where outcome = 'crashed' and stack is not null order by seen_at desc"
    runs, front = column(f"{latest} limit {2 * (REPEATS + 1)}"), links.front()
    [error] = column("select min(fingerprint) from errors where error_class = 'timeout'")
    rows = {
        "front page": [front],
        "front page, one repository": [f"{front}?repository=acme/repository-7"],
        "provider": [links.provider("cloud3", "acme")],
        "core": [links.core("terraform")],
        "crashes": [f"{front}crashes"],
        "crash": [links.crash("v1:cloud3:index:regressed")],
        "errors": [f"{front}errors"],
        "error": [links.error(error)],
        "repositories": [f"{front}repositories"],
        "repository": [links.repository("acme/repository-7")],
        "runs": [f"{front}runs"],
        "search of runs": [f"{front}runs?q=stacks/4321"],
        "search of logs, no match": [f"{front}events?q=absent&until=2026-07-06"],
        "reports": [f"{front}reports"],
        "report": [links.report("2026-W26")],
        "run": list(map(links.run, runs[::2])),
        "log": list(map(links.log, runs[1::2])),
        "run of the long log": [links.run(long_run)],
    }
    return [
        *((name, urls, BOUND) for name, urls in rows.items()),
        ("long log, at its crash", [links.log(long_run)], LONG_LOG_BOUND),
        ("long log, filtered", [f"{links.log(long_run)}?q=makeslice"], LONG_LOG_BOUND),
    ]


def timed(url, pid):
    """The seconds on the clock, and those of the server's processor time."""
    before, started = processor_seconds(pid), time.perf_counter()
    reply = urllib3.request("GET", url, timeout=300)
    took = time.perf_counter() - started
    assert reply.status == 200, (url, reply.status)
    assert "/log" not in url or b'class="line' in reply.data, url
    return took, processor_seconds(pid) - before


def processor_seconds(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, nargs="?", default=Path(tempfile.gettempdir(), "tflogs-pages"))
    parser.add_argument("--runs", type=int, default=1_000_000)
    parser.add_argument("--events", type=int, default=50_000_000)
    parser.add_argument("--lines", type=int, default=1_000_000, help="of the long log")
    arguments = parser.parse_args()
    location = arguments.folder / f"store-{arguments.runs}-{arguments.events}-{arguments.lines}"
    if not location.exists():
        unfinished = location.with_suffix(".unfinished")
        shutil.rmtree(unfinished, ignore_errors=True)
        large_store.build(unfinished, arguments.runs, arguments.events)
        ingest(unfinished, "long", arguments.lines)
        unfinished.rename(location)
    store, port = tflogs.Store(location), free_port()
    runs, events = store.sql("select (select count(*) from runs), count(*) from events").iloc[0]
    print(f"{runs:,} runs, {events:,} events. Seconds on the clock, and (of processor):")
    print(f"{'':28}{'first':>15}{'warm':>15}{'busy':>8}")
    log, missed = arguments.folder / "ui.log", False
    log.write_text("")
    command = [*COMMAND, "ui", "--store", location, "--listen", f"127.0.0.1:{port}"]
    with running(command, log, lambda: "The pages are at" in log.read_text()) as server:
        for name, urls, bound in addresses(store, Links(f"http://127.0.0.1:{port}")):
            first, *later = (timed(urls[turn % len(urls)], server.pid) for turn in range(REPEATS + 1))
            warm = [statistics.median(column) for column in zip(*later, strict=True)]
            add_a_run(location)
            busy, _ = timed(urls[0], server.pid)
            pairs = (f"{clock:8.2f} ({processor:4.2f})" for clock, processor in (first, warm))
            print(f"{name:28}{''.join(pairs)}{busy:8.2f}", flush=True)
            missed |= warm[0] >= bound
    raise SystemExit(missed)


def add_a_run(location):
    run = Run(datetime(2026, 7, 5, tzinfo=UTC), {"random": "3.3.0"}, registry="example.com/acme")
    store_runs(location, [run], lambda: uuid.uuid4().hex[:16])


if __name__ == "__main__":
    main()
