"""Many runners ship growing logs to one server at once, on Linux: python -m benchmarks.runners [LOG]

Each runner has a connection of its own, and sends the next part of its log every two seconds. The runners start at
even intervals. Their chunks are made beforehand, so that the machine is left to the server.
"""

import argparse
import asyncio
import os
import statistics
import sys
import tempfile
import time
import uuid
from pathlib import Path

from harness.chaos import EXAMPLES
from harness.processes import cpu_seconds, peak_megabytes
from harness.servers import eventually
from harness.service import Service
from tflogs.enrich.enricher import Enricher, Source
from tflogs.redact.policy import Policy
from tflogs.redact.redactor import redact_bytes
from tflogs.server.connections import raise_descriptor_limit
from tflogs.store.delta import DeltaStore
from tflogs.store.query import Database
from tflogs.wire import protocol
from tflogs.wire.prefix_hashes import PrefixHasher
from tflogs.wire.protocol import Chunk, Header, Process

DEFAULT_LOG = EXAMPLES / "ok-plan-then-apply.log"
SECONDS_BETWEEN_CHUNKS = 2


def sample(log, size):
    """Returns about so many bytes of the log as a collector would send them. The log is cut or repeated."""
    text = log.read_bytes()
    return redact_bytes((text * (size // len(text) + 1))[:size].rpartition(b"\n")[0] + b"\n", Policy())


def packed_chunks(runner, text, count):
    """Returns one runner's log as so many packed chunks."""
    lines, hasher, source_id = (b"job %d\n" % runner + text).splitlines(keepends=True), PrefixHasher(), uuid.uuid4().hex
    fields = {"labels": {"runner": f"runner-{runner}"}, "process": Process("terraform", "apply"), "kept": []}
    bodies = []
    for number in range(count):
        hasher.update(part := b"".join(lines[len(lines) * number // count : len(lines) * (number + 1) // count]))
        header = Header(source_id, number, "job", hasher.size, hasher.marks, last=number == count - 1, **fields)
        bodies.append(protocol.pack(Chunk(header, part)))
    return bodies


async def ship(port, bodies, start_at):
    """Sends one runner's chunks on time, and returns how long each answer took."""
    await asyncio.sleep(start_at - time.monotonic())
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    request = f"POST {protocol.CHUNKS_PATH} HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Type: {protocol.MEDIA_TYPE}\r\n"
    waits = []
    for number, body in enumerate(bodies):
        await asyncio.sleep(start_at + number * SECONDS_BETWEEN_CHUNKS - time.monotonic())
        sent_at = time.monotonic()
        writer.write(f"{request}Content-Length: {len(body)}\r\n\r\n".encode() + body)
        answer = await reader.readuntil(b"\r\n\r\n")
        assert answer.startswith(b"HTTP/1.1 204"), answer
        waits.append(time.monotonic() - sent_at)
    writer.close()
    return waits


def run_fleet(service, logs, seconds_to_start):
    """Ships each log's chunks. Returns the times of all answers, and the greatest lag that the server showed."""

    async def fleet():
        starts = (time.monotonic() + seconds_to_start * place / len(logs) for place in range(len(logs)))
        shipping = asyncio.gather(*(ship(service.port, *one) for one in zip(logs, starts, strict=True)))
        lag = 0
        while not shipping.done():
            lag = max(lag, (await asyncio.to_thread(service.metrics))["tflogs_lag_seconds"])
            await asyncio.sleep(0.5)
        return [wait for waits in await shipping for wait in waits], lag

    return asyncio.run(fleet())


def on_cores(scratch, count):
    service, cores = Service(scratch, scratch / "store"), sorted(os.sched_getaffinity(0))[:count]
    service.command = ["taskset", "--cpu-list", ",".join(map(str, cores)), *service.command]
    return service


def events_in(log):
    enricher = Enricher(Source("s", "", {}, 0))
    enricher.finish(log)
    return enricher.events


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("log", nargs="?", type=Path, default=DEFAULT_LOG)
    parser.add_argument("--runners", type=int, default=1000)
    parser.add_argument("--kilobytes", type=int, default=100, help="of each runner's log")
    parser.add_argument("--seconds", type=int, default=60, help="over which it is written")
    parser.add_argument("--cores", type=int, help="that the server may use; default: all")
    options = parser.parse_args()
    raise_descriptor_limit()
    text = sample(options.log, options.kilobytes * 1000)
    logs = [packed_chunks(one, text, options.seconds // SECONDS_BETWEEN_CHUNKS) for one in range(options.runners)]
    with tempfile.TemporaryDirectory() as scratch, on_cores(Path(scratch), options.cores).running() as service:
        started, cpu_before = time.monotonic(), cpu_seconds(service.process.pid)
        waits, lag = run_fleet(service, logs, SECONDS_BETWEEN_CHUNKS)
        ended, cpu_running = time.monotonic(), cpu_seconds(service.process.pid)
        eventually(lambda: not service.metrics()["tflogs_open_sources"] and service.is_in_sync(), 3600)
        closing, cpu_closing = time.monotonic() - ended, cpu_seconds(service.process.pid) - cpu_running
        peak = peak_megabytes(service.process.pid)
        sql = "select count(*) as rows, count(distinct (source_id, seq)) as different from events"
        [found] = Database(DeltaStore.existing(service.store)).read(sql).to_pylist()
    wanted = options.runners * events_in(b"job 0\n" + text)
    lost, repeated = wanted - found["different"], found["rows"] - found["different"]
    print(f"{options.runners} runners, {options.runners * len(text) / 1e6:.0f} MB in {len(waits):,} chunks")
    print(f"answers: median {statistics.median(waits):.2f} s, longest {max(waits):.2f} s; lag at most {lag:.0f} s")
    print(f"server: {(cpu_running - cpu_before) / (ended - started):.2f} cores, {peak:.0f} MB resident")
    print(f"closing all logs at once: {closing:.0f} s, {cpu_closing:.0f} CPU s")
    print(f"events: {wanted:,} written, {lost} lost, {repeated} repeated")
    sys.exit(bool(lost or repeated))


if __name__ == "__main__":
    main()
